//! Channels, patterns and shard channels.

use crate::support::{Pair, Proxy, Redis, eventually, pipeline};

#[test]
fn all_three_kinds_deliver_in_both_protocols() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let mut kinds = vec![("", "PUBLISH"), ("P", "PUBLISH")];
    if pair.upstream.at_least(7, 0) {
        kinds.push(("S", "SPUBLISH"));
    }
    let mut publisher = pair.client();
    for hello in ["HELLO 2", "HELLO 3"] {
        for (kind, publish) in &kinds {
            let mut client = pair.client();
            client.hello(hello);
            client.send(format!("{kind}SUBSCRIBE a b a"));
            client.read_many(3);
            assert_eq!(publisher.call(format!("{publish} b hello")).int(), 1);
            assert_eq!(client.read().items().last().unwrap().text(), "hello");
            client.each(&["PING", "PING hello", "GET key", "SELECT 1", "KEYS *", "CLIENT GETNAME"]);
            client.each(&["SELECT 99", "HELLO 9", "AUTH nobody wrong", "CLIENT REPLY NEVER"]);

            client.send(format!("{kind}UNSUBSCRIBE a never"));
            client.read_many(2);
            client.call(format!("{kind}UNSUBSCRIBE"));
            assert_eq!(client.call("PING"), "+PONG\r\n");
            assert_eq!(publisher.call(format!("{publish} b hello")).int(), 0);
        }
    }
}

#[test]
fn unsubscribing_from_nothing_is_confirmed_once_for_each_name() {
    let pair = Pair::start();
    let mut client = pair.client();
    client.send_raw(pipeline(&[
        "UNSUBSCRIBE",
        "UNSUBSCRIBE a b",
        "PUNSUBSCRIBE",
        "SUBSCRIBE",
        "PING",
    ]));
    assert_eq!(client.read_many(6)[5], "+PONG\r\n");
}

#[test]
fn a_whole_subscription_fits_in_one_pipeline() {
    let pair = Pair::start();
    let mut client = pair.client();
    for _ in 0..10 {
        client.send_raw(pipeline(&[
            "INCR n",
            "SUBSCRIBE a",
            "PSUBSCRIBE b*",
            "UNSUBSCRIBE",
            "INCR n",
        ]));
        client.send_raw(pipeline(&["PUNSUBSCRIBE", "INCR n"]));
        assert!(client.read_many(7)[4].is_error());
    }
    assert_eq!(client.call("GET n").int(), 20);
}

#[test]
fn a_count_of_zero_does_not_end_a_shard_subscription() {
    let pair = Pair::start();
    if !pair.upstream.at_least(7, 0) {
        return;
    }
    let mut client = pair.client();
    client.each(&["SSUBSCRIBE shard", "SUBSCRIBE plain", "UNSUBSCRIBE", "GET key"]);
    assert_eq!(pair.client().call("SPUBLISH shard hello").int(), 1);
    assert_eq!(client.read().items()[2].text(), "hello");
}

#[test]
fn a_subscription_that_redis_refuses_is_one_error() {
    let pair = Pair::start();
    pair.prepare("ACL SETUSER shop on >s ~* resetchannels &shop +@all");
    let replies = pair.client().pipeline(&["AUTH shop s", "SUBSCRIBE shop other", "PING"]);
    replies[1].assert_error("NOPERM");
    assert_eq!(replies[2], "+PONG\r\n");
}

#[test]
fn a_resp3_subscriber_runs_commands_between_its_messages() {
    let pair = Pair::start();
    let mut client = pair.client();
    client.hello("HELLO 3");
    client.call("SUBSCRIBE news");
    client.send_raw(pipeline(&["PUBLISH news own", "INCR n", "CLIENT GETNAME", "INCR n"]));
    assert_eq!(client.read_many(5)[4].int(), 2);

    // Redis 7.0 puts this message inside EXEC's array, where it does not count as an element.
    client.send_raw(pipeline(&["MULTI", "PUBLISH news own", "INCR n", "EXEC", "CLIENT GETNAME"]));
    client.send("QUIT");
    assert!(client.read_to_close().0.ends_with(b"_\r\n+OK\r\n"));
}

#[test]
fn replies_that_look_like_messages_are_replies() {
    let pair = Pair::start();
    pair.prepare("RPUSH list message news hello");
    let mut client = pair.client();
    client.send_raw(pipeline(&["LRANGE list 0 -1", "SUBSCRIBE news", "UNSUBSCRIBE"]));
    client.send_raw(pipeline(&["LRANGE list 0 -1", "CLIENT GETNAME"]));
    assert!(client.read_many(5)[4].is_nil());
}

#[test]
fn many_messages_arrive_in_order_and_a_leaver_is_unsubscribed() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut subscriber = proxy.client();
    subscriber.call("SUBSCRIBE news");
    let messages: Vec<_> = (0..5000).map(|n| format!("PUBLISH news {n}")).collect();
    proxy.client().pipeline(&messages);
    assert!(subscriber.read_many(5000).iter().map(|it| it.items()[2].int()).eq(0..5000));

    drop(subscriber);
    eventually("the subscription is gone", || redis.call("PUBLISH news x").int() == 0);
}
