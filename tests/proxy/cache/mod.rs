//! The `cache` rule.

mod cluster;
mod coherence;
mod outage;
mod race;
pub mod relay;
mod serving;

use crate::support::{Client, Proxy, Reply, eventually};

const CACHED: &str =
    "rules:\n  - { name: shop, match: { keys: ['*shop:*'] }, cache: { ttl: 5m } }\n";
const STALE: &str = "rules:\n  - { name: shop, match: { keys: ['*shop:*'] }, cache: { ttl: 5m, stale_if_down: 1h } }\n";

fn reads(proxy: &Proxy, result: &str) -> f64 {
    proxy.metric("redfence_cache_reads_total", &[("result", result)])
}

/// Repeats a read until the cache answers it, and returns that answer.
#[track_caller]
fn warm(proxy: &Proxy, client: &mut Client, request: &str) -> Reply {
    let mut reply = None;
    eventually(&format!("{request} is cached"), || {
        let before = reads(proxy, "hit");
        reply = client.pipeline(&[request; 2]).pop();
        reads(proxy, "hit") == before + 2.0
    });
    reply.unwrap()
}

#[track_caller]
fn wait_for_value(client: &mut Client, request: &str, expected: &str) {
    eventually(&format!("{request} gives {expected:?}"), || client.call(request) == expected);
}
