//! Commands that wait.

use crate::support::{Pair, Proxy, Redis, pipeline};

#[test]
fn every_blocking_command_waits_without_holding_up_others() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let mut cases = vec![
        ("BLPOP none list 0", "RPUSH list a"),
        ("BRPOP list 0", "RPUSH list a"),
        ("BRPOPLPUSH list done 0", "RPUSH list a"),
        ("BLMOVE list done LEFT RIGHT 0", "RPUSH list a"),
        ("BZPOPMIN zset 0", "ZADD zset 1 a"),
        ("BZPOPMAX zset 0", "ZADD zset 1 a"),
        ("XREADGROUP GROUP BLOCK me BLOCK 0 STREAMS stream >", "XADD stream 1 f v"),
        ("xread count 1 block 0 streams stream $", "XADD stream 2 f v"),
    ];
    if pair.upstream.at_least(7, 0) {
        cases.push(("BLMPOP 0 1 list LEFT", "RPUSH list a"));
        cases.push(("BZMPOP 0 1 zset MIN", "ZADD zset 1 a"));
    }
    pair.prepare("XGROUP CREATE stream BLOCK $ MKSTREAM");

    let (mut consumer, mut producer) = (pair.client(), pair.client());
    for (wait, wake) in cases {
        consumer.send(wait);
        pair.wait_for_blocked(1);
        producer.call(wake);
        let reply = consumer.read();
        assert!(!reply.is_nil() && !reply.is_error(), "{wait}: {reply:?}");
    }
}

#[test]
fn a_timeout_is_nil_in_the_clients_protocol() {
    let pair = Pair::start();
    let mut client = pair.client();
    assert_eq!(client.call("BLPOP list 0.01"), "*-1\r\n");
    client.hello("HELLO 3");
    assert_eq!(client.call("BLPOP list 0.01"), "_\r\n");
}

#[test]
fn a_pipeline_keeps_its_order_around_a_blocked_command() {
    let pair = Pair::start();
    let (mut client, mut other) = (pair.client(), pair.client());
    other.ok("SELECT 5");
    client.send_raw(pipeline(&["SELECT 5", "SET step before", "BLPOP list 0", "SET step after"]));
    client.read_many(2);
    pair.wait_for_blocked(1);
    assert_eq!(other.call("GET step").text(), "before");
    other.call("RPUSH list a");
    client.read_many(2);
    assert_eq!(other.call("GET step").text(), "after");
}

#[test]
fn waiters_are_served_in_the_order_they_came() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut waiters: Vec<_> = (0..60).map(|_| proxy.client()).collect();
    for (blocked, waiter) in (1..).zip(&mut waiters) {
        waiter.send("BLPOP jobs 0");
        redis.wait_for_blocked(blocked);
    }
    let mut producer = proxy.client();
    for (job, waiter) in (0..).zip(&mut waiters) {
        producer.call(format!("RPUSH jobs {job}"));
        assert_eq!(waiter.read().items()[1].int(), job);
    }
}

#[test]
fn a_blocked_client_that_left_takes_no_element() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for behind in [0, 1, 1000] {
        let mut leaver = proxy.client();
        leaver.send_raw(pipeline(&[vec!["BRPOP jobs 0"], vec!["PING"; behind]].concat()));
        redis.wait_for_blocked(1);
        drop(leaver);
        redis.wait_for_blocked(0);
        let replies = proxy.client().pipeline(&["LPUSH jobs job", "RPOP jobs"]);
        assert_eq!(replies[1].text(), "job");
    }
}

#[test]
fn a_blocking_command_before_eof_is_answered_only_if_it_need_not_wait() {
    let pair = Pair::start();
    let mut client = pair.client();
    client.send_raw(pipeline(&["RPUSH jobs job", "BLPOP jobs 0", "PING", "BLPOP jobs 0"]));
    client.half_close();
    assert_eq!(client.read_many(3)[1].sorted(), ["job", "jobs"]);
    assert_eq!(client.read_to_close(), "");
    pair.wait_for_blocked(0);
}

#[test]
fn a_named_client_that_has_finished_sending_gets_its_element() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut client = proxy.client();
    client.pipeline(&["CLIENT SETNAME worker", "RPUSH jobs one"]);
    // So that it sees the request and the EOF together.
    proxy.process.signal("STOP");
    client.send("BLPOP jobs 0");
    client.half_close();
    proxy.process.signal("CONT");
    assert_eq!(client.read().sorted(), ["jobs", "one"]);
}
