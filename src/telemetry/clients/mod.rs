//! What is known of clients across all workers: where they come from, what they have done wrong,
//! and what was slow. Nothing here is touched for an ordinary request.

mod findings;
mod sources;

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use findings::Findings;
pub use findings::{Finding, Trouble};
use jiff::Timestamp;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts};
use serde::Serialize;
pub use sources::Source;
use sources::Sources;

use super::Metrics;
use super::lock;
use crate::config::Config;
use crate::keyspace::printable;
use crate::rules::Now;
use crate::session::Session;

const SLOW_ENTRIES: usize = 128;
const LAG_BOUNDS: [f64; 9] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0];

/// Who a client is.
#[derive(Clone, Serialize)]
pub struct Identity {
    pub id: u64,
    address: SocketAddr,
    user: String,
    name: String,
    library: String,
}

impl From<&Session> for Identity {
    fn from(session: &Session) -> Self {
        let library =
            [&session.library, &session.library_version].map(|it| printable(it.as_bytes()));
        Self {
            id: session.id,
            address: session.address,
            user: printable(session.caller().user),
            name: printable(session.name.as_bytes()),
            library: library.join(" ").trim().to_owned(),
        }
    }
}

/// A client that has stopped reading.
#[derive(Serialize)]
pub struct Stall {
    pub seconds: f64,
    /// In the proxy and in the socket.
    pub waiting_bytes: usize,
    pub socket_bytes: usize,
    pub cause: &'static str,
}

impl fmt::Display for Stall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, waiting_bytes, socket_bytes, cause } = self;
        write!(out, "{waiting_bytes} bytes have waited for {seconds:.1} s, ")?;
        write!(out, "{socket_bytes} of them in the socket. {cause}")
    }
}

#[derive(Clone, Serialize)]
pub struct SlowEntry {
    pub time: Timestamp,
    pub client: Identity,
    /// Each command that the client had in flight.
    pub commands: Vec<String>,
    pub redis_micros: u64,
    pub proxy_micros: u64,
}

impl SlowEntry {
    pub fn total(&self) -> Duration {
        Duration::from_micros(self.redis_micros + self.proxy_micros)
    }
}

pub struct Clients {
    sources: Mutex<Sources>,
    findings: Mutex<Findings>,
    slow_log: Mutex<VecDeque<SlowEntry>>,
    troubles: IntCounterVec,
    slow_batches: IntCounter,
    stalled: IntGauge,
    held: IntGauge,
    lag: Histogram,
}

impl Clients {
    pub fn new(config: &Config, metrics: &Metrics) -> prometheus::Result<Self> {
        let gauge = |name, help| metrics.register(IntGauge::new(name, help));
        gauge("workers", "Threads that serve clients.")?.set(config.workers as i64);
        let troubles = Opts::new("client_findings_total", "What clients were found to do wrong.");
        let troubles = metrics.register(IntCounterVec::new(troubles, &["kind"]))?;
        for trouble in Trouble::ALL {
            troubles.with_label_values(&[trouble.as_str()]);
        }
        let slow = IntCounter::new("slow_batches_total", "Requests or pipelines that were slow.");
        let lag =
            HistogramOpts::new("event_loop_lag_seconds", "How long a worker kept work waiting.");
        Ok(Self {
            sources: Mutex::new(Sources::new(config.clients)),
            findings: Mutex::default(),
            slow_log: Mutex::default(),
            troubles,
            slow_batches: metrics.register(slow)?,
            stalled: gauge("stalled_clients", "Clients that have stopped reading.")?,
            held: gauge("client_buffer_bytes", "Requests and replies held for clients.")?,
            lag: metrics.register(Histogram::with_opts(lag.buckets(LAG_BOUNDS.into())))?,
        })
    }

    pub fn sources(&self) -> MutexGuard<'_, Sources> {
        lock(&self.sources)
    }

    pub fn report(&self, trouble: Trouble, client: Identity, detail: String, now: Now) {
        self.troubles.with_label_values(&[trouble.as_str()]).inc();
        lock(&self.findings).add(trouble, client, detail, now);
    }

    /// Newest first.
    pub fn findings(&self) -> Vec<Finding> {
        lock(&self.findings).list()
    }

    /// `entries` are the slowest of `count`.
    pub fn add_slow(&self, entries: impl Iterator<Item = SlowEntry>, count: u64) {
        self.slow_batches.inc_by(count);
        let mut log = lock(&self.slow_log);
        entries.for_each(|entry| log.push_front(entry));
        log.truncate(SLOW_ENTRIES);
    }

    /// Newest first.
    pub fn slow_log(&self) -> Vec<SlowEntry> {
        let mut entries = Vec::from(lock(&self.slow_log).clone());
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.time));
        entries
    }

    pub fn observe_lag(&self, lag: Duration) {
        self.lag.observe(lag.as_secs_f64());
    }

    pub fn set_gauges(&self, stalled: usize, held: usize) {
        self.stalled.set(stalled as i64);
        self.held.set(held as i64);
    }
}
