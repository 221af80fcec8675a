//! What was slow, for whom, and where.

use serde_json::{Value, json};

use super::{before, entry, named};
use crate::support::{Cluster, Proxy, Redis, eventually};

/// Long enough that a busy machine adds no entries of its own.
const CONFIG: &str = "clients: { slower_than: 250ms }";
const SPIN: &str = "local function now() local t = redis.call('TIME') return t[1] * 1e6 + t[2] end \
    local stop = now() + 400000 while now() < stop do end return ARGV[1]";

fn slow(proxy: &Proxy, name: &str, commands: Value) -> [u64; 2] {
    let found = entry(proxy, "/api/slowlog", |it| {
        it["client"]["name"] == name && it["commands"] == commands
    });
    ["redis_micros", "proxy_micros"].map(|field| found[field].as_u64().unwrap())
}

fn slow_script(proxy: &Proxy) {
    let mut client = named(proxy, "report");
    client.call("INCR earlier");
    client.pipeline(&[vec!["EVAL", SPIN, "1", "{a}1", "secret"], vec!["GET", "{a}2"]]);
    let [in_redis, in_proxy] = slow(proxy, "report", json!(["EVAL", "GET"]));
    assert!(in_redis > in_proxy && in_redis + in_proxy >= 400_000);
    assert!(!proxy.get("/api/slowlog").body.contains("secret"));
    assert!(proxy.metric("redfence_slow_batches_total", &[]) >= 1.0);
}

#[test]
fn time_in_redis_is_put_down_to_the_client_and_its_commands() {
    let redis = Redis::start();
    let proxy = before(&redis).config(CONFIG).start();
    assert!(named(&proxy, "worker").call("BLPOP jobs 0.4").is_nil());
    slow_script(&proxy);
    assert!(!proxy.get("/api/slowlog").body.contains("BLPOP"));

    let cluster = Cluster::start();
    slow_script(&before(&cluster.nodes[0]).config(CONFIG).start());
}

#[test]
fn a_rate_limits_delay_is_time_in_the_proxy() {
    let redis = Redis::start();
    let rules =
        "rules: [{ name: pace, match: { commands: [INCR] }, rate: { limit: 1/s, max_delay: 5s } }]";
    let proxy = before(&redis).config(CONFIG).rules(rules).start();
    let mut client = named(&proxy, "eager");
    (1..=3).for_each(|count| assert_eq!(client.call("INCR n").int(), count));
    let [in_redis, in_proxy] = slow(&proxy, "eager", json!(["INCR"]));
    assert!(in_proxy > in_redis);
}

#[test]
fn a_keys_that_the_proxy_answers_is_logged() {
    let redis = Redis::start();
    redis.fill("key:", 50_000);
    let proxy = before(&redis).config("clients: { slower_than: 1ms }").start();
    named(&proxy, "browser").call("KEYS nothing*");
    let is_keys = |it: &Value| it["commands"].as_array().unwrap().contains(&json!("KEYS"));
    assert_eq!(entry(&proxy, "/api/slowlog", is_keys)["client"]["name"], "browser");
}

#[test]
fn a_worker_that_is_kept_busy_shows_as_lag() {
    let redis = Redis::start();
    let proxy = before(&redis).allow_log("refused").start();
    let (mut client, wide) = (proxy.client(), "MGET".to_owned() + &" k".repeat(50_000));
    let lag =
        |series, labels| proxy.metric(&format!("redfence_event_loop_lag_seconds_{series}"), labels);
    eventually("a sample is above a millisecond", || {
        client.call(&wide);
        lag("count", &[]) > lag("bucket", &[("le", "0.001")])
    });
}
