//! The books of one `memory.quota`, which all workers and the control thread share.
//!
//! ```text
//! admitted, at an estimate --Redis has answered--> landed --its keys are measured--> settled
//! ```
//!
//! Only a measurement refuses a write. While the estimates fill the room that is left, further
//! writes wait for one. So a burst stops in time, and an overwrite is never taken for growth.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

/// A full quota is measured by about this many keys, which is exact to about 2%.
pub const SAMPLE_SIZE: u64 = 2048;
/// A key that grows by small steps is measured this many times while it grows by its bar.
const VIGILANCE: f64 = 8.0;
/// How far estimates may reach, as a share of the quota.
const ESTIMATE_CEILING: f64 = 1.1;
/// How far one large write may.
const WRITE_CEILING: f64 = 1.2;
/// How much may be unsettled, so that an estimate that is half the truth does little harm.
const WINDOW: f64 = 0.125;

/// A database and a key in it.
pub type Location = (u32, Vec<u8>);

pub struct Quota {
    pub bytes: u64,
    hasher: RandomState,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    usage: Usage,
    /// The sizes of the largest keys, so that overwriting one is not taken for adding it.
    large: HashMap<Location, u64>,
    /// The estimates of all writes that are not settled, landed or not.
    unsettled: u64,
    landed: u64,
    /// Those keys of the landed writes that are worth measuring.
    written: HashSet<Location>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Usage {
    /// Nobody measures it, as in `explain`.
    #[default]
    Unwatched,
    Awaited,
    Measured(u64),
    Unmeasurable,
}

/// What one write asks of a quota for one key.
pub(super) struct Claim<'a> {
    pub db: u32,
    pub key: &'a [u8],
    /// What the request shows that the key will hold, at the least.
    pub stated: u64,
    pub estimate: u64,
}

pub(super) enum Denial {
    /// This much is in use.
    Full(u64),
    Unsettled,
}

/// An admitted write. Drop it once Redis has run the write, or never will.
pub struct Receipt {
    quota: Arc<Quota>,
    bytes: u64,
    keys: Vec<Location>,
}

/// Writes that have landed. Drop it once `keys` are measured and the usage is reported.
pub struct Landed {
    quota: Arc<Quota>,
    bytes: u64,
    pub keys: HashSet<Location>,
}

impl Quota {
    pub fn new(bytes: u64) -> Self {
        Self { bytes, hasher: RandomState::default(), books: Mutex::default() }
    }

    /// Each key's own number, above 0 and at most 1. The lower, the smaller the key may be and
    /// still be in the sample.
    pub fn luck(&self, db: u32, key: &[u8]) -> f64 {
        ((self.hasher.hash_one((db, key)) >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }

    /// Books a write, or says why not. A transaction cannot land in parts, so it gets more room.
    pub(super) fn admit(
        self: &Arc<Self>,
        claims: &[Claim],
        in_transaction: bool,
    ) -> Result<Option<Receipt>, Denial> {
        let share = |share| (self.bytes as f64 * share) as u64;
        let bytes = claims.iter().map(|claim| claim.estimate).fold(0, u64::saturating_add);
        let mut books = self.books();
        let used = match books.usage {
            Usage::Unwatched | Usage::Unmeasurable => return Ok(None),
            Usage::Awaited => return Err(Denial::Unsettled),
            Usage::Measured(used) => used,
        };
        let overshoots = |held: &dyn Fn(&Claim) -> u64| {
            let added = claims.iter().map(|claim| claim.stated.saturating_sub(held(claim)));
            added.fold(used, u64::saturating_add) > share(WRITE_CEILING)
        };
        let held = |claim: &Claim| books.large.get(&claim.location()).copied().unwrap_or(0);
        if used >= self.bytes || overshoots(&|_| 0) && overshoots(&held) {
            return Err(Denial::Full(used));
        }
        let window = if in_transaction { u64::MAX } else { share(WINDOW) };
        let room = window.min(share(ESTIMATE_CEILING).saturating_sub(used));
        // A large write must not wait for the last small one, which may be blocked in BLMOVE.
        let bytes = bytes.min(room - room / 4);
        if books.unsettled + bytes > room {
            return Err(Denial::Unsettled);
        }
        books.unsettled += bytes;
        drop(books);
        Ok(Some(self.receipt(bytes, claims)))
    }

    /// Has the keys of a write measured, though it is never refused.
    pub(super) fn watch(self: &Arc<Self>, claims: &[Claim]) -> Option<Receipt> {
        let is_measured = matches!(self.books().usage, Usage::Measured(_));
        is_measured.then(|| self.receipt(0, claims))
    }

    fn receipt(self: &Arc<Self>, bytes: u64, claims: &[Claim]) -> Receipt {
        let grain = self.bytes as f64 / SAMPLE_SIZE as f64;
        let may_join_sample = |claim: &&Claim| {
            let bar = grain * self.luck(claim.db, claim.key);
            VIGILANCE * claim.estimate as f64 >= bar * fastrand::f64()
        };
        let keys = claims.iter().filter(may_join_sample).map(Claim::location).collect();
        Receipt { quota: self.clone(), bytes, keys }
    }

    /// Makes writes wait for the first measurement.
    pub fn await_measurement(&self) {
        let mut books = self.books();
        if books.usage == Usage::Unwatched {
            books.usage = Usage::Awaited;
        }
    }

    pub fn take_landed(self: &Arc<Self>) -> Landed {
        let mut books = self.books();
        let (bytes, keys) = (std::mem::take(&mut books.landed), std::mem::take(&mut books.written));
        Landed { quota: self.clone(), bytes, keys }
    }

    pub fn report(&self, used: u64, large: HashMap<Location, u64>) {
        let mut books = self.books();
        (books.usage, books.large) = (Usage::Measured(used), large);
    }

    /// Lets all writes pass until the next report.
    pub fn report_failure(&self) {
        self.books().usage = Usage::Unmeasurable;
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Claim<'_> {
    fn location(&self) -> Location {
        (self.db, self.key.to_vec())
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let mut books = self.quota.books();
        books.landed += self.bytes;
        books.written.extend(self.keys.drain(..));
    }
}

impl Drop for Landed {
    fn drop(&mut self) {
        self.quota.books().unsettled -= self.bytes;
    }
}
