//! The faults. None makes Redis itself lose a write that it has acknowledged.

use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::journal::TAGS;
use crate::support::{Cluster, Redis, Reply, eventually, slot_of};

/// Redis appends to the file before it replies, so a killed process has lost nothing.
const DURABLE: [&str; 6] =
    ["--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "16mb"];

#[derive(Clone, Copy)]
pub enum Fault {
    Kill,
    Freeze,
    CutLinks,
    MoveSlot,
    /// The primary hands over in good order.
    FailOver,
    /// The primary dies, and comes back as a replica.
    TakeOver,
}

pub enum Servers {
    Single(Redis),
    /// The nodes of the one shard that has a replica, its primary first.
    Cluster(Cluster, [usize; 2]),
}

impl Servers {
    pub fn single() -> Self {
        Self::Single(Redis::with_args(&DURABLE))
    }

    pub fn cluster() -> Self {
        let by_hand = ["--cluster-replica-no-failover", "yes"];
        let mut cluster = Cluster::with_args(&[&DURABLE[..], &by_hand].concat());
        let replica = cluster.add_replica(0);
        Self::Cluster(cluster, [0, replica])
    }

    pub fn nodes(&self) -> &[Redis] {
        match self {
            Self::Single(redis) => std::slice::from_ref(redis),
            Self::Cluster(cluster, _) => &cluster.nodes,
        }
    }

    pub fn databases(&self) -> usize {
        if self.nodes().len() == 1 { 3 } else { 1 }
    }

    pub fn faults(&self) -> Vec<Fault> {
        use Fault::*;
        match self {
            Self::Single(_) => [Kill, Freeze, CutLinks, CutLinks].repeat(3),
            Self::Cluster(..) => {
                vec![Kill, Freeze, CutLinks, CutLinks, MoveSlot, MoveSlot, FailOver, TakeOver]
            }
        }
    }

    pub fn suffer(&mut self, fault: Fault, random: &mut Rng) {
        let slot = slot_of(random.usize(..TAGS).to_string().as_bytes());
        let (victim, outage) = (self.owner(slot), Duration::from_millis(random.u64(..200)));
        let redis = match self {
            Self::Single(redis) => redis,
            Self::Cluster(cluster, _) => &mut cluster.nodes[victim],
        };
        match fault {
            Fault::Kill => {
                kill(redis);
                thread::sleep(outage);
                redis.restart();
            }
            Fault::Freeze => {
                redis.freeze();
                thread::sleep(outage);
                redis.thaw();
            }
            Fault::CutLinks => {
                redis.client().pipeline(&["CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"]);
            }
            _ => {}
        }
        let Self::Cluster(cluster, shard) = self else { return };
        match fault {
            Fault::MoveSlot => {
                let others = [shard[0], 1, 2].into_iter().filter(|&node| node != victim);
                let target = random.choice(others.collect::<Vec<_>>()).unwrap();
                cluster.open_slot(slot, victim, target);
                thread::sleep(outage);
                cluster.close_slot(slot, victim, target);
            }
            Fault::FailOver | Fault::TakeOver => {
                promote(cluster, *shard, matches!(fault, Fault::TakeOver));
                shard.reverse();
            }
            _ => {}
        }
        let replica = &cluster.nodes[shard[1]];
        eventually("the cluster has settled", || {
            agree(cluster.nodes.iter())
                && cluster
                    .nodes
                    .iter()
                    .all(|it| it.call("CLUSTER INFO").text().contains("state:ok"))
                && replica.info("master_link_status") == "up"
        });
    }

    fn owner(&self, slot: u16) -> usize {
        let Self::Cluster(cluster, _) = self else { return 0 };
        let map = slot_map(&cluster.nodes[1]);
        let [.., port] = map.iter().find(|[_, last, _]| *last >= slot.into()).unwrap();
        cluster.nodes.iter().position(|node| i64::from(node.port()) == *port).unwrap()
    }

    /// Reads a list in a database, past the proxy.
    pub fn reader(&self) -> impl FnMut(usize, &str) -> Vec<Reply> {
        |db, key| {
            let mut client = self.nodes()[self.owner(slot_of(key.as_bytes()))].client();
            client.pipeline(&[format!("SELECT {db}"), format!("LRANGE {key} 0 -1")])[1].items()
        }
    }

    /// How many connections are blocked, subscribed, in a transaction or named after a client.
    pub fn stateful_connections(&self) -> usize {
        let signs = ["flags=b", "flags=P", "flags=x", "flags=d", "name=actor"];
        let list: String =
            self.nodes().iter().map(|node| node.call("CLIENT LIST").text()).collect();
        list.lines().filter(|line| signs.iter().any(|sign| line.contains(sign))).count()
    }
}

fn kill(redis: &mut Redis) {
    // A node that has been a replica has no whole file until it has written one.
    let is_writing = |field| redis.info_number(field) == 1;
    eventually("its file is whole", || {
        !is_writing("aof_rewrite_scheduled") && !is_writing("aof_rewrite_in_progress")
    });
    redis.stop();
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
