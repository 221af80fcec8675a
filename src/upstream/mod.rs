//! Everything that talks to Redis.
//!
//! Workers carry clients' requests over [`Link`]s, which a [`Pool`] keeps. The control thread does
//! what is slow or long, such as scans and health checks, over a [`Connection`] of its own.

mod connection;
mod flush;
mod keys;
mod link;
mod monitor;
mod pool;
mod walk;

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

pub use connection::{CallError, Connection};
pub use flush::{FlushError, flush_scope};
pub use keys::{KeysError, KeysJob, KeysQueue};
pub use link::{Link, LinkError, LinkKey, Role, Trail};
pub use monitor::Monitor;
pub use pool::Pool;

use crate::config::UpstreamUrl;

/// For the TCP handshake alone. A server that accepts and then says nothing is busy, not down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The server, as all threads know it.
pub struct Upstream {
    pub url: UpstreamUrl,
    /// Where the host name last led. Workers never resolve names.
    address: Mutex<Option<SocketAddr>>,
    /// Held for each step of a scan, so that all scans together load Redis as one does.
    scan_turn: tokio::sync::Mutex<()>,
}

impl Upstream {
    pub fn new(url: UpstreamUrl) -> Self {
        Self { url, address: Mutex::default(), scan_turn: tokio::sync::Mutex::default() }
    }

    fn address(&self) -> Option<SocketAddr> {
        *self.address.lock().expect("nothing panics while it holds the address")
    }

    fn set_address(&self, address: SocketAddr) {
        *self.address.lock().expect("nothing panics while it holds the address") = Some(address);
    }
}
