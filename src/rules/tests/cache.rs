use std::time::Duration;

use super::*;

const FILE: &str = "
rules:
  - { name: not-prices, match: { keys: 'shop:price:*' }, cache: { ttl: none } }
  - { name: trial, match: { keys: 'shop:*' }, cache: { ttl: 1s }, mode: observe }
  - { name: shop, match: { keys: 'shop:*' }, cache: { ttl: 5m, stale_if_down: 24h } }
  - { name: reco, match: { keys: 'reco:*', commands: [GET, MGET] }, cache: { only_hot: true } }
  - { name: paced, match: { keys: 'shop:paced' }, rate: { limit: 10/s } }
";

fn caching(rules: &Rules, line: &str, caller: &Caller) -> Option<(u64, u64, bool)> {
    let caching = rules.explain(request(line).as_request(), caller, now()).caching?;
    let [ttl, stale] = [caching.ttl, caching.stale_if_down].map(|it: Duration| it.as_secs());
    Some((ttl, stale, caching.only_hot))
}

#[test]
fn a_read_is_cached_on_the_strictest_terms_of_its_keys() {
    let rules = rules(FILE);
    for (line, expected) in [
        ("HGETALL shop:1", Some((300, 86_400, false))),
        ("MGET shop:1 reco:1", Some((60, 0, true))),
        ("MGET shop:1 other", None),
        ("HGETALL reco:1", None),
        ("GET shop:price:1", None),
        ("GET shop:1 extra", None),
        ("TTL shop:1", None),
        ("GETEX shop:1", None),
    ] {
        assert_eq!(caching(&rules, line, &CALLER), expected, "{line}");
    }
    assert_eq!(caching(&rules, "GET shop:1", &Caller { in_transaction: true, ..CALLER }), None);
    assert!(compile(&[FILE], true).unwrap().cachings().is_empty());
}

#[test]
fn a_hit_skips_the_judgement_only_if_no_other_rule_has_a_say() {
    let rules = rules(FILE);
    let only_caches = |line| {
        let request = request(line);
        rules.only_caches(rules.table().lookup(request.as_request()), request.as_request())
    };
    assert_eq!(["GET shop:1", "MGET shop:1 shop:paced"].map(only_caches), [true, false]);
}

#[test]
fn each_command_has_its_bearing() {
    let rules = rules(FILE);
    let cases = [
        (Bearing::Read, "GET,ZRANGE,EXISTS"),
        (Bearing::None, "PING,EXEC,PUBLISH,SRANDMEMBER,SCAN"),
        (Bearing::Write, "SET,RENAME,GETEX,SORT,BLPOP,PFCOUNT"),
        (Bearing::OpenWrite, "EVAL,FCALL,FLUSHDB,NEWFANGLED"),
        (Bearing::Unannounced, "SWAPDB,ACL SETUSER"),
    ];
    for (bearing, lines) in cases {
        for line in lines.split(',') {
            assert_eq!(
                rules.bearing(rules.table().lookup(request(line).as_request())),
                bearing,
                "{line}"
            );
        }
    }
    let ops = "rules: [{ name: ops, match: { commands: SWAPDB, users: ops }, action: allow }]";
    let lets_swap = [FILE, ops, "extends: none"].map(|text| super::rules(text).lets_anyone_swap());
    assert_eq!(lets_swap, [false, true, true]);
}

#[test]
fn a_cache_that_cannot_work_is_reported() {
    let rule = |rest: &str| format!("rules: [{{ name: a, {rest} }}]");
    for (rest, message) in [
        ("cache: { ttl: 0 }", "write `ttl: none`"),
        ("cache: { ttl: 60 }", "is not a period"),
        ("cache: { stale_if_down: 999d }", "over 365d"),
    ] {
        let problems = compile(&[&rule(rest)], false).err().unwrap().to_string();
        assert!(problems.contains(message), "{problems}");
    }
    let warned = rules(&rule("match: { commands: SET }, cache: { ttl: 1s }"));
    assert!(warned.warnings().to_string().contains("never caches"));
    let mut tested =
        rules(&[FILE, "tests: [{ command: GET k, expect: allow, cached: true }]"].concat());
    assert!(tested.run_tests(now()).unwrap_err().to_string().contains("no rule caches it"));
}
