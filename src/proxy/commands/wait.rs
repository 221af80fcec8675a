//! WAIT and WAITAOF, which count only the writes of the connection that they are sent on.
//!
//! A client that uses them keeps a link of its own from then on. Only its first WAIT, or one after
//! the proxy wrote for it, has to look for its writes elsewhere.
//!
//! Since 7.2, Redis waits for the last write on the connection that changed something. So the link
//! of a client's last write does not speak for its earlier ones on other links.

use std::time::{Duration, Instant};

use crate::proxy::client::Client;
use crate::proxy::cluster::ROUTED;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, Request, encode, frame, parse_integer};
use crate::rewrite::cluster::slot_of;
use crate::upstream::{Doubt, LinkKey};

/// Several clients may wait on one link, so each asks for this long and then lets the next ask.
const SLICE: Duration = Duration::from_millis(50);
/// Names something harmless that is replicated. A WAIT after it covers all earlier writes on the server.
const MARKER: &str = "__redfence__:wait";
const NO_MARKER: &str = "NOPERM redfence: cannot tell whether this client's earlier writes were replicated. \
    Let its user use the channel and the keys __redfence__:wait*, or set pooling to dedicated.";

/// Whether a WAIT can be asked where the client's writes went.
pub(in crate::proxy) enum Writes {
    On(LinkKey),
    /// That link is gone or taken. In a cluster, it led to the owner of this slot.
    OutOfReach(Option<u16>),
    /// The last is within reach, and earlier ones went over other links.
    Split(Option<u16>),
    Lost,
}

impl Client {
    /// Whether the client's own link can answer `wait` for all of its writes.
    pub(in crate::proxy) fn own_link_can_answer(&self, wait: Call<'_>) -> bool {
        self.router.is_none()
            && !self.is_split_for(wait)
            && self.written.last.as_ref().is_none_or(|trail| Some(trail.link) == self.own_link)
    }

    fn is_split_for(&self, wait: Call<'_>) -> bool {
        self.written.doubt == Doubt::Split
            || self.written.doubt == Doubt::Published && is_for_aof(wait)
    }

    pub(in crate::proxy) fn wait_for_replicas(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        let Some(timeout) = timeout_of(call.request).filter(|_| !self.own_link_can_answer(call))
        else {
            self.keeps_own_link = true;
            return self.forward_blocking(hub, call);
        };
        if !self.drain() {
            return Step::Waits;
        }
        if self.session.in_subscribed_mode() {
            return self.forward(hub, call);
        }
        self.keeps_own_link = true;
        match self.find_writes(hub, self.is_split_for(call)) {
            Writes::On(link) => {
                let deadline =
                    hub.now().checked_add(Duration::from_millis(timeout)).filter(|_| timeout > 0);
                self.poll_replicas(hub, link, call.request.to_owned(), deadline);
                Step::Taken
            }
            Writes::OutOfReach(slot) => self.mark_stream(hub, slot, is_for_aof(call), true),
            Writes::Split(slot) => self.mark_stream(hub, slot, is_for_aof(call), false),
            Writes::Lost => {
                // The server may have lost them. Directly, the client would have lost its connection.
                self.cut_off(hub);
                Step::Taken
            }
        }
    }

    fn find_writes(&mut self, hub: &mut Hub, is_split: bool) -> Writes {
        match &self.written.last {
            Some(trail) if trail.lost.get() => Writes::Lost,
            Some(_) if is_split && self.router.is_none() => Writes::Split(None),
            Some(trail) if hub.pool.retire_for_wait(trail.link) => Writes::On(trail.link),
            _ if self.router.is_none() => Writes::OutOfReach(None),
            _ => {
                self.own_link = Some(ROUTED);
                self.router(hub).find_writes(hub)
            }
        }
    }

    fn poll_replicas(
        &mut self,
        hub: &mut Hub,
        link: LinkKey,
        wait: OwnedRequest,
        deadline: Option<Instant>,
    ) {
        let left = deadline.map_or(SLICE, |deadline| deadline.saturating_duration_since(hub.now()));
        let millis = left.min(SLICE).as_millis().max(1).to_string();
        let slice = wait.as_request().with_arg(wait.as_request().argc() - 1, millis.as_bytes());
        self.ask(hub, link, slice.as_request(), move |client, hub, reply| {
            let is_due = deadline.is_some_and(|deadline| hub.now() >= deadline);
            if is_due || is_final(wait.as_request(), reply) {
                client.answer(reply);
            } else if client.socket.has_hung_up() {
                client.cut_off(hub);
            } else {
                client.poll_replicas(hub, link, wait, deadline);
            }
        });
    }

    /// Moves the client's own link past all of its writes, after which the WAIT is dispatched again.
    /// Unless it `is_needed`, a user who may not do so goes by its last write.
    fn mark_stream(
        &mut self,
        hub: &mut Hub,
        slot: Option<u16>,
        is_aof: bool,
        is_needed: bool,
    ) -> Step {
        // Neither a cluster's replicas nor the AOF get messages, so it takes a key that expires at once.
        let is_message = slot.is_none() && !is_aof;
        let marker = if is_message {
            OwnedRequest::new(["PUBLISH", MARKER, ""])
        } else {
            let mut keys = (0..).map(|tag| format!("{MARKER}:{tag}"));
            let key = keys.find(|key| slot.is_none_or(|slot| slot_of(key.as_bytes()) == slot));
            OwnedRequest::new(["SET", &key.unwrap_or_default(), "", "PX", "1"])
        };
        let before = slot.and_then(|slot| self.router(hub).written(slot).last.clone());
        let _ = self.ask_alone(hub, marker.as_request(), move |client, hub, reply| {
            let has_failed = frame::is_error(reply);
            if let Some(slot) = slot {
                let written = client.router(hub).written(slot);
                written.doubt = Doubt::None;
                if has_failed {
                    written.last = before;
                }
            } else if let Some(link) = hub.pool.links.get(client.link).filter(|_| !has_failed) {
                client.written.note(&link.trail);
            }
            client.written.doubt =
                if is_message && !has_failed { Doubt::Published } else { Doubt::None };
            if has_failed && is_needed {
                let is_denied = reply.starts_with(b"-NOPERM");
                let error = if is_denied { encode::error(NO_MARKER) } else { reply.to_vec() };
                client.start_failing(hub, error);
            }
        });
        Step::Waits
    }
}

fn is_for_aof(wait: Call<'_>) -> bool {
    wait.command.name() == "waitaof"
}

/// In milliseconds. `None` if Redis will refuse it.
pub(in crate::proxy) fn timeout_of(wait: Request<'_>) -> Option<u64> {
    parse_integer(wait.args().last()?)?.try_into().ok()
}

/// Whether `reply` is an error, or has each count that `wait` asks for.
fn is_final(wait: Request<'_>, reply: &[u8]) -> bool {
    let counts: Vec<_> =
        frame::aggregate(reply).map_or(vec![reply], |(_, counts)| counts.collect());
    let wanted = wait.args().skip(1).map(parse_integer);
    frame::is_error(reply)
        || counts.into_iter().map(frame::integer).zip(wanted).all(|(count, wanted)| count >= wanted)
}
