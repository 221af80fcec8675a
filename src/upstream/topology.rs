//! Which nodes hold the data.

use std::ops::RangeInclusive;

use crc::{CRC_64_XZ, Crc};

use super::Node;
use crate::rewrite::cluster::SLOTS;

#[derive(Clone, PartialEq)]
pub struct Topology {
    /// Never empty. In a cluster, in the order of their first slots.
    primaries: Vec<Node>,
    home: usize,
    cluster: Option<Cluster>,
}

#[derive(Clone, PartialEq)]
struct Cluster {
    /// The first slot of each run with one owner, and its place in `primaries`. A slot that nobody
    /// serves has the first, which says so. A table of all slots would not stay in the CPU's cache.
    runs: Vec<(u16, u16)>,
    /// For each primary.
    replicas: Vec<Vec<Node>>,
    /// Primaries that a redirect named, but that own no slot yet.
    newcomers: Vec<Node>,
    fingerprint: u64,
}

/// A range of slots, and the nodes that have it.
pub struct Shard {
    pub slots: RangeInclusive<u16>,
    pub primary: Node,
    pub replicas: Vec<Node>,
}

impl Topology {
    pub fn single(primary: Node) -> Self {
        Self { primaries: vec![primary], home: 0, cluster: None }
    }

    /// `home` is the node that told of `shards`, and stands in for them if there are none.
    pub fn cluster(mut shards: Vec<Shard>, home: &Node, mut newcomers: Vec<Node>) -> Self {
        shards.sort_by_key(|shard| *shard.slots.start());
        let (mut primaries, mut replicas, mut owners) =
            (Vec::new(), Vec::new(), vec![0; SLOTS.into()]);
        let mut description = String::new();
        for shard in shards {
            description += &format!("{:?} {} ", shard.slots, shard.primary);
            let place = primaries
                .iter()
                .position(|primary| *primary == shard.primary)
                .unwrap_or_else(|| {
                    primaries.push(shard.primary);
                    replicas.push(shard.replicas);
                    primaries.len() - 1
                });
            shard
                .slots
                .filter(|&slot| slot < SLOTS)
                .for_each(|slot| owners[usize::from(slot)] = place as u16);
        }
        if primaries.is_empty() {
            primaries.push(home.clone());
            replicas.push(Vec::new());
        }
        newcomers.retain(|node| !primaries.contains(node));
        let mut runs: Vec<_> = (0..).zip(owners).collect();
        runs.dedup_by_key(|(_, owner)| *owner);
        runs.shrink_to_fit();
        let cluster = Cluster {
            runs,
            replicas,
            newcomers,
            fingerprint: Crc::<u64>::new(&CRC_64_XZ).checksum(description.as_bytes()),
        };
        let home = primaries.iter().position(|primary| primary == home).unwrap_or_default();
        Self { primaries, home, cluster: Some(cluster) }
    }

    #[inline]
    pub fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Each holds a part of the keys. What concerns all keys must visit them all.
    pub fn primaries(&self) -> &[Node] {
        &self.primaries
    }

    /// The node for what any node can answer.
    pub fn home(&self) -> &Node {
        &self.primaries[self.home]
    }

    #[inline]
    pub fn owner(&self, slot: u16) -> &Node {
        &self.primaries[self.place(slot)]
    }

    pub fn replicas(&self, slot: u16) -> &[Node] {
        self.cluster.as_ref().map_or(&[], |cluster| &cluster.replicas[self.place(slot)])
    }

    /// The primary at an address, whether or not it owns a slot.
    pub fn primary_at(&self, host: &str, port: u16) -> Option<&Node> {
        let newcomers = self.cluster.iter().flat_map(|cluster| &cluster.newcomers);
        self.primaries
            .iter()
            .chain(newcomers)
            .find(|node| node.host() == host && node.port() == port)
    }

    pub fn all_replicas(&self) -> impl Iterator<Item = &Node> {
        self.cluster.iter().flat_map(|cluster| cluster.replicas.iter().flatten())
    }

    pub fn contains(&self, node: &Node) -> bool {
        self.primary_at(node.host(), node.port()) == Some(node)
            || self.all_replicas().any(|replica| replica == node)
    }

    /// Changes with the slot map, and is the same on every proxy that sees the same one.
    pub fn fingerprint(&self) -> u64 {
        self.cluster.as_ref().map_or(0, |cluster| cluster.fingerprint)
    }

    #[inline]
    fn place(&self, slot: u16) -> usize {
        let Some(Cluster { runs, .. }) = &self.cluster else { return 0 };
        runs[runs.partition_point(|&(first, _)| first <= slot) - 1].1.into()
    }
}
