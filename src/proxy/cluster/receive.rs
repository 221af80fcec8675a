//! Replies from the nodes: matching them to parts, following redirects, and finishing jobs.

use std::time::Duration;

use memchr::memmem;

use super::transaction::watch_failed;
use super::{Expects, Finish, Job, Owner, Part, Pause, Progress, Router};
use crate::command::Kind;
use crate::proxy::hub::Hub;
use crate::resp::{encode, frame};
use crate::rewrite::cluster::Redirect;
use crate::rewrite::hide_elements;
use crate::session::{Sense, Subscriptions};
use crate::upstream::{Hint, LinkKey};

/// So many redirects of one part are followed at once, and further ones each after a pause.
const EAGER_REDIRECTS: u16 = 3;
pub(super) const PAUSE: Duration = Duration::from_millis(2);
/// With the pauses, at least 5 s.
const MAX_REDIRECTS: u16 = 2_500;
const GAVE_UP: &str = "CLUSTERDOWN redfence: no node would take the command while its slot was moving. It did not run on the keys in that slot.";

/// What the client must do about a frame.
#[derive(PartialEq)]
pub(super) enum Arrival {
    Nothing,
    /// It is the next reply, as it stands.
    Reply,
    Push,
    /// The client has lost something that it relies on.
    Fatal,
}

impl Router {
    #[inline]
    pub(super) fn receive(
        &mut self,
        hub: &mut Hub,
        owner: Owner<'_>,
        key: LinkKey,
        frame: &[u8],
    ) -> Arrival {
        let index = self.find_part(key);
        if self.own
            && let Some(arrival) = self.receive_on_own_link(hub, owner, key, index, frame)
        {
            return arrival;
        }
        hub.pool.links[key].settle(1);
        let Some(index) = index else { return self.finish_warm_up(hub, key, frame) };
        let part = &mut self.parts[index];
        if let Progress::Flying { leading: leading @ 1.., .. } = &mut part.progress {
            *leading -= 1;
            if part.reply.is_empty() && frame::is_error(frame) {
                part.reply = frame.to_vec();
            }
            return Arrival::Nothing;
        }
        self.flying -= 1;
        // A script can say the same.
        let is_reset =
            |job: &Job| matches!(job.finish.as_deref(), Some(Finish::Alike(Kind::Reset)));
        if frame == b"+RESET\r\n" && self.jobs.front().is_some_and(is_reset) {
            self.lanes[part.lane].subscriptions = Subscriptions::default();
        }
        if frame::is_error(frame) || !part.reply.is_empty() {
            return self.receive_error(hub, owner, index, frame);
        }
        if index == 0 && self.jobs.front().is_some_and(|job| job.parts == 1 && job.finish.is_none())
        {
            self.pop_job();
            return Arrival::Reply;
        }
        self.land(index, frame);
        Arrival::Nothing
    }

    /// Parts go down a link in order, so a reply is for the first that is on it.
    #[inline]
    fn find_part(&mut self, key: LinkKey) -> Option<usize> {
        let start = if self.bookmark.0 == key { self.bookmark.1 } else { 0 };
        let index = start + self.parts.range(start..).position(|part| part.link() == Some(key))?;
        self.bookmark = (key, index);
        Some(index)
    }

    /// Deals with a push or a confirmation.
    fn receive_on_own_link(
        &mut self,
        hub: &mut Hub,
        owner: Owner<'_>,
        key: LinkKey,
        index: Option<usize>,
        frame: &[u8],
    ) -> Option<Arrival> {
        let lane = self.lanes.iter_mut().find(|lane| lane.link == Some(key))?;
        let mut part = index.map(|index| &mut self.parts[index]);
        let expected = match part.as_deref_mut() {
            Some(Part {
                expects: Expects::Confirmations(expected),
                progress: Progress::Flying { leading: 0, .. },
                ..
            }) => Some(expected),
            _ => None,
        };
        let shards = lane.subscriptions.shards;
        match lane.subscriptions.sense(
            frame,
            owner.session.profile.protocol,
            owner.session.monitoring,
            expected,
        ) {
            Sense::Reply if part.is_some() || lane.warming => return None,
            Sense::Confirmation { is_last: false } => part?.reply.extend(frame),
            Sense::Confirmation { is_last: true } => {
                hub.pool.links[key].settle(1);
                self.flying -= 1;
                self.land(index?, frame);
            }
            // Its slot has moved, and a client of one server would not know to subscribe again.
            _ if lane.subscriptions.shards < shards => return Some(Arrival::Fatal),
            _ if self.landed == 0 && self.pushes.is_empty() => return Some(Arrival::Push),
            _ => self.pushes.extend(frame),
        }
        Some(Arrival::Nothing)
    }

