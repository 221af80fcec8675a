//! Clients that need a link of their own while the pool may open no more. They wait in order.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::client::{Client, Gait};
use super::hub::Hub;
use super::worker::Worker;
use crate::resp::encode;
use crate::session::ClientKey;

const NO_LINK: &str = "LOADING redfence: all links to Redis are in use. The command was not sent.";
/// How often a client of a cluster, which may need links to several nodes at once, tries again.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Each client, and since when it has waited.
pub(super) type LinkQueue = VecDeque<(ClientKey, Instant)>;

impl Client {
    /// Holds the client. The request in hand is dispatched again when it has a link, or is to fail.
    pub(super) fn wait_for_link(&mut self, hub: &mut Hub) {
        hub.services.upstream.metrics().link_waits.inc();
        hub.link_queue.push_back((self.key, hub.now()));
        self.hold();
    }

    /// Ends a wait that has just begun, for a request that cannot be dispatched again.
    pub(super) fn leave_link_queue(&mut self, hub: &mut Hub) {
        if hub.link_queue.pop_back_if(|(client, _)| *client == self.key).is_some() {
            self.resume(hub, Client::go_without_link);
        }
    }

    fn go_without_link(&mut self, hub: &mut Hub) {
        let error = hub.give_up_waiting();
        self.start_failing(hub, error);
    }
}

impl Hub {
    /// Has a router served again soon, or gives it its error. `since` is where it keeps the wait's start.
    pub(super) fn retry_for_link(
        &mut self,
        client: ClientKey,
        since: &mut Option<Instant>,
    ) -> Option<Vec<u8>> {
        self.services.upstream.metrics().link_waits.inc_by(since.is_none().into());
        if self.now() - *since.get_or_insert(self.now()) < self.pool.limits.wait {
            self.after(RETRY_INTERVAL, client, |_, _| {});
            return None;
        }
        *since = None;
        Some(self.give_up_waiting())
    }

    fn give_up_waiting(&self) -> Vec<u8> {
        self.services.upstream.metrics().link_wait_timeouts.inc();
        encode::error(NO_LINK)
    }
}

impl Worker {
    /// Runs in each turn while anyone waits, and ticks see to it that there are turns.
    #[cold]
    pub(super) fn serve_link_queue(&mut self) {
        let hub = &mut self.hub;
        while let Some(&(key, since)) = hub.link_queue.front() {
            let client = self.clients.get_mut(key).filter(|client| client.gait == Gait::Preparing);
            let has_link = hub.pool.can_lend(hub.pool.topology.home(), hub.now());
            if client.is_some() && !has_link && hub.now() - since < hub.pool.limits.wait {
                return;
            }
            hub.link_queue.pop_front();
            match client {
                // For one that has left, a blocking command would take an element that nobody receives.
                Some(client) if has_link && !client.socket.has_hung_up() => {
                    client.resume(hub, |client, hub| _ = client.private_link(hub));
                }
                Some(client) => client.resume(hub, Client::go_without_link),
                None => {}
            }
        }
    }
}
