//! The read cache's place in a worker. `docs/cache.md` has its promises.
//!
//! ```text
//! read ──> entry? ──yes──> heard from Redis since the client's last write, and lately? ──> answer
//!            │no                      │no: ping the tracker, and wait
//!            └─> PTTL on the tracker, and wait ──> the read, on the client's usual link ──> entry
//! ```
//!
//! A tracker is a link with CLIENT TRACKING on. It carries no client's request: the read itself
//! goes the way of any other, in order, past the same limits and through the same redirects.
//! A client that waits leaves its request in its input, and decides afresh when anything stirs.

mod greetings;
mod hearing;
mod read;
mod stale;
mod tracker;
mod writes;

use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
pub use greetings::Greetings;
use read::Wait;
use tracker::Tracker;
use writes::Writes;

use super::client::{Client, Gait};
use super::dispatch::{Call, Step};
use super::hub::{Hub, Policy};
use super::worker::Worker;
use crate::command::Kind;
use crate::config::Config;
use crate::keyspace::cache::{Cache, Heat};
use crate::rules::{Bearing, Rules};
use crate::session::{ClientKey, Profile, Protocol};

/// How long after its last word a tracker vouches for entries. Just over one tick, which pings it.
const LEASE: Duration = Duration::from_millis(250);
/// Each has a link to each node.
const MOST_READERSHIPS: usize = 64;
/// How long a readership outlives the use of its entries.
const READERSHIP_GRACE: Duration = Duration::from_secs(60);

pub(super) struct ReadCache {
    /// Whether any rule caches. If not, nothing here is looked at.
    pub(super) is_on: bool,
    entries: Cache,
    heat: Heat,
    /// By the profile of their trackers.
    readerships: HashMap<Rc<Profile>, Readership>,
    last_id: u64,
    /// Counts the rules' reloads.
    edition: u64,
    /// The longest that the rules let an entry be served.
    longest_use: Duration,
    serves_stale: bool,
    /// A script might run SWAPDB, so each ping must look for one.
    may_swap: bool,
    /// One lease before this turn.
    lease_start: Instant,
    waiting: Vec<ClientKey>,
    /// Something that they may be waiting for has happened.
    is_stirred: bool,
}

/// The clients with one login and one database.
struct Readership {
    /// Even, and never given out twice.
    id: u64,
    trackers: Vec<Tracker>,
    used_at: Instant,
}

/// What the cache knows of a client.
pub(super) struct Reader {
    /// The profile that it last read under, and the scope of that.
    scope: Option<(Rc<Profile>, u64)>,
    /// The profile of its readership's trackers.
    readership: Rc<Profile>,
    /// Its last read was a hit, so the next is looked up before it is judged.
    is_on_a_streak: bool,
    /// It is served nothing as fresh that is not known to have been current at this moment.
    horizon: Instant,
    writes: Writes,
    wait: Wait,
    /// Its pipeline holds a command, such as SELECT or MULTI, that those behind it depend on.
    is_framed: bool,
    /// Set if it was let in while Redis was down: when Redis last accepted its login.
    vouched_at: Option<Instant>,
}

impl ReadCache {
    pub(super) fn new(config: &Config, rules: &Rules, now: Instant) -> Self {
        let mut cache = Self {
            is_on: false,
            entries: Cache::new(config.cache_memory / config.workers),
            heat: Heat::new(now),
            readerships: HashMap::default(),
            last_id: 0,
            edition: 0,
            longest_use: Duration::ZERO,
            serves_stale: false,
            may_swap: false,
            lease_start: now,
            waiting: Vec::new(),
            is_stirred: false,
        };
        cache.follow(rules);
        cache
    }

    pub(super) fn bytes(&self) -> u64 {
        self.entries.bytes()
    }

    pub(super) fn has_readers_to_wake(&self) -> bool {
        self.is_stirred && !self.waiting.is_empty()
    }

    fn follow(&mut self, rules: &Rules) {
        let cachings = rules.cachings();
        let uses = cachings.iter().map(|caching| caching.ttl.max(caching.stale_if_down));
        self.longest_use = uses.max().unwrap_or_default();
        self.serves_stale = cachings.iter().any(|caching| !caching.stale_if_down.is_zero());
        (self.is_on, self.may_swap) = (!cachings.is_empty(), rules.lets_anyone_swap());
        self.edition += 1;
        self.is_stirred = true;
    }

    /// The scope of a client's entries. `None` if there are too many readerships.
    fn scope(&mut self, reader: &mut Reader, profile: &Rc<Profile>, now: Instant) -> Option<u64> {
        if reader.scope.as_ref().is_none_or(|(known, _)| !Rc::ptr_eq(known, profile)) {
            reader.scope = None;
            reader.readership =
                Rc::new(Profile { protocol: Protocol::Resp3, ..(**profile).clone() });
        }
        if !self.readerships.contains_key(&reader.readership) {
            (self.readerships.len() < MOST_READERSHIPS).then_some(())?;
            let readership = Readership { id: self.new_id(), trackers: Vec::new(), used_at: now };
            self.readerships.insert(reader.readership.clone(), readership);
        }
        let readership = self.readerships.get_mut(&reader.readership)?;
        readership.used_at = now;
        let scope = readership.scope(profile.protocol);
        reader.scope = Some((profile.clone(), scope));
        Some(scope)
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 2;
        self.last_id
    }

