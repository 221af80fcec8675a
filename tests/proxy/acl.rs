//! `redfence acl`, applied to a real server.

use std::fs;

use crate::refusing;
use crate::support::{Redis, Reply, redfence};

/// What it prints: the commands, and the remarks.
fn acl(rules: &str, args: &[&str]) -> (String, String) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("rules.yaml"), rules).unwrap();
    let mut command = redfence();
    let output = command
        .current_dir(&dir)
        .args(["acl", "--rules", "rules.yaml"])
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    assert!(output.status.success(), "{}", text(output.stderr));
    (text(output.stdout), text(output.stderr))
}

/// Sends each line as it is, so that Redis reads its quotes.
fn apply(redis: &Redis, commands: &str) -> Vec<Reply> {
    let mut client = redis.client();
    client.send_raw(commands);
    client.read_many(commands.lines().count())
}

#[test]
fn it_stops_scripts_that_the_proxy_never_saw_and_breaks_no_rewrite() {
    let rules = "rules:
  - { name: old, match: { users: [default] }, unchecked_scripts: allow }
  - { name: shop, match: { commands: [FLUSHDB], users: [shop] }, action: rewrite, scope: 'cache:*' }";
    for asks_server in [true, false] {
        let redis = Redis::start();
        redis.ok("ACL SETUSER shop on >pw ~* +@all");
        let url = redis.url();
        let (commands, _) = acl(rules, &["--upstream", &url][..if asks_server { 2 } else { 0 }]);
        let replies = apply(&redis, &commands);
        assert!(!asks_server || replies.len() == 2 && !replies.iter().any(Reply::is_error));

        let sha = redis.call(["SCRIPT", "LOAD", "return redis.call('flushall')"]).text();
        let proxy = refusing(&redis).rules(rules).start();
        let mut client = proxy.client();
        client.ok("MSET cache:a 1 kept 1 gone 1");
        assert!(client.call(["EVALSHA", &sha, "0"]).is_error());
        redis.call("FLUSHDB").assert_error("NOPERM");

        assert!(!client.call("HELLO 3 AUTH shop pw SETNAME web").is_error());
        assert_eq!(client.call("DEL gone").int(), 1);
        client.ok("FLUSHDB");
        assert_eq!(client.call("KEYS *").sorted(), ["kept"]);
        assert_eq!(
            client.call(["EVAL", "return redis.call(ARGV[1], '*')", "0", "keys"]).sorted(),
            ["kept"]
        );
        client.ok("CONFIG SET notify-keyspace-events Egx");

        let mut direct = redis.client();
        direct.ok("ACL SETUSER operator-can-still-do-this");
        direct.ok("AUTH shop pw");
        direct.call("REPLICAOF NO ONE").assert_error("NOPERM");
    }
}

#[test]
fn it_grants_nothing_keeps_exceptions_and_says_what_it_leaves_out() {
    let rules = "rules:
  - { name: night, match: { commands: [FLUSHDB], users: [ops], dbs: [3] }, action: allow }
  - { name: over, match: { commands: [FLUSHALL] }, action: allow, until: 2020-01-01T00:00:00Z }
  - { name: keyed, match: { commands: [SET], keys: ['cfg:*'] }, action: deny }
  - { name: trial, match: { commands: [HGETALL] }, action: deny, mode: observe }
  - { name: replica, match: { commands: [LPUSH], addresses: [10.0.0.0/8] }, action: deny }";
    let (commands, remarks) = acl(rules, &[]);
    let denies =
        |user, name| commands.lines().any(|it| it == format!("ACL SETUSER {user} -{name}"));
    assert!(denies("default", "flushdb") && denies("ops", "flushall") && denies("ops", "shutdown"));
    for name in ["flushdb", "set", "hgetall", "lpush", "keys", "config", "config|set"] {
        assert!(!denies("ops", name), "{name}");
    }
    assert!(!commands.contains('+'));
    for rule in ["keyed", "replica", "night", "keys-as-scan", "big-values"] {
        assert!(remarks.contains(&format!("rule '{rule}'")), "{remarks}");
    }
    assert_eq!(acl("extends: none", &[]).0, "");
}

#[test]
fn a_users_name_stays_one_word() {
    let redis = Redis::start();
    let (commands, _) = acl("extends: default", &["--user", "o\"d'é", "--upstream", &redis.url()]);
    assert_eq!(apply(&redis, &commands), ["+OK\r\n"]);
    assert_eq!(redis.call("ACL USERS").sorted(), ["default", "o\"d'é"]);
}
