//! Everything that talks to Redis.
//!
//! Workers carry clients' requests over [`Link`]s, which a [`Pool`] keeps. The control thread does
//! what is slow or long, such as scans and health checks, over a [`Connection`] of its own.

pub mod addresses;
mod breaker;
mod cluster;
mod connection;
mod dialer;
mod flush;
mod gates;
mod info;
mod inquiry;
mod keys;
mod link;
mod login;
mod memory;
mod monitor;
mod naming;
mod node;
mod pool;
mod sentinel;
mod survey;
mod topology;
mod trail;
mod upkeep;
mod walk;

use std::sync::Arc;

pub use cluster::{ClusterWatch, Hint};
pub use connection::{CallError, Connection, within};
pub use flush::{FlushError, flush_scope};
pub use info::{Database, Info};
pub use inquiry::{Pipeline, number_or_absent};
pub use keys::{KeysError, KeysJob, KeysQueue};
pub use link::{Link, LinkError, LinkKey, Role};
pub use login::{AfterLogin, WRONG_PASSWORD};
pub use memory::MemoryWatch;
pub use monitor::Monitor;
pub use node::Node;
pub use pool::Pool;
pub use survey::{Survey, Surveyor};
use tokio::sync::watch;
pub use topology::{Shard, Topology};
pub use trail::{Doubt, Trail, Written};
pub use upkeep::Tenancy;

use self::dialer::Dialer;
use self::node::Origin;
use crate::config::{Endpoint, Target, UpstreamConfig, UpstreamUrl};
use crate::telemetry::UpstreamMetrics;

/// The Redis behind the proxy, as all threads know it.
pub struct Upstream {
    pub url: UpstreamUrl,
    dialer: Arc<Dialer>,
    topology: watch::Sender<Arc<Topology>>,
    /// Held for each step of a scan, so that all scans together load Redis as one does.
    scan_turn: tokio::sync::Mutex<()>,
}

impl Upstream {
    /// Asks the sentinels, if there are any, and goes on following the primary on the current runtime.
    pub async fn start(config: UpstreamConfig) -> anyhow::Result<Arc<Self>> {
        let dialer = Dialer::new(&config)?;
        Ok(Self::start_with(config, dialer).await)
    }

    async fn start_with(config: UpstreamConfig, dialer: Dialer) -> Arc<Self> {
        let (url, dialer) = (config.url, Arc::new(dialer));
        let (endpoint, origin) = match url.target.clone() {
            Target::Server(endpoint) => (endpoint, Origin::Tcp),
            Target::Unix(path) => (Endpoint { host: path, port: 0 }, Origin::Unix),
            Target::Sentinel { name, .. } => (Endpoint { host: name, port: 0 }, Origin::Unknown),
        };
        let first = Node::new(endpoint, origin, &dialer);
        let topology = watch::Sender::new(Arc::new(Topology::single(first.clone())));
        let upstream = Arc::new(Self { url, dialer, topology, scan_turn: Default::default() });
        if let Target::Sentinel { sentinels, name } = &upstream.url.target {
            sentinel::follow(&upstream, sentinels, name, config.sentinel_login).await;
        } else if first.is_named() {
            tokio::spawn(naming::follow(upstream.clone(), first));
        }
        upstream
    }

    pub fn metrics(&self) -> &UpstreamMetrics {
        &self.dialer.metrics
    }

    /// A new node, reached the way that this upstream is.
    pub fn node(&self, host: &str, port: u16) -> Node {
        Node::new(Endpoint { host: host.to_owned(), port }, Origin::Tcp, &self.dialer)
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
        let before = self.topology();
        if *before == topology {
            return;
        }
        let after = Arc::new(topology);
        self.topology.send_replace(after.clone());
        // The node that first tells of a cluster has not failed, though it may go by another name now.
        if before.is_cluster() == after.is_cluster() {
            let departed = before.primaries().iter().filter(|node| !after.contains(node));
            departed.for_each(|node| node.departures().send_replace(()));
        }
    }

    /// Makes `primary` the only node.
    fn move_to(&self, primary: Node) {
        if self.topology().home().origin() != Origin::Unknown {
            self.metrics().failovers.inc();
        }
        tracing::info!(%primary, "following a new primary");
        self.set_topology(Topology::single(primary));
    }
}
