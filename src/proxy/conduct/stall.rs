//! Telling that a client has stopped reading, and why it may have.

use std::time::{Duration, Instant};

use crate::proxy::client::Client;
use crate::proxy::hub::Hub;
use crate::telemetry::{Stall, Trouble};

/// A client is stalled when it has taken none of what waits for it for this long.
const STALL: Duration = Duration::from_secs(1);
/// A stalled client that is over its budget has this long, which covers a garbage collection.
const GRACE: Duration = Duration::from_secs(2);
/// Fewer bytes than this in a socket are not worth asking the kernel about.
const WORTH_A_LOOK: u64 = 4096;

/// How far a client has got with what was sent to it.
#[derive(Default)]
pub(in crate::proxy) struct Uptake {
    /// All that was ever written to its socket.
    pub(in crate::proxy) sent: u64,
    /// How much of that its host is known to have acknowledged.
    taken: u64,
    in_socket: usize,
    /// When it last took anything, if something is waiting.
    waiting_since: Option<Instant>,
    reported: bool,
}

impl Client {
    /// Whether bytes are known to be waiting for it.
    pub(in crate::proxy) fn has_unread(&self) -> bool {
        self.uptake.waiting_since.is_some() || !self.socket.outbox.is_empty()
    }

    /// How many bytes might be stuck in its socket, if that is enough to look.
    pub(in crate::proxy) fn unconfirmed(&self) -> Option<u64> {
        Some(self.uptake.sent - self.uptake.taken).filter(|&bytes| bytes >= WORTH_A_LOOK)
    }

    /// Looks at its socket, names it if it has stalled, and closes it if that costs too much.
    pub(in crate::proxy) fn check_uptake(&mut self, hub: &mut Hub) {
        let in_socket =
            hub.watched.sockets.unsent(self.session.local_address, self.session.address);
        // Errors that are kept back until a pipeline ends do not wait for the client.
        let is_waiting =
            in_socket > 0 || (!self.socket.outbox.is_empty() && self.failing.is_none());
        let uptake = &mut self.uptake;
        let taken = uptake.sent.saturating_sub(in_socket as u64);
        if taken > uptake.taken || uptake.waiting_since.is_none() || !is_waiting {
            (uptake.waiting_since, uptake.reported) = (is_waiting.then(|| hub.now()), false);
        }
        (uptake.taken, uptake.in_socket) = (taken.max(uptake.taken), in_socket);

        let Some(stall) = self.stall(hub.now()) else { return };
        if !std::mem::replace(&mut self.uptake.reported, true) {
            self.report(hub, Trouble::Stalled, stall.to_string());
        }
        if stall.seconds >= GRACE.as_secs_f64() && !self.is_within_budget(hub) {
            self.close_over_budget(hub, "clients.buffer");
        }
    }

    pub(in crate::proxy) fn is_stalled(&self) -> bool {
        self.uptake.reported
    }

    pub(in crate::proxy) fn stall(&self, now: Instant) -> Option<Stall> {
        let duration = Some(now - self.uptake.waiting_since?).filter(|&it| it >= STALL)?;
        Some(Stall {
            seconds: duration.as_secs_f64(),
            waiting_bytes: self.socket.outbox.len() + self.uptake.in_socket,
            socket_bytes: self.uptake.in_socket,
            cause: self.likely_cause(now),
        })
    }

    pub(in crate::proxy) fn likely_cause(&self, now: Instant) -> &'static str {
        if self.socket.outbox.is_empty() && !self.has_unread() {
            "It is sending a very large request, or waiting for a very large reply"
        } else if self.gets_pushes() {
            "It subscribes or tracks: a message callback is probably blocking the thread that reads"
        } else if now - self.heard_at < STALL || self.socket.is_readable() {
            "It is still sending: it probably writes a whole pipeline before it reads, or never reads replies"
        } else {
            "It has sent requests and left their replies: the thread that reads is probably blocked or \
             paused, or its host is out of reach"
        }
    }
}
