//! What clients get when a link fails. Nothing is ever sent a second time.
//!
//! | The client's requests on the link | It gets |
//! |---|---|
//! | none, and Redis kept nothing for it there | nothing: it stays connected |
//! | none has been sent | LOADING for each, and for all that it has pipelined behind them |
//! | any has been sent, or Redis kept something for it | its earlier replies, then a closed connection |

use std::fmt::Display;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::client::{Client, Gait};
use super::dispatch::Step;
use super::hub::Hub;
use super::worker::Worker;
use crate::resp::encode;
use crate::session::{Entry, Owed};
use crate::upstream::{LinkError, LinkKey, Role};

/// A pipeline has ended when the client has been silent for this long. Its errors are kept back
/// until then, so that what comes later is known to have been sent after them.
const PIPELINE_GAP: Duration = Duration::from_millis(10);
/// While Redis is down nothing could run anyway, so a client that never falls silent gets its
/// replies this often, and its pipeline goes on failing.
const LONGEST_HOLD: Duration = Duration::from_millis(30);
/// Otherwise such a client is closed, since its pipeline has no known end.
const LONGEST_FAILING: Duration = Duration::from_secs(1);

pub(super) fn unreachable_error() -> Vec<u8> {
    encode::error("LOADING redfence: Redis is unreachable. The command was not sent.")
}

/// The rest of a client's pipeline gets one error, and does not run.
pub(super) struct Failing {
    error: Vec<u8>,
    /// Since when its replies have been kept back. `None` while they go out.
    held_since: Option<Instant>,
}

impl Failing {
    pub(super) fn holds_replies(&self) -> bool {
        self.held_since.is_some()
    }

    pub(super) fn is_outage(&self) -> bool {
        self.error.starts_with(b"-LOADING")
    }
}

impl Worker {
    #[cold]
    pub(super) fn fail_link(&mut self, key: LinkKey, error: &LinkError) {
        let hub = &mut self.hub;
        let Some(link) = hub.pool.links.remove(key) else { return };
        if !link.is_ending() {
            link.trail.lost.set(true);
            hub.note_outage(error);
            hub.pool.note_failure(&link, error, hub.clock.monotonic);
        }
        if link.role == Role::Tracking {
            hub.cache.lose_link(key, error, hub.clock.monotonic);
        }
        let mut any_sent = HashMap::default();
        if let Role::Private(owner) = link.role {
            any_sent.insert(owner, false);
        }
        for (client, sent) in link.unanswered() {
            *any_sent.entry(client).or_default() |= sent;
        }
        let answer = match error {
            // The credentials no longer hold, and a direct connection would have been closed.
            LinkError::Rejected(reply)
                if reply.starts_with(b"-WRONGPASS") || reply.starts_with(b"-NOAUTH") =>
            {
                None
            }
            LinkError::Rejected(reply) if reply.starts_with(b"-ERR AUTH") => None,
            LinkError::Rejected(reply) if !reply.starts_with(b"-ERR max number") => {
                Some(reply.clone())
            }
            _ => Some(unreachable_error()),
        };
        for (client, sent) in any_sent {
            if let Some(client) = self.clients.get_mut(client) {
                let gate_has_moved = link.role == Role::Gate && link.node != hub.pool.home();
                if gate_has_moved && client.link == key && client.gait == Gait::Preparing {
                    // Its question changed nothing, and is put to the new gate.
                    (client.owed, client.gait) = (Owed::default(), Gait::Running);
                }
                client.lose_link(hub, key, sent, answer.as_deref());
            }
        }
        self.lose_witness(&link, answer.as_deref());
    }
}

impl Hub {
    pub(super) fn note_outage(&mut self, error: &dyn Display) {
        self.counts.link_failures += 1;
        if !std::mem::replace(&mut self.outage_logged, true) {
            tracing::warn!(%error, "a link to Redis failed");
        }
    }
}

