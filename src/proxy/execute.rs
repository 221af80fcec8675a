//! Carrying out a verdict, and sending a request the way that its kind requires.

use std::rc::Rc;

use super::client::{Client, Gait};
use super::dispatch::{Call, Step};
use super::hub::{Hub, Policy};
use super::sizes::Load;
use crate::command::Kind;
use crate::resp::{encode, frame};
use crate::rules::Verdict;

impl Client {
    pub(super) fn carry_out_weighed(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        verdict: &Verdict,
        call: Call<'_>,
    ) -> Step {
        let run = |client: &mut Client, hub: &mut Hub| client.carry_out(hub, policy, verdict, call);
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
        self.weigh(hub, Load { rules: &policy.rules, call, pager }, run)
    }

    pub(super) fn carry_out(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        verdict: &Verdict,
        call: Call<'_>,
    ) -> Step {
        match verdict {
            Verdict::Pass | Verdict::Page(_) => self.execute(hub, policy, call),
            Verdict::Replace(request) => {
                self.execute(hub, policy, Call { request: request.as_request(), ..call })
            }
            Verdict::Refuse(refusal) => self.refuse(hub, call.kind, &refusal.reply()),
            Verdict::Expire(expiring) => self.expire(hub, policy, expiring, call),
            Verdict::Postpone(rule) => self.postpone(hub, &policy.rules, *rule, call),
            Verdict::Script(handling) => self.handle_script(hub, policy, handling, call),
            Verdict::Unlink(rule) => self.unlink(hub, &policy.rules, *rule, call),
            Verdict::ScanKeys(rule) => self.scan_keys(hub, policy, *rule, call),
            Verdict::ScopedFlush { scope, .. } => self.flush_scope(hub, call, scope),
        }
    }

    /// Runs a request that the rules have let through.
    fn execute(&mut self, hub: &mut Hub, policy: &Policy, call: Call<'_>) -> Step {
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
            Kind::Plain if hub.cache.is_on => self.read_through(hub, &policy.rules, call),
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
            Kind::Multi => self.begin_transaction(hub, &policy.rules, call),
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
