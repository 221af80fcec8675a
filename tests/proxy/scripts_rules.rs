//! What a script may call: refused before it runs, passed untouched, or stopped by its guard.

use crate::refusing;
use crate::support::{Client, Pair, Proxy, Redis, Reply};

const STANDS: &str = "earlier writes stand";

/// Runs a command from a script whose text says nothing about it.
fn computed(client: &mut Client, command: &[&[u8]]) -> Reply {
    client.call([&[&b"EVAL"[..], b"return redis.call(unpack(ARGV))", b"0"], command].concat())
}

fn computed_line(client: &mut Client, line: &str) -> Reply {
    computed(client, &line.split(' ').map(str::as_bytes).collect::<Vec<_>>())
}

fn is_refusal(reply: &Reply) -> bool {
    reply.starts_with("-NOPERM redfence:")
}

#[test]
fn a_denied_literal_call_refuses_the_script_before_it_runs() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    let spellings = [
        "redis.call('flushall')",
        "redis.pcall(\"FlushDB\", ARGV[1])",
        r"redis.call('\102lush\097ll')",
        "redis.call[==[\nflushall]==]",
        "redis --[[ x ]] . call 'flushall'",
        "local rcall = redis.call; local again = rcall; again('flushall')",
    ];
    for code in spellings {
        let reply = client.call(["EVAL", &format!("redis.call('set', 'a', 1) {code}"), "0"]);
        reply.assert_refused();
        assert!(reply.text().contains("in a script refused by rule 'no-flush'"), "{reply:?}");
    }
    assert_eq!(redis.calls("eval"), 0);
    proxy.wait_for_metric(
        "redfence_rule_hits_total",
        &[("rule", "no-flush")],
        spellings.len() as f64,
    );
}

#[test]
fn a_guard_stops_every_other_spelling() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    redis.ok("SET kept 1");
    for code in [
        "redis.call(ARGV[1])",
        "redis.call('flush' .. 'all')",
        "redis.call(('LLAHSULF'):reverse())",
        r"redis.call('flushall\0x')",
        "redis['call']('flushall')",
        "return redis.pcall(ARGV[1])",
        "local r = redis; r.call('flushall')",
        "local f; f = redis.call; f('flushall')",
        "server.call(ARGV[1])",
        "_G.redis.call('flushall')",
        "_G._G['re' .. 'dis'].call('flushall')",
        "_G.redis = nil; _G.redis.call('flushall')",
        "rawget(_G, 'redis').call('flushall')",
        "for name, f in pairs(redis) do if name == 'call' then f('flushall') end end",
        "setmetatable({}, { __index = redis }).call('flushall')",
        "local _, why = pcall(redis.call, 'flushall') return { err = why }",
        "local _, why = coroutine.resume(coroutine.create(redis.pcall), 'flushall') return why",
        "getfenv(0).redis.call('flushall')",
        "loadstring(\"redis.call('flushall')\")()",
        "_G.loadstring(\"redis.call('flushall')\")()",
        "load(function() return table.remove(KEYS) end)()",
    ] {
        let reply = client.call(["EVAL", code, "0", "flushall"]);
        assert!(is_refusal(&reply) && reply.text().contains(STANDS), "{code}: {reply:?}");
    }
    for code in [
        "redis.call = nil; redis.call('flushall')",
        "getmetatable(redis).__index.call('flushall')",
        "getmetatable(_G).__index.redis.call('flushall')",
        "end redis.call(ARGV[1]) function other()",
        "end, redis.call(ARGV[1]), function()",
    ] {
        assert!(client.call(["EVAL", code, "0", "flushall"]).is_error(), "{code}");
    }
    assert_eq!((redis.calls("flushall"), redis.call("DBSIZE").int()), (0, 1));
}

#[test]
fn a_guards_refusal_leaves_earlier_writes_and_is_counted() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let code = "redis.call('set', 'a', 1) redis.call(ARGV[1]) redis.call('set', 'b', 1)";
    let replies = proxy.client().pipeline(&[&["EVAL", code, "0", "flushdb"][..], &["KEYS", "*"]]);
    replies[0].assert_error("NOPERM redfence: FLUSHDB in a script refused by rule 'no-flush'");
    assert_eq!(replies[1].sorted(), ["a"]);
    proxy.wait_for_metric("redfence_rule_hits_total", &[("rule", "no-flush")], 1.0);
}

