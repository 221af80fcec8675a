//! Real servers, the real binary and a raw client, for tests and benchmarks.
//!
//! Use it with `#[path = "../support/mod.rs"] mod support;`. Nothing here calls into the crate, so
//! a fault in the proxy's framing cannot hide itself.

// Each binary that includes this module uses a different part of it.
#![allow(dead_code, unused_imports)]

mod client;
mod cluster;
mod http;
mod pair;
mod process;
mod proxy;
mod redis;
mod reply;
mod sentinel;
mod tls;

use std::time::{Duration, Instant};

pub use client::{Client, Words, encode, pipeline};
pub use cluster::{Cluster, key_in, slot_of};
pub use http::{Response, get};
pub use pair::{Pair, Twin};
pub use process::{Port, Process};
pub use proxy::{Proxy, ProxyBuilder, redfence};
pub use redis::Redis;
pub use reply::Reply;
pub use sentinel::Sentinel;
pub use tls::{Authority, Wire};

/// How long anything may take before a test gives up. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `condition` holds. `what` completes the sentence "gave up waiting until ...".
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
