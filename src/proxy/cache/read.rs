//! The way of a read that a rule caches.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::tracker::Health;
use super::{Reader, lease_start};
use crate::command::Kind;
use crate::keyspace::cache::{Entry, Fill, Query, Standing, Watch, WatchList};
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::proxy::sizes::Load;
use crate::resp::{Lookahead, Request};
use crate::rules::{Caching, Measure, Rules};
use crate::session::{self, Admission};

/// How long a read waits for another client's, which may be stuck behind something else.
const JOIN_PATIENCE: Duration = Duration::from_secs(1);
/// How long it waits in all. A tracker finds out in less whether its node is down.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many requests of a pipeline have their keys watched together.
const LOOK_AHEAD: usize = 256;

/// What the request in hand has waited for. It waits for each thing once, so it cannot starve.
#[derive(Default)]
pub(super) struct Wait {
    pub(super) since: Option<Instant>,
    /// Those of its keys, and of the reads behind it.
    watches: Option<Vec<Rc<Watch>>>,
    fill: Option<Weak<Fill>>,
    /// What the other workers had, once they have been asked.
    pub(super) borrowed: Option<Option<Vec<u8>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Read<'a> {
    pub(super) call: Call<'a>,
    pub(super) caching: Caching,
    pub(super) query: Query<'a>,
}

enum Way {
    Hit(Rc<Entry>),
    Wait,
    /// It goes to Redis, and the reply is kept.
    Fill(WatchList),
    Redis,
    Stale,
}

impl Client {
    /// The whole of a hit, when the rules have no more to say and nothing is in flight.
    #[inline]
    pub(super) fn answer_unjudged(&mut self, hub: &mut Hub, call: Call<'_>) -> bool {
        let is_clear = self.owed.is_empty()
            && self.failing.is_none()
            && self.verdict.is_none()
            && self.session.admission == Admission::Admitted
            && self.may_use_cache();
        let Some(reader) = self.reader.as_mut().filter(|it| it.is_on_a_streak) else {
            return false;
        };
        let (cache, now) = (&hub.cache, hub.clock.monotonic);
        if is_clear
            && reader.writes.is_empty()
            && let Some((profile, scope)) = &reader.scope
            && Rc::ptr_eq(profile, &self.session.profile)
            && let Some(entry) =
                cache.entries.get(Query { scope: *scope, request: call.request.bytes() }, now)
            && entry.is_waived(cache.edition, now)
            && entry.is_covered()
            && entry.current_at() >= reader.horizon.max(cache.lease_start)
            && let Some(reply) = entry.reply()
        {
            self.socket.outbox.push(reply);
            hub.counts.cache.hits += 1;
            self.skip_weighing(&hub.policy.rules, call);
            return true;
        }
        reader.is_on_a_streak = false;
        false
    }

    /// Answers or sends a plain request that the rules have let through.
    pub(in crate::proxy) fn read_through(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
    ) -> Step {
        let Some(read) = self.as_read(hub, rules, call) else { return self.forward(hub, call) };
        let Some(mut reader) = self.reader.take() else { return self.forward(hub, call) };
        reader.wait.since.get_or_insert(hub.now());
        let way = self.find_way(hub, rules, &mut reader, read);
        if let Way::Hit(entry) = &way {
            reader.is_on_a_streak = entry.is_waived(hub.cache.edition, hub.now());
        }
        self.reader = Some(reader);
        let load = Load { rules, call, pager: None };
        let step = match way {
            Way::Hit(entry) => {
                hub.counts.cache.hits += 1;
                return self.answer_from_cache(hub, call, entry.reply().unwrap_or_default());
            }
            Way::Wait => return self.await_cache(hub),
            Way::Stale if let Some(step) = self.serve_stale(hub, read) => return step,
            Way::Fill(watches) => self.weigh(hub, load, |it, hub| it.fill(hub, read, watches)),
            Way::Stale | Way::Redis => self.weigh(hub, load, |it, hub| it.forward(hub, call)),
        };
        hub.counts.cache.misses += u64::from(step == Step::Taken);
        step
    }

    /// Whether a request would go the way of `read_through`.
    pub(in crate::proxy) fn is_cached(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
    ) -> bool {
        call.kind == Kind::Plain && self.as_read(hub, rules, call).is_some()
    }

