//! `stale_if_down`.

use super::relay::Relay;
use super::{CACHED, STALE, reads, wait_for_value, warm};
use crate::losing;
use crate::support::{Client, Proxy, Redis, Sentinel, eventually};

fn wait_until_down(proxy: &Proxy) {
    proxy.wait_for_metric("redfence_upstream_up", &[], 0.0);
}

/// Waits until the client's worker knows as well.
fn wait_until_stale(proxy: &Proxy, client: &mut Client, read: &str) {
    wait_until_down(proxy);
    let before = reads(proxy, "stale");
    eventually("it is served as stale", || {
        !client.call(read).is_error() && reads(proxy, "stale") > before
    });
}

/// A shop's Redis died, and every read fell through to its database.
#[test]
fn the_shop_keeps_its_pages_while_redis_is_dead() {
    let mut redis = Redis::start();
    redis.fill("shop:", 50);
    let proxy = losing(&redis).rules(STALE).args(&["--workers", "2"]).start();
    let page: Vec<_> = (0..50).map(|key| format!("GET shop:{key}")).collect();
    let fall_throughs = |client: &mut Client| {
        client.pipeline(&page).iter().filter(|it| **it != "$1\r\nx\r\n").count()
    };
    let mut pooled = proxy.client();
    eventually("the page is cached", || {
        let hits = reads(&proxy, "hit");
        fall_throughs(&mut pooled) == 0 && reads(&proxy, "hit") == hits + 50.0
    });

    redis.stop();
    wait_until_stale(&proxy, &mut pooled, "GET shop:0");
    let (hits, stale) = (reads(&proxy, "hit"), reads(&proxy, "stale"));
    assert_eq!(fall_throughs(&mut pooled), 0);
    // A connection for each page, on both workers.
    (0..4).for_each(|_| assert_eq!(fall_throughs(&mut proxy.client()), 0));
    assert_eq!((reads(&proxy, "hit"), reads(&proxy, "stale")), (hits, stale + 250.0));

    for request in ["SET shop:0 new", "DEL shop:0", "EVAL return 0", "GET shop:unread", "GET other"]
    {
        pooled.call(request).assert_error("LOADING redfence");
        assert_eq!(pooled.call("GET shop:0").text(), "x", "after {request}");
    }
    let replies =
        pooled.pipeline(&["GET shop:0", "GET other", "GET shop:1", "SELECT 9", "GET shop:2"]);
    assert_eq!(
        replies.iter().map(|it| it.is_error()).collect::<Vec<_>>(),
        [false, true, false, true, true]
    );

    redis.restart();
    wait_for_value(&mut pooled, "GET shop:0", "$-1\r\n");
}

/// As ioredis is under load. Once closed, it could not pass its ready check to come back.
#[test]
fn a_client_that_is_never_silent_is_served_until_redis_is_back() {
    let mut redis = Redis::start();
    redis.ok("SET shop:k v");
    let proxy = losing(&redis).rules(STALE).start();
    let mut client = proxy.client();
    warm(&proxy, &mut client, "GET shop:k");
    redis.stop();
    wait_until_stale(&proxy, &mut client, "GET shop:k");

    // Each write ends inside a request, so the pipeline never does.
    let send_more = |client: &mut Client| client.send_raw("visits\r\nGET shop:k\r\nINCR ");
    client.send_raw("INCR ");
    for _ in 0..3 {
        send_more(&mut client);
        client.read().assert_error("LOADING redfence");
        assert_eq!(client.read().text(), "v");
    }

    redis.restart();
    send_more(&mut client);
    client.read_to_close();
    assert!(redis.call("GET visits").is_nil());
}

#[test]
fn a_frozen_redis_counts_as_down() {
    let redis = Redis::start();
    redis.ok("SET shop:k v");
    let proxy = losing(&redis).rules(STALE).start();
    let mut client = proxy.client();
    warm(&proxy, &mut client, "GET shop:k");
    redis.freeze();
    eventually("it is served as stale", || {
        assert_eq!(client.call("GET shop:k").text(), "v");
        reads(&proxy, "stale") > 0.0
    });
    redis.thaw();
    assert_eq!(warm(&proxy, &mut client, "GET shop:k").text(), "v");
}

