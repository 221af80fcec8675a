//! The packs and rule files, as a client meets them.

use crate::support::{Proxy, Redis, pipeline};
use crate::{NO_RULES, refusing};

#[test]
fn with_no_configuration_nothing_stops_empties_or_reconfigures_redis() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    client.ok("SET key value");
    let repoint = ["REPLICAOF", "SLAVEOF"].map(|name| format!("{name} 127.0.0.1 {}", redis.port()));
    let migrate = format!("MIGRATE 127.0.0.1 {} key 1 10", redis.port());
    let dangerous = [
        "FLUSHALL",
        "flushall async",
        "FLUSHDB",
        "SHUTDOWN NOSAVE",
        "DEBUG SLEEP 0",
        "SAVE",
        "MONITOR",
        "SWAPDB 0 1",
        "SYNC",
        "PSYNC ? -1",
        "FAILOVER",
        "CLUSTER RESET",
        "MODULE LOAD none.so",
        "ACL SETUSER intern on",
        "ACL DELUSER intern",
        "CLIENT PAUSE 1",
        "CLIENT KILL TYPE normal",
        "SCRIPT FLUSH",
        "FUNCTION FLUSH",
        "CONFIG SET maxmemory 1",
        "CONFIG SET notify-keyspace-events Ex maxmemory 1",
        "CONFIG REWRITE",
        &repoint[0],
        &repoint[1],
        &migrate,
    ];
    for request in dangerous {
        println!("{request}");
        client.call(request).assert_refused();
    }
    client.send_raw("\"\\x46LUSH\\x41LL\"\r\n");
    client.read().assert_refused();
    assert_eq!(client.call("GET key").text(), "value");
}

#[test]
fn handshakes_and_monitoring_pass() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut client = proxy.client();
    for request in [
        "INFO",
        "CONFIG GET *",
        "CONFIG SET notify-keyspace-events Egx",
        "CLIENT LIST",
        "COMMAND",
        "SLOWLOG GET",
        "LATENCY LATEST",
        "MEMORY STATS",
        "ACL WHOAMI",
        "MODULE LIST",
        "ROLE",
        "HELLO 3",
        "COMMAND",
    ] {
        assert!(!client.call(request).is_error(), "{request}");
    }
}

#[test]
fn a_refusal_keeps_its_place_and_says_why() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let replies = proxy.client().pipeline(&["INCR n", "FLUSHALL", "INCR n"]);
    replies[1].assert_error("NOPERM redfence: FLUSHALL refused by rule '");
    assert_eq!([replies[0].int(), replies[2].int()], [1, 2]);
}

#[test]
fn flushable_lets_flushdb_through_in_the_background() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules("extends: flushable").start();
    let mut monitor = redis.client();
    monitor.ok("MONITOR");
    let replies = proxy.client().pipeline(&["SET key value", "FLUSHALL", "FLUSHDB", "DBSIZE"]);
    replies[1].assert_refused();
    assert_eq!(replies[2..], ["+OK\r\n", ":0\r\n"]);
    let mut commands = std::iter::repeat_with(|| monitor.read().text().to_uppercase());
    assert!(commands.find(|line| line.contains("FLUSHDB")).unwrap().ends_with("\"ASYNC\""));
}

#[test]
fn none_changes_nothing() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(NO_RULES).start();
    proxy.client().pipeline(&["SET a 1", "KEYS *", "DEL a", "FLUSHALL"]);
    assert_eq!(["keys", "del", "flushall"].map(|command| redis.calls(command)), [1, 1, 1]);
}

#[test]
fn a_rule_file_adds_to_its_pack() {
    let redis = Redis::start();
    let rules = "
rules:
  - name: no-renames
    match: { commands: [RENAME] }
    action: deny
  - name: may-save
    match: { commands: [SAVE] }
    action: allow
";
    let proxy = refusing(&redis).rules(rules).start();
    let mut client = proxy.client();
    client.call("rename a b").assert_error("NOPERM redfence: RENAME refused by rule 'no-renames'");
    client.ok("SAVE");
    client.call("FLUSHALL").assert_refused();
}

#[test]
fn what_is_pipelined_behind_a_refused_multi_or_select_does_not_run() {
    let redis = Redis::start();
    let rules = "rules: [{ name: plain, match: { commands: [MULTI, SELECT] }, action: deny }]";
    let proxy = refusing(&redis).rules(rules).start();
    for requests in [&["MULTI", "SET key value", "EXEC"][..], &["SELECT 1", "SET key value"]] {
        let mut client = proxy.client();
        client.send_raw(pipeline(requests));
        client.half_close();
        client.read().assert_refused();
        client.read_to_close();
        assert_eq!(redis.calls("set"), 0, "{requests:?}");
    }
}

#[test]
fn observing_refuses_nothing() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--observe"]).allow_log("FLUSHALL").start();
    assert_eq!(proxy.client().pipeline(&["SET a 1", "FLUSHALL", "DBSIZE"])[2].int(), 0);
    proxy.wait_for_metric(
        "redfence_rule_hits_total",
        &[("action", "deny"), ("mode", "observe")],
        1.0,
    );
}

#[test]
fn a_bad_rule_file_stops_the_start_and_names_the_mistake() {
    let redis = Redis::start();
    let output = Proxy::before(&redis).rules("extends: defualt\n").fail();
    assert!(output.contains("rules.yaml") && output.contains("defualt"), "{output}");
}
