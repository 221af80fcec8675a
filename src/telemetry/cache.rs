//! The metrics of the read cache.

use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry};

use super::metrics::register;

/// One worker's share.
#[derive(Default)]
pub struct CacheCounts {
    pub hits: u64,
    pub stale: u64,
    pub misses: u64,
    pub invalidations: u64,
}

pub struct CacheMetrics {
    reads: IntCounterVec,
    invalidations: IntCounter,
    pub bytes: IntGauge,
}

impl CacheMetrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let reads = Opts::new("cache_reads_total", "Reads that a rule caches, by who answered.");
        let invalidations =
            IntCounter::new("cache_invalidations_total", "Changes that Redis announced.");
        Ok(Self {
            reads: register(registry, IntCounterVec::new(reads, &["result"]))?,
            invalidations: register(registry, invalidations)?,
            bytes: register(
                registry,
                IntGauge::new("cache_bytes", "Memory that the cache takes."),
            )?,
        })
    }

    pub(super) fn add(&self, counts: &CacheCounts) {
        let CacheCounts { hits, stale, misses, invalidations } = *counts;
        for (result, count) in [("hit", hits), ("stale", stale), ("miss", misses)] {
            self.reads.with_label_values(&[result]).inc_by(count);
        }
        self.invalidations.inc_by(invalidations);
    }
}
