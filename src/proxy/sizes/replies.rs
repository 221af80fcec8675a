//! Replies that are over `reply_size`.

use super::sight::Urgency;
use crate::keyspace::LargeReply;
use crate::proxy::client::{Client, Gait};
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, Request};
use crate::rules::{Action, Measure};

impl Client {
    /// Judges a reply that is being passed on. Redis has done its work, so it stands. `place` counts
    /// from the first reply that is owed.
    #[cold]
    pub(in crate::proxy) fn note_large_reply(&mut self, hub: &mut Hub, place: usize, bytes: u64) {
        let policy = hub.policy.clone();
        let (rules, table) = (&policy.rules, policy.rules.table());
        let is_last = self.requests_behind(place) == Some(0);
        let traced = self.trace(&hub.journal, place, |request| request.to_owned());
        // A write behind it may already have shrunk the key.
        let is_telling = traced.is_some() && (is_last || !self.is_writing);
        let request = traced.unwrap_or_else(|| {
            let last = self.last_command.filter(|_| is_last && self.gait == Gait::Running);
            let command = last.and_then(|id| table.commands().get(id.index()));
            OwnedRequest::new(Vec::from_iter(command.unwrap_or(table.unknown()).name().split('|')))
        });
        let call = Call::new(rules, request.as_request());
        let (Call { command, request, .. }, caller) = (call, self.session.caller());
        let Some(allowance) = rules.allowance(Measure::Reply, command, request, &caller, hub.clock)
        else {
            return;
        };
        hub.hits.extend(allowance.hits(bytes, Action::Warn));
        self.record_hits(hub, rules, call);

        if bytes > allowance.most() && is_telling {
            let id = hub.sizes.growth.digest((caller.db, request.bytes()));
            hub.sizes.large.insert(id, LargeReply { bytes, memory: None, at: hub.now() });
            self.note_look(hub, call, Measure::Reply, Urgency::Always);
        }
    }
}

impl Hub {
    /// Tells all workers of a large reply, now that it is known what its keys take up.
    pub(super) fn share_large_reply(&mut self, db: u32, request: Request, memory: u64) {
        let id = self.sizes.growth.digest((db, request.bytes()));
        let Some(reply) = self.sizes.large.get(|| id) else { return };
        let reply = LargeReply { memory: Some(memory), ..reply };
        self.sizes.large.insert(id, reply);
        for worker in (0..self.workers.count()).filter(|&worker| worker != self.index) {
            self.workers.post(worker, move |worker| worker.hub.sizes.large.insert(id, reply));
        }
    }
}
