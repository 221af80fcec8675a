//! Reading from a link, and getting each reply to the client that it belongs to.

use super::client::Client;
use super::hub::Hub;
use super::worker::Worker;
use crate::net::Received;
use crate::resp::{Scanner, frame};
use crate::session::{ClientKey, Entry, Sense, Session, is_cluster_hello};
use crate::upstream::{Hint, Link, LinkError, LinkKey, Role, WRONG_PASSWORD};

/// What is done with the bytes at the front of a link's input.
#[derive(Clone, Copy)]
enum Treatment {
    /// Up to this many replies are copied to the client as they come.
    Forward(usize),
    Drop(usize),
    /// One frame is collected, and then looked at.
    Gather,
    /// The rest of one large reply from a node of a cluster is copied as it comes.
    Stream,
}

impl Worker {
    #[inline]
    pub(super) fn read_link(&mut self, key: LinkKey, scratch: &mut [u8]) -> Result<(), LinkError> {
        let Some(link) = self.hub.pool.links.get(key) else { return Ok(()) };
        if !link.scanner.is_between_replies() && self.pause_link(key) {
            return Ok(());
        }
        let link = &mut self.hub.pool.links[key];
        let received = link.socket.read(scratch)?;
        if link.socket.is_readable() {
            self.hub.ready_links.push(key);
        }
        match received {
            Received::Bytes(replies) => {
                link.note_round_trip(self.hub.clock.monotonic);
                if !link.socket.outbox.is_empty() {
                    // Requests may have been held back until now.
                    self.hub.pool.mark_dirty(key);
                }
                let mut input = replies;
                while !input.is_empty() {
                    input = &input[self.receive(key, input)?..];
                }
                let link = &mut self.hub.pool.links[key];
                if link.scanner.take_met_error() {
                    link.look_for_demotion(replies);
                }
                Ok(())
            }
            Received::Nothing => Ok(()),
            Received::End => Err(LinkError::Closed),
        }
    }

    /// Deals with the front of `input`, and says how many bytes that was.
    #[inline]
    fn receive(&mut self, key: LinkKey, input: &[u8]) -> Result<usize, LinkError> {
        let hub = &mut self.hub;
        let link = &mut hub.pool.links[key];
        let (recipient, unanswered) = match (link.front(), link.role) {
            _ if !link.is_ready() => (ClientKey::default(), 0),
            (Some(batch), _) => (batch.client, batch.replies),
            (None, Role::Private(owner)) => (owner, 0),
            (None, Role::Tracking) => (ClientKey::default(), 0),
            (None, _) if link.is_ending() => (ClientKey::default(), 0),
            (None, _) => return Err(LinkError::Unexpected),
        };
        // A client that was cut off no longer expects what is on its way.
        let listens = |client: &Client| {
            client.link == key || client.own_link == Some(key) || client.router.is_some()
        };
        let is_heard = |(client, _)| self.clients.get(client).is_some_and(listens);
        if link.is_ready()
            && link.is_ending()
            && link.role != Role::Private(recipient)
            && !link.unanswered().any(is_heard)
        {
            // What comes for a subscriber that has gone cannot be counted as replies.
            return Ok(input.len());
        }
        let mut client = self.clients.get_mut(recipient).filter(|client| listens(client));
        let treatment = match &mut client {
            _ if !link.is_ready()
                || !link.partial_frame.is_empty()
                || matches!(link.role, Role::Gate | Role::Tracking) =>
            {
                Treatment::Gather
            }
            Some(Client { router: Some(router), .. }) if router.streams_from(key) => {
                Treatment::Stream
            }
            Some(client) if client.router.is_some() => Treatment::Gather,
            Some(client) => client.treatment(key, link, input[0], unanswered),
            None => Treatment::Drop(unanswered),
        };

        let wanted = match treatment {
            Treatment::Forward(replies) | Treatment::Drop(replies) => replies,
            Treatment::Gather | Treatment::Stream => 1,
        };
        let before = link.scanner.clone();
        let scanned = link.scanner.scan(input, wanted)?;
        let bytes = &input[..scanned.bytes];
        if let (Some(client), Some(batch)) = (&mut client, link.front()) {
            client.window.note_received(bytes.len(), link.round_trip.unwrap_or_default());
            if scanned.replies == batch.replies {
                let queued_at = batch.queued_at;
                client.time_batch(hub, queued_at);
            }
        }
        let link = &mut hub.pool.links[key];
        match treatment {
            Treatment::Gather if scanned.replies == 0 => {
                link.partial_frame.push(bytes);
                client.iter_mut().for_each(|client| client.start_stream(hub, key));
            }
            Treatment::Stream => {
                if let Some(client) = &mut client {
                    client.stream(hub, key, bytes, scanned.replies == 1);
                }
            }
            Treatment::Gather if link.partial_frame.is_empty() => {
                receive_frame(hub, key, client.as_deref_mut(), bytes)?
            }
            Treatment::Gather => {
                let mut whole = std::mem::take(&mut link.partial_frame);
                whole.push(bytes);
                receive_frame(hub, key, client.as_deref_mut(), whole.bytes())?;
            }
            Treatment::Forward(_) | Treatment::Drop(_) => {
                let queued_at = link.front().map(|batch| batch.queued_at);
                link.settle(scanned.replies);
                let are_whole = link.scanner.is_between_replies();
                if let Some(client) = &mut client {
                    if let (Treatment::Forward(_), Some(queued_at)) = (treatment, queued_at) {
                        client.sample_replies(hub, before, bytes, scanned.replies, are_whole);
                        client.pass_on(hub, bytes);
                        if !client.blocking {
                            hub.counts
                                .observe_latency(hub.clock.monotonic - queued_at, scanned.replies);
                        }
                    }
                    client.owed.settle(scanned.replies);
                }
            }
        }
        if let Some(client) = client {
            client.after_replies(hub);
        }
        Ok(scanned.bytes)
    }
}

