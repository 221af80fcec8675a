//! A cluster. None of its faults makes Redis itself lose a write that it has acknowledged.

use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::run::Run;
use super::servers::{DURABLE, Fault, Servers, kill};
use crate::support::{Cluster, Proxy, Redis, Reply, eventually};

pub struct Shards {
    cluster: Cluster,
    /// The nodes of the one shard that has a replica, its primary first.
    pair: [usize; 2],
}

impl Shards {
    pub fn start() -> Self {
        let by_hand = ["--cluster-replica-no-failover", "yes"];
        let mut cluster = Cluster::with_args(&[&DURABLE[..], &by_hand].concat());
        let pair = [0, cluster.add_replica(0)];
        Self { cluster, pair }
    }
}

impl Servers for Shards {
    fn nodes(&self) -> &[Redis] {
        &self.cluster.nodes
    }

    fn nodes_mut(&mut self) -> &mut [Redis] {
        &mut self.cluster.nodes
    }

    fn databases(&self) -> usize {
        1
    }

    fn owner(&self, slot: u16) -> usize {
        let map = slot_map(&self.nodes()[1]);
        let [.., port] = map.iter().find(|[_, last, _]| *last >= slot.into()).unwrap();
        self.nodes().iter().position(|node| i64::from(node.port()) == *port).unwrap()
    }

    fn own_faults(&self) -> &'static [Fault] {
        &[Fault::MoveSlot, Fault::MoveSlot, Fault::FailOver, Fault::TakeOver]
    }

    fn suffer(&mut self, fault: Fault, slot: u16, _: &Run, _: &Proxy, random: &mut Rng) {
        if fault == Fault::MoveSlot {
            let source = self.owner(slot);
            let others = [self.pair[0], 1, 2].into_iter().filter(|&node| node != source);
            let target = random.choice(others.collect::<Vec<_>>()).unwrap();
            self.cluster.open_slot(slot, source, target);
            thread::sleep(Duration::from_millis(random.u64(..200)));
            self.cluster.close_slot(slot, source, target);
        } else {
            promote(&mut self.cluster, self.pair, fault == Fault::TakeOver);
            self.pair.reverse();
        }
    }

    fn settle(&self) {
        let is_whole = |node: &Redis| node.call("CLUSTER INFO").text().contains("state:ok");
        eventually("the cluster has settled", || {
            agree(self.nodes().iter())
                && self.nodes().iter().all(is_whole)
                && self.nodes()[self.pair[1]].info("master_link_status") == "up"
        });
    }
}

/// By decree, since the nodes hold an election only once a minute.
fn promote(cluster: &mut Cluster, [old, new]: [usize; 2], old_dies: bool) {
    cluster.nodes[old].ok("CLIENT PAUSE 600000 WRITE");
    let offset = |node: usize| cluster.nodes[node].info_number("master_repl_offset");
    eventually("the replica has every write", || offset(new) == offset(old));
    if old_dies {
        kill(&mut cluster.nodes[old]);
    }
    cluster.nodes[new].ok("CLUSTER FAILOVER TAKEOVER");
    let survivors = [new, 1, 2].map(|node| &cluster.nodes[node]);
    eventually("the others have heard", || agree(survivors.into_iter()));
    let old = &mut cluster.nodes[old];
    if old_dies {
        old.restart();
    } else {
        eventually("the old primary has heard", || old.info("role") == "slave");
        old.ok("CLIENT UNPAUSE");
    }
}

fn agree<'a>(nodes: impl Iterator<Item = &'a Redis>) -> bool {
    let maps: Vec<_> = nodes.map(slot_map).collect();
    maps.iter().all(|map| *map == maps[0])
}

/// The first slot, last slot and primary's port of each range. Empty while the node loads.
fn slot_map(node: &Redis) -> Vec<[i64; 3]> {
    let reply = node.call("CLUSTER SLOTS");
    let ranges = if reply.is_error() { Vec::new() } else { reply.items() };
    let fields = ranges.iter().map(Reply::items);
    let mut map: Vec<_> =
        fields.map(|it| [it[0].int(), it[1].int(), it[2].items()[1].int()]).collect();
    map.sort();
    map
}
