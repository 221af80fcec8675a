//! Reading from a client, and feeding its requests to `dispatch` as fast as it may go.

use super::client::{Client, Gait};
use super::dispatch::Step;
use super::hub::Hub;
use super::sampling::Unjournaled;
use crate::net::{Buffer, Received};
use crate::resp::{Parsed, Parser, PartialRequest, ProtocolError};
use crate::session::{Admission, WIDEST_WINDOW};

/// How many bytes of requests a client may send before it waits for their replies.
pub(super) const BURST_BYTES: usize = 1024 * 1024;
/// How much input is read while requests wait for Redis. Beyond it, TCP slows the client down.
const READ_AHEAD: usize = 256 * 1024;
/// A request that is larger than this is judged before it has all arrived.
const JUDGE_EARLY: usize = 64 * 1024;
/// With more arguments, it is judged again only when it has doubled, or the cost would be quadratic.
const FEW_ARGUMENTS: usize = 1024;

#[derive(Default)]
pub(super) struct Input {
    /// What could not be handled straight from the worker's read buffer.
    unhandled: Buffer,
    framing: Framing,
    ended: bool,
}

/// How far the handling of a client's input has got.
#[derive(Default)]
struct Framing {
    parser: Parser,
    /// Whole requests may be waiting in `unhandled`.
    waiting: bool,
    /// How much of the request in hand was known when it was last judged early.
    judged_bytes: usize,
    /// The answer to the request that is being discarded.
    refusal: Option<Vec<u8>>,
}

impl Input {
    /// Whether all that was read has been handled, and it ended with a whole request.
    pub(super) fn is_at_rest(&self) -> bool {
        self.unhandled.is_empty() && self.framing.parser.is_between_requests()
    }

    /// Whether it is the client's turn, in the middle of a request.
    pub(super) fn is_half_sent(&self) -> bool {
        !self.framing.waiting && !self.ended && !self.is_at_rest()
    }

    pub(super) fn len(&self) -> usize {
        self.unhandled.len()
    }

    /// What has been read is still handled. What comes later is dropped.
    pub(super) fn end(&mut self) {
        self.ended = true;
    }
}

impl Client {
    #[inline]
    pub(super) fn read_requests(&mut self, hub: &mut Hub, scratch: &mut [u8]) {
        if self.gait == Gait::Draining && self.owed.is_empty() {
            self.gait = Gait::Running;
        }
        let fresh = if self.wants_input(hub) { self.read(hub, scratch) } else { &[] };
        if self.gait == Gait::Closing {
            // Input is still read and dropped, or the client might never get to read its replies.
            return;
        }
        if !fresh.is_empty() || self.input.framing.waiting {
            let mut input = std::mem::take(&mut self.input);
            if input.unhandled.is_empty() {
                let used = self.handle_all(hub, fresh, &mut input.framing);
                input.unhandled.push(&fresh[used..]);
            } else {
                input.unhandled.push(fresh);
                let used = self.handle_all(hub, input.unhandled.bytes(), &mut input.framing);
                input.unhandled.consume(used);
            }
            self.input = input;
            self.after_input(hub);
        }
        if self.input.ended && !self.input.framing.waiting && self.gait == Gait::Running {
            self.gait = Gait::Closing;
        }
    }

    #[inline]
    pub(super) fn wants_input(&self, hub: &Hub) -> bool {
        !self.input.framing.waiting
            || self.input.unhandled.len() < READ_AHEAD
            || self.gait == Gait::Closing
            // It may be writing a whole pipeline before it reads, and so waiting for the proxy.
            || (self.is_backlogged()
                && self.session.admission == Admission::Admitted
                && self.is_within_budget(hub))
    }

