//! How a proxy that is stopping parts with its clients, each at a moment when that loses nothing.
//!
//! | Share of the grace period | What happens |
//! |---|---|
//! | 0 to `SPREAD` | The clients fall due, one by one. One that is due is closed when it falls silent |
//! | `PATIENCE` after it is due | One that never falls silent is closed behind a reply |
//! | `LAST_CALL` | The rest are treated as if they had finished sending |
//!
//! Only at the last call is a client closed that is blocked, in a transaction or in mid-request.

use std::ops::ControlFlow;
use std::time::Duration;

use super::client::{Client, Gait};
use super::hub::Hub;
use super::worker::Worker;

const SPREAD: f64 = 0.8;
const PATIENCE: f64 = 0.05;
/// Until here a new client is served: it may have nowhere else to go.
pub(super) const LAST_ENTRY: f64 = SPREAD + PATIENCE;
const LAST_CALL: f64 = 0.9;
/// Longer than the pause between a reply and the request that follows from it.
const SILENCE: Duration = Duration::from_millis(100);

pub(super) struct Leaving {
    due: f64,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Early,
    Due,
    Overdue,
    /// All has been sent. Closing a socket with input unread would reset it, and lose the end of that.
    Lingering,
}

impl Worker {
    /// Spreads the clients evenly, so that they do not all connect elsewhere at once.
    pub(super) fn plan_leaving(&mut self) {
        let count = self.clients.len() as f64;
        for (place, client) in self.clients.values_mut().enumerate() {
            let due = SPREAD * place as f64 / count;
            client.leaving = Some(Box::new(Leaving { due, stage: Stage::Early }));
        }
    }

    /// Moves the clients on to `progress`, a share of the grace period, and counts them.
    pub(super) fn see_off(&mut self, progress: f64) -> usize {
        for client in self.clients.values_mut() {
            let latecomer = || Box::new(Leaving { due: SPREAD, stage: Stage::Early });
            let leaving = client.leaving.get_or_insert_with(latecomer);
            if progress < leaving.due && leaving.stage == Stage::Early {
                continue;
            }
            if leaving.stage < Stage::Overdue {
                let is_overdue = progress >= leaving.due + PATIENCE;
                leaving.stage = if is_overdue { Stage::Overdue } else { Stage::Due };
            }
            if progress >= LAST_CALL {
                client.input.end();
                client.socket.take_for_hung_up();
            }
            client.schedule(&mut self.hub);
        }
        self.clients.len()
    }

    /// Takes the connections that are waiting, which closing the listener would reset.
    pub(super) fn stop_accepting(&mut self) {
        self.accept();
        self.acceptor = None;
    }
}

impl Client {
    /// Stands in for `flush`.
    #[cold]
    pub(super) fn flush_and_leave(&mut self, hub: &mut Hub) -> ControlFlow<()> {
        let stage = self.leaving.as_ref().map_or(Stage::Early, |leaving| leaving.stage);
        let is_silent = hub.now() - self.heard_at >= SILENCE;
        if stage == Stage::Lingering {
            return if is_silent { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        }
        let is_behind_reply = stage == Stage::Overdue && !self.socket.outbox.is_empty();
        let may_leave = stage >= Stage::Due && (is_silent || is_behind_reply) && self.is_at_rest();
        // The end of the stream then arrives with the reply, so a client that checks its
        // connection before it sends, as pools do, sends nothing in vain.
        if may_leave {
            self.socket.cork(true);
        }
        let is_over = self.flush(hub).is_break();
        if is_over || (may_leave && self.socket.outbox.is_empty() && !self.socket.has_input()) {
            if self.deaf || self.socket.finish_sending().is_err() {
                return ControlFlow::Break(());
            }
            self.cut_off(hub);
            self.leaving.iter_mut().for_each(|leaving| leaving.stage = Stage::Lingering);
        } else if may_leave {
            self.socket.cork(false);
        }
        ControlFlow::Continue(())
    }

    /// Whether it could do on a new connection whatever it does next.
    fn is_at_rest(&self) -> bool {
        self.gait == Gait::Running
            && self.owed.is_empty()
            && self.input.is_at_rest()
            && self.failing.is_none()
            && self.session.transaction.is_none()
            && !self.session.watching
    }
}
