//! Which keys are read often enough for `only_hot`, in fixed memory.

use std::time::{Duration, Instant};

/// A key is hot once it has had this many reads within one window.
const HOT_READS: u32 = 100;
const WINDOW: Duration = Duration::from_secs(1);
const SLOTS: usize = 4096;

/// The key that leads among those with this slot, and by how many reads.
#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u64,
    lead: u32,
}

/// A majority vote in each slot. It never overcounts, so a key that it calls hot is.
pub struct Heat {
    slots: Vec<Slot>,
    since: Instant,
}

impl Heat {
    pub fn new(now: Instant) -> Self {
        Self { slots: Vec::new(), since: now }
    }

    /// Counts a read of the key with this hash, and says whether it is hot.
    pub fn note(&mut self, hash: u64, now: Instant) -> bool {
        if now - self.since >= WINDOW || self.slots.is_empty() {
            self.since = now;
            self.slots.clear();
            self.slots.resize(SLOTS, Slot::default());
        }
        let slot = &mut self.slots[hash as usize % SLOTS];
        match slot.lead {
            0 => *slot = Slot { hash, lead: 1 },
            _ if slot.hash == hash => slot.lead += 1,
            _ => slot.lead -= 1,
        }
        slot.hash == hash && slot.lead >= HOT_READS
    }
}
