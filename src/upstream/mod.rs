//! Everything that talks to Redis.
//!
//! Workers carry clients' requests over [`Link`]s, which a [`Pool`] keeps. The control thread does
//! what is slow or long, such as scans and health checks, over a [`Connection`] of its own.

mod cluster;
mod connection;
mod flush;
mod inquiry;
mod keys;
mod link;
mod login;
mod memory;
mod monitor;
mod node;
mod pool;
mod topology;
mod walk;

use std::sync::Arc;
use std::time::Duration;

pub use cluster::{ClusterWatch, Hint};
pub use connection::{CallError, Connection};
pub use flush::{FlushError, flush_scope};
pub use inquiry::{Pipeline, number_or_absent};
pub use keys::{KeysError, KeysJob, KeysQueue};
pub use link::{Link, LinkError, LinkKey, Role, Trail};
pub use login::{AfterLogin, WRONG_PASSWORD};
pub use memory::MemoryWatch;
pub use monitor::Monitor;
pub use node::Node;
pub use pool::Pool;
use tokio::sync::watch;
pub use topology::Topology;

use crate::config::UpstreamUrl;

/// For the TCP handshake alone. A server that accepts and then says nothing is busy, not down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The Redis behind the proxy, as all threads know it.
pub struct Upstream {
    pub url: UpstreamUrl,
    topology: watch::Sender<Arc<Topology>>,
    /// Held for each step of a scan, so that all scans together load Redis as one does.
    scan_turn: tokio::sync::Mutex<()>,
}

impl Upstream {
    pub fn new(url: UpstreamUrl) -> Self {
        let topology =
            watch::Sender::new(Arc::new(Topology::single(Node::new(&url.host, url.port))));
        Self { url, topology, scan_turn: tokio::sync::Mutex::default() }
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.topology.borrow().clone()
    }

    /// For a walk over all keys: the topology, and again each time that slots have moved meanwhile,
    /// since keys may have moved to a node that was already done.
    pub fn topologies_until_stable(&self) -> impl Iterator<Item = Arc<Topology>> {
        let mut walked = None;
        std::iter::repeat_with(|| self.topology()).take_while(move |topology| {
            walked.replace(topology.fingerprint()) != Some(topology.fingerprint())
        })
    }

    pub fn topologies(&self) -> watch::Receiver<Arc<Topology>> {
        self.topology.subscribe()
    }

    /// Tells the workers, if it differs. They drop their links to each node that it lacks, so a
    /// node that stays must be a clone of the one in the last topology.
    pub fn set_topology(&self, topology: Topology) {
        if *self.topology() != topology {
            self.topology.send_replace(Arc::new(topology));
        }
    }
}
