//! The sweep: five times a second, each worker looks over the clients that have been active or
//! have something unfinished, and the control thread holds the sum against the budget.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::net::{Buffer, SendQueues};
use crate::proxy::Services;
use crate::proxy::client::Client;
use crate::proxy::hub::Hub;
use crate::proxy::mailbox::{Ticket, Workers};
use crate::proxy::worker::Worker;
use crate::session::ClientKey;

const SWEEP: Duration = Duration::from_millis(200);
/// How many sockets a sweep asks the kernel about on suspicion alone, so that it stays short.
const LOOKS_PER_SWEEP: usize = 256;

#[derive(Default)]
pub(in crate::proxy) struct Watched {
    clients: Vec<ClientKey>,
    pub(in crate::proxy) sockets: SendQueues,
}

/// What one worker found.
struct Sweep {
    holders: Vec<Holder>,
    stalled: usize,
    links: usize,
}

/// A client that the proxy holds bytes for.
struct Holder {
    bytes: usize,
    is_stalled: bool,
    ticket: Ticket,
}

impl Client {
    /// Has the sweeps look at it until it is idle again.
    #[inline]
    pub(in crate::proxy) fn watch(&mut self, hub: &mut Hub) {
        if !std::mem::replace(&mut self.watched, true) {
            hub.watched.clients.push(self.key);
        }
    }

    fn is_quiet(&self, now: Instant) -> bool {
        now - self.heard_at >= SWEEP
    }

    fn needs_watching(&self, now: Instant) -> bool {
        !self.is_quiet(now)
            || self.has_unread()
            || self.unconfirmed().is_some()
            || !self.input.is_at_rest()
            || !(self.owed.is_empty() || self.blocking)
            || (self.router.is_some() && self.session.transaction.is_some())
            || !self.seat.has_greeted()
    }
}

impl Worker {
    fn sweep(&mut self, asked_at: Instant) -> Sweep {
        let (gathered, hub, now) = (self.gathered(), &mut self.hub, Instant::now());
        hub.hand_over_slow_log(now - asked_at);
        // Its client may have gone, or another may have sent a WAIT down it.
        hub.ready_links.extend(hub.paused_links.drain(..).map(|(_, link)| link));

        let mut sweep = Sweep { holders: Vec::new(), stalled: 0, links: hub.pool.links.len() };
        let (mut watched, mut suspects) = (std::mem::take(&mut hub.watched.clients), Vec::new());
        watched.retain(|&key| {
            let Some(client) = self.clients.get_mut(key) else { return false };
            client.check_time_limits(hub);
            if let Some(router) =
                client.router.as_mut().filter(|_| !client.socket.outbox.is_empty())
            {
                router.hurry();
                client.schedule(hub);
            }
            if client.has_unread() {
                client.check_uptake(hub);
            } else if client.is_quiet(now) {
                suspects.extend(client.unconfirmed().map(|bytes| (Reverse(bytes), key)));
            }
            let bytes = client.held() + gathered.get(&key).unwrap_or(&0);
            let is_stalled = client.is_stalled();
            sweep.stalled += usize::from(is_stalled);
            if bytes > 0 {
                sweep.holders.push(Holder { bytes, is_stalled, ticket: hub.ticket(key) });
            }
            client.watched = client.needs_watching(now);
            if let Some(router) = client.router.as_mut().filter(|_| !client.watched) {
                router.shrink();
            }
            client.watched
        });
        suspects.sort_unstable();
        for (_, key) in suspects.into_iter().take(LOOKS_PER_SWEEP) {
            self.clients[key].check_uptake(hub);
        }
        if watched.is_empty() {
            Buffer::release_spares();
        }
        give_back_memory();
        hub.watched.clients = watched;
        sweep
    }
}

/// The allocator returns what has been free for a while, but only when a thread calls on it.
fn give_back_memory() {
    mimalloc::collect(false);
}

impl Workers {
    pub(in crate::proxy) async fn keep_watch(self, services: Arc<Services>) {
        let (limits, clients) = (services.config.clients, &services.clients);
        loop {
            let asked_at = Instant::now();
            let sweeps = self.on_each(move |worker| worker.sweep(asked_at)).await;
            let links = sweeps.iter().map(|sweep| sweep.links).sum();
            clients.sources().tend(asked_at, super::seat::room_for_clients(links));
            let stalled = sweeps.iter().map(|sweep| sweep.stalled).sum();

            let mut holders: Vec<_> = sweeps.into_iter().flat_map(|sweep| sweep.holders).collect();
            let mut held = holders.iter().map(|holder| holder.bytes).sum();
            clients.set_gauges(stalled, held);
            if held > limits.total_buffer {
                holders.sort_unstable_by_key(|holder| (holder.is_stalled, holder.bytes));
            }
            while let Some(worst) = holders.pop_if(|_| held > limits.total_buffer) {
                held -= worst.bytes;
                worst
                    .ticket
                    .run(|client, hub| client.close_over_budget(hub, "clients.total_buffer"));
            }
            give_back_memory();
            tokio::time::sleep(SWEEP).await;
        }
    }
}
