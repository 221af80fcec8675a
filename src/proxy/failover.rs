//! What a worker does when the nodes change.
//!
//! A node that has left the topology gets no further request. It has a moment to answer those
//! that it already has, so that an orderly failover closes no client that Redis kept nothing for.

use std::sync::Arc;

use super::worker::Worker;
use crate::upstream::{LinkError, Topology};

impl Worker {
    pub(super) fn set_topology(&mut self, topology: Arc<Topology>) {
        for client in self.clients.values_mut() {
            client.follow_topology(&mut self.hub, &topology);
        }
        for key in self.hub.pool.set_topology(topology, self.hub.clock.monotonic) {
            self.fail_link(key, &LinkError::Departed);
        }
        self.hub.cache.uncover();
        self.tend_cache();
    }
}
