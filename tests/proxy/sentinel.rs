//! Following the primary that the sentinels name.

use crate::support::{Authority, Client, Port, Proxy, ProxyBuilder, Redis, Sentinel, eventually};

const LOADING: &str = "LOADING redfence:";

fn following(url: &str) -> ProxyBuilder {
    Proxy::to(url)
        .allow_log("Redis is down")
        .allow_log("a link to Redis failed")
        .allow_log("cannot ask a sentinel")
}

fn wait_until_served_by(client: &mut Client, redis: &Redis) {
    let port = format!("tcp_port:{}\r", redis.port());
    eventually("the new primary serves", || client.call("INFO server").text().contains(&port));
}

#[test]
fn a_client_keeps_its_connection_and_writes_to_the_new_primary_only() {
    let old = Redis::start();
    let new = old.replica();
    let sentinel = Sentinel::watch(&old, "");
    let proxy = following(&sentinel.url()).start();
    let (mut writer, mut subscriber, mut blocked) =
        (proxy.client(), proxy.client(), proxy.client());
    writer.pipeline(&["SELECT 2", "SET before 1", "KEYS *"]);
    subscriber.call("SUBSCRIBE news");
    blocked.send("BLPOP jobs 0");
    old.wait_for_blocked(1);
    eventually("the replica has it", || new.info("db2").starts_with("keys=1,"));

    sentinel.fail_over();
    subscriber.assert_closed();
    blocked.assert_closed();
    wait_until_served_by(&mut writer, &new);
    // The old one goes on taking writes until the sentinel tells it, many seconds later.
    writer.ok("SET after 1");
    assert_eq!(writer.call("KEYS *").sorted(), ["after", "before"]);
    assert!(new.info("db2").starts_with("keys=2,"));
    assert_eq!(old.calls("set"), 1);
    assert_eq!(proxy.metric("redfence_failovers_total", &[]), 1.0);
}

#[test]
fn no_write_of_a_busy_client_runs_twice() {
    let old = Redis::start();
    let new = old.replica();
    let sentinel = Sentinel::watch(&old, "");
    let proxy = following(&sentinel.url()).start();
    let (mut client, mut sent) = (proxy.client(), 0);
    std::thread::scope(|scope| {
        scope.spawn(|| sentinel.fail_over());
        eventually("writes reach the new primary", || {
            sent += 1;
            // On a machine that stalls, a reply may miss its moment of grace.
            match client.try_call(format!("HINCRBY writes {sent} 1")) {
                Ok(reply) => {
                    assert!(reply == ":1\r\n" || reply.starts_with("-LOADING"), "{reply:?}")
                }
                Err(_) => client = proxy.client(),
            }
            new.info("role") == "master" && new.call(format!("HEXISTS writes {sent}")).int() == 1
        });
    });
    for redis in [&old, &new] {
        assert!(redis.call("HVALS writes").sorted().iter().all(|count| count == "1"));
    }
}

#[test]
fn a_crashed_primary_gives_loading_until_its_replica_is_promoted() {
    let mut old = Redis::start();
    let new = old.replica();
    let sentinel = Sentinel::watch(&old, "");
    sentinel.wait_for_event("+slave");
    let proxy = following(&sentinel.url()).start();
    let mut client = proxy.client();
    client.ok("SET key value");

    old.stop();
    proxy.wait_for_metric("redfence_open_breakers", &[], 1.0);
    client.call("INCR n").assert_error(LOADING);
    sentinel.fail_over();
    wait_until_served_by(&mut client, &new);
    assert_eq!(client.call("INCR n").int(), 1);
    proxy.wait_until_ready();
    proxy.wait_for_metric("redfence_open_breakers", &[], 0.0);
}

