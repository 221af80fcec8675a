//! What is cached, for whom, and how often Redis is asked.

use super::{CACHED, reads, wait_for_value, warm};
use crate::refusing;
use crate::support::{Proxy, Redis, eventually};

#[test]
fn reads_of_every_type_are_answered_as_redis_would_in_both_protocols() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(CACHED).start();
    redis.client().pipeline(&[
        "SET shop:s hello",
        "HSET shop:h a 1 b 2",
        "RPUSH shop:l a b",
        "SADD shop:t a b",
        "ZADD shop:z 1.5 a 2 b",
        "XADD shop:x 1-1 a b",
    ]);
    for protocol in ["HELLO 2", "HELLO 3"] {
        let (mut client, mut direct) = (proxy.client(), redis.client());
        client.call(protocol);
        direct.call(protocol);
        for read in [
            "GET shop:s",
            "GET shop:missing",
            "MGET shop:s shop:missing",
            "HGETALL shop:h",
            "HMGET shop:h b c",
            "LRANGE shop:l 0 -1",
            "SMEMBERS shop:t",
            "ZRANGE shop:z 0 -1 WITHSCORES",
            "XRANGE shop:x - +",
        ] {
            assert_eq!(warm(&proxy, &mut client, read), direct.call(read), "{read}");
        }
    }
}

#[test]
fn what_may_differ_each_time_and_errors_always_come_from_redis() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(CACHED).start();
    let mut client = proxy.client();
    client.call("SADD shop:t a b c");
    warm(&proxy, &mut client, "GET shop:k");
    let hits = reads(&proxy, "hit");
    for read in ["SRANDMEMBER shop:t", "TTL shop:t", "GET shop:t", "GET other", "MGET shop:k other"]
    {
        (0..4).for_each(|_| drop(client.call(read)));
        client.pipeline(&[read; 4]);
    }
    assert_eq!(reads(&proxy, "hit"), hits);
    client.call("GET shop:t").assert_error("WRONGTYPE");
}

#[test]
fn a_transaction_and_a_client_that_watches_or_tracks_read_from_redis() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(CACHED).args(&["--workers", "1"]).start();
    for (before, answer) in [("MULTI", "+QUEUED"), ("WATCH x", "_"), ("CLIENT TRACKING ON", "_")] {
        let mut client = proxy.client();
        client.call("HELLO 3");
        warm(&proxy, &mut client, "GET shop:k");
        let hits = reads(&proxy, "hit");
        assert!(client.pipeline(&[before, "GET shop:k"])[1].starts_with(answer), "{before}");
        assert!(client.call("GET shop:k").starts_with(answer), "{before}");
        assert_eq!(reads(&proxy, "hit"), hits, "{before}");
    }
}

#[test]
fn a_hit_keeps_its_place_in_a_pipeline() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(CACHED).start();
    let mut client = proxy.client();
    client.ok("MSET shop:a a shop:b b");
    warm(&proxy, &mut client, "GET shop:a");
    let replies = client.pipeline(&["ECHO 1", "GET shop:a", "GET shop:b", "GET shop:a", "ECHO 2"]);
    assert_eq!(replies.iter().map(|it| it.text()).collect::<String>(), "1aba2");

    client.send_raw(crate::support::pipeline(&["BLPOP jobs 0", "GET shop:a"]));
    redis.wait_for_blocked(1);
    redis.client().pipeline(&["SET shop:a late", "RPUSH jobs j"]);
    assert_eq!(client.read_many(2)[1].text(), "late");
}

#[test]
fn entries_are_kept_apart_by_database_and_user_and_end_with_the_right_to_read() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER full on >pw ~* +@all");
    redis.ok("ACL SETUSER blind on >pw ~* +@all -info");
    redis.ok("ACL SETUSER other on >pw ~other:* +@all");
    redis.client().pipeline(&["SET shop:k zero", "SELECT 1", "SET shop:k one"]);
    let proxy = Proxy::before(&redis).rules(CACHED).args(&["--workers", "1"]).start();
    let mut client = proxy.client();
    assert_eq!(warm(&proxy, &mut client, "GET shop:k").text(), "zero");
    assert_eq!(client.pipeline(&["SELECT 1", "GET shop:k"])[1].text(), "one");
    warm(&proxy, &mut client, "GET shop:k");
    client.pipeline(&["AUTH other pw", "GET shop:k"])[1].assert_error("NOPERM");

    for user in ["full", "blind"] {
        client.ok(["AUTH", user, "pw"]);
        warm(&proxy, &mut client, "GET shop:k");
        redis.ok(["ACL", "SETUSER", user, "-get"]);
        eventually("the right is gone", || client.call("GET shop:k").starts_with("-NOPERM"));
    }
}

