//! Giving a TTL to the key of a write that cannot carry one.
//!
//! The write and a `PEXPIRE ... NX` run in one transaction, so no crash comes between them. But
//! that would also give a TTL to an old key that a failed write has left alone. So the proxy first
//! asks for the key's TTL, and an old key without one gets it only after the write has succeeded.

mod escort;
mod probe;
mod queued;

use std::rc::Rc;

use escort::{Escort, lacking_rights};
use foldhash::HashMap;

use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::{Hub, Policy};
use crate::proxy::route::SAFE_TO_SHARE;
use crate::resp::OwnedRequest;
use crate::rewrite::cluster::Slots;
use crate::rules::{Action, Concern, Expiring, Location, Need};

/// What PTTL answers for a key that has no TTL.
const ENDLESS: i64 = -1;

/// What is known for the writes of one pipeline or transaction.
#[derive(Default)]
pub(in crate::proxy) struct Expiries {
    /// Redis's answers to PTTL, or its errors.
    ttls: HashMap<Location, Result<i64, Vec<u8>>>,
    /// The error that Redis gave when it was asked for its dialect.
    dialect_error: Option<Vec<u8>>,
}

impl Client {
    pub(in crate::proxy) fn expire(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        expiring: &Expiring,
        call: Call<'_>,
    ) -> Step {
        let request = expiring.replacement.as_ref().map_or(call.request, OwnedRequest::as_request);
        let call = Call { request, ..call };
        if self.session.in_subscribed_mode() {
            // Redis refuses it unrun.
            return self.forward(hub, call);
        }
        if let [duty] = expiring.duties.as_slice()
            && let Need::Met(millis) = duty.need
        {
            let step = self.forward(hub, call);
            if step == Step::Taken {
                self.note_ttl_given(self.locate(call, duty.key), millis);
            }
            return step;
        }
        let rule = expiring.duties[0].rule;
        let dialect = match self.find_out(hub, &policy.rules, expiring, call) {
            None => return Step::Waits,
            Some(Ok(dialect)) => dialect,
            Some(Err(error)) if error.starts_with(b"-NOPERM") => {
                self.record_outcome(hub, &policy.rules, call, (rule, Action::Deny, Concern::Ttl));
                return self.refuse(hub, call.kind, &lacking_rights(policy, rule, call.command));
            }
            Some(Err(error)) => return self.refuse(hub, call.kind, &error),
        };
        if self.session.transaction.is_some() {
            return self.queue_expiring(hub, expiring, call, dialect);
        }

        if hub.pool.topology.is_cluster()
            && call.command.cannot_fail(request)
            && Slots::of(call.command, request) == Slots::Many
        {
            return self.set_one_by_one(hub, expiring, call);
        }

        // Past a WATCH, a transaction needs a shared link, which follows no redirect and takes no huge request.
        let cannot_share = hub.pool.topology.is_cluster() || request.bytes().len() > SAFE_TO_SHARE;
        let needs_wrap = call.kind != Kind::Blocking;
        let mut cannot_wrap = needs_wrap && self.session.watching && cannot_share;
        if needs_wrap && !cannot_wrap && hub.pool.topology.is_cluster() {
            let Some(may_multi) = self.may_use_multi(hub) else { return Step::Waits };
            cannot_wrap = !may_multi;
        }
        let mut escort = Escort::default();
        for duty in &expiring.duties {
            let Some(millis) = self.ttl_for(duty.need, call) else {
                self.record_outcome(
                    hub,
                    &policy.rules,
                    call,
                    (duty.rule, Action::Deny, Concern::Ttl),
                );
                let refusal = policy.rules.missing_ttl(duty.rule, call.command);
                return self.refuse(hub, call.kind, &refusal.reply());
            };
            let must_wait = cannot_wrap || self.is_at_stake(call, duty.key, duty.cap);
            let place = if must_wait { &mut escort.after } else { &mut escort.beside };
            place.extend(dialect.expire(
                call.request.arg(duty.key).unwrap_or_default(),
                millis,
                duty.cap,
            ));
        }
        self.send_escorted(hub, policy, rule, call, escort)
    }

    fn locate(&self, call: Call<'_>, key: usize) -> Location {
        (self.session.effective_profile().db, call.request.arg(key).unwrap_or_default().to_vec())
    }

    fn known_ttl(&self, call: Call<'_>, key: usize) -> Option<i64> {
        self.upkeep.as_ref()?.expiries.ttls.get(&self.locate(call, key))?.as_ref().ok().copied()
    }

    /// The TTL for a key that the write leaves without one. `None` if the client has not given it.
    fn ttl_for(&self, need: Need, call: Call<'_>) -> Option<i64> {
        match need {
            Need::Default(millis) | Need::Met(millis) => Some(millis),
            // Should that key expire just before the write, it is as if it had just after.
            Need::Required(from) => {
                Some(self.known_ttl(call, from?).filter(|&ttl| ttl >= 0)?.max(1))
            }
        }
    }

    /// Whether the key has a TTL, or none, that must not change if the write fails.
    fn is_at_stake(&self, call: Call<'_>, key: usize, cap: Option<i64>) -> bool {
        let is_unruly = |ttl| ttl == ENDLESS || cap.is_some_and(|cap| ttl > cap);
        !call.command.cannot_fail(call.request) && self.known_ttl(call, key).is_some_and(is_unruly)
    }
}
