//! What the request alone shows to be too big.

use crate::refusing;
use crate::support::{Proxy, Redis, encode};

#[test]
fn a_limit_is_the_largest_value_that_passes() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules("extends: strict").start();
    let mut client = proxy.client();
    let (fits, over) = ("v".repeat(10_240), "v".repeat(10_241));
    for start in ["SET", "APPEND", "RPUSH", "SADD", "PUBLISH", "MSET a 1", "HSET hash", "ZADD z"] {
        let key = if start == "ZADD z" { "1".to_owned() } else { format!("secret{}", &start[..2]) };
        assert!(!client.call(format!("{start} {key} {fits}")).is_error(), "{start}");
        let refusal = client.call(format!("{start} {key} {over}"));
        refusal.assert_refused();
        assert!(!refusal.text().contains("secret") && !refusal.text().contains("vvv"));
    }
    client.send_raw(format!("SET inline {over}\r\n"));
    client.read().assert_refused();
    assert!(!proxy.log().contains("vvv"));
}

#[test]
fn a_script_body_is_not_a_value() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules("extends: strict").start();
    let script = format!("return 1 -- {}", "x".repeat(40_000));
    assert_eq!(proxy.client().call(["EVAL", &script, "0"]).int(), 1);
    assert!(!proxy.client().call(["SCRIPT", "LOAD", &script]).is_error());
}

#[test]
fn a_rule_file_sets_the_limit_and_allowing_does_not_lift_it() {
    let redis = Redis::start();
    let rules = "
rules:
  - { name: may-set, match: { commands: [SET] }, action: allow }
  - { name: tiny, limits: { value_size: { deny: 1kb } } }
";
    let proxy = refusing(&redis).rules(rules).start();
    let refusal = proxy.client().call(["SET", "key", &"x".repeat(1025)]);
    refusal.assert_error("NOPERM redfence: SET refused by rule 'tiny'");
}

#[test]
fn a_huge_value_is_never_held_and_the_connection_goes_on() {
    const MEGABYTES: usize = 200;
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    let before = proxy.process.peak_rss();

    // A value that reads as commands, should the proxy lose its place.
    let megabyte = "INCR n\r\n".repeat(1 << 17);
    client.send_raw(format!("INCR n\r\n*5\r\n$3\r\nSET\r\n$1\r\nk\r\n${}\r\n", MEGABYTES << 20));
    (0..MEGABYTES).for_each(|_| client.send_raw(&megabyte));
    client.send_raw("\r\n$2\r\nEX\r\n$2\r\n60\r\nINCR n\r\n");

    let replies = client.read_many(3);
    replies[1].assert_refused();
    assert_eq!([replies[0].int(), replies[2].int()], [1, 2]);
    assert!(proxy.process.peak_rss() - before < 12 << 20);
    assert!(redis.info_number("total_net_input_bytes") < 1 << 20);
}

#[test]
fn a_value_over_the_limit_aborts_its_transaction() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules("extends: strict").start();
    let big = format!("SET big {}", "x".repeat(1 << 20));
    let replies = proxy.client().pipeline(&["MULTI", "SET a 1", &big, "EXEC", "DBSIZE"]);
    replies[2].assert_refused();
    replies[3].assert_error("EXECABORT");
    assert_eq!(replies[4].int(), 0);
}

#[test]
fn offsets_counts_and_patterns_that_would_stall_redis_are_refused() {
    let redis = Redis::start();
    let proxy = refusing(&redis).allow_log("warned").start();
    let mut client = proxy.client();
    let pattern = "a*".repeat(50_000);
    for request in [
        "SETRANGE key 500000000 x",
        "SETBIT key 4294967295 1",
        "BITFIELD key GET u8 0 SET u8 4000000000 1",
        "BITFIELD key INCRBY i64 #60000000 1",
        "SRANDMEMBER set -5000000",
        "HRANDFIELD hash -5000000 WITHVALUES",
        "ZRANDMEMBER zset -9223372036854775807",
        &format!("KEYS {pattern}"),
        &format!("SCAN 0 MATCH {pattern}"),
        &format!("PSUBSCRIBE {pattern}"),
    ] {
        println!("{request:.50}");
        client.call(request).assert_refused();
    }
    for request in ["SETRANGE key 100 x", "SETBIT key 100 1", "SRANDMEMBER set -100"] {
        assert!(!client.call(request).is_error(), "{request}");
    }
}

#[test]
fn a_huge_argument_list_is_refused_and_the_connection_goes_on() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    client.send_raw([encode("MGET".to_owned() + &" key".repeat(200_000)), encode("PING")].concat());
    client.read().assert_refused();
    assert_eq!(client.read(), "+PONG\r\n");
    assert_eq!(redis.calls("mget"), 0);
}

#[test]
fn a_huge_value_behind_many_arguments_is_not_held_either() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let (mut client, value) = (proxy.client(), "x".repeat(100 << 20));
    let members: Vec<_> = (0..20_000).map(|n| n.to_string()).collect();
    let members = members.iter().map(String::as_str);
    let request: Vec<_> = ["SADD", "set"].into_iter().chain(members).chain([&*value]).collect();
    client.call(request).assert_refused();
    assert!(proxy.process.peak_rss() < 64 << 20);
}

#[test]
fn what_frameworks_send_in_ordinary_use_passes_by_default() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).allow_log("rule").start();
    let mut client = proxy.client();
    client.ok(["SET", "page", &"x".repeat(1 << 20)]);
    assert_eq!(client.call("LPUSH queue".to_owned() + &" job".repeat(6000)).int(), 6000);
    assert_eq!(client.call("LRANGE queue 0 -1").items().len(), 6000);
}