#[test]
fn a_user_who_may_not_track_reads_from_redis() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER plain on >pw ~* +@read +@write");
    let proxy = Proxy::before(&redis).rules(CACHED).start();
    let mut client = proxy.client();
    client.ok("AUTH plain pw");
    for value in ["a", "b", "c"] {
        redis.ok(["SET", "shop:k", value]);
        assert_eq!(client.call("GET shop:k").text(), value);
    }
    proxy.wait_for_log("Redis refuses it CLIENT TRACKING");
    assert_eq!(reads(&proxy, "hit"), 0.0);
}

#[test]
fn identical_reads_that_miss_together_make_one_request() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(CACHED).args(&["--workers", "1"]).start();
    let mut clients: Vec<_> = (0..30).map(|_| proxy.client()).collect();
    clients.iter_mut().for_each(|client| drop(client.call("GET shop:first")));
    // A round in which the machine holds Redis up for long proves nothing, and another is tried.
    let mut round = 0;
    eventually("120 reads make one request", || {
        round += 1;
        let (read, before) = (format!("GET shop:{round}"), redis.calls("get"));
        redis.ok(format!("SET shop:{round} v"));
        clients.iter_mut().for_each(|it| it.send_raw(crate::support::pipeline(&[&read; 4])));
        assert!(clients.iter_mut().flat_map(|it| it.read_many(4)).all(|reply| reply.text() == "v"));
        redis.calls("get") == before + 1
    });
}

#[test]
fn only_hot_leaves_a_key_alone_until_it_is_read_often() {
    let redis = Redis::start();
    let rules = "rules:\n  - { name: hot, cache: { only_hot: true } }\n";
    let proxy = Proxy::before(&redis).rules(rules).start();
    let mut client = proxy.client();
    (0..10).for_each(|_| drop(client.call("GET cold")));
    assert_eq!((redis.calls("get"), redis.calls("pttl")), (10, 0));
    eventually("the hot key is cached", || {
        client.pipeline(&["GET hot"; 200]);
        reads(&proxy, "hit") >= 200.0
    });
    redis.ok("SET hot new");
    wait_for_value(&mut client, "GET hot", "$3\r\nnew\r\n");
}

#[test]
fn the_cache_stays_within_its_memory() {
    let redis = Redis::start();
    redis.fill("shop:", 5000);
    redis.ok(["SET", "shop:large", &"x".repeat(100_000)]);
    let args = ["--workers", "1", "--cache-memory", "256kb"];
    let proxy = Proxy::before(&redis).rules(CACHED).args(&args).start();
    let mut client = proxy.client();
    let all: Vec<_> = (0..5000).map(|key| format!("GET shop:{key}")).collect();
    eventually("the cache is full", || {
        assert!(all.chunks(100).flat_map(|it| client.pipeline(it)).all(|it| it.text() == "x"));
        proxy.metric("redfence_cache_bytes", &[]) > 200_000.0
    });
    assert!(proxy.metric("redfence_cache_bytes", &[]) <= 256.0 * 1024.0);
    let hits = reads(&proxy, "hit");
    (0..3).for_each(|_| assert_eq!(client.call("GET shop:large").text().len(), 100_000));
    assert_eq!(reads(&proxy, "hit"), hits);
}

#[test]
fn a_cached_read_still_obeys_the_other_rules_and_a_reload() {
    let redis = Redis::start();
    let deny =
        "  - { name: no-batch, match: { client_names: batch, commands: GET }, action: deny }\n";
    let proxy = refusing(&redis).rules(&[CACHED, deny].concat()).start();
    let mut client = proxy.client();
    warm(&proxy, &mut client, "GET shop:k");
    client.pipeline(&["CLIENT SETNAME batch", "GET shop:k"])[1].assert_refused();

    warm(&proxy, &mut client, "STRLEN shop:k");
    std::fs::write(proxy.path("rules.yaml"), [CACHED, &deny.replace("GET", "STRLEN")].concat())
        .unwrap();
    eventually("the new rule applies", || client.call("STRLEN shop:k").is_error());
    std::fs::write(proxy.path("rules.yaml"), "extends: default").unwrap();
    proxy.wait_for_metric("redfence_links", &[("role", "tracking")], 0.0);
    assert_eq!(proxy.metric("redfence_cache_bytes", &[]), 0.0);
}

#[test]
fn a_read_that_is_over_a_limit_is_not_cached() {
    let redis = Redis::start();
    let limits = "limits: { touched_elements: { deny: 2 }, reply_size: { deny: 1kb } }";
    let rules = format!("{CACHED}  - {{ name: small, {limits} }}\n");
    let proxy = refusing(&redis).rules(&rules).allow_log("warned").start();
    let mut client = proxy.client();
    client.call("HSET shop:h a 1 b 2");
    warm(&proxy, &mut client, "HGETALL shop:h");
    client.call("HSET shop:h c 3");
    (0..3).for_each(|_| client.call("HGETALL shop:h").assert_refused());

    let hits = reads(&proxy, "hit");
    redis.ok(["SET", "shop:s", &"x".repeat(2000)]);
    eventually("the large reply is refused", || client.call("GET shop:s").is_error());
    assert_eq!(reads(&proxy, "hit"), hits);
}
