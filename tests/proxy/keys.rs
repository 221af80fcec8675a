//! KEYS as a SCAN loop, and the smaller rewrites.

use crate::refusing;
use crate::support::{Pair, Proxy, Redis, eventually, pipeline};

#[test]
fn keys_gives_the_same_set_without_running_keys() {
    let pair = Pair::start();
    for redis in [&pair.upstream, &pair.reference] {
        redis.fill("key:", 20_000);
        redis.ok(["MSET", "", "x", "[", "x", "a\\", "x", "a\0b", "x", "a\r\nb", "x", "é", "x"]);
    }
    let mut client = pair.client();
    for pattern in ["*", "**", "", "*999*", "key:?", "key:[5-1]", "[", "a\\", "a\0*", "é", "none"]
    {
        client.send(["KEYS", pattern]);
        assert_eq!(client.proxied.read().sorted(), client.direct.read().sorted(), "{pattern:?}");
    }
    assert_eq!(pair.upstream.calls("keys"), 0);
    assert!(pair.upstream.calls("scan") > 11);
}

#[test]
fn keys_keeps_its_place_in_a_pipeline() {
    let pair = Pair::start();
    pair.upstream.fill("filler:", 20_000);
    let mut client = pair.client();
    client.hello("HELLO 3");
    client.pipeline(&["SET a 1", "KEYS a", "DEL a", "KEYS a", "SET a 1", "KEYS", "KEYS a b"]);
    client.pipeline(&["SELECT 1", "SET b 1", "KEYS *", "SELECT 0", "KEYS b", "PING"]);
}

#[test]
fn no_key_comes_twice_or_is_missed_while_the_table_shrinks() {
    let redis = Redis::with_args(&["--hz", "500"]);
    let proxy = Proxy::start(&redis);
    redis.fill("stay:", 2000);
    redis.fill("go:", 60_000);
    let expected = redis.call("KEYS stay:*").sorted();
    let (mut client, mut deleter) = (proxy.client(), redis.client());
    for batch in 0..12 {
        client.send("KEYS stay:*");
        let keys = (0..5000).map(|n| format!(" go:{}", batch * 5000 + n));
        deleter.call("DEL".to_owned() + &keys.collect::<String>());
        assert_eq!(client.read().sorted(), expected);
    }
}

#[test]
fn callers_at_once_share_passes_and_each_get_their_own_answer() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    redis.fill("key:", 30_000);
    let request = |n| format!("KEYS key:{}?", 1 + n % 7);
    let expected: Vec<_> = (0..20).map(|n| redis.call(request(n)).sorted()).collect();
    let mut clients: Vec<_> = (0..20).map(|_| proxy.client()).collect();
    let mut monitor = redis.client();
    monitor.ok("MONITOR");

    // So that all have asked before the first is answered.
    redis.freeze();
    (0..).zip(&mut clients).for_each(|(n, client)| client.send(request(n)));
    redis.thaw();
    assert_eq!(clients.iter_mut().map(|it| it.read().sorted()).collect::<Vec<_>>(), expected);

    redis.call("ECHO done");
    let seen = std::iter::repeat_with(|| monitor.read().text());
    let passes =
        seen.take_while(|it| !it.contains("done")).filter(|it| it.contains(r#""SCAN" "0""#));
    assert!((1..=5).contains(&passes.count()));
}

#[test]
fn a_caller_that_comes_during_a_scan_sees_its_own_writes() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    redis.fill("filler:", 100_000);
    let (mut first, mut second) = (proxy.client(), proxy.client());
    first.send("KEYS mine:*");
    eventually("the scan is under way", || redis.calls("scan") > 3);
    let write = "MSET".to_owned() + &(0..200).map(|n| format!(" mine:{n} x")).collect::<String>();
    assert_eq!(second.pipeline(&[&write, "KEYS mine:*"])[1].items().len(), 200);
    first.read();
}

#[test]
fn a_scan_stops_when_its_client_has_gone() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    redis.fill("key:", 200_000);
    let (mut leaver, mut observer) = (proxy.client(), redis.client());
    // Closing with this reply unread resets the connection, which no half-close does.
    leaver.send_raw(pipeline(&["PING", "KEYS none"]));
    leaver.stream().peek(&mut [0]).unwrap();
    eventually("scanning begins", || redis.calls("scan") > 0);

    redis.freeze();
    drop(leaver);
    proxy.wait_for_metric("redfence_clients", &[], 0.0);
    observer.send("CONFIG RESETSTAT");
    redis.thaw();
    observer.read();
    let mut last = u64::MAX;
    eventually("scanning stops", || {
        redis.call("BLPOP pause 0.1");
        std::mem::replace(&mut last, redis.calls("scan")) == last
    });
    assert!(last <= 2, "{last} steps after the client had gone");
}

#[test]
fn past_its_budget_keys_is_refused_and_never_shortened() {
    let redis = Redis::start();
    redis.fill("key:", 50_000);
    for budget in ["keys: 1000", "bytes: 10kb", "time: 1ms"] {
        let proxy = refusing(&redis).config(&format!("keys_budget: {{ {budget} }}")).start();
        let replies = proxy.client().pipeline(&["KEYS *", "PING"]);
        replies[0].assert_refused();
        assert!(replies[0].text().contains("SCAN"), "{:?}", replies[0]);
        assert_eq!(replies[1], "+PONG\r\n");
    }
}

