//! Inside a client's own transaction. The proxy's commands are queued last, so that an EXPIRE of
//! the client's comes first, and are left out of EXEC's reply.

use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, frame};
use crate::rewrite::Dialect;
use crate::rules::{Action, Concern, Expiring, Location};
use crate::session::{Entry, OwedTtl, Sequel};

impl Client {
    pub(super) fn queue_expiring(
        &mut self,
        hub: &mut Hub,
        expiring: &Expiring,
        call: Call<'_>,
        dialect: Dialect,
    ) -> Step {
        if self.forward_alone(hub, call) == Step::Waits {
            return Step::Waits;
        }
        for duty in &expiring.duties {
            let millis = self.ttl_for(duty.need, call);
            let is_at_stake = self.is_at_stake(call, duty.key, duty.cap);
            let key = self.locate(call, duty.key);
            let transaction = self.session.transaction.get_or_insert_default();
            if let Some(millis) = millis.filter(|_| is_at_stake) {
                let (place, success) = (transaction.queued - 1, call.command.success(call.request));
                let requests = dialect.expire(&key.1, millis, duty.cap).collect();
                transaction.sequels.push(Sequel { place, success, requests });
            } else {
                let rule = hub.policy.rules.name(duty.rule).to_owned();
                let cap = duty.cap.or(transaction.ttls.get(&key).and_then(|owed| owed.cap));
                transaction.ttls.insert(key, OwedTtl { rule, millis, cap, dialect });
            }
        }
        Step::Taken
    }

    /// Notes a TTL that the client gives, for the writes around it that require one.
    pub(super) fn note_ttl_given(&mut self, key: Location, millis: i64) {
        if let Some(transaction) = &mut self.session.transaction {
            transaction.ttls.entry(key.clone()).and_modify(|owed| owed.millis = Some(millis));
        } else if self.upkeep.is_none() {
            return;
        }
        self.upkeep().expiries.ttls.insert(key, Ok(millis));
    }

    /// Queues the TTLs that are owed, before the transaction ends or changes its database or user.
    /// Returns a step if `call` has been dealt with, or must wait.
    pub(in crate::proxy) fn queue_ttls(&mut self, hub: &mut Hub, call: Call<'_>) -> Option<Step> {
        let transaction = self.session.transaction.as_mut()?;
        match call.kind {
            // They would be sent to another database, or as another user.
            Kind::Select | Kind::Auth | Kind::Hello => transaction.sequels.clear(),
            Kind::Exec => {}
            _ => return None,
        }
        if transaction.ttls.is_empty() {
            return None;
        }
        let Some(link) = self.private_link(hub) else { return Some(Step::Waits) };
        let ttls = std::mem::take(&mut self.session.transaction.as_mut()?.ttls);

        let policy = hub.policy.clone();
        let rules = &policy.rules;
        // A reload may have removed the rule since.
        let mut lacking = ttls.values().filter(|owed| owed.millis.is_none());
        if let Some(rule) =
            lacking.find_map(|owed| rules.ids().find(|&id| rules.name(id) == owed.rule))
        {
            self.record_outcome(hub, rules, call, (rule, Action::Deny, Concern::Ttl));
            return Some(self.refuse(
                hub,
                call.kind,
                &rules.missing_ttl(rule, call.command).reply(),
            ));
        }
        for ((_, key), owed) in &ttls {
            for request in
                owed.millis.into_iter().flat_map(|it| owed.dialect.expire(key, it, owed.cap))
            {
                self.send(hub, link, request.bytes(), Entry::Ignore(1));
                self.session.transaction.as_mut()?.count_hidden();
            }
        }
        None
    }

    /// The requests that are due now that EXEC has given `reply`.
    pub(in crate::proxy) fn earned_sequels(&mut self, reply: &[u8]) -> Vec<OwnedRequest> {
        let sequels = self.session.transaction.as_mut().map(|it| std::mem::take(&mut it.sequels));
        let elements = frame::elements(reply);
        let replies: Vec<_> = elements.filter(|element| !frame::is_push(element)).collect();
        let is_earned =
            |it: &Sequel| replies.get(it.place).is_some_and(|reply| it.success.is_shown_by(reply));
        sequels.into_iter().flatten().filter(is_earned).flat_map(|it| it.requests).collect()
    }

    /// Sends requests of the proxy's own behind the one that has just been sent or answered.
    pub(in crate::proxy) fn send_sequels(&mut self, hub: &mut Hub, requests: &[OwnedRequest]) {
        if !hub.pool.is_ending(self.link) {
            requests.iter().for_each(|it| self.send(hub, self.link, it.bytes(), Entry::Ignore(1)));
        }
    }
}
