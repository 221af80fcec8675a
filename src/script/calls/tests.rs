use proptest::prelude::*;

use super::*;

/// Each call as its literals, with `...` for what is computed.
fn known(code: impl AsRef<[u8]>) -> Vec<String> {
    let (calls, reach) = find(code.as_ref());
    assert_eq!(reach, Reach::Known, "{}", code.as_ref().escape_ascii());
    let show = |call: &Call| {
        let tail = if call.complete { "" } else { " ..." };
        format!("{}{tail}", call.literals.join(&b' ').escape_ascii())
    };
    calls.iter().map(show).collect()
}

fn reach(code: &str) -> Reach {
    find(code.as_bytes()).1
}

#[test]
fn reads_the_leading_literals_of_each_distinct_call() {
    let code = "redis.call('lrange', 'k', 0, -1) server.pcall('get', KEYS[1], 'x')
        redis.call('set', 'a' .. b, 1) redis.call('incrby', 'k', 0x10) redis.call('get', KEYS[2])";
    assert_eq!(known(code), ["lrange k 0 -1", "get ...", "set ...", "incrby k ..."]);
}

#[test]
fn reads_a_name_however_it_is_spelt() {
    for code in [
        r#"redis.call("keys")"#,
        "redis.call'keys'",
        "redis . --[=[ ]] ]=] call\n-- (\r( [[keys]] )",
        "redis.call[==[\r\nkeys]==]",
        r"redis.call('\107\101y\s')",
        "x = 1 ..redis.call('keys')",
        "--[ not long\nredis.call('keys')",
        "x = '\\\r\n' redis.call('keys')",
        "x = [[ ]=]] redis.call('keys')",
    ] {
        assert_eq!(known(code), ["keys"], "{code}");
    }
    assert_eq!(known(r"redis.call('\x41\0659\n', [[a\n]])"), [r"x41A9\n a\\n"]);
}

#[test]
fn strings_comments_and_fields_call_nothing() {
    let code = b"-- redis.call('a')\n--[[\nredis.call('b') ]] x = \"redis.call('c') \\\" _G \xff\0\"
        t = { server = 1, load = 2 } t.redis.call('d') t:load() redis.log(redis.LOG_DEBUG, KEYS[1])";
    assert!(known(code).is_empty());
}

#[test]
fn follows_aliases() {
    let code =
        "local rcall = redis.call\nlocal function f() local c = rcall; return c('del', k) end
        local rcall = redis.pcall return rcall('get', k), t.rcall";
    assert_eq!(known(code), ["del ...", "get ..."]);
}

#[test]
fn any_other_mention_leaves_it_undecided() {
    for code in [
        "redis.call(ARGV[1])",
        "redis.call(unpack(ARGV))",
        "redis.call('flush' .. 'all')",
        "redis.call(('x'):rep(2))",
        "redis.call('get' and 'flushall')",
        r"redis.call('keys\0x', '*')",
        "redis['call']('get')",
        "(redis).call('get')",
        "(redis.call)('get')",
        "redis:call('get')",
        "redis.future('get')",
        "local r = redis",
        "local r = server",
        "for _, f in pairs(redis) do end",
        "pcall(redis.call, 'get')",
        "coroutine.wrap(redis.call)('get')",
        "setmetatable({}, { __index = redis })",
        "local t = { f = redis.call }",
        "local f; f = redis.call",
        "local a, b = redis.call, redis.call",
        "local a, b = 1, redis.call",
        "local f = x or redis.call",
        "local c = redis.call; pcall(c, 'get')",
        "local c = redis.call; local t = { c }",
        "local c = redis.call; local t = { 1, c == c and c }",
        "local c = redis.call; local function f() return c end",
        "local c = redis.call; c = print",
        "local c = redis.call; c(ARGV[1])",
        "_G.redis.call('get')",
        "rawget(_G, 'redis')",
        "getfenv(1)",
        "setfenv(1, {})",
        "loadstring(ARGV[1])()",
        "load(f)()",
        "return 'unfinished",
    ] {
        assert_eq!(reach(code), Reach::Undecided, "{code}");
    }
}

#[test]
fn what_could_leave_a_guard_is_told_from_a_typing_mistake() {
    assert_eq!(reach("end x() function y()"), Reach::Unguardable);
    assert_eq!(reach("do x = 1\0do end x() end"), Reach::Unguardable);
    assert_eq!(reach(&format!("f_{}()", "a".repeat(40))), Reach::Unguardable);
    assert_eq!(reach("if x then return 1 end end"), Reach::Known);
}

#[test]
fn memory_is_bounded_and_nesting_uses_no_stack() {
    let many: String = (0..2 * MAX_CALLS).map(|n| format!("redis.call('get', {n})")).collect();
    let (calls, reach) = find(many.as_bytes());
    assert_eq!((calls.len(), reach), (MAX_CALLS, Reach::Undecided));
    assert_eq!(known("redis.call('get', ({".repeat(20_000)), ["get ..."]);
    let (calls, _) = find(format!("redis.call('del'{})", ",1".repeat(1000)).as_bytes());
    assert_eq!((calls[0].literals.len(), calls[0].complete), (MAX_LITERALS, false));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_read_to_its_end(code in r#"([\[\]=\-'"\\\r\n.(,)0-9e+x\x00 ]|redis.call){0,40}"#) {
        prop_assert!(Lexer::new(code.as_bytes()).take(code.len() + 1).count() <= code.len());
        prop_assert!(find(code.as_bytes()).0.len() <= code.matches("redis").count());
    }

    #[test]
    fn escaped_bytes_read_back(value: Vec<u8>) {
        let code = format!("redis.call('set', {})", crate::script::guard::quote(&value));
        prop_assert_eq!(&find(code.as_bytes()).0[0].literals[1], &value);
    }
}
