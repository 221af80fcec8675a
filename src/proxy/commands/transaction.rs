//! MULTI to EXEC. Every command is queued by Redis itself, so its errors come when they would directly.
//!
//! A transaction that arrives whole goes down the shared link in one piece. Any other borrows a link.

use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::cluster::ROUTED;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::proxy::input::BURST_BYTES;
use crate::resp::{Lookahead, frame};
use crate::rules::Rules;
use crate::session::{Entry, Transaction, WIDEST_WINDOW};

/// A wrong number of arguments makes Redis abort the transaction at its EXEC.
const SPOIL: &[u8] = b"*1\r\n$4\r\nECHO\r\n";
/// And to EXEC itself, at once.
const ABORT: &[u8] = b"*2\r\n$4\r\nEXEC\r\n$0\r\n\r\n";

impl Client {
    pub(in crate::proxy) fn begin_transaction(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
    ) -> Step {
        if let Some(step) = self.prepare_transaction(hub, rules, call) {
            return step;
        }
        if self.own_link.is_some()
            || self.keeps_own_link
            || !self.is_whole_and_plain(hub, rules, call.following)
        {
            return self.follow_alone(hub, call);
        }
        let step = self.forward(hub, call);
        if step == Step::Taken {
            self.session.transaction =
                Some(Box::new(Transaction { shared: true, ..Transaction::default() }));
        }
        step
    }

    /// Whether `input` reaches an EXEC through commands that are harmless to a shared link, even
    /// if Redis refuses the MULTI and so runs them at once.
    fn is_whole_and_plain(&self, hub: &Hub, rules: &Rules, input: &[u8]) -> bool {
        let mut ahead = Lookahead::new(&input[..input.len().min(BURST_BYTES)], WIDEST_WINDOW);
        while let Some(request) = ahead.next_request() {
            let call = Call::new(rules, request);
            match call.kind {
                Kind::Exec => return true,
                Kind::Plain if !self.needs_preparing(hub, rules, call) => {}
                _ => break,
            }
        }
        false
    }

    pub(in crate::proxy) fn queue_in_transaction(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if let Some(step) = self.queue_ttls(hub, call) {
            return step;
        }
        match call.kind {
            Kind::Exec => self.exec(hub, call),
            Kind::Discard => self.follow_alone(hub, call),
            Kind::Auth | Kind::Hello | Kind::Select => self.queue_profile_change(hub, call),
            // These would put more or fewer frames in EXEC's reply than it announces, or need other workers.
            Kind::Subscribe(_)
            | Kind::Unsubscribe(_)
            | Kind::Monitor
            | Kind::ClientReply
            | Kind::ClientList
            | Kind::ClientKill
            | Kind::ClientUnblock => self.refuse_unsupported(hub, call, "inside MULTI"),
            Kind::ClientTracking if super::client_ids::redirect_target(call.request).is_some() => {
                self.refuse_unsupported(hub, call, "with REDIRECT inside MULTI")
            }
            Kind::Wait if !self.own_link_can_answer(call) => self.refuse_unsupported(
                hub,
                call,
                "inside MULTI, where it would miss earlier writes",
            ),
            Kind::Sticky
            | Kind::ClientTracking
            | Kind::ClientTrackingInfo
            | Kind::ClientId
            | Kind::ClientInfo
            | Kind::ClientGetName
            | Kind::ClientSetName
            | Kind::ClientSetInfo => self.queue_effect(hub, call),
            _ => self.forward(hub, call),
        }
    }

    fn exec(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if self.session.transaction.as_ref().is_some_and(|transaction| transaction.needs_reading())
        {
            let step = self.ask_alone(hub, call.request, |client, hub, reply| {
                let sequels = client.earned_sequels(reply);
                let answer = client.session.apply_exec(reply, hub.now());
                client.answer(&answer);
                client.take_user_seat(hub);
                client.send_sequels(hub, &sequels);
            });
            if step == Step::Taken {
                self.note_sent(hub, call);
            }
            return step;
        }
        // Whatever Redis answers, the transaction and its watches are over.
        let step = self.forward(hub, call);
        if step == Step::Taken {
            self.session.end_transaction();
        }
        step
    }

    /// Queues a command that the session must follow once it has run.
    fn queue_effect(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        let step = self.forward(hub, call);
        if let Some(transaction) = self.session.transaction.as_mut().filter(|_| step == Step::Taken)
        {
            transaction.effects.push((transaction.queued - 1, call.kind, call.request.to_owned()));
        }
        step
    }

    /// The rules must know the user and database of each command that is queued after this one.
    fn queue_profile_change(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        let (policy, request) = (hub.policy.clone(), call.request.to_owned());
        self.rehearse(hub, call, move |client, hub, reply| {
            let call = Call::new(&policy.rules, request.as_request());
            if call.kind != Kind::Select && frame::is_error(reply) {
                // HELLO might change the user and then fail, unseen. And since 7.2, Redis leaves a
                // failed login out of EXEC's reply, which then never ends.
                return client.refuse_in_transaction(hub, call.kind, reply);
            }
            // The copy leaves out the transaction, which may be long.
            let profile = client.session.effective_profile().clone();
            let mut transaction = client.session.transaction.take().unwrap_or_default();
            let mut after = client.session.clone();
            after.profile = profile;
            after.apply(call.kind, call.request, reply, hub.now());
            transaction.profile = Some(after.profile);
            client.session.transaction = Some(transaction);
            let step = client.queue_effect(hub, call);
            client.or_fail(hub, step);
        })
    }

    /// Has Redis abort the transaction, as it does when it refuses a command itself.
    pub(in crate::proxy) fn refuse_in_transaction(
        &mut self,
        hub: &mut Hub,
        kind: Kind,
        error: &[u8],
    ) {
        let link = if self.router.is_some() { ROUTED } else { self.own_link.unwrap_or(self.link) };
        if hub.pool.is_ending(link) {
            return self.cut_off(hub);
        }
        self.send(hub, link, if kind == Kind::Exec { ABORT } else { SPOIL }, Entry::Ignore(1));
        self.answer(error);
        if kind == Kind::Exec {
            self.session.end_transaction();
        }
    }
}