    fn finish_warm_up(&mut self, hub: &Hub, key: LinkKey, reply: &[u8]) -> Arrival {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.link == Some(key) && lane.warming)
        else {
            return Arrival::Fatal;
        };
        lane.warming = false;
        if lane.is_replica && frame::is_error(reply) {
            lane.rest(hub.now());
            lane.link = None;
        }
        Arrival::Nothing
    }

    #[inline]
    pub(super) fn land(&mut self, index: usize, reply: &[u8]) {
        let part = &mut self.parts[index];
        part.reply.extend_from_slice(reply);
        part.progress = Progress::Landed;
        self.landed += 1;
    }

    #[cold]
    fn receive_error(
        &mut self,
        hub: &mut Hub,
        owner: Owner<'_>,
        index: usize,
        reply: &[u8],
    ) -> Arrival {
        let part = &mut self.parts[index];
        let earlier = std::mem::take(&mut part.reply);
        let is_exec = matches!(part.expects, Expects::Exec { .. });
        let lacks_multi =
            earlier.starts_with(b"-NOPERM") && memmem::find(&earlier, b"'multi'").is_some();
        if is_exec && (lacks_multi || reply.starts_with(b"-ERR EXEC without MULTI")) {
            // The user lost the right to MULTI, so its commands have run one by one.
            return Arrival::Fatal;
        }
        let is_aborted = is_exec && reply.starts_with(b"-EXECABORT") && !earlier.is_empty();
        let cause = if is_aborted { &earlier } else { reply };
        let replica_is_unready = part.expects == Expects::ReplicaReply
            && (cause.starts_with(b"-LOADING") || cause.starts_with(b"-MASTERDOWN"));
        let redirect = Redirect::parse(cause).or(replica_is_unready.then_some(Redirect::TryAgain));
        let (expects, redirects, is_scout) = (part.expects, part.redirects, part.is_scout());
        let is_misplaced = redirect.is_some() || reply.starts_with(b"-CROSSSLOT");
        match redirect {
            _ if is_misplaced && expects == Expects::SubscriberReply => {
                self.land(index, &self.subscriber_refusal(hub, index));
            }
            _ if is_scout && self.recall_scout(index, redirect.as_ref()) => {}
            Some(_) if !is_scout && self.doubt(hub, index, reply) => {}
            Some(_) if expects == (Expects::Exec { watched: true }) => {
                self.land(index, watch_failed(owner.session.profile.protocol));
            }
            Some(_) if redirects > MAX_REDIRECTS => self.land(index, &encode::error(GAVE_UP)),
            Some(redirect) => self.redirect(hub, index, &redirect),
            None if is_aborted => {
                let cause = frame::text(cause).unwrap_or_default();
                self.land(
                    index,
                    &encode::error(
                        [b"EXECABORT Transaction discarded because of: ", cause].concat(),
                    ),
                );
            }
            None => self.land(index, reply),
        }
        Arrival::Nothing
    }

    /// Puts a part aside, to be sent again when nothing else is on its way.
    pub(super) fn redirect(&mut self, hub: &mut Hub, index: usize, redirect: &Redirect<'_>) {
        let (from, slot) = (self.parts[index].lane, self.parts[index].slot);
        let mut target = None;
        if let &Redirect::To { host, port, asking, .. } = redirect {
            let host = if host.is_empty() { self.lanes[from].node.host() } else { host };
            target = hub.pool.topology.primary_at(host, port).map(|node| (node.clone(), asking));
            if target.is_none() {
                hub.services.cluster.hint(Hint::Newcomer(host.to_owned(), port));
            } else if !asking {
                hub.services.cluster.hint(Hint::Moved);
            }
        }
        if matches!(redirect, Redirect::To { asking: false, .. }) {
            hub.cache.uncover();
        }
        hub.counts.redirects[redirect.kind()] += 1;
        // Without a target it starts over, by the newest map.
        let newest = &hub.pool.topology;
        let (node, asking) = target.unwrap_or_else(|| {
            (slot.map_or(newest.home(), |slot| newest.owner(slot)).clone(), false)
        });
        let lane = self.lane_of(&node);
        let part = &mut self.parts[index];
        (part.lane, part.asking, part.progress) = (lane, asking, Progress::Unsent);
        if part.expects == Expects::ReplicaReply {
            part.expects = Expects::Reply;
        }
        part.redirects += 1;
        if part.redirects > EAGER_REDIRECTS && self.pause == Pause::No {
            self.pause = Pause::Wanted;
        }
        self.stalled = true;
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.flying + self.landed < self.parts.len()
    }

    /// The reply to the first job, if all its parts have landed.
    #[inline]
    pub(super) fn finish_job(&mut self) -> Option<Vec<u8>> {
        let job = self.jobs.front_mut()?;
        // The last part is the likeliest to be missing.
        if !self.parts.range(..job.parts).rev().all(|part| part.progress == Progress::Landed) {
            return None;
        }
        self.landed -= job.parts;
        let mut replies =
            self.parts.range_mut(..job.parts).map(|part| std::mem::take(&mut part.reply));
        let reply = match job.finish.take().map(|finish| *finish) {
            None => replies.next().unwrap_or_default(),
            Some(Finish::Merge(merge)) => merge.apply(&replies.collect::<Vec<_>>()),
            Some(Finish::Alike(kind)) => {
                let first = replies.next().unwrap_or_default();
                if replies.any(|reply| frame::is_error(&reply) != frame::is_error(&first)) {
                    self.is_broken = true;
                    return None;
                }
                if kind == Kind::Unwatch && first == frame::OK {
                    self.state.iter_mut().for_each(|state| state.watch = None);
                }
                first
            }
            Some(Finish::ShardSubscriptions) => {
                let replies = replies.collect();
                self.finish_shard_subscriptions(replies)
            }
            Some(Finish::Watch(slot, keys)) => {
                let reply = replies.next().unwrap_or_default();
                if let Some(exists) = replies.next().filter(|_| reply == frame::OK) {
                    self.finish_watch(slot, keys, &exists);
                }
                reply
            }
            Some(Finish::Guarded) => hide_elements(replies.next().unwrap_or_default(), &[0]),
        };
        self.pop_job();
        Some(reply)
    }

    #[inline]
    pub(super) fn pop_job(&mut self) {
        let Some(job) = self.jobs.pop_front() else { return };
        (0..job.parts).for_each(|_| drop(self.parts.pop_front()));
        self.bookmark.1 = self.bookmark.1.saturating_sub(job.parts);
        self.requests.consume(job.len);
        self.answered += job.len;
        self.has_ended_batch |= self.jobs.front().is_none_or(|next| next.opens_batch);
    }
}
