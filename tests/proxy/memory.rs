//! Quotas, `memory_above`, and the metrics of Redis's memory.

use std::thread;

use crate::refusing;
use crate::support::{Proxy, Redis, eventually};

const QUOTA: f64 = 2.0 * 1024.0 * 1024.0;
const RULES: &str = "
extends: none
rules:
- { name: reco, match: { keys: 'reco:*' }, memory: { quota: 2mb } }
";

fn start(redis: &Redis) -> Proxy {
    let proxy = refusing(redis).args(&["--workers", "2"]).rules(RULES).start();
    proxy.wait_for_metric("redfence_quota_measured", &[("rule", "reco")], 1.0);
    proxy
}

/// The share of the quota that is in use, by Redis's own account.
fn share_used(redis: &Redis) -> f64 {
    let script = "local sum = 0 for _, key in ipairs(redis.call('KEYS', 'reco:*')) do \
                  sum = sum + redis.call('MEMORY', 'USAGE', key) end return sum";
    redis.call(["EVAL", script, "0"]).int() as f64 / QUOTA
}

/// Four clients each pipeline `count` requests. Returns how many were refused.
fn burst(proxy: &Proxy, count: usize, request: impl Fn(usize) -> String + Sync) -> usize {
    let send = |first: usize| {
        let requests: Vec<_> = (first..first + count).map(&request).collect();
        let replies = proxy.client().pipeline(&requests);
        replies.iter().filter(|it| it.is_error()).inspect(|it| it.assert_refused()).count()
    };
    thread::scope(|scope| {
        let clients = [0, 1, 2, 3].map(|number| scope.spawn(move || send(number * count)));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    })
}

#[test]
fn a_burst_of_any_shape_stops_within_a_quarter_of_the_quota() {
    let (small, large) = ("x".repeat(100), "x".repeat(50_000));
    let shapes: [(usize, &(dyn Fn(usize) -> String + Sync)); 6] = [
        (6000, &|at| format!("SET reco:{at} {small}")),
        (50, &|at| format!("SET reco:{at} {large}")),
        (8000, &|_| format!("RPUSH reco:list {small}")),
        (8000, &|at| format!("HSET reco:{} {at} {small}", at % 500)),
        (50, &|at| format!("COPY source reco:{at}")),
        (20, &|at| format!("SETBIT reco:{at} 800000 1")),
    ];
    for (count, request) in shapes {
        let redis = Redis::start();
        redis.ok(["SET", "source", &large]);
        let proxy = start(&redis);
        assert!(burst(&proxy, count, request) > 0, "{:.20}", request(0));
        let share = share_used(&redis);
        assert!((0.75..1.25).contains(&share), "{share} after {:.20}", request(0));
        proxy.client().ok("SET other v");
    }
}

#[test]
fn overwrites_and_queues_are_not_growth() {
    let redis = Redis::start();
    let (proxy, value) = (start(&redis), "x".repeat(10_000));
    assert_eq!(burst(&proxy, 500, |at| format!("SET reco:{} {value}", at % 130)), 0);
    let push_or_pop =
        |at| if at % 2 == 0 { format!("RPUSH reco:q {value}") } else { "LPOP reco:q".into() };
    assert_eq!(burst(&proxy, 400, push_or_pop), 0);

    redis.ok("FLUSHALL");
    eventually("the flush is noticed", || proxy.metric("redfence_quota_used_bytes", &[]) == 0.0);
    let mut client = proxy.client();
    (0..3).for_each(|_| client.ok(["SET", "reco:big", &"x".repeat(1_500_000)]));
    client.call(["SET", "reco:second", &"x".repeat(1_500_000)]).assert_refused();
}

