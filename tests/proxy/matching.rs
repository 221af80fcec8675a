//! Whom a rule applies to, and until when.

use jiff::{SignedDuration, Timestamp};

use crate::refusing;
use crate::support::{Client, Redis, eventually};

fn denying_get(conditions: &str) -> String {
    format!("rules: [{{ name: it, match: {{ commands: [GET], {conditions} }}, action: deny }}]")
}

fn refusals(client: &mut Client, requests: &[&str]) -> Vec<usize> {
    let replies = client.pipeline(requests);
    (0..replies.len()).filter(|&at| replies[at].starts_with("-NOPERM redfence")).collect()
}

#[test]
fn the_user_is_the_one_that_redis_accepted() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER intern-7 on >pw ~* +@all");
    redis.ok("ACL SETUSER ops on >pw ~* +@all");
    let proxy = refusing(&redis).rules(&denying_get("users: ['intern-*']")).start();
    let mut client = proxy.client();
    assert_eq!(refusals(&mut client, &["GET k", "AUTH intern-7 pw", "GET k"]), [2]);
    client.call("AUTH ops wrong").assert_error("WRONGPASS");
    assert_eq!(refusals(&mut client, &["GET k", "HELLO 3 AUTH ops pw", "GET k"]), [0]);
    assert_eq!(refusals(&mut client, &["AUTH intern-7 pw", "GET k", "RESET", "GET k"]), [1]);
}

#[test]
fn the_database_follows_select_even_inside_a_transaction() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&denying_get("dbs: [3]")).start();
    let mut client = proxy.client();
    assert_eq!(refusals(&mut client, &["GET k", "SELECT 3", "GET k", "SELECT 0", "GET k"]), [2]);
    let transaction = ["MULTI", "GET k", "SELECT 3", "GET k", "EXEC", "GET k"];
    assert_eq!(refusals(&mut client, &transaction), [3]);
    assert_eq!(refusals(&mut client, &["MULTI", "SELECT 3", "EXEC", "GET k"]), [3]);
    client.call("SELECT 99").assert_error("ERR");
    client.call("GET k").assert_refused();
}

#[test]
fn address_name_and_key_must_all_hold() {
    let redis = Redis::start();
    let conditions = "addresses: [127.0.0.2/31], client_names: ['cron-*'], keys: ['pay:*']";
    let builder = refusing(&redis).rules(&denying_get(conditions));
    let proxy = builder.args(&["--protected-mode", "false"]).start();
    let requests = ["GET pay:1", "CLIENT SETNAME cron-1", "GET pay:1", "GET cart:1"];
    for (host, expected) in [(1, &[][..]), (2, &[2]), (3, &[2]), (4, &[])] {
        let mut client = Client::connect_from([127, 0, 0, host], proxy.addr);
        assert_eq!(refusals(&mut client, &requests), expected, "from 127.0.0.{host}");
    }
}

#[test]
fn a_key_is_found_wherever_the_command_has_it() {
    let redis = Redis::start();
    let rules = r"rules: [{ name: it, match: { key_regex: '^pay:\d+$' }, action: deny }]";
    let proxy = refusing(&redis).rules(rules).start();
    let requests = [
        "MSET a 1 pay:1 2",
        "SORT a STORE pay:1",
        "ZUNIONSTORE z 2 a pay:1",
        "XREAD COUNT 1 STREAMS a pay:1 0 0",
        "BLPOP a pay:1 0.01",
        "EVAL return 1 pay:1",
        "MSET a pay:1 pay:x 2",
    ];
    assert_eq!(refusals(&mut proxy.client(), &requests), [0, 1, 2, 3, 4, 5]);
    assert_eq!(redis.call("EXISTS pay:1").int(), 0);
}

#[test]
fn a_ban_and_an_exception_end_by_themselves() {
    let redis = Redis::start();
    let until = Timestamp::now() + SignedDuration::from_secs(2);
    let rules = format!(
        "rules:
  - {{ name: ban, match: {{ keys: [hot] }}, action: deny, until: '{until}' }}
  - {{ name: glass, match: {{ commands: [FLUSHDB] }}, action: allow, until: '{until}' }}"
    );
    let proxy = refusing(&redis).rules(&rules).start();
    let mut client = proxy.client();
    eventually("both have ended", || {
        let sent = Timestamp::now();
        let refused = refusals(&mut client, &["GET hot", "FLUSHDB"]);
        assert!(Timestamp::now() >= until || refused == [0], "{refused:?} before the end");
        assert!(sent < until || refused == [1], "{refused:?} after the end");
        sent >= until
    });
}

#[test]
fn a_rule_beats_its_files_mode_and_observe_beats_both() {
    let redis = Redis::start();
    let rules = "mode: observe
rules:
  - { name: watched, match: { commands: [GET] }, action: deny }
  - { name: firm, match: { commands: [TTL] }, action: deny, mode: enforce }
  - { name: noted, match: { commands: [TYPE] }, action: warn, mode: enforce }";
    let requests = ["GET k", "TTL k", "TYPE k", "FLUSHALL"];
    for (observe, expected, observed) in [("false", &[1, 3][..], 1.0), ("true", &[], 3.0)] {
        let builder = refusing(&redis).rules(rules).env("REDFENCE_OBSERVE", observe);
        let proxy = builder.allow_log("would refuse").start();
        assert_eq!(refusals(&mut proxy.client(), &requests), expected);
        let labels = [("action", "deny"), ("mode", "observe")];
        assert_eq!(proxy.metric("redfence_rule_hits_total", &labels), observed);
        assert!(proxy.wait_for_log("noted").contains("warned"));
    }
}

#[test]
fn move_and_copy_are_judged_in_both_databases() {
    let redis = Redis::start();
    let rules = "rules:
- { name: frozen, match: { commands: ['@write'], dbs: [3] }, action: deny }
- { name: tight, match: { dbs: [4] }, memory: { quota: 1kb } }";
    let proxy = refusing(&redis).rules(rules).start();
    redis.ok("MSET a 1 b 2 c 3");
    let mut client = proxy.client();
    let requests =
        ["MOVE a 3", "COPY a x DB 3", "COPY a x DB 2 REPLACE DB 3", "COPY a DB", "MOVE b 2"];
    assert_eq!(refusals(&mut client, &requests), [0, 1, 2]);

    let mut scripted = |call: &str| {
        let script = ["EVAL", "return redis.call(unpack(ARGV))", "0"];
        client.call(script.into_iter().chain(call.split(' ')).collect::<Vec<_>>())
    };
    scripted("MOVE a 3").assert_refused();
    scripted("copy a x db 3").assert_refused();
    assert_eq!(scripted("COPY a x REPLACE"), ":1\r\n");
    client.call(["EVAL", "return redis.call('move', KEYS[1], 3)", "1", "a"]).assert_refused();
    assert_eq!(redis.info("db3"), "");

    redis.client().pipeline(&["SELECT 4", "SETRANGE filler 5000 x"]);
    eventually("the quota is full", || client.call("COPY a x DB 4").is_error());
    client.call("MOVE c 4").assert_refused();
}
