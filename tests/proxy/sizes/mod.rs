//! Limits that depend on what Redis holds.

mod access;
mod copies;
mod growth;
mod reads;
mod replies;
mod states;
mod strings;

use crate::support::{Client, Pair, Proxy, ProxyBuilder, Redis, Reply};

/// Small limits, so that a big key is quick to make.
const LIMITS: &str = "
extends: none
rules:
  - name: few
    limits:
      touched_elements: { deny: 100 }
      elements: { deny: 1000 }
";

fn limiting(proxy: ProxyBuilder, rules: &str) -> ProxyBuilder {
    proxy.rules(rules).allow_log("refuse").allow_log("warned")
}

fn start(rules: &str) -> (Redis, Proxy) {
    let redis = Redis::start();
    let proxy = limiting(Proxy::before(&redis), rules).start();
    (redis, proxy)
}

fn pair(rules: &str) -> Pair {
    Pair::with(&[], |proxy| limiting(proxy, rules))
}

/// A request that gives `key` this many elements. The key's first letter is its type: hash, list,
/// set, zset, geo or x for a stream.
fn filling(key: &str, count: usize) -> Vec<String> {
    let add = match &key[..1] {
        "h" => "'HSET', KEYS[1], 'f' .. i, i",
        "l" => "'RPUSH', KEYS[1], i",
        "s" => "'SADD', KEYS[1], i",
        "z" => "'ZADD', KEYS[1], i, string.format('m%05d', i)",
        "g" => "'GEOADD', KEYS[1], i / 100, 0, 'm' .. i",
        _ => "'XADD', KEYS[1], i .. '-0', 'f', i",
    };
    let script = format!("for i = 1, {count} do redis.call({add}) end return 1");
    ["EVAL", &script, "1", key].map(String::from).into()
}

fn fill(redis: &Redis, key: &str, count: usize) {
    assert_eq!(redis.call(filling(key, count)), ":1\r\n");
}

#[track_caller]
fn assert_refused_with(reply: &Reply, text: &str) {
    reply.assert_refused();
    assert!(reply.text().contains(text), "no {text:?} in {reply:?}");
}

/// Reads a key until the proxy goes by what it knows of it, as a probe count that stands still shows.
fn heat(proxy: &Proxy, client: &mut Client, read: &str) {
    crate::support::eventually("the key is hot", || {
        let before = proxy.metric("redfence_size_probes_total", &[]);
        (0..100).for_each(|_| assert!(!client.call(read).is_error()));
        proxy.metric("redfence_size_probes_total", &[]) - before < 100.0
    });
}

fn hits(proxy: &Proxy, action: &str, mode: &str) -> f64 {
    proxy.metric("redfence_rule_hits_total", &[("action", action), ("mode", mode)])
}