#[test]
fn a_guarded_script_answers_as_it_would_directly() {
    let pair = Pair::start();
    let mut client = pair.client();
    let guarded = |code: &str| format!("local name = 'ping' redis.call(name) {code}");
    for protocol in ["HELLO 2", "HELLO 3"] {
        client.hello(protocol);
        for code in [
            "return { 1, 'two', { KEYS[1], ARGV[1] }, false, redis.status_reply('fine') }",
            "return redis.error_reply('MINE no')",
            "redis.setresp(3) return redis.call('hgetall', 'none')",
            "return { redis.sha1hex(''), redis.LOG_WARNING, _G.type(1), _G.ARGV[1] }",
            "return type(redis.pcall('incrby', 'n', 'x').err)",
            "return (pcall(redis.call, 'no-such-command'))",
            "local server, load = 1, 2 return server + load -- no line feed",
            "",
        ] {
            assert!(!is_refusal(&client.call(["EVAL", &guarded(code), "1", "k", "v"])));
        }
    }
    assert!(
        client
            .call([&b"EVAL"[..], b"return redis.call(ARGV[1], '\xff\0')", b"0", b"echo"])
            .0
            .contains(&0xff)
    );

    let failing = guarded("\n\nerror('boom')");
    assert!(client.proxied.call(["EVAL", &failing, "0"]).text().contains("user_script:3: boom"));
    if pair.upstream.at_least(7, 0) {
        // The SHA in the error is the client's, too.
        client.call(["EVAL", &failing, "0"]);
        client.call(["EVAL", "return redis.call(ARGV[1], 'n', 'x')", "0", "incrby"]);
        let flagged = "#!lua flags=no-writes\nreturn redis.call(ARGV[1], 'k', 'v')";
        assert!(client.proxied.call(["EVAL", flagged, "0", "set"]).text().contains("read-only"));
    }
}

/// Shaped like a job queue's and a lock's: an alias, helpers, and a command that is passed in.
#[test]
fn queues_and_locks_work_and_known_scripts_are_untouched() {
    const ADD: &str = "--[[ Adds a job. KEYS[1] is the queue ]] local rcall = redis.call
        local function push(command, id) rcall(command, KEYS[1], id) end
        local id = rcall('INCR', KEYS[2])
        push(ARGV[1] == 'lifo' and 'RPUSH' or 'LPUSH', id)
        return id";
    const COUNT: &str = "local rcall = redis.call;\nreturn rcall(\"LLEN\", KEYS[1])";
    const UNLOCK: &str = "if redis.call('hincrby', KEYS[1], ARGV[1], -1) > 0 then return 0 end
        redis.call('del', KEYS[1]); redis.call(ARGV[2], KEYS[2], 'free'); return 1";
    let pair = Pair::start();
    let mut client = pair.client();
    assert_eq!(client.call(["EVAL", ADD, "2", "jobs", "id", "lifo"]).int(), 1);
    assert_eq!(client.call(["EVAL", COUNT, "1", "jobs"]).int(), 1);
    client.call("HSET lock me 1");
    assert_eq!(client.call(["EVAL", UNLOCK, "2", "lock", "news", "me", "PUBLISH"]).int(), 1);

    let is_cached = |code| {
        let sha = pair.reference.call(["SCRIPT", "LOAD", code]).text();
        pair.upstream.call(["SCRIPT", "EXISTS", &sha]).items()[0].int() == 1
    };
    assert_eq!([ADD, COUNT].map(is_cached), [false, true]);
}

#[test]
fn keys_passes_only_on_a_small_database() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    let literal = ["EVAL", "return #redis.call('keys', ARGV[1])", "0", "*"];
    redis.fill("k", 10_000);
    assert_eq!(client.call(literal).int(), 10_000);
    assert_eq!(computed_line(&mut client, "KEYS k1").sorted(), ["k1"]);
    redis.ok("SET one more");
    client
        .call(literal)
        .assert_error("NOPERM redfence: KEYS in a script refused by rule 'keys-as-scan'");
    computed_line(&mut client, "KEYS k1").assert_refused();
    assert_eq!(redis.calls("keys"), 2);
}