#[inline(never)]
fn receive_frame(
    hub: &mut Hub,
    key: LinkKey,
    mut client: Option<&mut Client>,
    frame: &[u8],
) -> Result<(), LinkError> {
    let link = &mut hub.pool.links[key];
    if !link.is_ready() {
        link.receive_handshake(frame)?;
        if is_cluster_hello(frame) && !hub.pool.topology.is_cluster() {
            hub.services.cluster.hint(Hint::Undiscovered(link.profile.login.clone()));
            return Err(LinkError::Undiscovered);
        }
        if link.is_ready() {
            hub.outage_logged = false;
            hub.pool.mark_dirty(key);
        }
        return Ok(());
    }
    if link.role == Role::Tracking {
        return hub.hear_tracker(key, frame);
    }
    if link.role == Role::Gate {
        link.note_id(frame);
        let login_was_skipped = link.login_was_skipped(frame);
        // The next question may have waited for this reply.
        hub.pool.mark_dirty(key);
        if login_was_skipped {
            receive_frame(hub, key, client.as_deref_mut(), WRONG_PASSWORD)?;
            let next = hub.pool.links[key].front().map(|batch| batch.client);
            client = client.filter(|client| next == Some(client.key));
        }
    }
    match client {
        Some(client) if client.link != key && client.router.is_some() => {
            client.receive_routed(hub, key, frame)
        }
        Some(client) => client.receive_frame(hub, key, frame),
        None => hub.pool.links[key].settle(1),
    }
    Ok(())
}

impl Client {
    #[inline]
    fn treatment(
        &mut self,
        key: LinkKey,
        link: &Link,
        first_byte: u8,
        unanswered: usize,
    ) -> Treatment {
        // On its own link, a push may come between any two replies.
        let most = if self.own_link == Some(key) { 1 } else { unanswered };
        if self.own_link == Some(key)
            && link.scanner.is_between_replies()
            && (unanswered == 0 || self.may_be_push(first_byte) || self.may_hide_push(first_byte))
        {
            return Treatment::Gather;
        }
        match self.owed.front() {
            Some(Entry::Forward(replies)) => Treatment::Forward(most.min(*replies)),
            Some(entry @ Entry::Watch(_)) if first_byte != b'-' => {
                *entry = Entry::Forward(1);
                Treatment::Forward(1)
            }
            Some(Entry::Muted(replies) | Entry::Ignore(replies)) => {
                Treatment::Drop(most.min(*replies))
            }
            _ => Treatment::Gather,
        }
    }