    #[inline]
    fn read<'a>(&mut self, hub: &mut Hub, scratch: &'a mut [u8]) -> &'a [u8] {
        match self.socket.read(scratch) {
            Ok(Received::Bytes(_)) if self.input.ended => self.heard_at = hub.now(),
            Ok(Received::Bytes(bytes)) => {
                self.heard_at = hub.now();
                hub.counts.bytes_in += bytes.len() as u64;
                return bytes;
            }
            Ok(Received::Nothing) => {}
            Ok(Received::End) => self.input.ended = true,
            Err(error) => {
                if error.kind() == std::io::ErrorKind::InvalidData {
                    hub.services.upstream.metrics().tls_failures.inc();
                    tracing::debug!(client = %self.session.address, %error, "TLS failed");
                }
                self.input.ended = true;
                self.go_deaf(hub);
            }
        }
        &[]
    }

    #[inline]
    fn after_input(&mut self, hub: &mut Hub) {
        if self.input.unhandled.is_empty() {
            self.input.framing.parser.shrink();
            if self.session.admission == Admission::Locked {
                // The password may be gone by the time the client tries again.
                self.session.admission = Admission::Unchecked;
            }
        }
        if self.session.in_shared_transaction() {
            self.take_over_shared_link(hub);
        }
    }

    #[inline]
    fn may_go_on(&self) -> bool {
        let has_room = self.owed.len() < WIDEST_WINDOW
            && self.burst_bytes < BURST_BYTES
            && !self.is_backlogged();
        self.gait == Gait::Running && (has_room || self.session.in_shared_transaction())
    }

    /// Handles the requests at the front of `bytes`, and returns how many bytes that used.
    #[inline]
    fn handle_all(&mut self, hub: &mut Hub, bytes: &[u8], framing: &mut Framing) -> usize {
        let Framing { parser, waiting, judged_bytes, refusal } = framing;
        let policy = hub.policy.clone();
        let (mut rest, mut unjournaled) = (bytes, Unjournaled::new(bytes));
        *waiting = loop {
            if rest.is_empty() || !self.may_go_on() {
                break !rest.is_empty();
            }
            let used = match parser.parse(rest, self.limits()) {
                Ok(Parsed::Request(request, used)) => {
                    if !self.fits_window(&policy.rules, request, &rest[used..]) {
                        break true;
                    }
                    match self.dispatch(hub, &policy, request, &rest[used..]) {
                        Step::Taken => {
                            unjournaled.add(self, hub, rest, used);
                            used
                        }
                        Step::Waits => {
                            self.wait_to_retry();
                            break true;
                        }
                    }
                }
                Ok(Parsed::Blank(used)) => used,
                Ok(Parsed::Incomplete(Some(partial))) if is_due(partial, *judged_bytes) => {
                    *judged_bytes = known_bytes(partial);
                    *refusal = self.judge_early(hub, &policy, partial);
                    if refusal.is_none() {
                        break false;
                    }
                    parser.discard();
                    continue;
                }
                Ok(Parsed::Incomplete(_)) => break false,
                Ok(Parsed::Discarding(used)) => {
                    rest = &rest[used..];
                    break false;
                }
                Ok(Parsed::Discarded(used)) => {
                    self.refuse_discarded(hub, &refusal.take().unwrap_or_default());
                    unjournaled.skip(self, hub, rest, used);
                    used
                }
                Err(error) => {
                    self.reject_input(hub, error);
                    break true;
                }
            };
            *judged_bytes = 0;
            self.session.finish_request();
            rest = &rest[used..];
        };
        unjournaled.close(self, hub, rest);
        self.backlog.handled += bytes.len() - rest.len();
        bytes.len() - rest.len()
    }

    /// The request in hand stays in the input, and is dispatched again later.
    pub(super) fn wait_to_retry(&mut self) {
        if self.gait == Gait::Answering {
            self.gait = Gait::Preparing;
        }
    }

    #[cold]
    pub(super) fn reject_input(&mut self, hub: &mut Hub, error: ProtocolError) {
        let for_strangers = matches!(
            error,
            ProtocolError::UnauthenticatedCount | ProtocolError::UnauthenticatedLength
        );
        if for_strangers && self.session.admission == Admission::Unchecked {
            self.check_admission(hub);
            return self.wait_to_retry();
        }
        hub.counts.protocol_errors += 1;
        self.report_malformed(hub, error);
        self.note_reply_mode();
        self.answer(&error.reply());
        self.gait = Gait::Closing;
    }
}

fn known_bytes(partial: PartialRequest<'_>) -> usize {
    partial.received.bytes().len() + partial.next_len.unwrap_or(0)
}

/// Whether to judge a request that is still arriving.
fn is_due(partial: PartialRequest<'_>, judged_bytes: usize) -> bool {
    let factor = if partial.received.argc() > FEW_ARGUMENTS { 2 } else { 1 };
    known_bytes(partial) > JUDGE_EARLY.max(factor * judged_bytes)
}
