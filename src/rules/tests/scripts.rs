use super::*;

fn eval(rules: &Rules, code: &str, caller: &Caller) -> String {
    outcome(rules, &format!("EVAL \"{code}\" 0"), caller)
}

#[track_caller]
fn expect_scripts(rules: &Rules, caller: &Caller, cases: &[(&str, &str)]) {
    for (code, expected) in cases {
        assert_eq!(eval(rules, code, caller), *expected, "{code}");
    }
}

const COMPUTED: &str = "redis.call(ARGV[1])";
const UNKNOWN_SHA: &str = "EVALSHA ffffffffffffffffffffffffffffffffffffffff 0";

#[test]
fn the_default_pack_refuses_passes_or_guards() {
    let rules = rules("extends: default");
    expect_scripts(
        &rules,
        &CALLER,
        &[
            ("redis.call('del', KEYS[1]) redis.call('scan', 0, 'COUNT', 5000)", "pass"),
            ("redis.call('select', 1) redis.call('json.get', KEYS[1])", "pass"),
            ("redis.call('cluster', 'keyslot', KEYS[1])", "pass"),
            ("if false then redis.pcall('FlushAll', ARGV[1]) end", "refuse deny:no-flush"),
            ("redis.call(ARGV[1]) redis.call('flushdb')", "refuse deny:no-flush"),
            ("redis.call('cluster', 'reset')", "refuse deny:no-topology-changes"),
            ("redis.call('setbit', 'k', 4294967295, 1)", "refuse deny:big-values"),
            ("end x() function y()", "refuse deny:no-flush"),
            ("redis.call('keys', ARGV[1])", "guard"),
            ("redis.call('cluster', ARGV[1])", "guard"),
            (COMPUTED, "guard"),
        ],
    );
    expect(&rules, &CALLER, &[(UNKNOWN_SHA, "noscript"), ("EVAL x", "pass")]);
}

#[test]
fn rules_that_only_observe_touch_nothing() {
    let observed = compile(&[], true).unwrap();
    for rules in [&observed, &rules("extends: none")] {
        assert_eq!(eval(rules, COMPUTED, &CALLER), "pass");
        assert_eq!(outcome(rules, UNKNOWN_SHA, &CALLER), "pass");
    }
    assert_eq!(eval(&observed, "redis.call('flushall')", &CALLER), "pass deny:no-flush?");
    let load = format!("FUNCTION LOAD \"{COMPUTED}\"");
    assert_eq!(outcome(&observed, &load, &CALLER), "pass deny:no-flush?");
}

#[test]
fn one_script_is_judged_for_each_caller_and_time() {
    let rules = rules(
        "rules:
  - { name: ops, match: { commands: [FLUSHDB], users: [ops], dbs: [3] }, action: allow,
      until: 2031-01-01T00:00:00Z }
  - { name: shop, match: { commands: [FLUSHDB], users: [shop] }, action: rewrite, scope: 'a:*' }
  - { name: anything, match: { client_names: [admin] }, action: allow }",
    );
    let (flush, ops) = ("redis.call('flushdb')", Caller { user: b"ops", db: 3, ..CALLER });
    assert_eq!(eval(&rules, flush, &ops), "pass");
    assert_eq!(eval(&rules, flush, &Caller { db: 0, ..ops }), "refuse deny:no-flush");
    assert_eq!(eval(&rules, flush, &Caller { user: b"shop", ..CALLER }), "refuse deny:shop");
    let admin = Caller { name: b"admin", ..CALLER };
    assert_eq!(eval(&rules, flush, &admin), "refuse allow:anything deny:no-flush");
    assert_eq!(eval(&rules, &format!("redis.call('select', 0) {flush}"), &ops), "refuse deny:ops");

    let later = Now { wall: "2031-01-01T00:00:00Z".parse().unwrap(), ..now() };
    let request = OwnedRequest::new(["EVAL", flush, "0"]);
    let (judgement, _) = judge(&rules, request.as_request(), &ops, later);
    assert!(matches!(judgement.verdict, Verdict::Refuse(_)));
}