    fn may_be_push(&self, first_byte: u8) -> bool {
        match first_byte {
            b'>' => true,
            b'*' => self.session.in_subscribed_mode(),
            b'+' => self.session.monitoring,
            _ => false,
        }
    }

    /// Up to 7.0, Redis puts the pushes that a transaction causes among the elements of EXEC's reply.
    fn may_hide_push(&mut self, first_byte: u8) -> bool {
        first_byte == b'*'
            && self.gets_pushes()
            && matches!(self.owed.front(), Some(Entry::Muted(_)))
    }

    /// With its replies off, a client still gets its pushes.
    pub(super) fn take_muted(&mut self, reply: &[u8]) {
        if self.gets_pushes() {
            frame::elements(reply)
                .filter(|it| frame::is_push(it))
                .for_each(|it| self.take_push(it));
        }
    }

    fn receive_frame(&mut self, hub: &mut Hub, key: LinkKey, frame: &[u8]) {
        let link = &mut hub.pool.links[key];
        if self.own_link == Some(key)
            && let Some(answered) = self.take_unless_reply(frame, link.front().is_some())
        {
            return link.settle(answered);
        }
        link.settle(1);
        self.take_reply(hub, frame);
    }

    /// Takes a push or a confirmation, and says how many requests that has answered.
    pub(super) fn take_unless_reply(&mut self, frame: &[u8], is_asked: bool) -> Option<usize> {
        let expected = match self.owed.front() {
            Some(Entry::Confirm(expected)) if is_asked => Some(expected),
            _ => None,
        };
        let Session { subscriptions, profile, monitoring, .. } = &mut self.session;
        let answered = match subscriptions.sense(frame, profile.protocol, *monitoring, expected) {
            Sense::Reply if is_asked => return None,
            sense => usize::from(sense == Sense::Confirmation { is_last: true }),
        };
        self.owed.settle(answered);
        self.take_push(frame);
        Some(answered)
    }

    pub(super) fn take_push(&mut self, frame: &[u8]) {
        let corrected =
            frame.starts_with(REDIRECT_BROKEN).then(|| self.session.with_redirect_id(frame));
        self.backlog.pushed += frame.len();
        self.socket.outbox.push(corrected.flatten().as_deref().unwrap_or(frame));
    }

    /// Takes the whole reply that is owed next.
    #[inline]
    pub(super) fn take_reply(&mut self, hub: &mut Hub, frame: &[u8]) {
        match self.owed.front() {
            Some(Entry::Capture(_) | Entry::Watch(_) | Entry::Amend(_)) => {
                if let Some(Entry::Capture(then) | Entry::Watch(then) | Entry::Amend(then)) =
                    self.owed.pop()
                {
                    then(self, hub, frame);
                }
                return;
            }
            Some(Entry::Forward(_)) => {
                self.sample_replies(hub, Scanner::default(), frame, 1, true);
                self.socket.outbox.push(frame);
            }
            Some(Entry::Confirm(expected)) if !expected.muted => self.socket.outbox.push(frame),
            Some(Entry::Muted(_)) => self.take_muted(frame),
            _ => {}
        }
        self.owed.settle(1);
    }

    #[inline]
    pub(super) fn after_replies(&mut self, hub: &mut Hub) {
        while let Some(answer) = self.owed.pop_local() {
            self.socket.outbox.push(&answer);
        }
        if self.owed.is_empty() {
            self.note_drained();
        }
        self.follow_writes(hub);
        self.limit_pushes(hub);
        self.schedule(hub);
    }

    #[inline]
    pub(super) fn note_drained(&mut self) {
        (self.burst_bytes, self.blocking) = (0, false);
        self.owed.shrink();
        self.close_upkeep();
    }
}

const REDIRECT_BROKEN: &[u8] = b">2\r\n$21\r\ntracking-redir-broken\r\n";
