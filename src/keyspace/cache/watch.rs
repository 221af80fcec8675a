//! The keys that Redis has been asked to tell of.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::WatchList;

/// So many watches that no entry needs are let be, since a read may be about to use them.
const UNSWEPT: usize = 1024;
/// More are looked at than are added, so those that nobody needs stay a minority.
const SWEPT_PER_WATCH: usize = 3;
const SWEPT_PER_TIDYING: usize = 1024;

/// A link on which Redis announces changes.
pub struct Cover {
    /// Every change before this moment has been announced.
    pub heard_at: Cell<Instant>,
    /// False for good once an announcement may have been missed.
    pub is_open: Cell<bool>,
    /// Since when a change of the ACL would have been noticed.
    pub guarded_since: Cell<Instant>,
    /// Set if a change of the ACL is noticed only by reading again.
    pub longest_ttl: Cell<Option<Duration>>,
}

impl Cover {
    /// Nothing may have been watched under it before `now`.
    pub fn new(now: Instant) -> Rc<Self> {
        Rc::new(Self {
            heard_at: Cell::new(now),
            is_open: Cell::new(true),
            guarded_since: Cell::new(now),
            longest_ttl: Cell::new(None),
        })
    }

    /// Closes it, and gives the one that follows it on the same link.
    pub fn succeed(&self) -> Rc<Self> {
        Rc::new(Self {
            heard_at: self.heard_at.clone(),
            is_open: Cell::new(self.is_open.replace(false)),
            guarded_since: self.guarded_since.clone(),
            longest_ttl: self.longest_ttl.clone(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Asked,
    /// Redis tracks the key.
    Held {
        expires: Option<Instant>,
    },
    /// The key cannot be watched, and is not asked about again for a while.
    Declined {
        until: Instant,
    },
    /// The key may have changed.
    Void,
}

pub struct Watch {
    pub key: Box<[u8]>,
    pub(super) cover: Rc<Cover>,
    standing: Cell<Standing>,
    era: u64,
}

impl Watch {
    pub fn standing(&self) -> Standing {
        self.standing.get()
    }

    #[inline]
    pub fn is_covered(&self) -> bool {
        self.cover.is_open.get()
    }

    /// Takes Redis's answer, unless the watch was voided while that was on its way.
    pub fn settle(&self, standing: Standing) {
        if self.standing() == Standing::Asked {
            self.standing.set(standing);
        }
    }

    pub(super) fn expires(&self) -> Option<Instant> {
        match self.standing() {
            Standing::Held { expires } => expires,
            Standing::Declined { until } => Some(until),
            Standing::Asked | Standing::Void => None,
        }
    }
}

/// Every watch that is not void, by the hash of its key. Keys that collide are voided together.
#[derive(Default)]
pub struct Watches {
    by_hash: IndexMap<u64, WatchList, RandomState>,
    /// Watches from before it are void.
    era: u64,
    swept: usize,
}

impl Watches {
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.by_hash.hasher().hash_one(key)
    }

    #[inline]
    pub fn is_void(&self, watch: &Watch) -> bool {
        watch.era != self.era || matches!(watch.standing(), Standing::Void)
    }

    /// The watch that is asked for, held or declined under `cover`.
    pub fn find(&self, cover: &Rc<Cover>, key: &[u8], now: Instant) -> Option<&Rc<Watch>> {
        self.by_hash.get(&self.hash(key))?.iter().find(|watch| {
            Rc::ptr_eq(&watch.cover, cover)
                && *watch.key == *key
                && !self.is_void(watch)
                && watch.expires().is_none_or(|expires| now < expires)
        })
    }

    /// A watch that Redis is about to be asked for.
    pub fn add(&mut self, cover: &Rc<Cover>, key: &[u8]) -> Rc<Watch> {
        self.sweep(SWEPT_PER_WATCH);
        let standing = Cell::new(Standing::Asked);
        let watch =
            Rc::new(Watch { key: key.into(), cover: cover.clone(), standing, era: self.era });
        let others = self.by_hash.entry(self.hash(key)).or_default();
        others.retain(|other| Rc::strong_count(other) > 1 || !Rc::ptr_eq(&other.cover, cover));
        others.push(watch.clone());
        watch
    }

    /// Redis has announced a change under `cover`. What it has yet to answer there comes after the change.
    pub fn announce(&mut self, cover: &Rc<Cover>, key: &[u8]) {
        self.void_if(self.hash(key), |watch| {
            watch.standing() != Standing::Asked || !Rc::ptr_eq(&watch.cover, cover)
        });
    }

    /// The key has changed, in any database.
    pub fn void(&mut self, hash: u64) {
        self.void_if(hash, |_| true);
    }

    /// The key has most likely not changed. Only what could pass for fresh is voided.
    pub fn void_covered(&mut self, hash: u64) {
        self.void_if(hash, Watch::is_covered);
    }

    pub fn void_all(&mut self) {
        self.era += 1;
    }

    pub(super) fn tidy(&mut self) {
        self.sweep(SWEPT_PER_TIDYING);
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.by_hash.len()
    }

    fn void_if(&mut self, hash: u64, is_hit: impl Fn(&Watch) -> bool) {
        let Some(watches) = self.by_hash.get_mut(&hash) else { return };
        for watch in watches.iter().filter(|watch| is_hit(watch)) {
            watch.standing.set(Standing::Void);
        }
        watches.retain(|watch| watch.standing() != Standing::Void);
        if watches.is_empty() {
            self.by_hash.swap_remove(&hash);
        }
    }

    fn sweep(&mut self, count: usize) {
        for _ in 0..count.min(self.by_hash.len().saturating_sub(UNSWEPT)) {
            self.swept %= self.by_hash.len();
            let watches = &mut self.by_hash[self.swept];
            watches.retain(|watch| Rc::strong_count(watch) > 1 && watch.era == self.era);
            if watches.is_empty() {
                self.by_hash.swap_remove_index(self.swept);
            }
            self.swept += 1;
        }
    }
}
