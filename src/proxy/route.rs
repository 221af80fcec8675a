//! Which link carries a request.

use std::io;

use super::client::{Client, Gait};
use super::cluster::ROUTED;
use super::dispatch::{Call, Step};
use super::hub::Hub;
use crate::command::{Channels, Kind};
use crate::resp::{Limits, OwnedRequest, Request};
use crate::session::{Admission, ClientKey, Confirmations, Entry, Session};
use crate::upstream::{AfterLogin, LinkKey, Node, Role};

/// The smallest request size limit that a Redis can have. A larger request could make it close
/// the link, so it takes a link of its own, where it also holds up nobody.
pub(super) const SAFE_TO_SHARE: usize = 1024 * 1024;
const RESET: &[u8] = b"*1\r\n$5\r\nRESET\r\n";

impl Client {
    /// The common case: sends a request, and passes its reply on.
    #[inline(always)]
    pub(super) fn forward(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        let link = self.link_for(hub, call.request.bytes().len());
        self.forward_on(hub, link, call)
    }

    /// The link for an ordinary request of `len` bytes.
    #[inline(always)]
    pub(super) fn link_for(&mut self, hub: &mut Hub, len: usize) -> Option<LinkKey> {
        if len > SAFE_TO_SHARE { self.private_link(hub) } else { self.usual_link(hub) }
    }

    pub(super) fn forward_alone(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        let link = self.private_link(hub);
        self.forward_on(hub, link, call)
    }

    pub(super) fn forward_blocking(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if self.deaf {
            // It would take an element that nobody receives.
            self.gait = Gait::Closing;
            return Step::Taken;
        }
        let step = self.forward_alone(hub, call);
        self.blocking |= step == Step::Taken;
        step
    }

    pub(super) fn subscribe(&mut self, hub: &mut Hub, call: Call<'_>, channels: Channels) -> Step {
        let Some(link) = self.private_link(hub) else { return Step::Waits };
        let confirmations =
            Confirmations { channels, frames: call.request.argc() - 1, muted: self.muted };
        self.send(hub, link, call.request.bytes(), Entry::Confirm(confirmations));
        Step::Taken
    }

    #[inline(always)]
    pub(super) fn forward_on(
        &mut self,
        hub: &mut Hub,
        link: Option<LinkKey>,
        call: Call<'_>,
    ) -> Step {
        let Some(link) = link else { return Step::Waits };
        self.send(
            hub,
            link,
            call.request.bytes(),
            if self.muted { Entry::Muted(1) } else { Entry::Forward(1) },
        );
        self.note_sent(hub, call);
        Step::Taken
    }

    /// Notes what a request that has just been sent means for the sketches, WAIT, its link, sizes and EXEC.
    #[inline]
    pub(super) fn note_sent(&mut self, hub: &mut Hub, call: Call<'_>) {
        self.sample_request(hub, call);
        if call.command.may_write() {
            if let Some(link) = hub.pool.links.get_mut(self.link) {
                link.carries_script |= call.command.runs_script();
                self.written.note(&link.trail);
            }
            self.meter_write(hub, call);
        }
        if let Some(transaction) = &mut self.session.transaction {
            transaction.count(call.kind);
        }
    }

