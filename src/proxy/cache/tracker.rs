//! The link on which one node announces changes to one readership, and what its silence means.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{LEASE, ReadCache};
use crate::keyspace::cache::{Cover, Fill, Watch, Watches};
use crate::resp::OwnedRequest;
use crate::rewrite::cluster::slot_of;
use crate::session::{ClientKey, Profile};
use crate::upstream::{LinkError, LinkKey, Node, Pool};

/// A link that has answered is replaced after this long a silence.
const SILENCE: Duration = Duration::from_secs(1);
/// If a new link is silent for this long as well, its node is down.
const DOWN_AFTER: Duration = Duration::from_millis(500);
/// And after this long, another is tried.
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
/// A silence must also span this many ticks, so that the worker's own stall does not pass for one.
const LEAST_TICKS: u32 = 3;
const RETRY: Duration = Duration::from_millis(100);
/// Each refusal is an entry in Redis's ACL log.
const RETRY_IF_REFUSED: Duration = Duration::from_secs(10);
/// How often Redis is asked whether it has run a command that it does not announce.
const INSPECT_EVERY: Duration = Duration::from_millis(900);
/// EMFILE and ENFILE, which say nothing about Redis.
const OUT_OF_DESCRIPTORS: [i32; 2] = [24, 23];

pub(super) enum Question {
    Tracking,
    HasFieldExpiry,
    Ping,
    Inspection,
    Watch(Rc<Watch>),
    /// When the hash fields in this reply expire.
    Fields(Rc<Fill>, Vec<u8>),
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Live,
    Opening,
    /// Redis can be reached, but will not track.
    Barred,
    /// An answer is overdue. It is not yet known whether the fault is the link's or the node's.
    Lagging,
    Down,
}

pub(super) struct Tracker {
    pub(super) node: Node,
    pub(super) cover: Rc<Cover>,
    questions: VecDeque<(Instant, Question)>,
    /// What the last link showed. Never `Lagging`.
    pub(super) state: Health,
    /// Until then, the node counts as down though it answers: it is loading, or has lost its cluster.
    pub(super) ailing_until: Instant,
    pub(super) has_field_expiry: bool,
    /// How often Redis has run the commands that it does not announce, in its own words.
    pub(super) unannounced: Option<Vec<u8>>,
    answered_at: Instant,
    quiet_ticks: u32,
    profile: Rc<Profile>,
    link: Option<LinkKey>,
    retry_at: Instant,
    pinged_at: Instant,
    inspected_at: Instant,
}

impl ReadCache {
    /// The tracker that answers for `key`, which is opened now if there is none.
    pub(super) fn tracker_for(
        &mut self,
        pool: &mut Pool,
        profile: &Rc<Profile>,
        key: &[u8],
        now: Instant,
    ) -> Option<(&mut Tracker, &mut Watches)> {
        let topology = &pool.topology;
        let node =
            if topology.is_cluster() { topology.owner(slot_of(key)) } else { topology.home() };
        let trackers = &mut self.readerships.get_mut(profile)?.trackers;
        let tracker = match trackers.iter().position(|tracker| tracker.node == *node) {
            Some(place) => &mut trackers[place],
            None => trackers.push_mut(Tracker::new(node.clone(), profile.clone(), now)),
        };
        tracker.open_if_due(pool, now);
        Some((tracker, &mut self.entries.watches))
    }

    /// A tracker's link has failed, and been removed.
    pub(in crate::proxy) fn lose_link(&mut self, key: LinkKey, error: &LinkError, now: Instant) {
        let fresh_id = self.new_id();
        for readership in self.readerships.values_mut() {
            let Some(tracker) = readership.trackers.iter_mut().find(|it| it.is_on(key)) else {
                continue;
            };
            self.is_stirred = true;
            let state = match error {
                LinkError::Rejected(reply) if is_outage(reply) => Health::Down,
                LinkError::Rejected(reply) => {
                    // The login no longer holds, so it must not get stale entries either.
                    if !reply.starts_with(b"-ERR max number") {
                        readership.id = fresh_id;
                    }
                    Health::Barred
                }
                LinkError::Undiscovered | LinkError::Departed => Health::Opening,
                _ if tracker.state == Health::Live => Health::Opening,
                _ => Health::Down,
            };
            tracker.forget_link(state, now);
        }
    }
}

/// Whether an error says that the node serves nobody for now.
pub(super) fn is_outage(reply: &[u8]) -> bool {
    let prefixes = ["-LOADING ", "-MASTERDOWN ", "-CLUSTERDOWN ", "-BUSY "];
    prefixes.iter().any(|prefix| reply.starts_with(prefix.as_bytes()))
}

impl Tracker {
    fn new(node: Node, profile: Rc<Profile>, now: Instant) -> Self {
        Self {
            node,
            cover: Cover::new(now),
            questions: VecDeque::new(),
            state: Health::Opening,
            ailing_until: now,
            has_field_expiry: true,
            unannounced: None,
            answered_at: now,
            quiet_ticks: 0,
            profile,
            link: None,
            retry_at: now,
            pinged_at: now,
            inspected_at: now,
        }
    }