/// The proxy has no login here, so only its clients' links can learn the role.
#[test]
fn a_primary_that_has_become_a_replica_is_not_used() {
    let (redis, elsewhere) = (Redis::with_args(&["--requirepass", "pw"]), Port::reserve());
    let sentinel = Sentinel::watch(&redis, "sentinel auth-pass main pw");
    let proxy = following(&sentinel.url()).start();
    let mut client = proxy.client();
    client.pipeline(&["AUTH pw", "SET key value"]);

    redis.ok(format!("REPLICAOF 127.0.0.1 {}", elsewhere.addr().port()));
    client.call("SET key other").assert_error("READONLY");
    client.call("GET key").assert_error(LOADING);
    redis.ok("REPLICAOF NO ONE");
    eventually("it is used again", || client.call("SET key other") == "+OK\r\n");
}

#[test]
fn a_sentinel_that_missed_a_failover_is_not_believed() {
    let (stale, current, dead) = (Redis::start(), Redis::start(), Port::reserve());
    let behind = Sentinel::watch(&stale, "");
    let mut ahead = Sentinel::watch(&current, "sentinel config-epoch main 3");
    let url = format!("redis+sentinel://{},{},{}/main", dead.addr(), behind.addr(), ahead.addr());
    let proxy = following(&url).start();
    let mut client = proxy.client();
    wait_until_served_by(&mut client, &current);

    ahead.stop();
    proxy.wait_for_log(&format!("cannot ask a sentinel sentinel={}", ahead.addr()));
    client.ok("SET key value");
    assert_eq!((stale.calls("set"), current.calls("set")), (0, 1));
}

#[test]
fn a_dead_sentinel_does_not_keep_the_proxy_with_a_dead_primary() {
    let (mut old, new) = (Redis::start(), Redis::start());
    let mut retired = Sentinel::watch(&old, "sentinel config-epoch main 3");
    let rebuilt = Sentinel::watch(&new, "");
    let proxy = following(&format!("redis+sentinel://{},{}/main", retired.addr(), rebuilt.addr()));
    let proxy = proxy.start();
    wait_until_served_by(&mut proxy.client(), &old);

    retired.stop();
    old.stop();
    proxy.wait_for_metric("redfence_open_breakers", &[], 1.0);
    wait_until_served_by(&mut proxy.client(), &new);
}

#[test]
fn the_proxy_starts_before_its_sentinel_and_logs_in_to_it() {
    let redis = Redis::start();
    let mut sentinel = Sentinel::watch(&redis, "requirepass sentinel-secret");
    let wrong =
        following(&sentinel.url()).env("REDFENCE_SENTINEL_PASSWORD", "wrong").start_unready();
    wrong.wait_for_log("WRONGPASS");

    sentinel.stop();
    let proxy = following(&sentinel.url())
        .file("secret", "sentinel-secret\r\n")
        .config("sentinel: { password: { file: secret } }")
        .start_unready();
    let mut client = proxy.client();
    client.call("PING").assert_error(LOADING);
    assert_eq!(proxy.get("/readyz").status, 503);
    sentinel.restart();
    wait_until_served_by(&mut client, &redis);
    assert!(!proxy.log().contains("sentinel-secret"));
}

#[test]
fn sentinels_and_their_primary_can_speak_tls() {
    let (authority, redis_port, port) =
        (Authority::certifying("127.0.0.1"), Port::reserve(), Port::reserve());
    let redis = authority.redis(&redis_port, &["--tls-auth-clients", "no"]);
    let settings = authority.redis_settings(&port).map(|(name, value)| format!("{name} {value}\n"));
    let monitor = format!("sentinel monitor secure 127.0.0.1 {} 1", redis_port.addr().port());
    let _sentinel =
        Sentinel::watch(&redis, &format!("{}tls-auth-clients no\n{monitor}", settings.concat()));
    let proxy = following(&format!("rediss+sentinel://{}/secure", port.addr()))
        .args(&["--upstream-tls-ca", &authority.path("ca")])
        .start();
    proxy.client().ok("SET key value");
    assert_eq!(redis.calls("set"), 1);
}