    /// Queues one request on `link`, and notes what is to become of its reply.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        hub: &mut Hub,
        link: LinkKey,
        request: &[u8],
        entry: Entry<super::client::Then>,
    ) {
        debug_assert!(
            self.link == link || self.owed.is_empty(),
            "all that is in flight is on one link"
        );
        if link == ROUTED {
            self.submit(hub, request);
        } else {
            hub.pool.send(link, self.key, request, hub.clock.monotonic);
        }
        self.link = link;
        self.burst_bytes += request.len();
        self.owed.push(entry);
    }

    /// Sends a request, and holds the client until `then` has had the reply.
    pub(super) fn ask(
        &mut self,
        hub: &mut Hub,
        link: LinkKey,
        request: Request<'_>,
        then: impl FnOnce(&mut Client, &mut Hub, &[u8]) + 'static,
    ) {
        self.hold();
        let resume = |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
            client.resume(hub, |client, hub| then(client, hub, reply))
        };
        self.send(hub, link, request.bytes(), Entry::Capture(Box::new(resume)));
    }

    /// Asks the gate, as if it were this client's connection. Nothing that `request` does to the
    /// connection lasts. `before` is sent first, and its replies are dropped.
    pub(super) fn ask_gate(
        &mut self,
        hub: &mut Hub,
        before: &[OwnedRequest],
        request: Request<'_>,
        then: impl FnOnce(&mut Client, &mut Hub, &[u8]) + 'static,
    ) -> Step {
        if !self.drain() {
            return Step::Waits;
        }
        let then = match self.recall(hub, request, Box::new(then)) {
            Ok(step) => return step,
            Err(then) => then,
        };
        let gate = hub.pool.gate(hub.clock.monotonic);
        let Some(gate) = self.opened(hub, gate) else { return Step::Waits };
        self.send(hub, gate, RESET, Entry::Ignore(1));
        let is_admitted = self.session.admission == Admission::Admitted;
        let profile = Some(self.session.effective_profile()).filter(|_| is_admitted);
        let handshake = profile.map(|profile| profile.handshake()).unwrap_or_default();
        if profile.is_some_and(|profile| profile.login.is_some()) {
            hub.pool.links[gate].expect_login(self.key, AfterLogin::Hello, hub.clock.monotonic);
        }
        for request in handshake.iter().chain(before) {
            self.send(hub, gate, request.bytes(), Entry::Ignore(1));
        }
        let may_log_in =
            matches!(Call::new(&hub.policy.rules, request).kind, Kind::Auth | Kind::Hello);
        if may_log_in {
            hub.pool.links[gate].expect_login(self.key, AfterLogin::Reset, hub.clock.monotonic);
        }
        self.ask(hub, gate, request, then);
        if may_log_in {
            hub.pool.send(gate, ClientKey::default(), RESET, hub.clock.monotonic);
        }
        Step::Taken
    }

    /// Asks about the connection: on the client's own link if it has one, and otherwise the gate.
    pub(super) fn consult(
        &mut self,
        hub: &mut Hub,
        request: Request<'_>,
        then: impl FnOnce(&mut Client, &mut Hub, &[u8]) + 'static,
    ) -> Step {
        if !self.drain() {
            return Step::Waits;
        }
        if self.own_link.is_none() && Limits::UNAUTHENTICATED.allow(request) {
            return self.ask_gate(hub, &[], request, then);
        }
        self.ask_alone(hub, request, then)
    }

    pub(super) fn ask_alone(
        &mut self,
        hub: &mut Hub,
        request: Request<'_>,
        then: impl FnOnce(&mut Client, &mut Hub, &[u8]) + 'static,
    ) -> Step {
        let Some(link) = self.private_link(hub) else { return Step::Waits };
        self.ask(hub, link, request, then);
        Step::Taken
    }

    /// True if nothing is in flight. Otherwise the request in hand must wait until that is so.
    pub(super) fn drain(&mut self) -> bool {
        if !self.owed.is_empty() {
            self.gait = Gait::Draining;
        }
        self.owed.is_empty()
    }

    /// The link for an ordinary request. `None`, here and below, means that the request waits.
    #[inline(always)]
    pub(super) fn usual_link(&mut self, hub: &mut Hub) -> Option<LinkKey> {
        if self.own_link.is_some() || self.keeps_own_link || self.takes_bulk_link(hub) {
            return self.private_link(hub);
        }
        if self.link == ROUTED
            || (self.router.is_none() && hub.pool.is_open_to_all(self.link, hub.now()))
            || self.session.in_shared_transaction()
        {
            return Some(self.link);
        }
        self.drain().then_some(())?;
        if hub.pool.topology.is_cluster() {
            return Some(ROUTED);
        }
        let link = hub.pool.shared(&hub.pool.home(), &self.session.profile, hub.clock.monotonic);
        self.opened(hub, link)
    }

    /// The client's own link, which is borrowed now if it has none.
    pub(super) fn private_link(&mut self, hub: &mut Hub) -> Option<LinkKey> {
        if self.session.in_shared_transaction() {
            self.take_over_shared_link(hub);
        }
        if let Some(link) = self.own_link {
            if hub.pool.is_ending(link) {
                self.gait = Gait::Draining;
                return None;
            }
            return (self.link == link || self.drain()).then_some(link);
        }
        self.drain().then_some(())?;
        let link = self.borrow_link(hub);
        self.opened(hub, link)
    }

    /// Nothing may be in flight.
    pub(super) fn borrow_link(&mut self, hub: &mut Hub) -> io::Result<LinkKey> {
        let is_cluster = hub.pool.topology.is_cluster();
        let link =
            if is_cluster { ROUTED } else { hub.lend(&hub.pool.home(), self.key, &self.session)? };
        Ok(*self.own_link.insert(link))
    }

    pub(super) fn opened(&mut self, hub: &mut Hub, link: io::Result<LinkKey>) -> Option<LinkKey> {
        let go_without = |error: io::Error| match error.kind() {
            io::ErrorKind::QuotaExceeded => self.wait_for_link(hub),
            _ => self.fail_for_outage(hub, &error),
        };
        link.map_err(go_without).ok()
    }

    /// Makes the shared link that holds the client's open transaction its own. The other clients'
    /// requests on it are all ahead of the MULTI, and their next ones take a new link.
    pub(super) fn take_over_shared_link(&mut self, hub: &mut Hub) {
        self.session.transaction.get_or_insert_default().shared = false;
        // A router holds the transaction itself, and has put nothing of it on a link.
        if let Some(link) = hub.pool.links.get_mut(self.link) {
            link.role = Role::Private(self.key);
            self.own_link = Some(self.link);
        }
    }

    #[inline]
    pub(super) fn release_link_if_unneeded(&mut self, hub: &mut Hub) {
        if let Some(link) = self.own_link
            && !self.keeps_own_link
            && !self.session.has_link_state()
            && !hub.pool.is_ending(link)
            && self.gait == Gait::Running
        {
            self.give_up_link(hub);
        }
    }

    pub(super) fn give_up_link(&mut self, hub: &mut Hub) {
        match self.own_link.take() {
            Some(ROUTED) => self.give_up_routed_links(hub),
            Some(link) => self.give_back(hub, link),
            None => {}
        }
    }

    pub(super) fn give_back(&self, hub: &mut Hub, link: LinkKey) {
        // It may have been left unread for this client's sake.
        let paused = hub.paused_links.extract_if(.., |(_, paused)| *paused == link);
        hub.ready_links.extend(paused.map(|(_, link)| link));
        if self.session.has_link_state() || !self.owed.is_empty() {
            return hub.pool.abandon(link, hub.clock.monotonic);
        }
        if !self.session.name.is_empty() && hub.pool.links[link].reusable {
            hub.pool.send(link, ClientKey::default(), set_name("").bytes(), hub.clock.monotonic);
        }
        hub.pool.take_back(link, &self.session.profile, hub.clock.monotonic);
    }
}

impl Hub {
    pub(super) fn lend(
        &mut self,
        node: &Node,
        client: ClientKey,
        session: &Session,
    ) -> io::Result<LinkKey> {
        let link = self.pool.lend(node, &session.profile, client, self.clock.monotonic)?;
        if !session.name.is_empty() {
            // So that CLIENT LIST finds a blocked worker by name from any proxy.
            self.pool.send(
                link,
                ClientKey::default(),
                set_name(&session.name).bytes(),
                self.clock.monotonic,
            );
        }
        Ok(link)
    }
}

fn set_name(name: &str) -> OwnedRequest {
    OwnedRequest::new(["CLIENT", "SETNAME", name])
}