    /// `None` if the cache has nothing to do with this request from this client now.
    pub(super) fn as_read<'a>(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'a>,
    ) -> Option<Read<'a>> {
        let caching =
            rules.caching(call.command, call.request, &self.session.caller(), hub.clock)?;
        // What is in flight may yet block it, or subscribe it.
        let is_unsettled = self.blocking || (self.own_link.is_some() && !self.owed.is_empty());
        (self.may_use_cache() && !is_unsettled).then_some(())?;
        self.settle_writes(hub);
        let reader = self.reader.as_mut()?;
        let scope = hub.cache.scope(reader, &self.session.profile, hub.clock.monotonic)?;
        let is_overtaken = call.keys().any(|key| reader.writes.may_change(hub, key));
        (!is_overtaken).then_some(Read {
            call,
            caching,
            query: Query { scope, request: call.request.bytes() },
        })
    }

    #[inline]
    fn may_use_cache(&self) -> bool {
        !self.muted && !self.session.has_link_state()
    }

    pub(super) fn answer_from_cache(&mut self, hub: &Hub, call: Call<'_>, reply: &[u8]) -> Step {
        self.skip_weighing(&hub.policy.rules, call);
        if !self.owed.is_empty() {
            // It waits in memory behind a reply from Redis, so it counts as in flight.
            self.burst_bytes += reply.len();
        }
        self.answer(reply);
        Step::Taken
    }

    fn find_way(&self, hub: &mut Hub, rules: &Rules, reader: &mut Reader, read: Read<'_>) -> Way {
        let (now, Read { call, caching, query }) = (hub.now(), read);
        let since = reader.wait.since.unwrap_or(now);
        let needed = reader.horizon.max(lease_start(since));
        let known = hub.cache.entries.get(query, now).cloned();
        let is_wanted =
            known.is_some() || !caching.only_hot || reader.wait.has_begun() || hub.is_hot(call);
        let entry = known.filter(|entry| entry.is_covered() && now < entry.deadline(caching.ttl));
        match entry.clone() {
            Some(entry) if entry.reply().is_none() => return Way::Redis,
            Some(entry) if entry.current_at() >= needed => {
                if !entry.is_waived(hub.cache.edition, now)
                    && rules.only_caches(call.command, call.request)
                {
                    entry.waive(hub.cache.edition, entry.deadline(caching.ttl));
                }
                return Way::Hit(entry);
            }
            _ if !is_wanted => return Way::Redis,
            _ => {}
        }

        let may_be_stale = !caching.stale_if_down.is_zero();
        match hub.health(reader, call) {
            Health::Down if may_be_stale => return Way::Stale,
            _ if reader.wait.is_overlong(now) => return Way::Redis,
            Health::Lagging if may_be_stale => return Way::Wait,
            Health::Opening if self.owed.is_empty() => return Way::Wait,
            Health::Live => {}
            _ => return Way::Redis,
        }
        if entry.is_some() {
            hub.catch_up(reader, call, needed);
            return Way::Wait;
        }
        if let Some(fill) = hub.cache.entries.find_fill(query)
            && reader.wait.fill.get_or_insert_with(|| fill.clone()).ptr_eq(&fill)
            && now - since < JOIN_PATIENCE
        {
            return Way::Wait;
        }
        self.watch_keys(hub, rules, reader, call)
    }

    fn watch_keys(&self, hub: &mut Hub, rules: &Rules, reader: &mut Reader, call: Call<'_>) -> Way {
        let is_asked = |watch: &Rc<Watch>| watch.standing() == Standing::Asked;
        if reader.wait.watches.iter().flatten().any(|watch| is_asked(watch) && watch.is_covered()) {
            return Way::Wait;
        }
        let (watches, is_news) = hub.watch(reader, call);
        if watches.iter().all(|watch| matches!(watch.standing(), Standing::Held { .. })) {
            return if watches.is_empty() { Way::Redis } else { Way::Fill(watches) };
        }
        let is_declined =
            watches.iter().any(|it| matches!(it.standing(), Standing::Declined { .. }));
        // A pipeline that is under way is not held up for a key that nobody else is after.
        if is_declined || reader.wait.watches.is_some() || (is_news && !self.owed.is_empty()) {
            return Way::Redis;
        }
        let mut awaited = watches.into_vec();
        let mut ahead = Lookahead::new(call.following, if is_news { LOOK_AHEAD } else { 0 });
        while let Some(request) = ahead.next_request() {
            let (next, caller) = (Call::new(rules, request), self.session.caller());
            if next.kind != Kind::Plain {
                break;
            }
            if rules
                .caching(next.command, request, &caller, hub.clock)
                .is_some_and(|it| !it.only_hot)
            {
                awaited.extend(hub.watch(reader, next).0);
            }
        }
        reader.wait.watches = Some(awaited);
        Way::Wait
    }

    fn is_over_reply_size(&self, hub: &Hub, request: Request<'_>, reply: &[u8]) -> bool {
        let (rules, caller) = (&hub.policy.rules, self.session.caller());
        let allowance = || {
            rules.allowance(
                Measure::Reply,
                rules.table().lookup(request),
                request,
                &caller,
                hub.clock,
            )
        };
        reply.len() > hub.sizes.reply_floor
            && allowance().is_some_and(|it| reply.len() as u64 > it.floor())
    }

    fn fill(&mut self, hub: &mut Hub, read: Read<'_>, watches: WatchList) -> Step {
        let Some(link) = self.usual_link(hub) else { return Step::Waits };
        let fill = hub.cache.entries.begin_fill(read.query, watches, hub.now());
        hub.cache.entries.publish(&fill);
        let readership = self.reader.as_ref().map(|it| it.readership.clone()).unwrap_or_default();
        let request = read.call.request.to_owned();
        let keep = move |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
            client.socket.outbox.push(reply);
            let request = request.as_request();
            if client.is_over_reply_size(hub, request, reply) {
                // The next ones go the ordinary way, where they are measured.
                hub.cache.entries.pass_over(&fill);
                hub.cache.is_stirred = true;
            } else {
                hub.finish_fill(&readership, fill, request, reply);
            }
        };
        // A replica may be behind the node that tracks.
        self.reads_from_replica = false;
        self.send(hub, link, read.query.request, session::Entry::Amend(Box::new(keep)));
        Step::Taken
    }
}

