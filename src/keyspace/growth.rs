//! How much the writes through this proxy can have added to a key since it was measured.
//!
//! Keys share a fixed number of meters, which only ever run forwards. So the answer may be too
//! high, which costs a probe, and is never too low. A meter counts each write twice: when it is
//! sent, and when it is answered. A probe on another link may miss any write that is in between.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const KEY_METERS: usize = 4096;
/// The meter for writes that may change any key.
const ALL_KEYS: usize = KEY_METERS;

/// What a write counts for if it gives a key new contents. No key has this many elements.
pub const REPLACED: u64 = 1 << 40;

/// A key's name, as a hash that all workers agree on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyId(u64);

/// The writes that had been answered at some moment. A probe sent after it sees them all.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    key: u64,
    all_keys: u64,
}

#[derive(Default)]
struct Meter {
    sent: AtomicU64,
    answered: AtomicU64,
}

/// Shared by all workers.
pub struct Growth {
    meters: Box<[Meter]>,
    hasher: foldhash::quality::RandomState,
}

impl Default for Growth {
    fn default() -> Self {
        let meters = (0..=ALL_KEYS).map(|_| Meter::default()).collect();
        Self { meters, hasher: Default::default() }
    }
}

impl KeyId {
    fn meter(self) -> usize {
        self.0 as usize % KEY_METERS
    }
}

impl Growth {
    #[inline]
    pub fn id(&self, key: &[u8]) -> KeyId {
        KeyId(self.digest(key))
    }

    /// Stands in for `value` in any table, on any worker.
    #[inline]
    pub fn digest(&self, value: impl std::hash::Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    #[inline]
    pub fn mark(&self, key: KeyId) -> Mark {
        let answered = |meter: usize| self.meters[meter].answered.load(SeqCst);
        Mark { key: answered(key.meter()), all_keys: answered(ALL_KEYS) }
    }

    #[inline]
    pub fn since(&self, key: KeyId, mark: Mark) -> u64 {
        self.meters[key.meter()].sent.load(SeqCst).wrapping_sub(mark.key)
    }

    /// Whether something like a script may have run since `mark`.
    #[inline]
    pub fn is_disturbed(&self, mark: Mark) -> bool {
        self.meters[ALL_KEYS].sent.load(SeqCst) != mark.all_keys
    }
}

/// One client's writes that have been sent and not yet answered.
pub struct Underway {
    growth: Arc<Growth>,
    writes: Vec<(usize, u64)>,
}

impl Underway {
    pub fn new(growth: Arc<Growth>) -> Self {
        Self { growth, writes: Vec::new() }
    }

    /// Without a key, for a write that may change any.
    #[inline]
    pub fn add(&mut self, key: Option<KeyId>, amount: u64) {
        let meter = key.map_or(ALL_KEYS, KeyId::meter);
        self.growth.meters[meter].sent.fetch_add(amount, SeqCst);
        match self.writes.last_mut() {
            Some((last, sum)) if *last == meter => *sum = sum.wrapping_add(amount),
            _ => self.writes.push((meter, amount)),
        }
    }

    #[inline]
    pub fn settle(&mut self) {
        for (meter, amount) in self.writes.drain(..) {
            self.growth.meters[meter].answered.fetch_add(amount, SeqCst);
        }
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.settle();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_counts_against_every_mark_taken_before_its_answer() {
        let growth = Arc::new(Growth::default());
        let (key, mut client) = (growth.id(b"k"), Underway::new(growth.clone()));
        let before = growth.mark(key);
        client.add(Some(key), 3);
        client.add(Some(key), 4);
        let during = growth.mark(key);
        client.settle();
        let after = growth.mark(key);
        assert_eq!([before, during, after].map(|mark| growth.since(key, mark)), [7, 7, 0]);
        assert!(!growth.is_disturbed(before));
    }

    #[test]
    fn a_client_that_leaves_holds_no_meter_open() {
        let growth = Arc::new(Growth::default());
        let (key, mut client) = (growth.id(b"k"), Underway::new(growth.clone()));
        client.add(None, 1);
        assert!(growth.is_disturbed(growth.mark(key)));
        drop(client);
        assert!(!growth.is_disturbed(growth.mark(key)));
    }
}
