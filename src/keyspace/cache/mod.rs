//! Replies to reads, kept for as long as Redis promises to tell of a change.
//!
//! ```text
//! Cover: one link on which Redis announces changes
//!   └─ Watch: one key that Redis tracks on it, and when the key expires
//!        └─ Fill, then Entry: one request, sent after all its keys were watched
//! ```
//!
//! Because the watch comes first, every change that a reply misses is announced, and voids the
//! watch. An entry is only as good as its watches, so voiding one takes no search for its entries.

mod fields;
mod heat;
#[cfg(test)]
mod tests;
mod watch;

use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

pub use fields::{fields_shown, shortest_life};
use foldhash::HashMap;
use foldhash::fast::RandomState;
pub use heat::Heat;
use quick_cache::{Equivalent, Weighter, unsync};
use smallvec::SmallVec;
pub use watch::{Cover, Standing, Watch, Watches};

/// What an entry and a watch take besides their bytes, with their places in the tables.
const ENTRY_OVERHEAD: usize = 320;
const WATCH_OVERHEAD: usize = 240;
const LARGEST_REPLY: usize = 1024 * 1024;
/// No reply takes more than one part in so many of the cache.
const LEAST_PARTS: usize = 16;
/// How long a request whose reply could not be kept is left alone.
const PASSED_OVER_FOR: Duration = Duration::from_secs(1);

/// A request, and who asks it. A scope stands for a login, a database and a protocol.
#[derive(Clone, Copy, Hash)]
pub struct Query<'a> {
    pub scope: u64,
    pub request: &'a [u8],
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct OwnedQuery {
    scope: u64,
    request: Box<[u8]>,
}

impl Equivalent<OwnedQuery> for Query<'_> {
    #[inline]
    fn equivalent(&self, other: &OwnedQuery) -> bool {
        self.scope == other.scope && self.request == &*other.request
    }
}

pub type WatchList = SmallVec<[Rc<Watch>; 1]>;

/// A read on its way to Redis.
pub struct Fill {
    query: OwnedQuery,
    watches: WatchList,
    began_at: Instant,
}

impl Fill {
    pub fn watches(&self) -> &[Rc<Watch>] {
        &self.watches
    }
}

pub struct Entry {
    /// `None` if the reply could not be kept.
    reply: Option<Box<[u8]>>,
    watches: WatchList,
    began_at: Instant,
    /// When the first of its keys or hash fields expires.
    expires: Option<Instant>,
    /// The edition of the rules that need not judge its request again, and until when.
    waiver: Cell<(u64, Instant)>,
}

impl Entry {
    #[inline]
    pub fn reply(&self) -> Option<&[u8]> {
        self.reply.as_deref()
    }

    /// The last moment at which it is known to have been what Redis would say.
    #[inline]
    pub fn current_at(&self) -> Instant {
        let heard = self.watches.iter().map(|watch| watch.cover.heard_at.get()).min();
        heard.map_or(self.began_at, |heard| heard.max(self.began_at))
    }

    /// Whether a change would still be announced.
    #[inline]
    pub fn is_covered(&self) -> bool {
        self.watches.iter().all(|watch| watch.is_covered())
    }

    /// When it must be read again, even if nothing has been announced.
    pub fn deadline(&self, ttl: Duration) -> Instant {
        let longest = self.watches.iter().filter_map(|watch| watch.cover.longest_ttl.get());
        self.began_at + longest.fold(ttl, Duration::min)
    }

    /// Since when every change of who may read it would have been noticed.
    pub fn guarded_since(&self) -> Instant {
        let since = self.watches.iter().map(|watch| watch.cover.guarded_since.get());
        since.max().unwrap_or(self.began_at)
    }

    pub fn waive(&self, edition: u64, until: Instant) {
        self.waiver.set((edition, until));
    }

    #[inline]
    pub fn is_waived(&self, edition: u64, now: Instant) -> bool {
        let (waived, until) = self.waiver.get();
        waived == edition && now < until
    }
}

#[derive(Clone)]
struct Scales;

