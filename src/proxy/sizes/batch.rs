//! Probing for a whole pipeline at once, so that it waits one round trip and not one for each read.

use std::time::Instant;

use foldhash::HashMap;

use super::access::Asker;
use super::sight::Ruling;
use crate::command::{Change, Groups, Kind, Reading};
use crate::keyspace::{KeyId, Mark, TRUSTED_FOR};
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::proxy::input::BURST_BYTES;
use crate::resp::Lookahead;
use crate::rules::Rules;
use crate::session::WIDEST_WINDOW;

/// After a batch that was of little use, the next looks this many times as far as it served.
const REACH_FACTOR: usize = 4;
/// Later rounds go on with a count that only the request in hand needs.
const ROUNDS_AHEAD: u32 = 2;

/// The readings for the request in hand, and for those that were behind it when it was probed for.
#[derive(Default)]
pub(super) struct Batch {
    /// By the digest of the probe. `None` if nobody may ask it.
    pub readings: HashMap<u64, Option<(Reading, Mark)>>,
    /// The keys that the client has written to since, and whether by a write that no meter counts.
    pub written: HashMap<KeyId, bool>,
    pub answered_at: Option<Instant>,
    /// How many requests that are weighed it is still for, and how many it has served.
    covered: usize,
    served: usize,
    reach: usize,
    pub asker: Asker,
    /// Redis said no because of a key, and not of the command.
    pub is_key_denied: bool,
    /// What Redis said if it is in no state to answer.
    pub error: Option<Vec<u8>>,
    pub in_hand: InHand,
}

/// What has been done for the request in hand.
#[derive(Default)]
pub(super) struct InHand {
    pub rounds: u32,
    pub retries: u32,
    pub has_look: bool,
    pub has_refreshed: bool,
}

impl Batch {
    pub(super) fn end(&mut self) {
        self.forget();
        (self.covered, self.answered_at, self.in_hand) = Default::default();
        (self.asker, self.is_key_denied) = Default::default();
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.covered == 0
    }

    pub(super) fn forget(&mut self) {
        self.readings.clear();
        self.written.clear();
        self.error = None;
    }

    #[inline]
    pub(super) fn end_if_stale(&mut self, now: Instant) {
        if self.answered_at.is_some_and(|at| now - at >= TRUSTED_FOR) {
            self.forget();
            (self.answered_at, self.in_hand) = Default::default();
        }
    }

    #[inline]
    fn advance(&mut self) {
        self.in_hand = InHand::default();
        match self.covered {
            0 => {}
            1 => self.end(),
            _ => (self.covered, self.served) = (self.covered - 1, self.served + 1),
        }
    }

    fn restart(&mut self) {
        let reach =
            if self.covered == 0 { WIDEST_WINDOW } else { REACH_FACTOR * (self.served + 4) };
        self.end();
        (self.reach, self.served) = (reach.min(WIDEST_WINDOW), 0);
    }
}

impl Client {
    /// Notes that a request of a kind that is weighed has been dealt with.
    #[inline]
    pub(in crate::proxy) fn advance_batch(&mut self) {
        self.sizing.iter_mut().for_each(|sizing| sizing.batch.advance());
    }

    /// Notes a request that was answered unweighed. The batch must still end where it was meant to.
    #[inline]
    pub(in crate::proxy) fn skip_weighing(&mut self, rules: &Rules, call: Call<'_>) {
        if self.sizing.is_some() && rules.weighs(call.command) {
            self.advance_batch();
        }
    }

    /// Probes for the request in hand, unless that is a MULTI, and for those `following` it. False
    /// if there is nothing to wait for, because nobody may ask.
    pub(super) fn probe_ahead(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        assess: impl FnOnce(&mut Client, &mut Hub),
        call: Call<'_>,
    ) -> bool {
        let is_alone = ends_batch(call) || self.reads_from_replica;
        let batch = &mut self.sizing(hub).batch;
        let round = batch.in_hand.rounds;
        if round == 0 {
            batch.restart();
        }
        let reach = if round < ROUNDS_AHEAD && !is_alone { batch.reach } else { 0 };
        hub.sizes.wanted.clear();
        assess(self, hub);
        let ends_at_exec = self.session.transaction.is_some();
        let (ahead, _) = self.assess_ahead(hub, rules, call.following, reach, ends_at_exec);
        if round == 0 {
            self.sizing(hub).batch.covered = ahead + usize::from(call.kind != Kind::Multi);
        }
        self.send_batch(hub)
    }

    /// Probes for a transaction before it begins, when it can still go down a shared link in one piece.
    pub(in crate::proxy) fn prepare_transaction(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
    ) -> Option<Step> {
        if let Some(sizing) = &mut self.sizing {
            sizing.transaction = Default::default();
            sizing.batch.end_if_stale(hub.now());
            if sizing.batch.error.is_some() {
                sizing.batch.end();
                return None;
            }
        }
        if !rules.weighs_any() || self.session.in_subscribed_mode() {
            return None;
        }
        hub.sizes.wanted.clear();
        let (_, is_unknown) = self.assess_ahead(hub, rules, call.following, WIDEST_WINDOW, true);
        if is_unknown && self.probe_ahead(hub, rules, |_, _| {}, call) {
            return Some(Step::Waits);
        }
        if let Some(sizing) = &mut self.sizing {
            sizing.batch.in_hand = InHand::default();
        }
        None
    }

    /// Notes the probes that up to `reach` requests will want. Says how many of them are weighed,
    /// and whether any would have to wait.
    fn assess_ahead(
        &self,
        hub: &mut Hub,
        rules: &Rules,
        input: &[u8],
        reach: usize,
        ends_at_exec: bool,
    ) -> (usize, bool) {
        let mut ahead = Lookahead::new(&input[..input.len().min(BURST_BYTES)], reach);
        let (mut weighed, mut is_unknown) = (0, false);
        while let Some(request) = ahead.next_request() {
            let call = Call::new(rules, request);
            if rules.weighs(call.command) {
                weighed += 1;
                is_unknown |= matches!(self.assess(hub, rules, call, None).ruling, Ruling::Unknown);
            }
            if ends_batch(call) || (ends_at_exec && call.kind == Kind::Exec) {
                break;
            }
        }
        (weighed, is_unknown)
    }
}

/// Whether a reading taken before `call` says too little about the time after it.
#[inline]
fn ends_batch(call: Call<'_>) -> bool {
    let command = call.command;
    !matches!(call.kind, Kind::Plain | Kind::Multi | Kind::Exec)
        || command.change() == Some(Change::Anything)
        || (command.groups().contains(Groups::WRITE) && !command.takes_keys())
}