#[test]
fn nothing_is_stale_without_the_setting_past_it_or_once_known_to_have_changed() {
    let mut redis = Redis::start();
    redis.ok("MSET shop:a v shop:b v shop:changed v");
    let [never, briefly, long] = [CACHED, &STALE.replace("1h", "500ms"), STALE]
        .map(|rules| losing(&redis).rules(rules).start())
        .map(|proxy| (proxy.client(), proxy));
    let mut all = [never, briefly, long];
    for (client, proxy) in &mut all {
        warm(proxy, client, "GET shop:a");
        warm(proxy, client, "GET shop:changed");
    }
    redis.call("DEL shop:changed");
    all[2].1.wait_for_metric("redfence_cache_invalidations_total", &[], 1.0);
    redis.stop();
    let [never, briefly, (client, proxy)] = &mut all;
    for (client, proxy) in [never, briefly] {
        wait_until_down(proxy);
        eventually("reads fail", || client.call("GET shop:a").starts_with("-LOADING"));
    }
    wait_until_stale(proxy, client, "GET shop:a");
    client.call("GET shop:changed").assert_error("LOADING");
    assert_eq!(reads(&all[0].1, "stale"), 0.0);
}

#[test]
fn a_client_gets_nothing_stale_that_is_older_than_its_own_write() {
    for write in ["SET shop:k new", "EVAL redis.call('SET','shop:k','new') 0"] {
        let mut redis = Redis::start();
        let relay = Relay::to(&redis);
        let proxy = relay.proxy().rules(STALE).args(&["--workers", "2"]).start();
        let (mut writer, mut other) = (proxy.client(), proxy.client());
        warm(&proxy, &mut writer, "GET shop:k");
        warm(&proxy, &mut other, "GET shop:k");
        relay.silence_tracking();
        assert!(!writer.call(write).is_error());
        redis.stop();
        wait_until_stale(&proxy, &mut other, "GET shop:k");
        eventually("the writer is told", || {
            let reply = writer.try_call("GET shop:k");
            assert!(!reply.as_ref().is_ok_and(|it| it.is_nil()), "{write}");
            reply.is_err() || reply.unwrap().is_error()
        });
    }
}

#[test]
fn only_a_login_that_redis_has_accepted_gets_in_and_only_to_read() {
    let mut redis = Redis::with_args(&["--requirepass", "secret"]);
    let proxy = losing(&redis).rules(STALE).args(&["--workers", "2"]).start();
    let greeting = ["HELLO 3 AUTH default secret", "CLIENT SETNAME shop", "SELECT 2"];
    let mut pooled = proxy.client();
    pooled.pipeline(&greeting);
    pooled.ok("SET shop:k v");
    warm(&proxy, &mut pooled, "GET shop:k");
    redis.stop();
    wait_until_stale(&proxy, &mut pooled, "GET shop:k");

    for stranger in [&["GET shop:k"][..], &["HELLO 3 AUTH default wrong", "SELECT 2", "GET shop:k"]]
    {
        assert!(proxy.client().pipeline(stranger).iter().all(|reply| reply.is_error()));
    }
    let mut newcomer = proxy.client();
    assert!(!newcomer.pipeline(&greeting).iter().any(|reply| reply.is_error()));
    assert_eq!(newcomer.call("GET shop:k").text(), "v");
    newcomer.call("SET shop:k w").assert_error("LOADING");

    redis.restart();
    proxy.wait_until_ready();
    newcomer.send("SET shop:k w");
    newcomer.assert_closed();
    assert_eq!(redis.calls("set"), 0);
}

#[test]
fn after_a_failover_the_new_primary_is_tracked_and_the_old_one_is_not_believed() {
    let old = Redis::start();
    let new = old.replica();
    let sentinel = Sentinel::watch(&old, "");
    let proxy = Proxy::to(&sentinel.url()).rules(STALE).allow_log("WARN").start();
    let mut client = proxy.client();
    warm(&proxy, &mut client, "GET shop:k");
    sentinel.fail_over();
    for value in ["a", "b"] {
        eventually("it is promoted", || !new.call(["SET", "shop:k", value]).is_error());
        eventually("its value is served", || {
            let reply = client.try_call("GET shop:k").inspect_err(|_| client = proxy.client());
            reply.is_ok_and(|reply| reply == format!("$1\r\n{value}\r\n").as_str())
        });
        assert_eq!(warm(&proxy, &mut client, "GET shop:k").text(), value);
    }
}
