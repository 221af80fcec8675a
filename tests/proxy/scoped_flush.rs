//! FLUSHDB and FLUSHALL, narrowed to a scope.

use crate::support::{Proxy, Redis, eventually};
use crate::{losing, refusing};

const RULES: &str = "rules:
  - { name: own, match: { commands: [FLUSHDB, FLUSHALL] }, action: rewrite, scope: 'cache:*' }";

fn keys_in(redis: &Redis, db: u32) -> Vec<String> {
    redis.client().pipeline(&[&format!("SELECT {db}"), "KEYS *"])[1].sorted()
}

#[test]
fn flushdb_clears_the_scope_in_its_database_and_flushall_in_all() {
    let redis = Redis::start();
    for db in [0, 3, 15] {
        redis.client().pipeline(&[&format!("SELECT {db}"), "MSET cache:1 x jobs x"]);
    }
    let proxy = Proxy::before(&redis).rules(RULES).start();
    let mut client = proxy.client();
    let replies = client.pipeline(&["SELECT 3", "SET cache:2 x", "FLUSHDB ASYNC", "SET cache:3 x"]);
    assert!(replies.iter().all(|reply| *reply == "+OK\r\n"), "{replies:?}");
    assert_eq!(keys_in(&redis, 3), ["cache:3", "jobs"]);
    assert_eq!(keys_in(&redis, 0), ["cache:1", "jobs"]);

    client.ok("flushall");
    assert_eq!([0, 3, 15].map(|db| keys_in(&redis, db)), [["jobs"]; 3]);
    assert_eq!(redis.calls("flushdb") + redis.calls("flushall"), 0);
}

#[test]
fn others_are_served_meanwhile_and_ok_comes_when_it_is_done() {
    let redis = Redis::start();
    redis.fill("cache:", 100_000);
    redis.fill("jobs:", 1000);
    let proxy = Proxy::before(&redis).rules(RULES).args(&["--workers", "1"]).start();
    let (mut flusher, mut other) = (proxy.client(), proxy.client());
    other.call("PING");
    flusher.send_raw("FLUSHDB\r\nDBSIZE\r\n");
    let left = std::iter::repeat_with(|| other.call("DBSIZE").int()).find(|&left| left < 101_000);
    assert!(left > Some(1000), "no other command ran until the flush was over");
    assert_eq!(flusher.read_many(2), ["+OK\r\n", ":1000\r\n"]);
}

#[test]
fn it_is_refused_where_it_cannot_be_carried_out() {
    let redis = Redis::start();
    redis.ok("MSET cache:1 x jobs x");
    let proxy = refusing(&redis).rules(RULES).start();
    let mut client = proxy.client();
    let replies = client.pipeline(&["MULTI", "SET other x", "FLUSHDB", "EXEC"]);
    replies[2].assert_refused();
    replies[3].assert_error("EXECABORT");
    client.call("FLUSHDB EVERYTHING").assert_refused();
    client.call(["EVAL", "return redis.call('flushdb')", "0"]).assert_refused();
    assert_eq!(keys_in(&redis, 0), ["cache:1", "jobs"]);
}

#[test]
fn a_user_gets_no_ok_for_keys_that_it_may_not_delete() {
    let redis = Redis::start();
    redis.ok("MSET cache:1 x jobs x");
    let proxy = Proxy::before(&redis).rules(RULES).start();
    for rights in ["~* +@all -unlink", "~* +@all -scan", "~jobs +@all"] {
        redis.ok(format!("ACL SETUSER shop reset on >pw {rights}"));
        proxy.client().pipeline(&["AUTH shop pw", "FLUSHDB"])[1].assert_error("NOPERM");
    }
    assert_eq!(keys_in(&redis, 0), ["cache:1", "jobs"]);
}

#[test]
fn it_runs_to_its_end_when_the_client_leaves_and_gives_no_ok_when_redis_does() {
    let mut redis = Redis::start();
    redis.fill("cache:", 20_000);
    let proxy = losing(&redis).rules(RULES).start();
    proxy.client().send("FLUSHDB");
    eventually("the scope is empty", || redis.call("DBSIZE").int() == 0);

    redis.ok("SET cache:1 x");
    let mut client = proxy.client();
    client.call("PING");
    redis.ok("CLIENT PAUSE 60000 WRITE");
    client.send("FLUSHDB");
    redis.wait_for_blocked(1);
    redis.stop();
    client.assert_closed();
}
