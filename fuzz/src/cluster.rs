//! A scratch Redis Cluster on loopback, whose slots move only as it is told.
//!
//! Gossip about slots that move hundreds of times a second would hand them back to old owners. So
//! each node's bus leads to a sink, and each is told of every move.

use std::net::TcpListener;
use std::{fs, io, thread};

use redfence::rewrite::cluster::SLOTS;
use tempfile::TempDir;

use crate::{Proxy, Redis, Reply, eventually};

pub struct Cluster {
    /// With a third of the slots each.
    pub nodes: [Redis; Self::NODES],
    pub ports: [u16; Self::NODES],
}

impl Cluster {
    pub const NODES: usize = 3;

    /// `users` are lines of redis.conf.
    pub fn start(users: &str) -> Self {
        let sink = start_sink();
        let reserved = [(); Self::NODES].map(|()| [listen(), listen()]);
        let [ports, buses] = [0, 1].map(|at| reserved.each_ref().map(|pair| port_of(&pair[at])));
        drop(reserved);
        let mut nodes = std::array::from_fn(|this| {
            let line = |node| {
                let role = if node == this { "myself,master" } else { "master" };
                let [first, end] = [node, node + 1].map(|it| it * usize::from(SLOTS) / Self::NODES);
                let (id, port, last) = (id(node), ports[node], end - 1);
                format!("{id} 127.0.0.1:{port}@{sink} {role} - 0 0 0 connected {first}-{last}\n")
            };
            let (folder, listing) = (TempDir::new().unwrap(), (0..Self::NODES).map(line));
            fs::write(folder.path().join("nodes.conf"), listing.collect::<String>()).unwrap();
            let settings = format!(
                "bind 127.0.0.1\nport {}\ncluster-enabled yes\ncluster-port {}\n\
                 cluster-node-timeout 1000000000\n{users}",
                ports[this], buses[this]
            );
            Redis::start_in(folder, &settings)
        });
        let is_up = |node: &mut Redis| {
            node.operator.call(&["CLUSTER", "INFO"]).text().contains("cluster_state:ok")
        };
        eventually("the cluster is up", || nodes.iter_mut().all(is_up));
        Self { nodes, ports }
    }

    pub fn proxy(&self, rules: &str) -> Proxy {
        let url = format!("redis://operator:operator@127.0.0.1:{}", self.ports[0]);
        Proxy::start_at(&url, &self.nodes[0], rules)
    }

    pub fn first_owner(slot: u16) -> usize {
        let starts = (1..Self::NODES).map(|node| node * usize::from(SLOTS) / Self::NODES);
        starts.filter(|&start| start <= slot.into()).count()
    }

    /// Starts moving a slot, with none of its keys moved yet.
    pub fn open_slot(&mut self, slot: u16, from: usize, to: usize) {
        self.set_slot(to, slot, "IMPORTING", from);
        self.set_slot(from, slot, "MIGRATING", to);
    }

    /// Sorted.
    pub fn keys(&mut self, node: usize, slot: u16) -> Vec<String> {
        self.call(node, &format!("CLUSTER GETKEYSINSLOT {slot} 100")).sorted()
    }

    pub fn move_key(&mut self, key: &str, from: usize, to: usize) {
        let reply = self.call(from, &format!("MIGRATE 127.0.0.1 {} {key} 0 20000", self.ports[to]));
        assert!(reply == "+OK\r\n" || reply == "+NOKEY\r\n", "{reply:?}");
    }

    /// Moves the rest of an open slot's keys, and hands the slot over.
    pub fn close_slot(&mut self, slot: u16, from: usize, to: usize) {
        while let Some(key) = self.keys(from, slot).pop() {
            self.move_key(&key, from, to);
        }
        for step in 0..Self::NODES {
            self.set_slot((to + step) % Self::NODES, slot, "NODE", to);
        }
    }

    fn set_slot(&mut self, node: usize, slot: u16, state: &str, other: usize) {
        let reply = self.call(node, &format!("CLUSTER SETSLOT {slot} {state} {}", id(other)));
        assert_eq!(reply, "+OK\r\n");
    }

    fn call(&mut self, node: usize, words: &str) -> Reply {
        self.nodes[node].operator.call(&words.split(' ').collect::<Vec<_>>())
    }
}

fn id(node: usize) -> String {
    format!("{:040}", node + 1)
}

fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn port_of(listener: &TcpListener) -> u16 {
    listener.local_addr().unwrap().port()
}

fn start_sink() -> u16 {
    let listener = listen();
    let port = port_of(&listener);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut stream, &mut io::sink()));
        }
    });
    port
}