    pub(super) fn health(&self, now: Instant) -> Health {
        match self.state {
            Health::Barred | Health::Down => self.state,
            _ if now < self.ailing_until => Health::Down,
            _ if self.link.is_none() || self.silent_for(now) > LEASE => Health::Lagging,
            state => state,
        }
    }

    pub(super) fn is_on(&self, link: LinkKey) -> bool {
        self.link == Some(link)
    }

    /// Has Redis track `key`, and tell when it expires.
    pub(super) fn watch(
        &mut self,
        pool: &mut Pool,
        watches: &mut Watches,
        key: &[u8],
        now: Instant,
    ) -> Rc<Watch> {
        let watch = watches.add(&self.cover, key);
        self.ask(pool, &[b"PTTL", key], Question::Watch(watch.clone()), now);
        watch
    }

    /// Sees to it that the cover will have heard of every change before `moment`.
    ///
    /// Links are written at the end of a turn, so a ping follows all that was read in its turn.
    pub(super) fn catch_up(
        &mut self,
        pool: &mut Pool,
        moment: Instant,
        must_inspect: bool,
        now: Instant,
    ) {
        if self.pinged_at >= moment {
            return;
        }
        self.pinged_at = now;
        if self.cover.longest_ttl.get().is_none()
            && (must_inspect || now - self.inspected_at > INSPECT_EVERY)
        {
            self.inspect(pool, now);
        } else {
            // No ACL can deny it.
            self.ask(pool, &[b"HELLO"], Question::Ping, now);
        }
    }

    pub(super) fn ask(
        &mut self,
        pool: &mut Pool,
        args: &[&[u8]],
        question: Question,
        now: Instant,
    ) {
        if let Some(link) = self.link {
            pool.send(link, ClientKey::default(), OwnedRequest::new(args).bytes(), now);
            self.questions.push_back((now, question));
        }
    }

    /// The question that a reply answers, and when it was asked.
    pub(super) fn take_question(&mut self, now: Instant) -> Option<(Instant, Question)> {
        (self.answered_at, self.quiet_ticks) = (now, 0);
        self.questions.pop_front()
    }

    /// Nothing that has been watched so far is fresh any more.
    pub(super) fn renew_cover(&mut self) {
        self.cover = self.cover.succeed();
    }

    /// Once a tick. False if it has been closed for good.
    pub(super) fn tend(
        &mut self,
        pool: &mut Pool,
        is_used: bool,
        may_swap: bool,
        now: Instant,
    ) -> bool {
        if !is_used || !pool.topology.primaries().contains(&self.node) {
            self.close(pool, Health::Opening, now);
            return false;
        }
        self.quiet_ticks = if self.questions.is_empty() { 0 } else { self.quiet_ticks + 1 };
        let silence =
            if self.quiet_ticks < LEAST_TICKS { Duration::ZERO } else { self.silent_for(now) };
        match self.state {
            Health::Live if silence > SILENCE => self.close(pool, Health::Opening, now),
            Health::Live => self.catch_up(pool, now, may_swap, now),
            _ if self.questions.is_empty() => self.catch_up(pool, now, true, now),
            _ if silence > GIVE_UP_AFTER => self.close(pool, Health::Down, now),
            _ if silence > DOWN_AFTER => self.state = Health::Down,
            _ => {}
        }
        self.open_if_due(pool, now);
        true
    }

    fn close(&mut self, pool: &mut Pool, state: Health, now: Instant) {
        self.link.and_then(|link| pool.links.remove(link));
        self.forget_link(state, now);
    }

    pub(super) fn forget_link(&mut self, state: Health, now: Instant) {
        let pause = match (self.state, state) {
            (_, Health::Barred) => RETRY_IF_REFUSED,
            (Health::Live, _) => Duration::ZERO,
            _ => RETRY,
        };
        self.cover.is_open.set(false);
        self.questions.clear();
        self.quiet_ticks = 0;
        (self.link, self.state, self.retry_at) = (None, state, now + pause);
    }

    fn open_if_due(&mut self, pool: &mut Pool, now: Instant) {
        if self.link.is_some() || now < self.retry_at {
            return;
        }
        match pool.tracking(&self.node, &self.profile, now) {
            Ok(link) => self.link = Some(link),
            Err(error) => {
                let is_ours =
                    error.raw_os_error().is_some_and(|it| OUT_OF_DESCRIPTORS.contains(&it));
                return self.forget_link(if is_ours { Health::Barred } else { Health::Down }, now);
            }
        }
        (self.cover, self.unannounced, self.pinged_at) = (Cover::new(now), None, now);
        self.ask(pool, &[b"CLIENT", b"TRACKING", b"ON"], Question::Tracking, now);
        // Redis says whether it knows a command before it looks at the ACL, or runs it.
        self.ask(pool, &[b"HPTTL"], Question::HasFieldExpiry, now);
        self.inspect(pool, now);
    }

    fn inspect(&mut self, pool: &mut Pool, now: Instant) {
        self.inspected_at = now;
        self.ask(pool, &[b"INFO", b"commandstats"], Question::Inspection, now);
    }

    fn silent_for(&self, now: Instant) -> Duration {
        self.questions.front().map_or(Duration::ZERO, |(at, _)| now - self.answered_at.max(*at))
    }
}
