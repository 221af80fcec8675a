//! Scripts and functions, and stopping one that has Redis BUSY.

use crate::support::{Client, Pair, Proxy, Redis, eventually};

#[test]
fn scripts_run_by_body_and_by_digest() {
    let pair = Pair::start();
    let mut client = pair.client();
    let script = "return redis.call('INCRBY', KEYS[1], ARGV[1])";
    client.call(format!("EVALSHA {} 0", "0".repeat(40))).assert_error("NOSCRIPT");
    let sha = client.call(["SCRIPT", "LOAD", script]).text();
    client.ok("SELECT 2");
    assert_eq!(client.call(["EVAL", script, "1", "n", "2"]).int(), 2);
    assert_eq!(client.call(["EVALSHA", &sha.to_uppercase(), "1", "n", "3"]).int(), 5);
    client.call(["SCRIPT", "EXISTS", &sha, "none"]);
    for bad in [["EVAL", "return (", "0"], ["EVAL", "return 1", "5"], ["EVAL", "return 1", "-1"]] {
        assert!(client.call(bad).is_error());
    }
    client.call("SCRIPT KILL").assert_error("NOTBUSY");
}

#[test]
fn functions_load_and_run() {
    let pair = Pair::start();
    if !pair.upstream.at_least(7, 0) {
        return;
    }
    let mut client = pair.client();
    let library = "#!lua name=shop\n\
        redis.register_function('bump', function(keys) return redis.call('INCR', keys[1]) end)";
    assert_eq!(client.call(["FUNCTION", "LOAD", library]).text(), "shop");
    assert_eq!(client.call("FCALL bump 1 n").int(), 1);
    client.call("FUNCTION LIST");
}

const SOON_BUSY: &[&str] = &["--lua-time-limit", "20", "--requirepass", "hunter2"];

fn member(proxy: &Proxy) -> Client {
    let mut client = proxy.client();
    client.ok("AUTH hunter2");
    client
}

/// Starts an endless loop, and stops it from a client that was connected before it began and from
/// one that comes while Redis is BUSY.
fn kill_gets_through(redis: &Redis, endless: &[&str], kill: &str) {
    let proxy = Proxy::before(redis).args(&["--workers", "1"]).start();
    let mut probe = redis.client();
    for killer in [Some(member(&proxy)), None] {
        let mut runner = member(&proxy);
        runner.send(endless);
        eventually("Redis is busy", || probe.call("PING").starts_with("-BUSY"));

        let mut killer = killer.unwrap_or_else(|| member(&proxy));
        killer.ok(kill);
        assert!(runner.read().text().contains("killed"));
        assert_eq!(killer.call("PING"), "+PONG\r\n");
    }
}

#[test]
fn script_kill_gets_through_while_redis_is_busy() {
    let redis = Redis::with_args(SOON_BUSY);
    kill_gets_through(&redis, &["EVAL", "while true do end", "0"], "SCRIPT KILL");
}

#[test]
fn function_kill_gets_through_while_redis_is_busy() {
    let redis = Redis::with_args(SOON_BUSY);
    if !redis.at_least(7, 0) {
        return;
    }
    let library = "#!lua name=a\nredis.register_function('spin', function() while true do end end)";
    redis.call(["FUNCTION", "LOAD", library]);
    kill_gets_through(&redis, &["FCALL", "spin", "0"], "FUNCTION KILL");
}

#[test]
fn script_kill_gets_through_from_a_client_with_a_database_and_no_password() {
    let redis = Redis::with_args(&["--lua-time-limit", "20"]);
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let (mut runner, mut killer) = (proxy.client(), proxy.client());
    runner.ok("SELECT 3");
    killer.ok("SELECT 3");
    runner.send(["EVAL", "while true do end", "0"]);
    eventually("Redis is busy", || redis.call("PING").starts_with("-BUSY"));
    killer.ok("SCRIPT KILL");
    assert!(runner.read().is_error());

    killer.ok("SET key three");
    assert_eq!(redis.client().pipeline(&["SELECT 3", "GET key"])[1].text(), "three");
}
