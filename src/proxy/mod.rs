//! The data path. Each worker is one thread with one event loop, its own clients and its own links.
//!
//! ```text
//!           input         dispatch       execute, route
//! client ──> frame ──> admit, judge ──> pick a link, note what is owed ──> Redis
//!    ^                     │ refused                                         │
//!    └──────── in order ───┴──────── replies: count, and copy across <───────┘
//! ```
//!
//! One invariant keeps replies in order: all that a client has in flight is on one link. A request
//! that needs another link stays in the client's input until the earlier ones are answered.

mod accept;
mod access;
mod cache;
mod client;
mod cluster;
mod commands;
mod conduct;
mod dispatch;
mod execute;
mod failover;
mod failure;
mod hub;
mod input;
mod leaving;
mod link_queue;
mod mailbox;
mod pipeline;
mod reload;
mod replies;
mod rewrites;
mod route;
mod sampling;
mod shutdown;
mod sizes;
mod tending;
mod upkeep;
mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{io, thread};

pub use access::admission::is_local;
pub use cache::Greetings;
pub use conduct::findings::ClientView;
pub use mailbox::Workers;
pub use reload::{Attempt, Loaded, Reloader};
pub use shutdown::Shutdown;
pub use tending::PIN_REASONS;
pub use worker::Census;

use crate::config::Config;
use crate::keyspace::Growth;
use crate::net::Listener;
use crate::rules::Rules;
use crate::telemetry::{Audit, Clients, Metrics};
use crate::upstream::{ClusterWatch, KeysQueue, MemoryWatch, Monitor, Upstream};

/// What all workers have in common.
pub struct Services {
    pub config: Config,
    pub upstream: Arc<Upstream>,
    pub monitor: Monitor,
    pub cluster: ClusterWatch,
    pub keys: KeysQueue,
    pub memory: Arc<MemoryWatch>,
    pub greetings: Greetings,
    pub growth: Arc<Growth>,
    pub metrics: Metrics,
    pub audit: Audit,
    pub clients: Clients,
    pub loaded: tokio::sync::watch::Receiver<Loaded>,
    /// A signal has asked the proxy to stop.
    pub stopping: AtomicBool,
    /// The control thread, for work that takes long.
    pub control: tokio::runtime::Handle,
}

/// Starts the workers. The first of them accepts clients, and deals them out to all.
pub fn start(
    listeners: Vec<Listener>,
    services: &Arc<Services>,
    rules: &Arc<Rules>,
) -> io::Result<Workers> {
    let polls =
        (0..services.config.workers).map(|_| mio::Poll::new()).collect::<io::Result<Vec<_>>>()?;
    let (workers, inboxes) = Workers::new(&polls)?;
    let mut acceptor = Some(accept::Acceptor::new(listeners, polls[0].registry())?);
    for (index, (poll, jobs)) in polls.into_iter().zip(inboxes).enumerate() {
        let registry = poll.registry().try_clone()?;
        let (services, rules, workers, acceptor) =
            (services.clone(), rules.clone(), workers.clone(), acceptor.take());
        thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
            let hub = hub::Hub::new(services, rules, workers, index, registry);
            worker::Worker::new(poll, jobs, acceptor, hub).run()
        })?;
    }
    services.control.spawn(workers.clone().keep_time());
    services.control.spawn(workers.clone().keep_watch(services.clone()));
    services.control.spawn(workers.clone().follow_topology(services.upstream.topologies()));
    Ok(workers)
}