#[test]
fn keys_and_arguments_are_judged_as_far_as_they_are_written_out() {
    let rules = rules(
        "rules:
  - { name: config, match: { commands: [SET, DEL], keys: ['cfg:*'] }, action: deny }
  - { name: digits, match: { commands: [INCR], key_regex: '^[0-9]+$' }, action: deny }
  - { name: forever, match: { commands: [EXPIRE], args: ['*', '0'] }, action: deny }
  - { name: index, match: { commands: [FT.DROPINDEX] }, action: deny }
  - { name: noted, match: { commands: [HGETALL] }, action: warn }",
    );
    expect_scripts(
        &rules,
        &CALLER,
        &[
            ("redis.call('set', 'cfg:a', ARGV[1])", "refuse deny:config"),
            ("redis.call('set', 'other', ARGV[1])", "pass"),
            ("redis.call('del', 'other', KEYS[1])", "guard"),
            ("redis.call('set', KEYS[1], 1)", "guard"),
            ("redis.call('get', KEYS[1])", "pass"),
            ("redis.call('incr', '12')", "refuse deny:digits"),
            ("redis.call('expire', 'k', 0)", "refuse deny:forever"),
            ("redis.call('expire', 'k', 1)", "pass"),
            ("redis.call('expire', 'k', ARGV[1])", "guard"),
            ("redis.call('ft.dropindex', ARGV[1])", "refuse deny:index"),
            ("redis.call('ft.search', ARGV[1])", "pass"),
            ("redis.call('hgetall', KEYS[1])", "pass warn:noted"),
        ],
    );
}

/// Scripts walk the rules by themselves, since they know only part of a call.
#[test]
fn a_literal_call_is_refused_exactly_when_the_command_would_be() {
    let rules = rules(
        "rules:
  - { name: a, match: { keys: ['ok:*'] }, action: allow }
  - { name: b, match: { commands: ['@write'], users: [ops] }, action: allow }
  - { name: c, match: { commands: [FLUSHALL], args: [async] }, action: allow }
  - { name: d, match: { commands: ['@write'] }, action: deny }
  - { name: e, match: { commands: [MGET], keys: ['no:*'] }, action: deny }",
    );
    let lines = "SET ok:1 v, SET x v, DEL ok:1 ok:2, DEL ok:1 x, MGET ok:1 no:1, MGET x, FLUSHALL, \
                 FLUSHALL ASYNC, FLUSHDB, SWAPDB 0 1, CLUSTER INFO, CLUSTER NEW, PING, A.B c";
    for caller in [CALLER, Caller { user: b"ops", ..CALLER }] {
        for line in lines.split(", ") {
            let code = format!("redis.call('{}')", line.replace(' ', "', '"));
            let refusal = |outcome: String| outcome.split_once("deny:").map(|it| it.1.to_owned());
            let direct = refusal(outcome(&rules, line, &caller));
            assert_eq!(refusal(eval(&rules, &code, &caller)), direct, "{line}");
        }
    }
}

#[test]
fn unchecked_code_needs_a_rule_that_says_so() {
    let rules = rules(
        "rules:
  - { name: legacy, match: { users: [legacy] }, unchecked_scripts: allow }
  - { name: one, match: { commands: [EVALSHA], args: ['aaaa*', ...] }, unchecked_scripts: allow }
  - { name: ops, match: { commands: [FUNCTION RESTORE], users: [ops] }, action: allow }
  - { name: innocent, match: { commands: [EVALSHA, FUNCTION LOAD] }, action: allow }",
    );
    let load = format!("FUNCTION LOAD REPLACE \"{COMPUTED}\"");
    let pinned = UNKNOWN_SHA.replace('f', "a");
    expect(
        &rules,
        &CALLER,
        &[
            (UNKNOWN_SHA, "noscript allow:innocent"),
            (&pinned, "pass allow:innocent"),
            (&load, "refuse allow:innocent deny:no-flush"),
        ],
    );
    expect(
        &rules,
        &Caller { user: b"legacy", ..CALLER },
        &[
            (UNKNOWN_SHA, "pass allow:innocent"),
            (&load, "pass allow:innocent allow:legacy"),
            ("EVAL \"redis.call('flushall')\" 0", "refuse allow:innocent deny:no-flush"),
            ("FUNCTION RESTORE x", "refuse deny:no-wiping-scripts"),
        ],
    );
    let ops = Caller { user: b"ops", ..CALLER };
    assert!(outcome(&rules, "FUNCTION RESTORE x", &ops).starts_with("pass"));

    let own = self::rules(
        "{ extends: none, rules: [{ name: a, match: { commands: [DEL] }, action: deny }] }",
    );
    assert_eq!(outcome(&own, "FUNCTION RESTORE x", &CALLER), "refuse deny:a");
}

#[test]
fn new_rules_judge_the_scripts_that_the_old_ones_read() {
    let (old, mut new) = (rules("extends: none"), rules("extends: default"));
    assert_eq!(outcome(&old, "SCRIPT LOAD redis.call[[flushall]]", &CALLER), "pass");
    new.inherit(&old);
    let sha = crate::script::Sha::of(b"redis.call[[flushall]]");
    let run = format!("EVALSHA {} 0", sha.as_bytes().escape_ascii());
    assert_eq!(outcome(&new, &run, &CALLER), "refuse deny:no-flush");
}