impl Wait {
    pub(super) fn is_overlong(&self, now: Instant) -> bool {
        self.since.is_some_and(|since| now - since > PATIENCE)
    }

    fn has_begun(&self) -> bool {
        self.watches.is_some() || self.fill.is_some()
    }
}

impl Hub {
    /// That of the worst among the trackers of a read's keys.
    pub(super) fn health(&mut self, reader: &Reader, call: Call<'_>) -> Health {
        let now = self.now();
        let healths = call.keys().map(|key| {
            let tracker = self.cache.tracker_for(&mut self.pool, &reader.readership, key, now);
            tracker.map_or(Health::Barred, |(tracker, _)| tracker.health(now))
        });
        healths.max().unwrap_or(Health::Barred)
    }

    fn catch_up(&mut self, reader: &Reader, call: Call<'_>, moment: Instant) {
        let (now, may_swap) = (self.now(), self.cache.may_swap);
        for key in call.keys() {
            if let Some((tracker, _)) =
                self.cache.tracker_for(&mut self.pool, &reader.readership, key, now)
            {
                tracker.catch_up(&mut self.pool, moment, may_swap, now);
            }
        }
    }

    /// The watches of a read's keys, and whether any is new. Empty unless their trackers are live.
    fn watch(&mut self, reader: &Reader, call: Call<'_>) -> (WatchList, bool) {
        let (now, mut is_news) = (self.now(), false);
        let watches: Option<_> = call
            .keys()
            .map(|key| {
                let (tracker, watches) =
                    self.cache.tracker_for(&mut self.pool, &reader.readership, key, now)?;
                (tracker.health(now) == Health::Live).then_some(())?;
                Some(watches.find(&tracker.cover, key, now).cloned().unwrap_or_else(|| {
                    is_news = true;
                    tracker.watch(&mut self.pool, watches, key, now)
                }))
            })
            .collect();
        (watches.unwrap_or_default(), is_news)
    }

    /// Counts a read. It is hot if all its keys are.
    fn is_hot(&mut self, call: Call<'_>) -> bool {
        let (now, cache) = (self.clock.monotonic, &mut self.cache);
        let cold = call.keys().filter(|key| !cache.heat.note(cache.entries.watches.hash(key), now));
        cold.count() == 0
    }
}
