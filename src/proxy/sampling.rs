//! Shows a few of the requests and replies that pass to the traffic sketches.

use super::client::{Client, Gait};
use super::dispatch::Call;
use super::hub::Hub;
use crate::keyspace::{CALL_BYTES, Journal};
use crate::resp::{Lookahead, Request, Scanner};
use crate::session::{ClientKey, ReplyMode};

/// A longer request is a write, whose reply is not worth a copy of it.
const LONGEST_JOURNALED: usize = 2048;

/// The requests of one turn that are not in the journal yet.
pub(super) struct Unjournaled<'a> {
    start: &'a [u8],
    requests: usize,
}

impl<'a> Unjournaled<'a> {
    #[inline(always)]
    pub(super) fn new(start: &'a [u8]) -> Self {
        Self { start, requests: 0 }
    }

    /// Notes that the request at the front of `rest` has been dealt with.
    #[inline(always)]
    pub(super) fn add(&mut self, client: &Client, hub: &mut Hub, rest: &'a [u8], len: usize) {
        if len <= LONGEST_JOURNALED {
            self.requests += 1
        } else {
            self.skip(client, hub, rest, len)
        }
    }

    /// The same, for one that is counted but not kept.
    #[cold]
    pub(super) fn skip(&mut self, client: &Client, hub: &mut Hub, rest: &'a [u8], len: usize) {
        std::mem::replace(self, Self::new(&rest[len..])).close(client, hub, rest);
        hub.journal.append(client.key, 1, &[]);
    }

    #[inline]
    pub(super) fn close(self, client: &Client, hub: &mut Hub, rest: &[u8]) {
        if self.requests > 0 {
            hub.journal.append(
                client.key,
                self.requests,
                &self.start[..self.start.len() - rest.len()],
            );
        }
    }
}

impl Client {
    #[inline(always)]
    pub(super) fn sample_request(&self, hub: &mut Hub, call: Call<'_>) {
        if !hub.traffic.requests.passes(call.request.bytes().len() + CALL_BYTES) {
            self.pick_request(hub, call);
        }
    }

    #[cold]
    fn pick_request(&self, hub: &mut Hub, call: Call<'_>) {
        hub.traffic.pick_request(call.command, call.request, &self.session.caller());
    }

    /// `bytes` are about to be passed on. They came after what `scanner` has read, `replies` end
    /// in them, and they `are_whole` if they end where one does.
    #[inline]
    pub(super) fn sample_replies(
        &mut self,
        hub: &mut Hub,
        scanner: Scanner,
        bytes: &[u8],
        replies: usize,
        are_whole: bool,
    ) {
        let are_small = are_whole && self.reply_so_far == 0 && bytes.len() <= hub.sizes.reply_floor;
        match replies {
            _ if are_small && hub.traffic.replies.passes(bytes.len()) => {}
            // A large reply is not scanned a second time.
            0 => self.reply_so_far += bytes.len(),
            1 if are_whole => self.end_reply(hub, 0, bytes.len()),
            _ => self.pick_replies(hub, scanner, bytes),
        }
    }

    #[inline(never)]
    fn pick_replies(&mut self, hub: &mut Hub, mut scanner: Scanner, mut bytes: &[u8]) {
        for place in 0.. {
            let Ok(scanned) = scanner.scan(bytes, 1) else { return };
            if scanned.replies == 0 {
                return self.reply_so_far += scanned.bytes;
            }
            bytes = &bytes[scanned.bytes..];
            self.end_reply(hub, place, scanned.bytes);
        }
    }

    fn end_reply(&mut self, hub: &mut Hub, place: usize, last_bytes: usize) {
        let len = std::mem::take(&mut self.reply_so_far) + last_bytes;
        if !hub.traffic.replies.passes(len) {
            let weight = hub.traffic.replies.pick(len);
            self.record_reply(hub, place, len, weight);
        }
        if len > hub.sizes.reply_floor {
            self.note_large_reply(hub, place, len as u64);
        }
    }

    fn record_reply(&self, hub: &mut Hub, place: usize, len: usize, weight: f64) -> Option<()> {
        self.trace(&hub.journal, place, |request| {
            let (command, caller) =
                (hub.policy.rules.table().lookup(request), self.session.caller());
            hub.traffic.record_reply(command, request, &caller, len, weight);
        })
    }

    /// How many requests are behind the one whose reply is at `place`, counted from the first that is owed.
    pub(super) fn requests_behind(&self, place: usize) -> Option<usize> {
        // Otherwise some requests are owed nothing, and cannot be counted off.
        (self.session.reply_mode == ReplyMode::On).then_some(())?;
        (self.owed.to_client() + usize::from(self.gait == Gait::Answering)).checked_sub(place + 1)
    }

    /// Shows `visit` the request whose reply is at `place`, if it was kept.
    pub(super) fn trace<T>(
        &self,
        journal: &Journal<ClientKey>,
        place: usize,
        visit: impl FnOnce(Request) -> T,
    ) -> Option<T> {
        let (input, before) = journal.find(self.key, self.requests_behind(place)?)?;
        Lookahead::new(input, usize::MAX).nth_request(before).map(visit)
    }
}
