//! Where the rest of the proxy meets the router.

use super::receive::{Arrival, PAUSE};
use super::{Expects, Owner, Part, Pause, ROUTED, Router};
use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, frame};
use crate::rewrite::cluster::{Redirect, disguise};
use crate::session::{Entry, Protocol, ReplyMode};
use crate::upstream::{Hint, LinkKey, Node, Topology};

impl Client {
    /// The router, set to the kind of links that the client uses now. They change only when nothing is in flight.
    #[inline]
    pub(in crate::proxy) fn router(&mut self, hub: &Hub) -> &mut Router {
        let router =
            self.router.get_or_insert_with(|| Box::new(Router::new(hub.pool.topology.clone())));
        if router.own != self.own_link.is_some() {
            router.set_own(self.own_link.is_some());
        }
        router
    }

    #[inline]
    pub(in crate::proxy) fn submit(&mut self, hub: &Hub, request: &[u8]) {
        let (is_after_gate, from_replica) = (self.link != ROUTED, self.reads_from_replica);
        let router = self.router(hub);
        if is_after_gate && !router.own {
            // The profile may have changed, and with it the shared links.
            router.forget_links();
        }
        if from_replica {
            router.replica_reads.push_back(router.submitted());
        }
        router.requests.push(request);
    }

    /// Deals with a command that goes differently in front of a cluster.
    pub(in crate::proxy) fn execute_on_cluster(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
    ) -> Option<Step> {
        let (local, config) = (self.session.local_address, &hub.services.config);
        let (host, port) =
            config.announce.clone().unwrap_or_else(|| (local.ip().to_string(), local.port()));
        let is_resp3 = self.session.profile.protocol == Protocol::Resp3;
        match (disguise::answer(call.command.name(), &host, port, is_resp3), call.kind) {
            (answer, _) if self.session.transaction.is_some() => {
                answer.map(|_| self.refuse_unsupported(hub, call, "inside MULTI on a cluster"))
            }
            (Some(answer), _) => {
                self.answer(&answer);
                Some(Step::Taken)
            }
            (None, Kind::Aside) if call.command.name().ends_with("|kill") => {
                Some(self.forward_alone(hub, call))
            }
            (None, Kind::Multi)
                if self.router.as_ref().and_then(|router| router.may_multi.as_ref())
                    != Some(&self.session.profile) =>
            {
                self.check_right_to_multi(hub, Client::start_failing);
                Some(Step::Waits)
            }
            _ => None,
        }
    }

    /// Whether the proxy may put a request of this client's in a transaction. `None` means that it waits.
    pub(in crate::proxy) fn may_use_multi(&mut self, hub: &mut Hub) -> Option<bool> {
        let profile = Some(self.session.profile.clone());
        match &self.router {
            Some(router) if router.may_multi == profile => return Some(true),
            Some(router) if router.lacks_multi == profile => return Some(false),
            _ => {}
        }
        self.check_right_to_multi(hub, |client, hub, error| match error.starts_with(b"-NOPERM") {
            true => client.router(hub).lacks_multi = profile,
            false => client.start_failing(hub, error),
        });
        None
    }

    /// The router answers MULTI itself, and must not promise what Redis would refuse.
    fn check_right_to_multi(
        &mut self,
        hub: &mut Hub,
        refused: impl FnOnce(&mut Client, &mut Hub, Vec<u8>) + 'static,
    ) {
        let _ = self.ask_gate(
            hub,
            &[],
            OwnedRequest::new(["MULTI"]).as_request(),
            |client, hub, reply| {
                if reply == frame::OK {
                    client.router(hub).may_multi = Some(client.session.profile.clone());
                } else {
                    refused(client, hub, reply.to_vec());
                }
            },
        );
    }

    /// Starts what can start, and delivers what has finished.
    #[inline]
    pub(in crate::proxy) fn run_router(&mut self, hub: &mut Hub) {
        while let Some(router) = &mut self.router {
            let owner = Owner { key: self.key, session: &self.session };
            if router.has_unsent() && router.flying == 0 && !router.is_warming() {
                match router.pause {
                    Pause::No => router.resend(hub, owner),
                    Pause::Wanted => {
                        router.pause = Pause::Running;
                        hub.after(PAUSE, self.key, |client, _| {
                            client.router.iter_mut().for_each(|router| router.pause = Pause::No)
                        });
                    }
                    Pause::Running => {}
                }
            }
            if router.failure.is_some() && router.has_unsent() {
                // LOADING would invite a second try of what ran behind the redirected request.
                return self.cut_off(hub);
            }
            if self.blocking && self.socket.has_hung_up() && router.waits_for_link() {
                // It would take an element that nobody receives.
                return self.cut_off(hub);
            }
            router.start_jobs(hub, owner);
            if self.blocking && self.socket.has_hung_up() && router.own {
                router.parts.iter().filter_map(Part::link).for_each(|link| hub.pool.end(link));
            }
            let is_all_planned = router.planned == router.submitted();
            let failure =
                if is_all_planned { router.failure.take() } else { router.failure.clone() };
            if let Some(failure) = failure {
                self.fail_routed(hub, failure);
            }
            if !self.deliver_finished(hub) {
                break;
            }
        }
    }

    fn fail_routed(&mut self, hub: &mut Hub, failure: Vec<u8>) {
        hub.services.cluster.hint(Hint::Failure);
        let is_muted = self.session.reply_mode != ReplyMode::On
            || self.owed.entries().any(|entry| matches!(entry, Entry::Muted(_)));
        if is_muted || self.session.has_link_state() {
            return self.cut_off(hub);
        }
        self.start_failing(hub, failure);
    }