impl Weighter<OwnedQuery, Rc<Entry>> for Scales {
    fn weight(&self, query: &OwnedQuery, entry: &Rc<Entry>) -> u64 {
        let watches: usize = entry.watches.iter().map(|it| WATCH_OVERHEAD + it.key.len()).sum();
        let reply = entry.reply().map_or(0, <[u8]>::len);
        (ENTRY_OVERHEAD + query.request.len() + reply + watches) as u64
    }
}

pub struct Cache {
    pub watches: Watches,
    entries: unsync::Cache<OwnedQuery, Rc<Entry>, Scales, RandomState>,
    /// The fills that others may wait for, by the hash of their query.
    fills: HashMap<u64, Weak<Fill>>,
    largest_reply: usize,
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let (hasher, lifecycle) = Default::default();
        Self {
            watches: Watches::default(),
            entries: unsync::Cache::with(bytes as u64, Scales, hasher, lifecycle),
            fills: HashMap::default(),
            largest_reply: LARGEST_REPLY.min(bytes / LEAST_PARTS),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// The entry, unless it has expired or a change has been announced.
    #[inline]
    pub fn get(&self, query: Query<'_>, now: Instant) -> Option<&Rc<Entry>> {
        self.entries.get(&query).filter(|entry| {
            entry.expires.is_none_or(|expires| now < expires)
                && entry.watches.iter().all(|watch| !self.watches.is_void(watch))
        })
    }

    /// Notes a read that is being sent. `watches` are those of its keys, all held.
    pub fn begin_fill(&self, query: Query<'_>, watches: WatchList, now: Instant) -> Rc<Fill> {
        let query = OwnedQuery { scope: query.scope, request: query.request.into() };
        Rc::new(Fill { query, watches, began_at: now })
    }

    /// Lets identical reads find `fill`, for as long as it lives.
    pub fn publish(&mut self, fill: &Rc<Fill>) {
        self.fills.insert(self.fills.hasher().hash_one(&fill.query), Rc::downgrade(fill));
    }

    /// The same read, if it is on its way and its reply could still be kept.
    pub fn find_fill(&self, query: Query<'_>) -> Option<Weak<Fill>> {
        let fill = self.fills.get(&self.fills.hasher().hash_one(query))?;
        let is_useful = |fill: Rc<Fill>| query.equivalent(&fill.query) && self.is_intact(&fill);
        fill.upgrade().is_some_and(is_useful).then(|| fill.clone())
    }

    /// Nobody finds the fills that are on their way any more.
    pub fn withdraw_fills(&mut self) {
        self.fills.clear();
    }

    pub fn fits(&self, reply: &[u8]) -> bool {
        reply.len() <= self.largest_reply
    }

    /// Keeps a reply, unless a change has overtaken it. It ends at `expires`, or with its keys.
    pub fn store(&mut self, fill: &Fill, reply: &[u8], expires: Option<Instant>) {
        self.insert(fill, Some(reply.into()), expires);
    }

    /// Notes that the reply cannot be kept, so that for a while nobody waits for another.
    pub fn pass_over(&mut self, fill: &Fill) {
        self.insert(fill, None, Some(fill.began_at + PASSED_OVER_FOR));
    }

    /// Gives back a little of what is no longer needed.
    pub fn tidy(&mut self) {
        self.fills.retain(|_, fill| fill.strong_count() > 0);
        self.watches.tidy();
    }

    fn insert(&mut self, fill: &Fill, reply: Option<Box<[u8]>>, expires: Option<Instant>) {
        if self.is_intact(fill) {
            let entry = Entry {
                reply,
                watches: fill.watches.clone(),
                began_at: fill.began_at,
                expires: fill.watches.iter().filter_map(|it| it.expires()).chain(expires).min(),
                waiver: Cell::new((0, fill.began_at)),
            };
            self.entries.insert(fill.query.clone(), Rc::new(entry));
        }
    }

    fn is_intact(&self, fill: &Fill) -> bool {
        fill.watches.iter().all(|watch| !self.watches.is_void(watch) && watch.is_covered())
    }
}