    /// A link is left unread for a client's sake, and nobody else must wait for a fill on it.
    pub(super) fn release_joiners(&mut self) {
        self.entries.withdraw_fills();
        self.is_stirred = true;
    }

    /// Keys may have moved to a node that does not know of their watches.
    pub(super) fn uncover(&mut self) {
        let trackers = self.readerships.values_mut().flat_map(|it| &mut it.trackers);
        trackers.for_each(Tracker::renew_cover);
    }
}

impl Readership {
    fn scope(&self, protocol: Protocol) -> u64 {
        self.id + u64::from(protocol == Protocol::Resp3)
    }
}

impl Reader {
    fn new(now: Instant) -> Self {
        Self {
            scope: None,
            readership: Rc::default(),
            is_on_a_streak: false,
            // The application may have written over another connection just before.
            horizon: now,
            writes: Writes::default(),
            wait: Wait::default(),
            is_framed: false,
            vouched_at: None,
        }
    }
}

impl Client {
    /// Every request comes this way while any rule caches.
    #[inline(never)]
    pub(super) fn dispatch_by_cache(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        call: Call<'_>,
    ) -> Step {
        let bearing = policy.rules.bearing(call.command);
        if bearing == Bearing::Read && self.answer_unjudged(hub, call) {
            return Step::Taken;
        }
        let step = match self.intercept(hub, &policy.rules, call, bearing) {
            Some(step) => step,
            None => self.handle(hub, policy, call),
        };
        if step == Step::Taken {
            self.end_wait();
        }
        step
    }

    /// Sees a request before it is judged. `None` leaves it to the rest of the proxy.
    #[inline]
    fn intercept(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
        bearing: Bearing,
    ) -> Option<Step> {
        let reader = self.reader.get_or_insert_with(|| Box::new(Reader::new(hub.now())));
        if call.kind != Kind::Plain {
            reader.is_framed = true;
        } else if self.failing.is_none() && self.owed.is_empty() {
            reader.is_framed = false;
        }
        if reader.vouched_at.is_some() || self.failing.is_some() {
            return self.serve_in_outage(hub, rules, call);
        }
        if !matches!(bearing, Bearing::None | Bearing::Read) {
            self.note_write(hub, rules, call, bearing);
        }
        None
    }

    /// The request in hand has been dealt with.
    #[inline]
    fn end_wait(&mut self) {
        if let Some(reader) = self.reader.as_mut().filter(|reader| reader.wait.since.is_some()) {
            reader.wait = Wait::default();
        }
    }

    /// Leaves the request in hand in the input, until something stirs.
    fn await_cache(&mut self, hub: &mut Hub) -> Step {
        self.gait = Gait::Awaiting;
        hub.cache.waiting.push(self.key);
        Step::Waits
    }
}

impl Worker {
    /// Once a turn, between the links and the clients.
    #[inline]
    pub(super) fn wake_readers(&mut self) {
        if self.hub.cache.is_on {
            self.hub.cache.lease_start = lease_start(self.hub.now());
        }
        if std::mem::take(&mut self.hub.cache.is_stirred) {
            for key in std::mem::take(&mut self.hub.cache.waiting) {
                if let Some(client) =
                    self.clients.get_mut(key).filter(|it| it.gait == Gait::Awaiting)
                {
                    client.gait = Gait::Running;
                    client.schedule(&mut self.hub);
                }
            }
        }
    }

    /// After a tick, or a change of the nodes.
    pub(super) fn tend_cache(&mut self) {
        let Hub { cache, pool, clock, .. } = &mut self.hub;
        let now = clock.monotonic;
        cache.readerships.retain(|_, readership| {
            let is_used =
                cache.is_on && now - readership.used_at < cache.longest_use + READERSHIP_GRACE;
            readership
                .trackers
                .retain_mut(|tracker| tracker.tend(pool, is_used, cache.may_swap, now));
            is_used
        });
        cache.entries.tidy();
        cache.is_stirred = true;
    }

    pub(super) fn give_cache_new_rules(&mut self) {
        let hub = &mut self.hub;
        hub.cache.follow(&hub.policy.rules);
        // Each entry was filled within the old limits.
        hub.cache.uncover();
        for client in self.clients.values_mut() {
            client.end_wait();
            if hub.cache.is_on {
                client.suspect_writes(hub.now());
            } else if client.reader.take().is_some_and(|reader| reader.vouched_at.is_some()) {
                client.gait = Gait::Closing;
                client.schedule(hub);
            }
        }
        if !hub.cache.is_on {
            self.tend_cache();
            let Hub { cache, services, .. } = &mut self.hub;
            cache.entries = Cache::new(services.config.cache_memory / services.config.workers);
        }
    }
}

fn lease_start(now: Instant) -> Instant {
    now.checked_sub(LEASE).unwrap_or(now)
}