    /// False if there was nothing to deliver.
    #[inline]
    pub(super) fn deliver_finished(&mut self, hub: &mut Hub) -> bool {
        let mut any = false;
        while let Some(reply) = self.router.as_mut().and_then(|router| router.finish_job()) {
            if matches!(self.owed.front(), Some(Entry::Confirm(_))) {
                frame::split(&reply).for_each(|frame| self.deliver(hub, frame));
            } else {
                self.deliver(hub, &reply);
            }
            any = true;
        }
        if self.router.as_ref().is_some_and(|router| router.is_broken) {
            self.cut_off(hub);
        }
        if let Some(router) =
            self.router.as_mut().filter(|router| router.landed == 0 && !router.pushes.is_empty())
        {
            frame::split(&std::mem::take(&mut router.pushes))
                .for_each(|push| self.deliver_push(push));
        }
        any
    }

    #[inline]
    fn deliver(&mut self, hub: &mut Hub, reply: &[u8]) {
        let is_confirming = matches!(self.owed.front(), Some(Entry::Confirm(_)));
        if !is_confirming || self.take_unless_reply(reply, true).is_none() {
            self.take_reply(hub, reply);
        }
        self.after_replies(hub);
    }

    fn deliver_push(&mut self, push: &[u8]) {
        // In RESP2, a message after the last confirmation would read as the reply to a command.
        if !push.starts_with(b"*") || self.session.subscriptions.any() {
            self.take_push(push);
        }
    }

    #[inline]
    pub(in crate::proxy) fn receive_routed(&mut self, hub: &mut Hub, key: LinkKey, frame: &[u8]) {
        let Some(router) = &mut self.router else { return };
        let queued_at = hub.pool.links[key].front().map(|batch| batch.queued_at);
        let flying = router.flying;
        let arrival =
            router.receive(hub, Owner { key: self.key, session: &self.session }, key, frame);
        if let Some(queued_at) = queued_at.filter(|_| router.flying < flying && !self.blocking) {
            hub.counts.observe_latency(hub.clock.monotonic - queued_at, 1);
        }
        match arrival {
            Arrival::Nothing => {}
            Arrival::Reply => self.deliver(hub, frame),
            Arrival::Push => self.deliver_push(frame),
            Arrival::Fatal => self.cut_off(hub),
        }
        self.deliver_finished(hub);
    }

    /// `answer` is what requests get that were not sent, or `None` if the client must be closed.
    pub(in crate::proxy) fn lose_routed_link(
        &mut self,
        hub: &mut Hub,
        key: LinkKey,
        answer: Option<&[u8]>,
    ) {
        let Some(router) = &mut self.router else { return };
        hub.services.cluster.hint(Hint::Failure);
        let is_stateful = router.is_stateful(&self.session);
        let lane = router.lanes.iter_mut().find(|lane| lane.link == Some(key));
        let mut is_fatal = lane.is_some() && is_stateful;
        if let Some(lane) = lane {
            lane.link = None;
            let was_warming = std::mem::take(&mut lane.warming);
            if lane.is_replica {
                lane.rest(hub.now());
            } else if was_warming {
                router.failure = answer.map(<[u8]>::to_vec);
                is_fatal |= answer.is_none();
            }
        }
        for index in 0..router.parts.len() {
            let part = &router.parts[index];
            if part.link() == Some(key) && part.expects == Expects::ReplicaReply {
                router.flying -= 1;
                router.redirect(hub, index, &Redirect::TryAgain);
            } else {
                is_fatal |= part.link() == Some(key);
            }
        }
        if is_fatal {
            self.cut_off(hub);
        }
    }

    /// Gives back the client's own links to the nodes.
    pub(in crate::proxy) fn give_up_routed_links(&mut self, hub: &mut Hub) {
        let Some(router) = self.router.as_mut().filter(|router| router.own) else { return };
        let links: Vec<_> = router.links().collect();
        router.set_own(false);
        router.state = None;
        links.into_iter().for_each(|link| self.give_back(hub, link));
    }

    /// The links of its own that a client has: none, one, or in a cluster one to each node that it uses.
    pub(in crate::proxy) fn own_links(&self) -> Vec<LinkKey> {
        match (self.own_link, &self.router) {
            (Some(ROUTED), Some(router)) if router.own => router.links().collect(),
            (Some(ROUTED), _) => Vec::new(),
            (link, _) => link.into_iter().collect(),
        }
    }

    pub(in crate::proxy) fn disclose_routed_links(
        &mut self,
        hub: &mut Hub,
        on_all: bool,
    ) -> Option<Vec<(Node, u64)>> {
        self.router(hub);
        self.router.as_mut()?.disclose_links(
            hub,
            Owner { key: self.key, session: &self.session },
            on_all,
        )
    }

    /// Has the next request sent to each of these nodes, with its id as the argument at `place`.
    pub(in crate::proxy) fn set_ids(&mut self, hub: &Hub, place: usize, ids: Vec<(Node, u64)>) {
        self.router(hub).state().ids = Some((place, ids));
    }

    /// Closes a client that would miss what a new primary has to tell it.
    pub(in crate::proxy) fn follow_topology(&mut self, hub: &mut Hub, topology: &Topology) {
        let Some(router) = &self.router else { return };
        let is_heard =
            |node: &Node| router.lanes.iter().any(|lane| lane.node == *node && lane.link.is_some());
        if router.hears_all() && !topology.primaries().iter().all(is_heard) {
            self.cut_off(hub);
        }
    }
}
