//! WAIT and WAITAOF, which count only the writes of the connection that they are sent on.
//!
//! A client that uses them keeps a link of its own from then on. Only its first WAIT, or one after
//! the proxy wrote for it, has to look for its writes elsewhere.

use std::time::{Duration, Instant};

use super::client::Client;
use super::cluster::ROUTED;
use super::dispatch::{Call, Step};
use super::hub::Hub;
use crate::resp::{OwnedRequest, Request, encode, frame, parse_integer};
use crate::rewrite::cluster::slot_of;
use crate::upstream::LinkKey;

/// Several clients may wait on one link, so each asks for this long and then lets the next ask.
const SLICE: Duration = Duration::from_millis(50);
/// Names something harmless that is replicated. A WAIT after it covers all earlier writes on the server.
const MARKER: &str = "__redfence__:wait";
const NO_MARKER: &str = "NOPERM redfence: cannot tell whether this client's earlier writes were replicated. \
    Let its user use the channel and the keys __redfence__:wait*, or set pooling to dedicated.";

/// Whether a WAIT can be asked where the client's writes went.
pub(super) enum Writes {
    On(LinkKey),
    /// That link is gone or taken. In a cluster, it led to the owner of this slot.
    OutOfReach(Option<u16>),
    Lost,
}

impl Client {
    pub(super) fn own_link_has_all_writes(&self) -> bool {
        self.router.is_none()
            && self.wrote_on.as_ref().is_none_or(|trail| Some(trail.link) == self.own_link)
    }

    pub(super) fn wait_for_replicas(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        let timeout = timeout_of(call.request);
        let Some(timeout) = timeout.filter(|_| !self.own_link_has_all_writes()) else {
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
        match self.find_writes(hub) {
            Writes::On(link) => {
                let deadline =
                    hub.now().checked_add(Duration::from_millis(timeout)).filter(|_| timeout > 0);
                self.poll_replicas(hub, link, call.request.to_owned(), deadline);
                Step::Taken
            }
            Writes::OutOfReach(slot) => self.mark_stream(hub, slot),
            Writes::Lost => {
                // The server may have lost them. Directly, the client would have lost its connection.
                self.cut_off(hub);
                Step::Taken
            }
        }
    }

    fn find_writes(&mut self, hub: &mut Hub) -> Writes {
        match &self.wrote_on {
            Some(trail) if trail.lost.get() => Writes::Lost,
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
    fn mark_stream(&mut self, hub: &mut Hub, slot: Option<u16>) -> Step {
        let marker = match slot {
            None => OwnedRequest::new(["PUBLISH", MARKER, ""]),
            // A cluster does not replicate messages, so it takes a key that expires at once.
            Some(slot) => {
                let mut keys = (0..).map(|tag| format!("{MARKER}:{tag}"));
                let key = keys.find(|key| slot_of(key.as_bytes()) == slot).unwrap_or_default();
                OwnedRequest::new(["SET", &key, "", "PX", "1"])
            }
        };
        let _ = self.ask_alone(hub, marker.as_request(), |client, hub, reply| {
            if reply.starts_with(b"-NOPERM") {
                client.start_failing(hub, encode::error(NO_MARKER));
            } else if frame::is_error(reply) {
                client.start_failing(hub, reply.to_vec());
            } else if let Some(link) = hub.pool.links.get(client.link) {
                link.note_write(&mut client.wrote_on);
            }
        });
        Step::Waits
    }
}

/// In milliseconds. `None` if Redis will refuse it.
pub(super) fn timeout_of(wait: Request<'_>) -> Option<u64> {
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