#[test]
fn a_budget_is_the_most_that_passes() {
    let redis = Redis::start();
    let proxy = refusing(&redis).config("keys_budget: { keys: 1000 }").start();
    redis.fill("key:", 1000);
    assert_eq!(proxy.client().call("KEYS *").items().len(), 1000);
    redis.ok("SET one more");
    proxy.client().call("KEYS *").assert_refused();
}

#[test]
fn in_a_transaction_keys_passes_only_on_a_small_database() {
    let redis = Redis::start();
    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    redis.fill("key:", 10_000);
    let replies = client.pipeline(&["MULTI", "KEYS key:1", "EXEC"]);
    assert_eq!(replies[2].items()[0].sorted(), ["key:1"]);

    redis.ok("SET one more");
    let replies = client.pipeline(&["MULTI", "SET a 1", "KEYS key:1", "EXEC", "GET a"]);
    replies[2].assert_refused();
    replies[3].assert_error("EXECABORT");
    assert!(replies[4].is_nil());

    // What counts is the database that KEYS would run in.
    client.ok("SELECT 1");
    assert_eq!(client.pipeline(&["MULTI", "KEYS *", "EXEC"])[2], "*1\r\n*0\r\n");
    client.pipeline(&["MULTI", "SELECT 0", "KEYS *", "EXEC"])[2].assert_refused();
    assert_eq!(redis.calls("keys"), 2);
}

#[test]
fn the_rewrite_gives_no_user_a_keys_that_redis_denies() {
    let pair = Pair::start();
    pair.prepare("SET key value");
    pair.prepare("ACL SETUSER app on >a ~* +@all -keys");
    let mut client = pair.client();
    client.ok("AUTH app a");
    client.call("KEYS *").assert_error("NOPERM");
    pair.prepare("ACL SETUSER app +keys");
    assert_eq!(client.call("KEYS *").sorted(), ["key"]);
    pair.prepare("ACL SETUSER app -keys");
    client.call("KEYS *").assert_error("NOPERM");
}

#[test]
fn the_right_to_keys_is_looked_up_for_a_user_without_multi() {
    let redis = Redis::start();
    if !redis.at_least(7, 0) {
        return;
    }
    redis.ok("SET key value");
    let proxy = Proxy::start(&redis);
    let mut client = proxy.client();
    redis.ok("ACL SETUSER app on >a ~* +@read +@write -@dangerous");
    client.ok("AUTH app a");
    client.call("KEYS *").assert_error("NOPERM");
    redis.ok("ACL SETUSER app +keys");
    assert_eq!(client.call("KEYS *").sorted(), ["key"]);
}

#[test]
fn a_user_without_scan_is_scanned_for_by_the_proxys_own_user_or_refused() {
    let redis = Redis::with_args(&["--requirepass", "hunter2"]);
    redis.fill("key:", 20_000);
    redis.ok("ACL SETUSER app on >a ~* +@all -scan");
    let keys = |proxy: Proxy| proxy.client().pipeline(&["AUTH app a", "KEYS key:1"]).remove(1);

    let with_password = format!("redis://default:hunter2@{}", redis.addr());
    assert_eq!(keys(Proxy::to(&with_password).start()).sorted(), ["key:1"]);
    keys(refusing(&redis).start()).assert_refused();
    assert_eq!(redis.calls("keys"), 0);
}

#[test]
fn del_becomes_unlink() {
    let pair = Pair::start();
    let mut client = pair.client();
    client.pipeline(&["MSET a 1 b 2 c 3", "DEL a b none", "MULTI", "del c", "EXEC", "DBSIZE"]);
    assert_eq!((pair.upstream.calls("del"), pair.upstream.calls("unlink")), (0, 2));
    client.call("DEL").assert_error("ERR wrong number of arguments for 'del'");
}

#[test]
fn del_follows_the_users_right_to_del_not_to_unlink() {
    let pair = Pair::start();
    pair.prepare("ACL SETUSER deletes on >a ~* +@all -unlink");
    pair.prepare("ACL SETUSER unlinks on >a ~* +@all -del");
    pair.prepare("ACL SETUSER minimal on >a ~key +set +del +get");
    for (user, deleted) in [("deletes", true), ("unlinks", false), ("minimal", true)] {
        let mut client = pair.client();
        let replies =
            client.pipeline(&[&format!("AUTH {user} a"), "SET key 1", "DEL key", "GET key"]);
        assert_eq!(replies[3].is_nil(), deleted);
        client.pipeline(&["MULTI", "DEL key", "EXEC", "DEL other"]);
    }
}

#[test]
fn del_works_again_soon_after_unlink_is_taken_away() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    redis.ok("ACL SETUSER app on >a ~* +@all");
    let mut client = proxy.client();
    client.pipeline(&["AUTH app a", "DEL key", "SET key 1"]);
    redis.ok("ACL SETUSER app -unlink");
    eventually("DEL is sent as it is", || client.call("DEL key") == ":1\r\n");
}

#[test]
fn a_huge_count_is_clamped_however_it_is_written() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    redis.fill("key:", 30_000);
    redis.call(["EVAL", "for i = 1, 30000 do redis.call('SADD', 'set', i) end", "0"]);
    let mut client = proxy.client();
    for request in [
        "SCAN 0 COUNT 1000000",
        "scan 0 count 1 match * count 1000000",
        "SCAN 0 COUNT\0x 1000000",
        "SSCAN set 0 COUNT 1000000",
    ] {
        let page = client.call(request).items();
        assert_ne!(page[0].text(), "0", "{request}");
        assert!(page[1].items().len() < 15_000, "{request}");
    }
    assert!(!client.call("SCAN 0 MATCH COUNT COUNT 10").is_error());
}
