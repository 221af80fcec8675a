//! Clients that need a link of their own while the pool may open no more. They wait in order.

use std::collections::VecDeque;
use std::time::Instant;

use super::client::{Client, Gait};
use super::hub::Hub;
use super::worker::Worker;
use crate::resp::encode;
use crate::session::ClientKey;
use crate::upstream::Node;

const NO_LINK: &str = "LOADING redfence: all links to Redis are in use. The command was not sent.";

/// Those who have waited longest come first.
pub(super) type LinkQueue = VecDeque<Waiter>;

pub(super) struct Waiter {
    client: ClientKey,
    since: Instant,
    /// In a cluster, the node that its router needs a link to.
    node: Option<Node>,
}

impl Client {
    /// Holds the client. The request in hand is dispatched again when it has a link, or is to fail.
    pub(super) fn wait_for_link(&mut self, hub: &mut Hub) {
        hub.services.upstream.metrics().link_waits.inc();
        hub.link_queue.push_back(Waiter { client: self.key, since: hub.now(), node: None });
        self.hold();
    }

    /// Ends a wait that has just begun, for a request that cannot be dispatched again.
    pub(super) fn leave_link_queue(&mut self, hub: &mut Hub) {
        if hub
            .link_queue
            .pop_back_if(|waiter| waiter.client == self.key && waiter.node.is_none())
            .is_some()
        {
            self.resume(hub, Client::go_without_link);
        }
    }

    fn is_waiting_as(&self, waiter: &Waiter) -> bool {
        match waiter.node {
            Some(_) => self.router.as_ref().is_some_and(|router| router.waits_for_link()),
            None => self.gait == Gait::Preparing,
        }
    }

    fn go_without_link(&mut self, hub: &mut Hub) {
        let error = hub.give_up_waiting();
        self.start_failing(hub, error);
    }
}

impl Hub {
    /// Has a router run again in its turn, or gives it its error. `since` is where it keeps the wait's start.
    pub(super) fn queue_router(
        &mut self,
        client: ClientKey,
        node: &Node,
        since: &mut Option<Instant>,
    ) -> Option<Vec<u8>> {
        self.services.upstream.metrics().link_waits.inc_by(since.is_none().into());
        let began = *since.get_or_insert(self.now());
        if self.now() - began >= self.pool.limits.wait {
            *since = None;
            return Some(self.give_up_waiting());
        }
        // It tries again whenever it is served, and keeps its place.
        let place = self.link_queue.partition_point(|waiter| waiter.since <= began);
        let mut peers = self.link_queue.range(..place).rev().take_while(|it| it.since == began);
        if !peers.any(|waiter| waiter.client == client) {
            self.link_queue
                .insert(place, Waiter { client, since: began, node: Some(node.clone()) });
        }
        None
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
        let (mut place, mut full) = (0, Vec::new());
        while let Some(waiter) = hub.link_queue.get(place) {
            let client = self.clients.get_mut(waiter.client).filter(|it| it.is_waiting_as(waiter));
            let (node, is_routed) = (waiter.node.as_ref(), waiter.node.is_some());
            let has_link = hub.pool.can_lend(node.unwrap_or(hub.pool.topology.home()), hub.now());
            if client.is_some() && !has_link && hub.now() - waiter.since < hub.pool.limits.wait {
                // Those behind it can be served only by other nodes.
                full.extend(node.cloned());
                let is_elsewhere =
                    |it: &Waiter| it.node.as_ref().is_some_and(|it| !full.contains(it));
                let Some(gap) = hub.link_queue.range(place..).position(is_elsewhere) else {
                    return;
                };
                place += gap;
                continue;
            }
            hub.link_queue.remove(place);
            match client {
                Some(client) if is_routed => {
                    client.run_router(hub);
                    client.schedule(hub);
                }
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
