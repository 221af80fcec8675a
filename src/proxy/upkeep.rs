//! What a client keeps about its writes under `ttl` and `memory` rules, until they have run.

use std::time::{Duration, Instant};

use super::client::Client;
use super::dispatch::{Call, Step};
use super::hub::Hub;
use super::rewrites::Expiries;
use crate::rules::{Action, Concern, Receipt, RuleId, Rules};

/// About as long as the control thread takes to measure what has been written.
const RETRY: Duration = Duration::from_millis(1);
/// Longer than the control thread waits for Redis, after which writes pass.
const PATIENCE: Duration = Duration::from_secs(5);
/// A transaction may be waiting for room that its own writes hold.
const PATIENCE_IN_TRANSACTION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Upkeep {
    receipts: Vec<Receipt>,
    postponed_since: Option<Instant>,
    pub(super) expiries: Expiries,
}

impl Client {
    pub(super) fn upkeep(&mut self) -> &mut Upkeep {
        self.upkeep.get_or_insert_default()
    }

    #[inline]
    pub(super) fn keep_receipts(&mut self, mut receipts: Vec<Receipt>) {
        if !receipts.is_empty() {
            let upkeep = self.upkeep();
            upkeep.receipts.append(&mut receipts);
            upkeep.postponed_since = None;
        }
    }

    /// With nothing in flight, all that was sent has run, unless it is queued in a transaction.
    #[inline]
    pub(super) fn close_upkeep(&mut self) {
        if let Some(upkeep) = &mut self.upkeep
            && self.verdict.is_none()
            && self.session.transaction.is_none()
        {
            (upkeep.receipts, upkeep.expiries) = Default::default();
            if self.input.is_at_rest() {
                self.upkeep = None;
            }
        }
    }

    /// Has a write judged again once its quota knows what the writes before it took.
    pub(super) fn postpone(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        rule: RuleId,
        call: Call<'_>,
    ) -> Step {
        let is_queued = self.session.transaction.is_some();
        let waited = hub.now() - *self.upkeep().postponed_since.get_or_insert(hub.now());
        if waited < if is_queued { PATIENCE_IN_TRANSACTION } else { PATIENCE } {
            if self.drain() {
                if !is_queued {
                    self.upkeep().receipts.clear();
                }
                hub.services.memory.hurry();
                self.pause(hub, RETRY, |_, _| {});
            }
            return Step::Waits;
        }
        self.record_outcome(hub, rules, call, (rule, Action::Deny, Concern::Memory));
        let why = "writes that have not run yet take what is left of the quota";
        let refusal = rules.refusal(rule, call.command, why, "Write less in one transaction");
        self.refuse(hub, call.kind, &refusal.reply())
    }
}
