//! Turning each request into a job.

use std::sync::Arc;

use super::{Bytes, Expects, Finish, Job, Owner, Part, Router, State};
use crate::command::{Channels, Kind};
use crate::proxy::commands::wait::timeout_of;
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::resp::{Limits, Parsed, encode, frame, is_keyword};
use crate::rewrite::cluster::{Cursor, Merge, Reach, Slots, scatter};
use crate::upstream::Node;

/// The room that a larger burst took is given back.
const KEPT_PARTS: usize = 256;
pub(super) const CROSSSLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";

/// What planning made of a request. Its parts, if any, have been appended to the router's.
pub(super) enum Plan {
    /// It must wait until there is no other job.
    Later,
    Start(Option<Finish>),
    /// No other job starts before this one has ended.
    StartAlone(Option<Finish>),
}

impl Plan {
    pub(super) fn answer(reply: impl Into<Vec<u8>>) -> Self {
        Self::merge(Merge::Fixed(reply.into()))
    }

    pub(super) fn merge(merge: Merge) -> Self {
        Self::Start(Some(Finish::Merge(merge)))
    }
}

impl Router {
    /// Starts a job for each request that can start.
    pub(super) fn start_jobs(&mut self, hub: &mut Hub, owner: Owner<'_>) {
        if self.jobs.is_empty() {
            self.rest(hub);
        }
        self.stalled |= !Arc::ptr_eq(&self.topology, &hub.pool.topology) || !self.pushes.is_empty();
        if self.planned == self.submitted() {
            return;
        }
        let (requests, mut parser) =
            (std::mem::take(&mut self.requests), std::mem::take(&mut self.parser));
        let (policy, earlier_jobs) = (hub.policy.clone(), self.jobs.len());
        while !self.stalled && !self.is_warming() {
            let unplanned = &requests.bytes()[self.planned - self.answered..];
            let Ok(Parsed::Request(request, len)) = parser.parse(unplanned, Limits::AUTHENTICATED)
            else {
                break;
            };
            let first_part = self.parts.len();
            let call = Call::new(&policy.rules, request);
            let (finish, is_alone) = match self.plan(hub, owner, call) {
                Plan::Start(finish) => (finish, false),
                Plan::StartAlone(finish) => (finish, true),
                Plan::Later => {
                    self.stalled = true;
                    break;
                }
            };
            // All of a job starts, or none: it may yet be told that it was not sent.
            if !(first_part..self.parts.len())
                .all(|part| self.prepare_lane(hub, owner, self.parts[part].lane))
            {
                self.parts.truncate(first_part);
                continue;
            }
            if self.state.is_some() || call.kind != Kind::Plain {
                self.commit(call, first_part);
            }
            for part in first_part..self.parts.len() {
                let link = self.send_part(hub, owner, part, &requests);
                hub.pool.links[link].carries_script |= call.command.runs_script();
            }
            self.jobs.push_back(Job {
                len,
                parts: self.parts.len() - first_part,
                opens_batch: self.jobs.len() == earlier_jobs,
                finish: finish.map(Box::new),
            });
            self.replica_reads.pop_front_if(|offset| *offset == self.planned);
            self.planned += len;
            self.stalled = is_alone;
        }
        parser.shrink();
        (self.requests, self.parser) = (requests, parser);
    }

    /// With no job left, nothing can be overtaken.
    fn rest(&mut self, hub: &Hub) {
        (self.stalled, self.spread) = (false, false);
        self.fences.clear();
        if self.parts.capacity().max(self.jobs.capacity()) > KEPT_PARTS {
            (self.jobs, self.parts, self.fences) = Default::default();
        }
        if !Arc::ptr_eq(&self.topology, &hub.pool.topology) {
            self.topology = hub.pool.topology.clone();
            self.forget_departed_lanes();
        }
    }