impl Client {
    fn lose_link(&mut self, hub: &mut Hub, key: LinkKey, sent: bool, answer: Option<&[u8]>) {
        if self.link != key {
            self.lose_routed_link(hub, key, answer);
        }
        let was_own = self.own_link.take_if(|own| *own == key).is_some();
        let was_waiting = self.link == key && !self.owed.is_empty();
        self.schedule(hub);
        if was_own && self.session.has_link_state() {
            return self.cut_off(hub);
        }
        if !was_waiting {
            return;
        }
        // What the proxy asks in preparation changes nothing, so alone it counts as not sent.
        let only_asks = self.gait == Gait::Preparing
            && self.owed.entries().all(|it| matches!(it, Entry::Ignore(_) | Entry::Capture(_)));
        let may_have_run = sent && !only_asks && self.owed_but_probes() > 0;
        if self.survives_lost_probes(hub, answer.is_none()) {
            return;
        }
        let Some(answer) = answer.filter(|_| !may_have_run) else { return self.cut_off(hub) };
        let is_answering = self.gait == Gait::Answering;
        while let Some(entry) = self.owed.pop() {
            match entry {
                Entry::Forward(replies) => (0..replies).for_each(|_| self.put_failure(hub, answer)),
                Entry::Confirm(_) | Entry::Watch(_) | Entry::Amend(_) => {
                    self.put_failure(hub, answer)
                }
                Entry::Local(_) => self.put_failure(hub, answer),
                // With replies off, only a closed connection can tell it that something was lost.
                Entry::Muted(_) => return self.cut_off(hub),
                Entry::Ignore(_) | Entry::Capture(_) => {}
            }
        }
        self.note_drained();
        if self.gait != Gait::Closing {
            self.gait = Gait::Running;
        }
        self.start_failing(hub, answer.to_vec());
        if is_answering {
            let _ = self.fail_request(hub);
        }
    }

    fn put_failure(&mut self, hub: &mut Hub, answer: &[u8]) {
        hub.counts.unavailable += 1;
        self.socket.outbox.push(answer);
    }

    /// No link could be opened: the request in hand fails, when it is dispatched again.
    pub(super) fn fail_for_outage(&mut self, hub: &mut Hub, error: &dyn Display) {
        hub.note_outage(error);
        self.start_failing(hub, unreachable_error());
        self.schedule(hub);
    }

    /// Ends a step of the proxy's own answer. If the step could not be taken, the request fails.
    pub(super) fn or_fail(&mut self, hub: &mut Hub, step: Step) {
        if step == Step::Waits {
            self.leave_link_queue(hub);
            let _ = self.fail_request(hub);
        }
    }

    /// Answers a request of a failing pipeline.
    pub(super) fn fail_request(&mut self, hub: &mut Hub) -> Step {
        match self.failing.as_ref().filter(|_| !self.muted).map(|failing| failing.error.clone()) {
            Some(error) => {
                hub.counts.unavailable += u64::from(error.starts_with(b"-LOADING"));
                self.answer(&error);
            }
            None => self.cut_off(hub),
        }
        Step::Taken
    }

    pub(super) fn start_failing(&mut self, hub: &mut Hub, error: Vec<u8>) {
        self.forget_verdict();
        if self.session.transaction.is_some() {
            // Its EXEC would be answered here, and leave the transaction open in Redis.
            return self.cut_off(hub);
        }
        let failing = Failing { error, held_since: Some(hub.now()) };
        if self.failing.replace(Box::new(failing)).is_none() {
            hub.after(PIPELINE_GAP, self.key, Client::stop_failing_if_silent);
            self.fail_writes();
        }
    }

    fn stop_failing_if_silent(&mut self, hub: &mut Hub) {
        let Some(failing) = &mut self.failing else { return };
        let held_for = hub.now() - *failing.held_since.get_or_insert(hub.now());
        let is_down = failing.is_outage() && !hub.services.monitor.is_up();
        let is_silent = self.input.is_at_rest()
            && !self.socket.is_readable()
            && hub.now() - self.heard_at >= PIPELINE_GAP;
        if is_silent || self.gait == Gait::Closing {
            self.failing = None;
        } else if held_for > LONGEST_FAILING && !is_down {
            (self.failing, self.gait) = (None, Gait::Closing);
        } else {
            if held_for >= LONGEST_HOLD && is_down {
                failing.held_since = None;
            }
            hub.after(PIPELINE_GAP, self.key, Client::stop_failing_if_silent);
        }
    }

    /// Closes the connection at once, and says why in the log.
    #[cold]
    pub(super) fn close_for(&mut self, hub: &mut Hub, reason: &'static str) {
        tracing::warn!(client = %self.session.address, name = &*self.session.name, reason, "closed a client");
        self.kill(hub);
    }
}
