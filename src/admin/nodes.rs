//! `/api/nodes`: each primary, followed by its replicas.

use axum::Json;
use axum::extract::State;
use indexmap::IndexMap;
use serde::Serialize;

use super::Admin;
use crate::rewrite::cluster::SLOTS;
use crate::upstream::{Node, Topology};

#[derive(Serialize)]
pub(super) struct Answer {
    nodes: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    address: String,
    role: &'static str,
    replica_of: Option<String>,
    /// The first and the last of each range that is routed to it. Empty outside a cluster.
    slots: Vec<[u16; 2]>,
    up: bool,
    memory_used: Option<u64>,
    memory_limit: Option<u64>,
    full_in_seconds: Option<f64>,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    let (topology, metrics) =
        (admin.services.upstream.topology(), admin.services.metrics.snapshot());
    let row = |node: &Node, primary: Option<&Node>, slots| {
        let up = if node == topology.home() {
            admin.services.monitor.is_up()
        } else {
            // Without traffic nothing else would find out. The next answer has the result.
            node.check();
            !node.is_down()
        };
        let address = node.to_string();
        let gauge = |name| metrics.sum(name, &[("node", &address)]);
        Row {
            role: if primary.is_some() { "replica" } else { "primary" },
            replica_of: primary.map(Node::to_string),
            slots,
            up,
            memory_used: gauge("upstream_memory_used_bytes").map(|bytes| bytes as u64),
            memory_limit: gauge("upstream_memory_max_bytes")
                .map(|bytes| bytes as u64)
                .filter(|&bytes| bytes > 0),
            full_in_seconds: gauge("upstream_memory_full_in_seconds"),
            address,
        }
    };
    let mut nodes = Vec::new();
    for (primary, slots) in slots_by_primary(&topology) {
        let replicas = slots.first().map_or(&[][..], |&[first, _]| topology.replicas(first));
        nodes.push(row(primary, None, slots));
        nodes.extend(replicas.iter().map(|replica| row(replica, Some(primary), Vec::new())));
    }
    Json(Answer { nodes })
}

fn slots_by_primary(topology: &Topology) -> IndexMap<&Node, Vec<[u16; 2]>> {
    let mut all: IndexMap<_, Vec<[u16; 2]>> =
        topology.primaries().iter().map(|primary| (primary, Vec::new())).collect();
    for slot in (0..SLOTS).filter(|_| topology.is_cluster()) {
        let ranges = all.entry(topology.owner(slot)).or_default();
        match ranges.last_mut() {
            Some([_, last]) if *last + 1 == slot => *last = slot,
            _ => ranges.push([slot, slot]),
        }
    }
    all
}