    /// Changes nothing but `parts` and `fences`, since the request may have to be planned again.
    #[inline]
    fn plan(&mut self, hub: &mut Hub, owner: Owner<'_>, call: Call<'_>) -> Plan {
        if let Some(failure) = &self.failure {
            return Plan::answer(failure.clone());
        }
        if call.kind == Kind::Plain && self.state.is_none() {
            return self.plan_by_keys(hub, call);
        }
        if call.kind != Kind::Reset && self.in_transaction() {
            return self.plan_in_transaction(call, owner.session.profile.protocol);
        }
        if !self.jobs.is_empty() && !matches!(call.kind, Kind::Plain | Kind::Multi | Kind::Unknown)
        {
            return Plan::Later;
        }
        match call.kind {
            Kind::Subscribe(channels) | Kind::Unsubscribe(channels) => {
                self.plan_subscription(call, channels)
            }
            Kind::Reset => self.plan_for_own_lanes(call),
            // Only a link in that mode gives the errors and the PONG that belong to it.
            _ if let Some(lane) = self.subscribed_lane(owner) => {
                self.plan_for_subscriber(call, lane)
            }
            Kind::Multi => Plan::answer(frame::OK),
            Kind::Watch => self.plan_watch(call),
            Kind::Wait if timeout_of(call.request).is_some() => self.plan_wait(hub, owner, call),
            Kind::ClientTracking | Kind::ClientUnblock if self.state().ids.is_some() => {
                self.plan_with_ids(call)
            }
            Kind::Sticky | Kind::ClientTracking | Kind::Monitor => {
                self.plan_for_all(call, Finish::Alike(call.kind))
            }
            Kind::Auth | Kind::Hello | Kind::Select | Kind::Unwatch | Kind::ClientSetName => {
                self.plan_for_own_lanes(call)
            }
            Kind::Blocking => match self.plan_by_keys(hub, call) {
                Plan::Start(finish) => Plan::StartAlone(finish),
                plan => plan,
            },
            _ if self.is_caching_prefix(call) => Plan::answer(frame::OK),
            _ => self.plan_by_keys(hub, call),
        }
    }

    #[inline]
    fn plan_by_keys(&mut self, hub: &Hub, call: Call<'_>) -> Plan {
        let whole = self.kept(call);
        let writes = call.command.may_write();
        match Slots::of(call.command, call.request) {
            Slots::None => self.plan_without_keys(call),
            slots if !self.is_clear(slots, writes) => Plan::Later,
            Slots::One { slot, .. }
                if !writes
                    && self.replica_reads.front() == Some(&self.planned)
                    && let Some(lane) = self.replica_lane(hub, slot) =>
            {
                // If it ends up on the primary, it must still come before the writes behind it.
                self.fences.entry(slot).or_default();
                self.parts.push_back(Part {
                    slot: Some(slot),
                    expects: Expects::ReplicaReply,
                    ..Part::new(whole, lane)
                });
                self.spread = true;
                Plan::Start(None)
            }
            slots @ Slots::One { .. } => {
                self.add_keyed(whole, slots, writes);
                Plan::Start(None)
            }
            Slots::Many => {
                let Some((pieces, merge)) = scatter(call.command, call.request) else {
                    return Plan::answer(encode::error(CROSSSLOT));
                };
                if !pieces.iter().all(|(slots, _)| self.is_clear(*slots, writes)) {
                    return Plan::Later;
                }
                for (slots, piece) in pieces {
                    self.add_keyed(Bytes::Built(piece), slots, writes);
                }
                Plan::merge(merge)
            }
        }
    }

    /// Whether a request can start without overtaking one that is told to try again.
    #[inline]
    pub(super) fn is_clear(&self, slots: Slots, writes: bool) -> bool {
        match slots {
            Slots::One { slot, .. } if !self.fences.is_empty() && !self.jobs.is_empty() => {
                self.fences.get(&slot).is_none_or(|fenced_writes| !(writes || *fenced_writes))
            }
            _ => true,
        }
    }

    #[inline]
    pub(super) fn add_keyed(&mut self, bytes: Bytes, slots: Slots, writes: bool) -> &mut Part {
        let (slot, several_keys) = match slots {
            Slots::One { slot, several_keys } => (Some(slot), several_keys),
            _ => (None, false),
        };
        if let Some(slot) = slot.filter(|_| several_keys) {
            *self.fences.entry(slot).or_default() |= writes;
        }
        self.spread = true;
        let lane = self.lane_of_slot(slot);
        self.parts.push_back_mut(Part { slot, several_keys, writes, ..Part::new(bytes, lane) })
    }

    fn plan_without_keys(&mut self, call: Call<'_>) -> Plan {
        let reach = Reach::of(call.command, call.request);
        // So a message is published after the write that it announces, and a count includes it.
        if self.spread && !self.jobs.is_empty() && !matches!(reach, Reach::Slot(_)) {
            return Plan::Later;
        }
        let home = self.lane_of_slot(None);
        match reach {
            Reach::AnyNode => self.plan_on(call, home),
            Reach::Disguised(merge) => {
                self.plan_on(call, home);
                Plan::merge(merge)
            }
            Reach::Slot(slot) => {
                self.add_keyed(self.kept(call), Slots::One { slot, several_keys: false }, false);
                Plan::Start(None)
            }
            Reach::AllPrimaries(merge) => self.plan_for_all(call, Finish::Merge(merge)),
            Reach::Scan => self.plan_scan(call),
        }
    }

