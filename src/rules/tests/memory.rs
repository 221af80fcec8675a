use super::*;
use crate::rules::units::Percent;

fn with(setting: &str) -> Rules {
    rules(&format!("extends: none\nrules:\n- {{ name: r, match: {{ keys: 'r:*' }}, {setting} }}"))
}

#[test]
fn a_ttl_goes_into_the_command_where_it_can() {
    let cases = [
        ("SET r:1 EX", "(SET r:1 EX PX 60000) rewrite:r"),
        ("SET r:1 v IFEQ EX GET", "(SET r:1 v PX 60000 IFEQ EX GET) rewrite:r"),
        ("SET r:1 v EX 3600", "pass"),
        ("set r:1 v ex 1 ex 3601", "(set r:1 v ex 1 ex 3600) rewrite:r"),
        ("SET r:1 v EXAT 9999999999", "(SET r:1 v EXAT 1893459600) rewrite:r"),
        ("SET r:1 v EX 9223372036854775807", "pass"),
        ("SET r:1 v EX", "pass"),
        ("PSETEX r:1 3600001 v", "(PSETEX r:1 3600000 v) rewrite:r"),
        ("GETEX r:1 PERSIST", "(GETEX r:1 PX 3600000) rewrite:r"),
        ("GETEX r:1", "pass"),
        ("RESTORE r:1 0 x ABSTTL", "(RESTORE r:1 1893456060000 x ABSTTL) rewrite:r"),
        ("EXPIRE r:1 -1", "pass"),
        ("INCR r:1", "expire rewrite:r"),
        ("SUNIONSTORE other r:1", "pass"),
        ("COPY other r:1 DB 2", "pass"),
        ("LPOP r:1", "pass"),
        ("SET other v", "pass"),
    ];
    expect(&with("ttl: { default: 1m, max: 1h }"), &CALLER, &cases);
}

#[test]
fn jitter_spreads_the_default_but_never_past_max() {
    let rules = with("ttl: { default: 100s, max: 105s, jitter: 10% }");
    let ttl = |_| {
        outcome(&rules, "SET r:1 v", &CALLER).split([' ', ')']).nth(4).unwrap().parse().unwrap()
    };
    let mut ttls: Vec<u64> = (0..1000).map(ttl).collect();
    ttls.sort_unstable();
    assert!((90_000..91_000).contains(&ttls[0]) && (104_000..=105_000).contains(&ttls[999]));
}

#[test]
fn a_full_quota_refuses_only_what_adds_to_it() {
    let rules = with("memory: { quota: 1mb }");
    rules.suppose_quotas_used(Percent(100.0));
    for line in
        ["SET r:1 v", "MSET a 1 r:1 v", "RPUSH r:1 v", "COPY a r:1", "LMOVE a r:1 LEFT LEFT"]
    {
        expect(&rules, &CALLER, &[(line, "refuse deny:r")]);
    }
    let harmless =
        ["DEL r:1", "LPOP r:1", "EXPIRE r:1 1", "HDEL r:1 f", "COPY r:1 a", "RENAME r:1 r:2"];
    for line in harmless.into_iter().chain(["LMOVE r:1 r:2 LEFT LEFT", "EVAL 'return 1' 1 r:1"]) {
        expect(&rules, &CALLER, &[(line, "pass")]);
    }
}

#[test]
fn writes_wait_until_those_before_them_are_measured() {
    let rules = with("memory: { quota: 1mb }");
    rules.suppose_quotas_used(Percent(0.0));
    let quota = rules.quotas().next().unwrap().1;
    let write = OwnedRequest::new(["SET", "r:1", &"x".repeat(100_000)]);
    let first = judge(&rules, write.as_request(), &CALLER, now()).0;
    let waits = || {
        matches!(judge(&rules, write.as_request(), &CALLER, now()).0.verdict, Verdict::Postpone(_))
    };
    assert!(quota.take_landed().keys.is_empty() && waits());
    drop(first);
    let landed = quota.take_landed();
    assert!(landed.keys.contains(&(0, b"r:1".to_vec())) && waits());
    drop(landed);
    assert!(!waits());
}

#[test]
fn a_key_counts_against_the_first_quota_that_decides_all_writes_to_it() {
    let rules = rules(
        "rules:
        - { name: batch, match: { keys: 'r:*', users: batch }, memory: { quota: 1mb } }
        - { name: free, match: { keys: 'r:free:*' }, memory: { quota: none } }
        - { name: all, match: { dbs: 0 }, memory: { quota: 9mb } }",
    );
    let names = |db, key: &str| {
        rules.quotas_of(db, key.as_bytes()).iter().map(|&id| rules.name(id)).collect::<Vec<_>>()
    };
    assert_eq!(names(0, "r:1"), ["batch", "all"]);
    assert_eq!(names(0, "r:free:1"), ["batch"]);
    assert!(names(1, "other").is_empty());
}

#[test]
fn settings_that_make_no_sense_are_errors() {
    for (setting, message) in [
        ("ttl: {}", "needs `default`"),
        ("ttl: { default: 2h, max: 1h }", "longer than `max`"),
        ("ttl: { default: 60 }", "not a period"),
        ("ttl: { max: 10ms }", "from 1s"),
        ("ttl: { default: 1h, jitter: 0.1 }", "not a percentage"),
        ("ttl: { require: true, jitter: 5% }", "set `default`"),
        ("memory: { quota: 0 }", "from 1 byte"),
        ("action: deny, match: { memory_above: 100% }", "below 100%"),
    ] {
        let problems =
            compile(&[&format!("rules: [{{ name: r, {setting} }}]")], false).err().unwrap();
        assert!(problems.to_string().contains(message), "{problems}");
    }
}
