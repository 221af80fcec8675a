//! What becomes of each request: admit, judge, then send it the way that its kind requires.

use std::rc::Rc;

use super::client::{Client, Gait};
use super::hub::{Hub, Policy};
use super::sizes::Load;
use crate::command::{Command, Kind};
use crate::resp::{PartialRequest, Request, encode, frame};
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
        Self { request, command, kind }
    }
}

impl Client {
    /// `following` is the input behind the request.
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        request: Request<'_>,
        following: &[u8],
    ) -> Step {
        let call = Call::new(&policy.rules, request);
        self.note_reply_mode();
        self.last_command = Some(call.command.id);
        let step = if hub.cache.is_on {
            self.dispatch_by_cache(hub, policy, call, following)
        } else {
            self.handle(hub, policy, call, following)
        };
        if step == Step::Taken {
            hub.counts.commands[call.command.id.index()] += 1;
            self.stopwatch.note_command(call.command.id);
        }
        step
    }

    #[inline(always)]
    pub(super) fn handle(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        call: Call<'_>,
        following: &[u8],
    ) -> Step {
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
            self.examine(hub, policy, call, following, concerns_rules)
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
        following: &[u8],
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
            self.carry_out_weighed(hub, policy, &verdict, call, following)
        } else {
            self.carry_out(hub, policy, &verdict, call, following)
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
        self.record_hits(hub, rules, Call { request, command, kind: Kind::Plain });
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

    fn carry_out_weighed(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        verdict: &Verdict,
        call: Call<'_>,
        following: &[u8],
    ) -> Step {
        let run = |client: &mut Client, hub: &mut Hub| {
            client.carry_out(hub, policy, verdict, call, following)
        };
        let pager = match verdict {
            Verdict::Postpone(_) => return run(self, hub),
            Verdict::Refuse(_) => {
                self.advance_batch();
                return run(self, hub);
            }
            // The cache weighs what it has to send to Redis.
            Verdict::Pass if hub.cache.is_on && self.is_cached(hub, &policy.rules, call) => {
                return run(self, hub);
            }
            Verdict::Page(rule) => Some(*rule),
            _ => None,
        };
        self.weigh(hub, Load { rules: &policy.rules, call, following, pager }, run)
    }

    fn carry_out(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        verdict: &Verdict,
        call: Call<'_>,
        following: &[u8],
    ) -> Step {
        match verdict {
            Verdict::Pass | Verdict::Page(_) => self.execute(hub, policy, call, following),
            Verdict::Replace(request) => {
                self.execute(hub, policy, Call { request: request.as_request(), ..call }, following)
            }
            Verdict::Refuse(refusal) => self.refuse(hub, call.kind, &refusal.reply()),
            Verdict::Expire(expiring) => self.expire(hub, policy, expiring, call, following),
            Verdict::Postpone(rule) => self.postpone(hub, &policy.rules, *rule, call),
            Verdict::Script(handling) => self.handle_script(hub, policy, handling, call),
            Verdict::Unlink(rule) => self.unlink(hub, &policy.rules, *rule, call),
            Verdict::ScanKeys(rule) => self.scan_keys(hub, policy, *rule, call),
            Verdict::ScopedFlush { scope, .. } => self.flush_scope(hub, call, scope),
        }
    }

    /// Runs a request that the rules have let through.
    fn execute(
        &mut self,
        hub: &mut Hub,
        policy: &Policy,
        call: Call<'_>,
        following: &[u8],
    ) -> Step {
        if let Some(step) = self.execute_with_own_passwords(hub, call) {
            return step;
        }
        if call.kind != Kind::Plain
            && hub.pool.topology.is_cluster()
            && let Some(step) = self.execute_on_cluster(hub, call)
        {
            return step;
        }
        match call.kind {
            Kind::Garbled => self.refuse(
                hub,
                call.kind,
                &encode::error("ERR unknown command: its name contains a NUL"),
            ),
            Kind::Http | Kind::Hijack => self.refuse_unsupported(hub, call, "through the proxy"),
            Kind::Quit => {
                self.answer(frame::OK);
                self.gait = Gait::Closing;
                Step::Taken
            }
            Kind::Reset => self.reset(hub, call),
            _ if self.session.transaction.is_some() => self.queue_in_transaction(hub, call),
            Kind::Plain if hub.cache.is_on => {
                self.read_through(hub, &policy.rules, call, following)
            }
            Kind::Plain | Kind::Revealing | Kind::Topology | Kind::Exec | Kind::Discard => {
                self.forward(hub, call)
            }
            Kind::Unknown => {
                self.report_stray_header(hub, call.request);
                hub.services.monitor.hint_unknown_command(&self.session.profile.login);
                let step = self.forward_alone(hub, call);
                self.blocking |= step == Step::Taken;
                step
            }
            Kind::Blocking => self.forward_blocking(hub, call),
            Kind::Wait => self.wait_for_replicas(hub, call),
            Kind::Multi => self.begin_transaction(hub, &policy.rules, call, following),
            Kind::Subscribe(channels) | Kind::Unsubscribe(channels) => {
                self.subscribe(hub, call, channels)
            }
            Kind::Auth | Kind::Hello | Kind::Select => self.change_profile(hub, call),
            Kind::Monitor if self.session.monitoring => Step::Taken,
            Kind::Watch | Kind::Monitor | Kind::Sticky => self.follow_alone(hub, call),
            Kind::ClientReply => self.set_reply_mode(hub, call),
            Kind::ClientTracking => self.set_tracking(hub, call),
            Kind::ClientList => self.list_clients(hub, call),
            Kind::ClientKill => self.kill_clients(hub, call),
            Kind::ClientUnblock => self.unblock_client(hub, call),
            Kind::Aside
            | Kind::Unwatch
            | Kind::ClientId
            | Kind::ClientGetName
            | Kind::ClientSetName
            | Kind::ClientSetInfo
            | Kind::ClientInfo
            | Kind::ClientTrackingInfo => self.follow(hub, call),
        }
    }

    /// Answers with an error instead of running the request.
    pub(super) fn refuse(&mut self, hub: &mut Hub, kind: Kind, error: &[u8]) -> Step {
        if self.session.transaction.is_some() {
            self.refuse_in_transaction(hub, kind, error);
        } else {
            if matches!(
                kind,
                Kind::Multi | Kind::Watch | Kind::Select | Kind::Auth | Kind::Hello | Kind::Reset
            ) {
                // What is pipelined behind it would run outside the transaction, or in the wrong place.
                self.start_failing(hub, error.to_vec());
            }
            self.answer(error);
        }
        Step::Taken
    }

    pub(super) fn refuse_discarded(&mut self, hub: &mut Hub, error: &[u8]) {
        self.note_reply_mode();
        let _ = self.refuse(hub, Kind::Plain, error);
    }

    pub(super) fn refuse_unsupported(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
        circumstance: &str,
    ) -> Step {
        let name = call.command.title();
        self.refuse(
            hub,
            call.kind,
            &encode::error(format!("NOPERM redfence: {name} is not supported {circumstance}.")),
        )
    }
}
