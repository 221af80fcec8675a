//! One bad client hurts no other, and is named.

mod connections;
mod pipelines;
mod slow_log;
mod stalled;

use serde_json::Value;

use crate::support::{Client, Proxy, ProxyBuilder, Redis, eventually};

const MIB: usize = 1 << 20;

/// With one worker, all clients meet on the same links. Redis may be too busy for a health check.
fn before(redis: &Redis) -> ProxyBuilder {
    Proxy::before(redis).args(&["--workers", "1"]).allow_log("warned").allow_log("Redis is down")
}

fn named(proxy: &Proxy, name: &str) -> Client {
    let mut client = proxy.client();
    client.ok(["CLIENT", "SETNAME", name]);
    client
}

/// Waits for an entry of the list at `path` that `is_wanted`.
#[track_caller]
fn entry(proxy: &Proxy, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let mut found = None;
    eventually(&format!("{path} has the entry"), || {
        let page = proxy.json(path);
        let list = page.get("clients").unwrap_or(&page);
        found = list.as_array().unwrap().iter().find(|it| is_wanted(it)).cloned();
        found.is_some()
    });
    found.unwrap()
}

#[track_caller]
fn finding(proxy: &Proxy, kind: &str, name: &str) -> Value {
    entry(proxy, "/api/findings", |it| it["kind"] == kind && it["client"]["name"] == name)
}

fn says(value: &Value, text: &str) -> bool {
    value.as_str().unwrap().contains(text)
}

/// Neither the proxy nor Redis has ever been large.
#[track_caller]
fn assert_small(proxy: &Proxy, redis: &Redis) {
    let peaks = [proxy.process.peak_rss(), redis.process().peak_rss()].map(|it| it as usize / MIB);
    assert!(peaks.iter().all(|&peak| peak < 200), "the proxy and Redis reached {peaks:?} MiB");
}