    fn plan_scan(&mut self, call: Call<'_>) -> Plan {
        let cursor =
            call.request.arg(1).and_then(|cursor| str::from_utf8(cursor).ok()?.parse().ok());
        let Some(cursor) = cursor else { return Plan::answer(encode::error("ERR invalid cursor")) };
        let cursor =
            Cursor::read(cursor, self.topology.fingerprint(), self.topology.primaries().len());
        let node = self.topology.primaries()[cursor.place].clone();
        self.add_built(
            &node,
            call.request.with_arg(1, cursor.inner.to_string().as_bytes()).into_bytes(),
        );
        self.spread = true;
        Plan::merge(Merge::Page(cursor))
    }

    pub(super) fn plan_on(&mut self, call: Call<'_>, lane: usize) -> Plan {
        self.parts.push_back(Part {
            writes: call.command.may_write(),
            ..Part::new(self.kept(call), lane)
        });
        Plan::Start(None)
    }

    fn plan_for_all(&mut self, call: Call<'_>, finish: Finish) -> Plan {
        for node in self.topology.clone().primaries() {
            let lane = self.lane_of(node);
            self.plan_on(call, lane);
        }
        self.spread = true;
        Plan::Start(Some(finish))
    }

    /// For what changes the connection. Links lent later get it from the session.
    fn plan_for_own_lanes(&mut self, call: Call<'_>) -> Plan {
        let mut lanes: Vec<_> =
            (0..self.lanes.len()).filter(|&lane| self.lanes[lane].link.is_some()).collect();
        if lanes.is_empty() {
            lanes.push(self.lane_of_slot(None));
        }
        lanes.into_iter().for_each(|lane| drop(self.plan_on(call, lane)));
        Plan::Start(Some(Finish::Alike(call.kind)))
    }

    fn plan_with_ids(&mut self, call: Call<'_>) -> Plan {
        let (place, ids) = self.state().ids.clone().unwrap_or_default();
        for (node, id) in ids {
            self.add_built(
                &node,
                call.request.with_arg(place, id.to_string().as_bytes()).into_bytes(),
            );
        }
        match call.kind {
            Kind::ClientUnblock => Plan::merge(Merge::Sum),
            kind => Plan::Start(Some(Finish::Alike(kind))),
        }
    }

    fn is_caching_prefix(&self, call: Call<'_>) -> bool {
        let word = self.state.as_ref().and_then(|state| state.caching_word);
        call.command.name() == "client|caching"
            && call.request.argc() == 3
            && word.zip(call.request.arg(2)).is_some_and(|(word, arg)| is_keyword(arg, word))
    }

    /// Remembers what a job that now starts does to the connection.
    fn commit(&mut self, call: Call<'_>, first_part: usize) {
        let was_in_transaction = self.in_transaction();
        let is_prefix = !was_in_transaction && self.is_caching_prefix(call);
        self.commit_transaction(call, first_part < self.parts.len());
        let is_refused =
            self.parts.get(first_part).is_some_and(|part| part.expects == Expects::SubscriberReply);
        let state = self.state.get_or_insert_default();
        state.ids = None;
        if is_prefix {
            state.caching = Some(call.request.bytes().to_vec());
        } else if let Some(prefix) = state.caching.take_if(|_| first_part < self.parts.len()) {
            for part in self.parts.range_mut(first_part..) {
                let bytes = if let Bytes::Built(bytes) = &part.bytes {
                    bytes
                } else {
                    call.request.bytes()
                };
                part.bytes = Bytes::Built([&prefix, bytes].concat());
                part.leading += 1;
            }
        }
        match call.kind {
            Kind::Reset => **state = State { hears_all: state.hears_all, ..State::default() },
            _ if was_in_transaction || is_refused || self.failure.is_some() => {}
            Kind::Sticky | Kind::Monitor => state.hears_all = true,
            Kind::ClientTracking => {
                let has = |word| call.request.args().any(|arg| is_keyword(arg, word));
                let word =
                    [("OPTIN", "YES"), ("OPTOUT", "NO")].into_iter().find(|(mode, _)| has(mode));
                (state.hears_all, state.caching_word) = (true, word.map(|(_, word)| word));
            }
            Kind::Subscribe(Channels::Named | Channels::Pattern) => {
                self.commit_subscription(call, first_part)
            }
            _ => {}
        }
        self.state.take_if(|state| state.is_blank());
    }

    #[inline]
    pub(super) fn kept(&self, call: Call<'_>) -> Bytes {
        Bytes::Kept(self.planned..self.planned + call.request.bytes().len())
    }

    pub(super) fn add_built(&mut self, node: &Node, bytes: Vec<u8>) -> &mut Part {
        let lane = self.lane_of(node);
        self.parts.push_back_mut(Part::new(Bytes::Built(bytes), lane))
    }
}

impl State {
    fn is_blank(&self) -> bool {
        self.transaction.is_none()
            && self.watch.is_none()
            && self.anchor.is_none()
            && self.shard_channels.is_empty()
            && !self.hears_all
    }
}
