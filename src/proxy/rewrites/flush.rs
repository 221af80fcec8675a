//! FLUSHDB or FLUSHALL, narrowed to a key pattern.

use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{encode, frame};
use crate::upstream::{CallError, FlushError, flush_scope};

impl Client {
    /// The flush runs to its end even if the client leaves, as the real one would.
    pub(in crate::proxy) fn flush_scope(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
        scope: &[u8],
    ) -> Step {
        if !self.drain() {
            return Step::Waits;
        }
        if self.session.in_subscribed_mode() {
            return self.refuse_unsupported(hub, call, "while subscribed");
        }
        self.hold();
        let (upstream, ticket) = (hub.services.upstream.clone(), hub.ticket(self.key));
        let (profile, scope) = ((*self.session.profile).clone(), scope.to_vec());
        let all_dbs = call.command.name() == "flushall";
        hub.services.control.spawn(async move {
            let result = flush_scope(&upstream, &profile, &scope, all_dbs).await;
            ticket.resume(|client, hub| client.finish_flush(hub, result));
        });
        Step::Taken
    }

    fn finish_flush(&mut self, hub: &mut Hub, result: Result<(), FlushError>) {
        if hub.pool.topology.is_cluster() {
            self.router(hub).note_writes_elsewhere();
        } else {
            self.written.note_elsewhere();
        }
        match result {
            Ok(()) => {
                self.follow_writes(hub);
                self.answer(frame::OK)
            }
            Err(FlushError { cause: CallError::Refused(text), started: false }) => {
                self.answer(&encode::error(text))
            }
            Err(FlushError { cause: CallError::Refused(text), started: true }) => {
                self.answer(&encode::error(format!(
                    "{text} (redfence: the flush stopped part of the way)"
                )));
            }
            Err(FlushError { cause, started: false }) => {
                self.fail_for_outage(hub, &cause);
                self.or_fail(hub, Step::Waits);
            }
            Err(FlushError { started: true, .. }) => self.cut_off(hub),
        }
    }
}
