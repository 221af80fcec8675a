//! What all threads of a run share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{env, panic};

use super::journal::LISTS;
use super::servers::Servers;
use crate::support::eventually;

pub struct Run {
    pub seed: u64,
    /// Zero for the short run, which ends when each fault has happened once.
    pub commands: u64,
    pub databases: usize,
    /// A failover may undo what Redis has acknowledged.
    pub loses_writes: bool,
    /// For each client, the pipelines that were answered to their end.
    pub pipelines: Vec<AtomicU64>,
    /// For each list, the writes that got NOPERM.
    pub denied: [AtomicU64; LISTS],
    /// The writes that got the proxy's LOADING.
    pub unsent: AtomicU64,
    /// The commands that got a reply other than an error.
    pub served: AtomicU64,
    is_over: AtomicBool,
}

impl Run {
    pub fn from_env(servers: &impl Servers) -> Self {
        let setting = |name| env::var(name).map_or(0, |value| value.parse().unwrap());
        let commands = setting("FAULTS_COMMANDS");
        let clients = if commands > 0 { 200 } else { 16 };
        Self {
            seed: setting("FAULTS_SEED"),
            commands,
            databases: servers.databases(),
            loses_writes: servers.lost_tails().is_some(),
            pipelines: (0..clients).map(|_| AtomicU64::default()).collect(),
            denied: Default::default(),
            unsent: AtomicU64::default(),
            served: AtomicU64::default(),
            is_over: AtomicBool::default(),
        }
    }

    pub fn is_long(&self) -> bool {
        self.commands > 0
    }

    pub fn clients(&self) -> usize {
        self.pipelines.len()
    }

    pub fn served(&self) -> u64 {
        self.served.load(Relaxed)
    }

    pub fn start(&self) {
        self.is_over.store(false, Relaxed);
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// Ends the run when `part` ends, even by a failed assertion.
    pub fn lasts_for(&self, part: impl FnOnce()) {
        let result = panic::catch_unwind(panic::AssertUnwindSafe(part));
        self.is_over.store(true, Relaxed);
        result.unwrap_or_else(|cause| panic::resume_unwind(cause));
    }

    /// Waits until each of `counters` has gone up.
    #[track_caller]
    pub fn wait_for_more<'a>(&self, what: &str, counters: impl IntoIterator<Item = &'a AtomicU64>) {
        let marks: Vec<_> = counters.into_iter().map(|it| (it, it.load(Relaxed))).collect();
        eventually(what, || {
            self.is_over() || marks.iter().all(|(counter, mark)| counter.load(Relaxed) > *mark)
        });
    }
}
