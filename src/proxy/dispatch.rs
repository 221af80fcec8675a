//! What is to become of each request: whether its client may ask, and what the rules say.

use std::rc::Rc;

use super::client::Client;
use super::hub::{Hub, Policy};
use crate::command::{Command, Kind};
use crate::resp::{PartialRequest, Request};
use crate::rules::{Action, Concern, Hit, Mode, RuleId, Rules, Verdict};
use crate::session::{Admission, ReplyMode};

/// Whether a request has been dealt with.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
pub(super) enum Step {
    /// It has been sent or answered, or the client is held until it is.
    Taken,
    /// Nothing has been done with it. It is dispatched again once the client can go on.
    Waits,
}

/// A request, and what the table says of it.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) request: Request<'a>,
    pub(super) command: &'a Command,
    pub(super) kind: Kind,
    /// The input behind it, if it is the request in hand.
    pub(super) following: &'a [u8],
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(super) fn new(rules: &'a Rules, request: Request<'a>) -> Self {
        let command = rules.table().lookup(request);
        let kind = match command.kind(request) {
            // Redis refuses a wrong number of arguments with no other effect, but to EXEC.
            Kind::Exec => Kind::Exec,
            kind if kind == Kind::Plain || command.accepts(request.argc()) => kind,
            _ => Kind::Plain,
        };
        Self { request, command, kind, following: &[] }
    }

    #[inline]
    pub(super) fn keys(self) -> impl Iterator<Item = &'a [u8]> {
        self.command.key_names(self.request)
    }
}

impl Client {
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        request: Request<'_>,
        following: &[u8],
    ) -> Step {
        let call = Call { following, ..Call::new(&policy.rules, request) };
        self.note_reply_mode();
        self.last_command = Some(call.command.id);
        let step = if hub.cache.is_on {
            self.dispatch_by_cache(hub, policy, call)
        } else {
            self.handle(hub, policy, call)
        };
        if step == Step::Taken {
            hub.counts.commands[call.command.id.index()] += 1;
            self.stopwatch.note_command(call.command.id);
        }
        step
    }

    #[inline(always)]
    pub(super) fn handle(&mut self, hub: &mut Hub, policy: &Rc<Policy>, call: Call<'_>) -> Step {
        let concerns_rules = policy.rules.concerns(call.command, call.request);
        let is_ordinary = call.kind == Kind::Plain
            && self.session.admission == Admission::Admitted
            && self.failing.is_none()
            && !concerns_rules
            && (!policy.rules.weighs(call.command)
                || self.is_known_small(hub, &policy.rules, call));
        if is_ordinary {
            self.forward(hub, call)
        } else {
            self.examine(hub, policy, call, concerns_rules)
        }
    }

    #[inline]
    pub(super) fn note_reply_mode(&mut self) {
        self.muted = self.session.reply_mode != ReplyMode::On;
    }

    #[inline(never)]
    fn examine(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        call: Call<'_>,
        concerns_rules: bool,
    ) -> Step {
        if call.kind == Kind::Http {
            self.close_for(hub, "it sent HTTP: a web page may be trying to reach Redis");
            return Step::Taken;
        }
        if self.failing.is_some() {
            if self.session.watching && call.kind == Kind::Exec {
                // It would take its watches to be over, and they would spoil its next transaction.
                self.cut_off(hub);
                return Step::Taken;
            }
            return self.fail_request(hub);
        }
        if let Some(step) = self.turn_away(hub, call) {
            return step;
        }
        let verdict = match self.verdict.take() {
            Some(verdict) => *verdict,
            None if concerns_rules => self.judge(hub, &policy.rules, call),
            None => Verdict::Pass,
        };
        let delay_ends = self.delayed_until.take_if(|_| !self.session.in_shared_transaction());
        let step = if let Some(end) = delay_ends.filter(|&end| end > hub.now()) {
            self.delayed_until = Some(end);
            // With nothing in flight, no failing link can end the pause before its timer does.
            if self.drain() {
                self.pause(hub, end - hub.now(), |_, _| {});
            }
            Step::Waits
        } else if policy.rules.weighs(call.command) {
            self.carry_out_weighed(hub, policy, &verdict, call)
        } else {
            self.carry_out(hub, policy, &verdict, call)
        };
        if step == Step::Waits && self.failing.is_none() && !matches!(verdict, Verdict::Postpone(_))
        {
            self.verdict = Some(Box::new(verdict));
        } else {
            self.reads_from_replica = false;
        }
        step
    }

    /// The request in hand will be judged again, or not run.
    pub(super) fn forget_verdict(&mut self) {
        (self.verdict, self.reads_from_replica) = (None, false);
    }

    pub(super) fn judge(&mut self, hub: &mut Hub, rules: &Rules, call: Call<'_>) -> Verdict {
        let judgement = rules.judge(
            call.command,
            call.request,
            &self.session.caller(),
            hub.clock,
            &mut hub.hits,
        );
        self.record_hits(hub, rules, call);
        self.reads_from_replica = judgement.from_replica;
        self.delayed_until = self.delayed_until.max(judgement.delay.map(|delay| hub.now() + delay));
        self.keep_receipts(judgement.receipts);
        judgement.verdict
    }

    /// The refusal, if the part of a request that has arrived makes it certain.
    pub(super) fn judge_early(
        &mut self,
        hub: &mut Hub,
        policy: &Policy,
        partial: PartialRequest<'_>,
    ) -> Option<Vec<u8>> {
        let (rules, request) = (&policy.rules, partial.received);
        let command = rules.table().lookup(request);
        let refusal = rules.judge_partial(
            command,
            partial,
            &self.session.caller(),
            hub.clock,
            &mut hub.hits,
        )?;
        self.record_hits(hub, rules, Call { request, command, kind: Kind::Plain, following: &[] });
        hub.counts.commands[command.id.index()] += 1;
        Some(refusal.reply())
    }

    /// Counts the hits in `hub.hits`, and passes those that an operator should see to the audit.
    pub(super) fn record_hits(&self, hub: &mut Hub, rules: &Rules, call: Call<'_>) {
        for hit in hub.hits.drain(..) {
            hub.counts.count_hit(&hit);
            hub.audit.record(
                &hit,
                rules,
                call.command,
                call.request,
                &self.session,
                hub.clock.wall,
            );
        }
    }

    /// Records what the proxy did in the end, where the verdict left that open.
    pub(super) fn record_outcome(
        &self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
        (rule, action, concern): (RuleId, Action, Concern),
    ) {
        let key = call.command.main_key(call.request);
        hub.hits.push(Hit { rule, action, mode: Mode::Enforce, concern, key, amount: None });
        self.record_hits(hub, rules, call);
    }
}