#[test]
fn it_follows_other_writers_deletes_expiry_and_a_restart() {
    let redis = Redis::start();
    let fill = || redis.client().pipeline(&["SELECT 3", "SETRANGE reco:a 3000000 x"]);
    let is_refused = |proxy: &Proxy| proxy.client().call("SET reco:probe v").is_error();
    let proxy = start(&redis);
    fill();
    eventually("it sees the other writer", || is_refused(&proxy));
    assert_eq!(proxy.client().pipeline(&["SELECT 3", "DEL reco:a"])[1], ":1\r\n");
    eventually("it sees the delete", || !is_refused(&proxy));

    fill();
    let proxy = start(&redis);
    eventually("a new proxy sees what is there", || is_refused(&proxy));
    assert_eq!(proxy.client().pipeline(&["SELECT 3", "PEXPIRE reco:a 1"])[1], ":1\r\n");
    eventually("it sees the expiry", || !is_refused(&proxy));
}

#[test]
fn a_transaction_too_large_for_the_quota_is_aborted() {
    let redis = Redis::start();
    let proxy = start(&redis);
    let writes = (0..40).map(|at| format!("SET reco:{at} {}", "x".repeat(100_000)));
    let requests: Vec<_> =
        ["MULTI".into()].into_iter().chain(writes).chain(["EXEC".into()]).collect();
    let mut client = proxy.client();
    client.pipeline(&requests)[41].assert_error("EXECABORT");
    client.ok("SET reco:1 v");
}

#[test]
fn without_credentials_it_says_that_it_cannot_enforce() {
    let redis = Redis::with_args(&["--requirepass", "secret"]);
    let proxy = Proxy::before(&redis).rules(RULES).start();
    proxy.wait_for_log("no quota is enforced");
    assert!(proxy.get("/metrics").body.contains("redfence_quota_measured{rule=\"reco\"} 0"));
    assert_eq!(proxy.metric("redfence_upstream_memory_measured", &[]), 0.0);
    assert_eq!(proxy.client().pipeline(&["AUTH secret", "SET reco:1 v"]), ["+OK\r\n"; 2]);

    let proxy = Proxy::to(&format!("redis://:secret@{}", redis.addr())).rules(RULES).start();
    eventually("it measures with them", || proxy.metric("redfence_quota_measured", &[]) == 1.0);
}

#[test]
fn chosen_writes_are_shed_as_memory_runs_out() {
    let redis = Redis::with_args(&["--maxmemory", "40mb"]);
    let rules = "rules:
    - { name: shed, match: { commands: '@write', keys: 'reco:*', memory_above: 50% }, action: deny }";
    let proxy = refusing(&redis).rules(rules).start();
    proxy.wait_for_metric("redfence_upstream_memory_max_bytes", &[], 40.0 * 1024.0 * 1024.0);
    let mut client = proxy.client();
    client.ok("SET reco:1 v");

    redis.call("SETRANGE ballast 22000000 x");
    eventually("writes are shed", || client.call("SET reco:1 v").is_error());
    assert_eq!(client.pipeline(&["SET cart:1 v", "DEL reco:1"]), ["+OK\r\n", ":1\r\n"]);
    client.call(["EVAL", "return redis.call('SET', KEYS[1], 1)", "1", "reco:1"]).assert_refused();
    assert!(proxy.metric("redfence_upstream_memory_used_bytes", &[]) > 22e6);
    assert!(proxy.metric("redfence_upstream_memory_full_in_seconds", &[]) > 0.0);

    redis.call("DEL ballast");
    eventually("writes pass again", || !client.call("SET reco:1 v").is_error());
}

#[test]
fn a_reloaded_quota_applies_to_what_is_there() {
    let redis = Redis::start();
    redis.call("SETRANGE reco:a 1000000 x");
    let proxy = start(&redis);
    let mut client = proxy.client();
    client.ok("SET reco:1 v");
    std::fs::write(proxy.path("next.yaml"), RULES.replace("2mb", "512kb")).unwrap();
    std::fs::rename(proxy.path("next.yaml"), proxy.path("rules.yaml")).unwrap();
    eventually("the new quota applies", || client.call("SET reco:1 v").is_error());
    proxy.wait_for_metric("redfence_quota_bytes", &[("rule", "reco")], 512.0 * 1024.0);
}
