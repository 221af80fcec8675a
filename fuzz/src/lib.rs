//! What the targets share. `docs/architecture.md` says what each of them checks.

mod client;
mod cluster;
/// The tests' reader of replies, which owes nothing to the proxy's.
#[path = "../../tests/support/reply.rs"]
mod reply;
mod servers;
mod twins;

use std::net::Ipv4Addr;
use std::thread;
use std::time::{Duration, Instant};

pub use client::Client;
pub use cluster::Cluster;
use redfence::resp::OwnedRequest;
use redfence::rules::units::Percent;
use redfence::rules::{Caller, Now};
pub use reply::Reply;
pub use servers::{Proxy, Redis};
pub use twins::{Heard, RULES, Twins, comparable};

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(20);

pub const CALLER: Caller = Caller {
    id: 1,
    user: b"default",
    db: 0,
    address: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST),
    name: b"",
    in_transaction: false,
};

pub fn now() -> Now {
    Now { wall: jiff::Timestamp::UNIX_EPOCH, monotonic: Instant::now(), memory_used: Percent(50.0) }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        thread::sleep(Duration::from_micros(200));
    }
}

/// A request for each line and an argument for each word, with no quoting in a mutation's way.
pub fn requests(text: &[u8]) -> impl Iterator<Item = OwnedRequest> {
    let words = |line| <[u8]>::split(line, |&byte| byte == b' ').collect::<Vec<_>>();
    text.split(|&byte| byte == b'\n').map(words).map(OwnedRequest::new)
}
