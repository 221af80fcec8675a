//! Measures memory in the background, as the proxy's own user: the servers', and each quota's.

mod meter;
mod quotas;
mod servers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Notify, watch};

use super::Upstream;
use crate::rules::Rules;
use crate::rules::units::Percent;
use crate::telemetry::MemoryMetrics;

/// Ends each warning that measuring is refused.
const REMEDY: &str =
    "put a user in the upstream URL who may run INFO, SELECT, SCAN and MEMORY USAGE on all keys";

pub struct MemoryWatch {
    upstream: Arc<Upstream>,
    metrics: MemoryMetrics,
    rules: watch::Sender<Option<Arc<Rules>>>,
    hurry: Notify,
    /// The bits of a percentage.
    fullest: AtomicU64,
    /// In bytes, of all servers together.
    total: AtomicU64,
}

impl MemoryWatch {
    /// Starts measuring on the current runtime.
    pub fn start(upstream: Arc<Upstream>, metrics: MemoryMetrics) -> Arc<Self> {
        let (rules, hurry) = (watch::Sender::new(None), Notify::new());
        let (fullest, total) = Default::default();
        let watch = Arc::new(Self { upstream, metrics, rules, hurry, fullest, total });
        tokio::spawn(servers::watch(watch.clone()));
        tokio::spawn(quotas::watch(watch.clone()));
        watch
    }

    /// Call it before `rules` judge anything.
    pub fn follow(&self, rules: &Arc<Rules>) {
        self.rules.send_if_modified(|current| {
            rules.quotas().for_each(|(_, quota)| quota.await_measurement());
            current.replace(rules.clone()).is_none_or(|old| !Arc::ptr_eq(&old, rules))
        });
    }

    /// A write is waiting for a measurement.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// How much of its `maxmemory` the fullest server uses. 0 if that is unknown.
    #[inline]
    pub fn fullest(&self) -> Percent {
        Percent(f64::from_bits(self.fullest.load(Ordering::Relaxed)))
    }
}
