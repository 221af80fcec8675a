//! MULTI, EXEC and WATCH on links that others use too.

use std::thread;

use crate::support::{Pair, Proxy, Redis, eventually};
use crate::{NO_RULES, refusing};

const ABORTED: &str = "-EXECABORT Transaction discarded because of previous errors.\r\n";

#[test]
fn an_open_transaction_takes_in_nobody_else() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let (mut client, mut other) = (pair.client(), pair.client());
    client.each(&["MULTI", "INCR n"]);
    assert_eq!(other.call("INCR n").int(), 1);
    other.each(&["MULTI", "INCR n", "DISCARD"]);
    assert_eq!(client.call("EXEC"), "*1\r\n:2\r\n");
}

#[test]
fn edge_cases_match_redis_pipelined_or_not() {
    let pair = Pair::start();
    pair.prepare("ACL SETUSER shop on >s ~shop:* +@all");
    pair.prepare("ACL SETUSER plain on >p ~* +@all -multi");
    let cases: &[&[&str]] = &[
        &["EXEC", "DISCARD", "UNWATCH", "MULTI x", "WATCH"],
        &["MULTI", "EXEC"],
        &["MULTI", "INCR n", "MULTI", "EXEC"],
        &["MULTI", "INCR n", "WATCH n", "EXEC"],
        &["MULTI", "INCR n", "EXEC x", "EXEC"],
        &["MULTI", "INCR n", "DISCARD x", "EXEC"],
        &["MULTI", "INCR n", "GET", "INCR n", "EXEC"],
        &["MULTI", "INCR n", "NOPE", "EXEC"],
        &["MULTI", "INCR n", "LPUSH n x", "INCR n", "EXEC"],
        &["MULTI", "INCR n", "RESET", "EXEC"],
        &["MULTI", "BLPOP none 0", "WAIT 1 0", "EXEC"],
        &["MULTI", "SELECT 1", "INCR n", "EXEC"],
        &["MULTI", "SELECT 1", "DISCARD"],
        &["MULTI", "SELECT 1", "NOPE", "EXEC"],
        &["MULTI", "SELECT 1", "SELECT 99", "EXEC"],
        &["MULTI", "AUTH shop s", "EXEC", "ACL WHOAMI"],
        &["MULTI", "CLIENT SETNAME name", "CLIENT GETNAME", "EXEC", "CLIENT GETNAME"],
        &["WATCH n", "INCR n", "MULTI", "SELECT 1", "EXEC"],
        &["WATCH n", "INCR n", "MULTI", "UNWATCH", "EXEC"],
        &["WATCH n", "INCR n", "UNWATCH", "MULTI", "EXEC"],
        &["WATCH n", "INCR n", "EXEC", "MULTI", "EXEC"],
        &["WATCH n", "SELECT 1", "INCR n", "MULTI", "EXEC"],
        &["WATCH n", "INCR n", "MULTI", "NOPE", "EXEC"],
        &["AUTH shop s", "MULTI", "INCR shop:n", "INCR n", "EXEC", "GET shop:n"],
        &["AUTH plain p", "MULTI", "INCR n", "EXEC"],
    ];
    for case in cases {
        println!("{case:?}");
        let requests = [case, &["INCR n", "PING"][..]].concat();
        pair.client().pipeline(&requests);
        pair.client().each(&requests);
    }
}

#[test]
fn hello_inside_a_transaction_changes_the_protocol() {
    let pair = Pair::start();
    let mut client = pair.client();
    client.each(&["MULTI", "GET none", "HELLO 3", "GET none"]);
    client.hello("EXEC");
    assert_eq!(client.call("GET none"), "_\r\n");
    assert_eq!(pair.client().call("GET none"), "$-1\r\n");
}

/// Redis 8 leaves a failed login out of EXEC's reply, which then never ends.
#[test]
fn a_failed_login_inside_a_transaction_aborts_it() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for login in ["AUTH shop wrong", "HELLO 3 AUTH shop wrong"] {
        let replies = proxy.client().pipeline(&["MULTI", "INCR n", login, "EXEC", "GET n"]);
        replies[2].assert_error("WRONGPASS");
        assert_eq!(replies[3..], [ABORTED, "$-1\r\n"]);
    }
}

#[test]
fn a_strangers_exec_does_not_clear_a_watch() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let (mut watcher, mut stranger) = (pair.client(), pair.client());
    watcher.ok("WATCH balance");
    stranger.pipeline(&["MULTI", "EXEC", "UNWATCH", "SET balance 1"]);
    assert!(watcher.pipeline(&["MULTI", "SET balance 2", "EXEC"])[2].is_nil());
}

#[test]
fn what_a_departed_client_left_open_touches_nobody() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    for _ in 0..5 {
        let mut leaver = proxy.client();
        leaver.pipeline(&["WATCH watched", "MULTI", "SET abandoned 1"]);
        leaver.half_close();
        leaver.assert_closed();
        redis.call("INCR watched");
        let replies = proxy.client().pipeline(&["WATCH other", "MULTI", "GET abandoned", "EXEC"]);
        assert_eq!(replies[3], "*1\r\n$-1\r\n");
    }
}

#[test]
fn check_and_set_loses_no_update() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    redis.ok("SET n 0");
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut client = proxy.client();
                for _ in 0..25 {
                    eventually("the update commits", || {
                        let next = client.pipeline(&["WATCH n", "GET n"])[1].int() + 1;
                        !client.pipeline(&["MULTI", &format!("SET n {next}"), "EXEC"])[2].is_nil()
                    });
                }
            });
        }
    });
    assert_eq!(redis.call("GET n").int(), 200);
}

#[test]
fn a_refusal_aborts_the_transaction() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    let requests = ["MULTI", "SET a 1", "FLUSHALL", "SET b 1", "EXEC", "DBSIZE"];
    for replies in [client.pipeline(&requests), requests.map(|it| client.call(it)).to_vec()] {
        replies[2].assert_refused();
        assert_eq!(replies[3..], ["+QUEUED\r\n", ABORTED, ":0\r\n"]);
    }

    // The abort outranks a failed WATCH and clears it, and DISCARD forgets the refusal.
    let replies = client.pipeline(&["WATCH a", "INCR a", "MULTI", "FLUSHALL", "EXEC"]);
    assert_eq!(replies[4], ABORTED);
    assert_eq!(client.pipeline(&["MULTI", "FLUSHALL", "DISCARD"])[2], "+OK\r\n");
    assert_eq!(client.pipeline(&["MULTI", "INCR a", "EXEC"])[2], "*1\r\n:2\r\n");
}

#[test]
fn commands_that_would_break_the_count_of_exec_are_refused() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(NO_RULES).start();
    let mut client = proxy.client();
    for request in
        ["SUBSCRIBE a b", "UNSUBSCRIBE a b", "CLIENT REPLY OFF", "MONITOR", "REPLCONF ACK 0"]
    {
        let replies = client.pipeline(&["MULTI", "SET a 1", request, "EXEC", "DBSIZE"]);
        assert!(replies[2].is_error(), "{request}: {replies:?}");
        assert_eq!(replies[3..], [ABORTED, ":0\r\n"]);
    }
}

#[test]
fn no_watch_outlives_an_exec_that_was_not_sent() {
    let redis = Redis::start();
    let rules = "rules: [{ name: no-multi, match: { commands: [MULTI] }, action: deny }]";
    let proxy = refusing(&redis).rules(rules).start();
    let mut client = proxy.client();
    client.ok("WATCH key");
    client.send_raw(crate::support::pipeline(&["MULTI", "EXEC"]));
    client.read().assert_refused();
    client.assert_closed();
}
