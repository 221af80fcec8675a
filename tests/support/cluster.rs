//! A scratch Redis Cluster.

use std::ops::Range;

use super::{Port, Redis, eventually};

pub use redis_protocol::redis_keyslot as slot_of;

const SLOTS: usize = 16_384;
/// How far above its port a node has its bus. Redis 6.2 has no setting for it.
const BUS_DISTANCE: u16 = 10_000;

pub struct Cluster {
    /// The three primaries first, with a third of the slots each.
    pub nodes: Vec<Redis>,
    bus_ports: Vec<Port>,
    args: Vec<String>,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with_args(&[])
    }

    pub fn with_args(args: &[&str]) -> Self {
        let args = args.iter().map(|arg| arg.to_string()).collect();
        let mut cluster = Self { nodes: Vec::new(), bus_ports: Vec::new(), args };
        for index in 0..3 {
            let (node, slots) = (cluster.spawn(), slots_of(index));
            node.ok(format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            let slots: String = slots.map(|slot| format!(" {slot}")).collect();
            node.ok(format!("CLUSTER ADDSLOTS{slots}"));
        }
        cluster.meet();
        cluster
    }

    /// Adds a node that owns no slot, and returns its index.
    pub fn add_node(&mut self) -> usize {
        self.spawn();
        self.meet();
        self.nodes.len() - 1
    }

    pub fn add_replica(&mut self, primary: usize) -> usize {
        let replica = self.add_node();
        self.nodes[replica].ok(["CLUSTER", "REPLICATE", &self.id(primary)]);
        let mut writer = self.nodes[primary].client();
        eventually("the replica is in step, and listed", || {
            writer.call(["SET", &key_in(primary, "probe"), "", "PX", "1"]);
            let is_listed = |node: &Redis| {
                format!("{:?}", node.call("CLUSTER SLOTS")).contains(&self.id(replica))
            };
            writer.call("WAIT 1 20").int() == 1 && self.nodes.iter().all(is_listed)
        });
        replica
    }

    pub fn id(&self, index: usize) -> String {
        self.nodes[index].call("CLUSTER MYID").text()
    }

    /// Starts moving a slot, with none of its keys moved yet.
    pub fn open_slot(&self, slot: u16, from: usize, to: usize) {
        self.nodes[to].ok(format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        self.nodes[from].ok(format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
    }

    pub fn move_key(&self, key: &str, from: usize, to: usize) {
        let port = self.nodes[to].port().to_string();
        let reply = self.nodes[from].call(["MIGRATE", "127.0.0.1", &port, key, "0", "30000"]);
        // A client may have deleted it meanwhile.
        assert!(reply == "+OK\r\n" || reply == "+NOKEY\r\n", "{reply:?}");
    }

    /// Moves the rest of an open slot's keys, one by one, and hands the slot over.
    pub fn close_slot(&self, slot: u16, from: usize, to: usize) {
        while let Some(key) =
            self.nodes[from].call(format!("CLUSTER GETKEYSINSLOT {slot} 1")).items().first()
        {
            self.move_key(&key.text(), from, to);
        }
        for index in [to, from] {
            self.nodes[index].ok(format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
    }

    fn spawn(&mut self) -> &Redis {
        let (port, bus) = Port::reserve_pair(BUS_DISTANCE);
        self.bus_ports.push(bus);
        let mut args = vec!["--cluster-enabled", "yes", "--cluster-require-full-coverage", "no"];
        args.extend(self.args.iter().map(String::as_str));
        self.nodes.push_mut(Redis::on(port, &args))
    }

    /// Introduces every pair, which is quicker than gossip.
    fn meet(&self) {
        for (index, node) in self.nodes.iter().enumerate() {
            for other in &self.nodes[..index] {
                node.ok(format!("CLUSTER MEET 127.0.0.1 {}", other.port()));
            }
        }
        let has_settled = |node: &Redis| {
            let (info, nodes) =
                (node.call("CLUSTER INFO").text(), node.call("CLUSTER NODES").text());
            let is_whole =
                info.contains("cluster_state:ok") && info.contains("cluster_slots_assigned:16384");
            is_whole && nodes.lines().count() == self.nodes.len() && !nodes.contains("handshake")
        };
        eventually("the cluster has formed", || self.nodes.iter().all(has_settled));
    }
}

fn slots_of(primary: usize) -> Range<usize> {
    primary * SLOTS / 3..(primary + 1) * SLOTS / 3
}

/// A key that starts out on this primary. Keys of one primary share a slot.
pub fn key_in(primary: usize, name: &str) -> String {
    let mut keys = (0..).map(|tag| format!("{{{tag}}}{name}"));
    keys.find(|key| slots_of(primary).contains(&slot_of(key.as_bytes()).into())).unwrap()
}
