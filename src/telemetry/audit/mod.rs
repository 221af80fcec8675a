//! Who was refused or warned about, and by which rule. `docs/rollout.md` describes the outputs.
//!
//! ```text
//! worker                       control thread
//! hits --> batch --each tick--> inbox --+--> digest --> standard error
//!                                       +--> digest --> file, on a thread of its own
//!                                       +--> report, recent refusals
//! ```
//!
//! Each stage sums repeats up and is bounded. None waits for the next: it counts what it drops.

mod batch;
mod digest;
mod event;
mod exceptions;
mod file;
mod ids;
mod patterns;
mod recent;
mod report;
mod shares;

use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Context;
pub use batch::AuditBatch;
pub use event::Event;
use prometheus::IntCounter;
pub use report::Report;
use tokio::sync::Notify;

use super::Metrics;
use super::lock;
use digest::Digest;
use file::AuditFile;
use recent::Recent;
use report::Tally;
use shares::Shares;

/// Several full batches, in case the control thread is busy.
const INBOX_EVENTS: usize = 16_384;
/// How often summed repeats are looked at.
const SWEEP: Duration = Duration::from_millis(250);
/// How long a stuck file may hold up the exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Audit {
    inbox: Mutex<Vec<Event>>,
    arrivals: Notify,
    dropped: IntCounter,
    /// No worker takes this lock.
    outputs: Mutex<Outputs>,
}

struct Outputs {
    log: Digest,
    file: Option<(Digest, AuditFile)>,
    tally: Tally,
    recent: Recent,
}

impl Audit {
    pub fn new(path: Option<&Path>, metrics: &Metrics) -> anyhow::Result<Self> {
        let dropped = |from| metrics.audit_dropped.with_label_values(&[from]);
        let start = |path: &Path| {
            AuditFile::start(path, dropped("file"))
                .with_context(|| format!("cannot write the audit log {}", path.display()))
        };
        let file = path.map(start).transpose()?;
        let outputs = Outputs {
            // People read this one, so a rule that a thousand clients break names only some.
            log: Digest::new(Shares::new(64, 1024), dropped("stderr")),
            file: file.map(|file| (Digest::new(Shares::new(2048, 8192), dropped("file")), file)),
            tally: Tally::new(dropped("report")),
            recent: Recent::default(),
        };
        Ok(Self {
            inbox: Mutex::default(),
            arrivals: Notify::new(),
            dropped: dropped("all"),
            outputs: Mutex::new(outputs),
        })
    }

    /// Takes a worker's events, and leaves its batch empty.
    pub fn submit(&self, batch: &mut AuditBatch) {
        if batch.is_empty() {
            return;
        }
        let (events, mut dropped) = batch.take();
        let mut inbox = lock(&self.inbox);
        if inbox.len() < INBOX_EVENTS {
            inbox.extend(events);
        } else {
            dropped += events.map(|event| event.count).sum::<u64>();
        }
        drop(inbox);
        self.dropped.inc_by(dropped);
        self.arrivals.notify_one();
    }

    /// Writes the log and the file as events come.
    pub async fn run(&self) -> ! {
        loop {
            let _ = tokio::time::timeout(SWEEP, self.arrivals.notified()).await;
            self.catch_up().write(Some(Instant::now()));
        }
    }

    /// Writes the repeats that are still being summed up.
    pub async fn finish(&self) {
        let deadline = Instant::now() + EXIT_PATIENCE;
        while !self.catch_up().write(None) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// All that was refused, or would have been, since the start.
    pub fn report(&self, rules_changed: jiff::Timestamp) -> Report {
        self.catch_up().tally.report(rules_changed, self.dropped.get())
    }

    /// The last few kinds of refusal, newest first.
    pub fn recent(&self) -> Vec<Event> {
        self.catch_up().recent.events()
    }

    fn catch_up(&self) -> MutexGuard<'_, Outputs> {
        let events = std::mem::take(&mut *lock(&self.inbox));
        let mut outputs = lock(&self.outputs);
        events.iter().for_each(|event| outputs.add(event));
        outputs
    }
}

impl Outputs {
    fn add(&mut self, event: &Event) {
        self.log.add(event);
        if let Some((digest, _)) = &mut self.file {
            digest.add(event);
        }
        if event.is_refusal() {
            self.tally.add(event);
            self.recent.add(event);
        }
    }

    /// Writes what is due by `now`, or else all. True if nothing is left to write.
    fn write(&mut self, now: Option<Instant>) -> bool {
        self.log.release(now, |event| {
            event.log();
            true
        });
        self.file.as_mut().is_none_or(|(digest, file)| {
            digest.release(now, |event| file.offer(event)) && file.is_idle()
        })
    }
}