#[test]
fn a_guard_refuses_exactly_what_the_proxy_would() {
    let rules = r"rules:
  - { name: a, match: { keys: ['cfg:open*'] }, action: allow }
  - { name: b, match: { commands: ['@write'], keys: ['cfg:*', 'a?c', '*.[^0-8]', 'x\*[%-]]*y'] }, action: deny }
  - { name: c, match: { commands: [EXPIRE], args: ['*', '-*'] }, action: deny }
  - { name: d, match: { commands: [SET], args: [..., keepttl, ...] }, action: deny }
  - { name: e, match: { commands: [FLUSHDB], args: [async] }, action: allow }
  - { name: f, match: { commands: [FT.DROPINDEX, OBJECT FREQ] }, action: deny }
  - { name: g, match: { commands: [ECHO, PING, SELECT, '@scripting', '@read', '@write'], client_names: [jailed] }, action: allow }
  - { name: h, match: { client_names: [jailed] }, action: deny }
";
    let lines = "SET cfg:a 1|SET cfg:open 1|SET other cfg:a|GET cfg:a|MSET a 1 cfg:b 2|MSET a cfg:b|\
        MSET cfg:open 1 cfg:b 2|SET abc 1|SET a\0c 1|SET abbc 1|SET v.9 1|SET v.8 1|SET vx9 1|\
        SET x*%]y 1|SET x*]y 1|SET xa%y 1|RENAME a cfg:a|ZUNIONSTORE z 1 cfg:a|\
        ZUNIONSTORE z 1 y WEIGHTS 1|EXPIRE k -1|EXPIRE k 1|SET k v KeepTTL|SET k v keepttl\0x|\
        SET k v NX|FLUSHDB|FLUSHDB ASYNC|FLUSHDB SYNC|FLUSHALL ASYNC|ft.dropindex i|FT.SEARCH i|\
        OBJECT FREQ k|OBJECT ENCODING k|CLUSTER INFO|CLUSTER RESET|CLUSTER NEW|SWAPDB 0 1|TIME|PING";
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(rules).start();
    for name in ["free", "jailed"] {
        let (mut client, mut refusals) = (proxy.client(), 0);
        client.ok(["CLIENT", "SETNAME", name]);
        for line in lines.split('|') {
            let rule = |reply: Reply| {
                is_refusal(&reply).then(|| reply.text().split('\'').nth(1).unwrap().to_owned())
            };
            let direct = rule(client.call(line));
            assert_eq!(rule(computed_line(&mut client, line)), direct, "{name}: {line}");
            refusals += usize::from(direct.is_some());
        }
        assert!(refusals > 15);
    }
    let mut client = proxy.client();
    client.call(["EVAL", "redis.call('del', KEYS[1] .. ':a')", "1", "cfg"]).assert_refused();
    client.call(["EVAL", "redis.call('expire', KEYS[1], 1 - 2)", "1", "k"]).assert_refused();
    assert_eq!(computed(&mut client, &[b"set", b"\xff", b"1"]), "+OK\r\n");
}

#[test]
fn a_script_cannot_take_an_exception_to_another_database_or_make_a_scoped_flush() {
    let rules = "rules:
  - { name: scratch, match: { commands: [FLUSHDB], dbs: [3] }, action: allow }
  - { name: scoped, match: { commands: [FLUSHALL] }, action: rewrite, scope: 'cache:*' }";
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(rules).start();
    let mut client = proxy.client();
    redis.ok("SET kept 1");
    assert_eq!(computed_line(&mut client, "SELECT 3"), "+OK\r\n");
    client.ok("SELECT 3");
    assert_eq!(computed_line(&mut client, "FLUSHDB"), "+OK\r\n");
    for code in [
        "redis.call('select', 0) redis.call('flushdb')",
        "redis.call(ARGV[1], 0) redis.call('flushdb')",
        "redis.call('flushall')",
        "redis.call(ARGV[2])",
    ] {
        client.call(["EVAL", code, "0", "select", "flushall"]).assert_refused();
    }
    assert_eq!(redis.call("DBSIZE").int(), 1);
}

