//! The real binary in front of a real Redis. `REDIS_SERVER=/path/to/server` chooses which.

#[path = "../support/mod.rs"]
mod support;

mod acl;
mod admin_access;
mod audit;
mod auth;
mod blocking;
mod cache;
mod clients;
mod cluster;
mod combined;
mod commands;
mod dashboard;
mod differential;
mod faults;
mod framing;
mod handshakes;
mod identity;
mod keys;
mod limits;
mod matching;
mod memory;
mod outage;
mod own_passwords;
mod pool;
mod prometheus;
mod protected_mode;
mod pubsub;
mod rates;
mod refusals;
mod reload;
mod report;
mod scoped_flush;
mod scripts;
mod scripts_globs;
mod scripts_rules;
mod scripts_shas;
mod sentinel;
mod session;
mod sharing;
mod shutdown;
mod sizes;
mod takeover;
mod telemetry;
mod tracking;
mod traffic;
mod transactions;
mod transports;
mod ttl;
mod wait;
mod wide;

use support::{Proxy, ProxyBuilder, Redis};

/// A rule file that lets everything through.
const NO_RULES: &str = "extends: none\n";

/// A proxy that is expected to refuse things, and to log that it did.
fn refusing(redis: &Redis) -> ProxyBuilder {
    Proxy::before(redis).allow_log("refused")
}

/// A proxy that is expected to lose Redis, and to log that it did.
fn losing(redis: &Redis) -> ProxyBuilder {
    Proxy::before(redis).allow_log("Redis is down").allow_log("a link to Redis failed")
}
