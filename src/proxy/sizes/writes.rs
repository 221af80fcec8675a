//! What each write means for the sizes that the proxy goes by.

use super::Transaction;
use super::sight::Urgency;
use crate::command::Change;
use crate::keyspace::REPLACED;
use crate::proxy::client::Client;
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::rules::Measure;

impl Client {
    /// Notes a write that has just been sent. An ordinary SET gets no further than this.
    #[inline]
    pub(in crate::proxy) fn meter_write(&mut self, hub: &mut Hub, call: Call<'_>) {
        self.is_writing = true;
        if self.sizing.is_some() {
            self.outdate_readings(hub, call);
        }
        if let Some(change) = call.command.change() {
            self.note_change(hub, call, change);
        }
    }

    fn outdate_readings(&mut self, hub: &mut Hub, call: Call<'_>) {
        let Some(batch) = self.sizing.as_mut().map(|sizing| &mut sizing.batch) else { return };
        if !batch.readings.is_empty() {
            let is_unmetered = call.command.change().is_none();
            for key in call.keys() {
                *batch.written.entry(hub.sizes.growth.id(key)).or_default() |= is_unmetered;
            }
        }
    }

    #[inline(never)]
    fn note_change(&mut self, hub: &mut Hub, call: Call<'_>, change: Change) {
        let Call { command, request, .. } = call;
        let (rules, is_queued) = (&hub.policy.rules, self.session.transaction.is_some());
        let sampled = rules.floor(Measure::Grown, command).filter(|(_, is_weighed)| !is_weighed);
        if !rules.weighs_any() && sampled.is_none() || !is_queued && !change.may_enlarge() {
            return;
        }
        let key = command.enlarged_key(request).and_then(|at| request.arg(at));
        let key = key.map(|key| hub.sizes.growth.id(key));
        let amount = match change {
            Change::Add => command.added(request),
            Change::Anything => 1,
            _ => REPLACED,
        };
        let db = self.session.effective_profile().db;
        let sizing = self.sizing(hub);
        if key.is_some() || change == Change::Anything {
            sizing.underway.add(key, amount);
        }
        if is_queued {
            let transaction = &mut sizing.transaction;
            if transaction.db != db {
                *transaction = Transaction { db, ..Transaction::default() };
            }
            transaction.queued.note(command, request);
            if let Some(key) = key {
                *transaction.metered.entry(key).or_default() += amount;
            }
        }
        if let Some((floor, _)) = sampled {
            self.note_look(hub, call, Measure::Grown, Urgency::Sampled(floor));
        }
    }
}