#[test]
fn a_refused_script_aborts_its_transaction() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let flush = ["EVAL", "redis.call('flushall')", "0"];
    let replies = proxy.client().pipeline(&[&["MULTI"][..], &["SET", "a", "1"], &flush, &["EXEC"]]);
    replies[2].assert_refused();
    replies[3].assert_error("EXECABORT");
}

#[test]
fn a_library_is_loaded_as_it_is_or_not_at_all() {
    let redis = Redis::start();
    if !redis.at_least(7, 0) {
        return;
    }
    let rules =
        "rules: [{ name: deploy, match: { client_names: [deploy] }, unchecked_scripts: allow }]";
    let proxy = refusing(&redis).rules(rules).start();
    let mut client = proxy.client();
    let library = |call: &str| {
        format!(
            "#!lua name=a\nredis.register_function('f', function(_, args) return redis.call({call}) end)"
        )
    };
    for call in ["'flushall'", "args[1]", "'keys', '*'"] {
        client.call(["FUNCTION", "LOAD", &library(call)]).assert_refused();
    }
    client.ok("CLIENT SETNAME deploy");
    client.call(["FUNCTION", "LOAD", &library("'flushall'")]).assert_refused();
    assert_eq!(client.call(["FUNCTION", "LOAD", &library("args[1]")]).text(), "a");
    let stored = redis.call("FUNCTION LIST WITHCODE").items()[0].field("library_code");
    assert_eq!(stored.text(), library("args[1]"));
}

/// A guard leaves these to Redis.
#[test]
fn redis_itself_keeps_administration_out_of_scripts() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let lines = "ACL SETUSER a|CLIENT PAUSE 1|CONFIG SET maxmemory 0|DEBUG SLEEP 0|FAILOVER|MODULE LIST|\
        MONITOR|PSYNC ? -1|REPLCONF|REPLICAOF NO ONE|SAVE|SCRIPT FLUSH|SHUTDOWN ABORT|SLAVEOF NO ONE|SYNC";
    for line in lines.split('|').chain(redis.at_least(7, 0).then_some("FUNCTION FLUSH")) {
        let reply = computed_line(&mut proxy.client(), line);
        assert!(reply.text().contains("not allowed from script"), "{line}: {reply:?}");
    }
}

#[test]
fn a_guard_holds_a_thousand_key_rules() {
    let rule =
        |n| format!("  - {{ name: ban-{n}, match: {{ keys: ['t{n}:*'] }}, action: deny }}\n");
    let redis = Redis::start();
    let rules = format!("rules:\n{}", (0..1000).map(rule).collect::<String>());
    let proxy = refusing(&redis).rules(&rules).start();
    let mut client = proxy.client();
    assert_eq!(computed_line(&mut client, "INCR t1000:a").int(), 1);
    assert!(computed_line(&mut client, "INCR t999:a").text().contains("rule 'ban-999'"));
    assert!(computed_line(&mut client, "DEL t t7:").text().contains("rule 'ban-7'"));
}

#[test]
fn a_read_that_would_be_paged_is_refused() {
    let redis = Redis::start();
    let rules = "rules:
- { name: paged, match: { commands: [HGETALL, SMEMBERS] }, action: rewrite, max_count: 2 }";
    let proxy = refusing(&redis).rules(rules).start();
    let mut client = proxy.client();
    client.pipeline(&["HSET Big a 1 b 2 c 3", "HSET small a 1 b 2", "SADD set a b c"]);
    for read in ["HGETALL Big", "smembers set"] {
        assert!(computed_line(&mut client, read).text().contains("read in pages"), "{read}");
    }
    client.call(["EVAL", "return redis.call('hgetall', KEYS[1])", "1", "Big"]).assert_refused();
    client.call(["EVAL", "return redis.call('hgetall', 'Big')", "0"]).assert_refused();
    assert_eq!(computed_line(&mut client, "HGETALL small").items().len(), 4);
    assert!(computed_line(&mut client, "HGETALL set").text().contains("WRONGTYPE"));
}
