//! One worker's counts since they were last handed over. Plain integers: counting costs an add.

use std::time::Duration;

use foldhash::HashMap;

use super::cache::CacheCounts;
use super::latency::Latencies;
use crate::rewrite::cluster::Redirect;
use crate::rules::{Action, Hit, Mode, RuleId, Rules};

#[derive(Default)]
pub struct Counts {
    /// By command id.
    pub commands: Vec<u64>,
    pub connections: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub protocol_errors: u64,
    pub turned_away: u64,
    pub link_failures: u64,
    pub unavailable: u64,
    pub size_probes: u64,
    pub unguarded: u64,
    pub redirects: [u64; Redirect::KINDS.len()],
    pub cache: CacheCounts,
    pub(super) hits: HashMap<(RuleId, Action, Mode), u64>,
    pub(super) latencies: Latencies,
}

impl Counts {
    pub fn new(rules: &Rules) -> Self {
        Self { commands: vec![0; rules.table().commands().len()], ..Self::default() }
    }

    pub fn count_hit(&mut self, hit: &Hit) {
        *self.hits.entry((hit.rule, hit.action, hit.mode)).or_default() += 1;
    }

    /// Notes that `replies` replies each took `elapsed`.
    #[inline]
    pub fn observe_latency(&mut self, elapsed: Duration, replies: usize) {
        self.latencies.observe(elapsed, replies as u64);
    }
}
