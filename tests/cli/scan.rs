//! `redfence scan`, on real servers.

use serde_json::{Value, json};

use crate::support::{Cluster, Redis};
use crate::{ROOT, folder_of, run};

fn scan(redis: &Redis, rules: &str, args: &[&str]) -> String {
    let (dir, url) = (folder_of(&[("rules.yaml", rules)]), redis.url());
    let run = run(&dir, &[&["scan", "--upstream", &url, "--rules", "rules.yaml"], args].concat());
    assert_eq!((run.status, &*run.stderr), (0, ""));
    run.stdout
}

fn scan_json(redis: &Redis, rules: &str, args: &[&str]) -> Value {
    serde_json::from_str(&scan(redis, rules, &[args, &["--format", "json"]].concat())).unwrap()
}

fn shop() -> Redis {
    let redis = Redis::start();
    redis.fill("user:", 3000);
    let script =
        "for i = 1, 300 do redis.call('HSET', 'big:hash', i, i) redis.call('RPUSH', 'jobs', i) end";
    redis.call(["EVAL", script, "0"]);
    redis.client().pipeline(&["SET user:1 x EX 999", "SELECT 5", "SETRANGE page:7 999999 x"]);
    redis
}

#[test]
fn it_sums_up_every_database_as_redis_counts() {
    let redis = shop();
    let found = scan_json(&redis, "extends: default", &["--top", "1"]);
    assert_eq!([&found["total"]["keys"], &found["total"]["keys_without_ttl"]], [3003, 3002]);
    let bytes = redis.call("MEMORY USAGE big:hash").int();
    let hash = json!({ "type": "hash", "db": 0, "key": "big:hash", "bytes": bytes, "length": 300, "has_ttl": false });
    assert_eq!(found["biggest"][0], hash);
    assert_eq!([&found["biggest"][2]["db"], &found["biggest"][2]["length"]], [5, 1_000_000]);
    let patterns: Vec<_> = found["patterns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["pattern"], it["keys"]]))
        .collect();
    assert_eq!(patterns, [json!(["page:*", 1]), json!(["user:*", 3000]), json!(["(others)", 2])]);
    assert_eq!(found["refusals"], json!([]));

    redis.client().pipeline(&["SELECT 5", "EXPIRE page:7 999"]);
    assert_eq!(scan_json(&redis, "extends: none", &[])["total"]["keys_without_ttl"], 3001);
    assert_eq!(
        scan_json(&redis, "extends: none", &["--db", "5", "--pace", "full"])["total"]["keys"],
        1
    );
    assert_eq!(scan_json(&redis, "extends: none", &["--match", "user:1?"])["total"]["keys"], 10);
}

#[test]
fn it_tells_what_the_rules_would_refuse() {
    let rules = "rules:
    - { name: small, match: { keys: ['big:*', 'page:*'] }, limits: { elements: { deny: 300 }, value_size: { deny: 1kb } } }
    - { name: paged, limits: { touched_elements: { deny: 299 } }, match: { keys: jobs }, mode: observe }
    - { name: users, match: { keys: 'user:*' }, memory: { quota: 10kb }, ttl: { require: true } }
    - { name: roomy, memory: { quota: 1gb } }";
    let found = scan_json(&shop(), rules, &[]);
    let brief = |it: &Value| json!([it["rule"], it["concern"], it["command"], it["keys"]]);
    let expected = [
        json!(["users", "memory", "growing writes", 3000]),
        json!(["small", "elements", "HSET", 1]),
        json!(["small", "value_size", "APPEND", 1]),
        json!(["paged", "touched_elements", "LRANGE", 1]),
        json!(["users", "ttl", "APPEND", 2999]),
    ];
    assert_eq!(
        found["refusals"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn keys_stay_text_in_a_terminal_and_a_spreadsheet() {
    let redis = Redis::start();
    redis.ok([&b"SET"[..], b"=cmd|'/c calc'!A1,\"\n\x1b[2J\xff", b"v"]);
    let table = scan(&redis, "extends: none", &[]);
    assert!(
        table.contains(r#"=cmd|\'/c calc\'!A1,\"\n\x1b[2J\xff"#) && !table.contains('\x1b'),
        "{table}"
    );
    let csv = scan(&redis, "extends: none", &["--format", "csv"]);
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    let cells = || records.iter().flatten();
    assert!(cells().all(|cell| !cell.starts_with('=')), "{csv}");
    assert_eq!(cells().filter(|cell| cell.starts_with("'=cmd")).count(), 2);
}

#[test]
fn it_scans_all_of_a_cluster() {
    let cluster = Cluster::start();
    for key in (0..3).map(|primary| (primary, crate::support::key_in(primary, "a"))) {
        cluster.nodes[key.0].ok(["SET", &key.1, "v"]);
    }
    assert_eq!(scan_json(&cluster.nodes[1], "extends: none", &[])["total"]["keys"], 3);
}

#[test]
fn a_missing_right_is_an_error_and_not_an_empty_result() {
    let redis = shop();
    redis.ok("ACL SETUSER audit on >secret ~* +@all -memory");
    let run = run(ROOT, &["scan", "--upstream", &format!("redis://audit:secret@{}", redis.addr())]);
    assert_eq!((run.status, &*run.stdout), (1, ""));
    assert!(run.stderr.contains("NOPERM") && !run.stderr.contains("secret"), "{}", run.stderr);
}
