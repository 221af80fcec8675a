//! A primary, its replica and three sentinels.
//!
//! Nothing holds writes back for a failover, so Redis loses some that it has acknowledged. Before
//! the old primary follows the new one, what it alone has is put on record.

use fastrand::Rng;

use super::journal::{LISTS, Tail, Tails, key};
use super::run::Run;
use super::servers::{DURABLE, Fault, Servers, kill};
use crate::support::{Client, Port, Proxy, Redis, Reply, Sentinel, eventually};

pub struct Watched {
    nodes: [Redis; 2],
    primary: usize,
    sentinels: [Sentinel; 3],
    /// A replica of this port takes no writes, and keeps its data. Each node starts as one.
    nowhere: Port,
    lost: Tails,
}

impl Watched {
    pub fn start() -> Self {
        let nowhere = Port::reserve();
        let port = nowhere.addr().port().to_string();
        let args = [&DURABLE[..], &["--replicaof", "127.0.0.1", &port]].concat();
        let nodes = [(); 2].map(|()| Redis::with_args(&args));
        nodes[0].ok("REPLICAOF NO ONE");
        follow(&nodes[1], nodes[0].port());
        eventually("the replica is in step", || nodes[1].info("master_link_status") == "up");
        let sentinels = [(); 3].map(|()| Sentinel::watch(&nodes[0], ""));
        let watched = Self { nodes, primary: 0, sentinels, nowhere, lost: Tails::new() };
        watched.sentinels.iter().for_each(steady);
        watched
    }

    fn fail_over(&mut self, old_dies: bool, leader: usize, run: &Run, proxy: &Proxy) {
        let (old, new, leader) = (self.primary, 1 - self.primary, &self.sentinels[leader]);
        let failovers = proxy.metric("redfence_failovers_total", &[]);
        if old_dies {
            kill(&mut self.nodes[old]);
        }
        // On an overloaded machine an election can fail, and the next is minutes away.
        if old_dies && run.is_long() {
            leader.call("SENTINEL SET main down-after-milliseconds 2000");
            eventually("a replica is elected", || leader.primary_port() == self.nodes[new].port());
            leader.call("SENTINEL SET main down-after-milliseconds 600000");
        } else {
            leader.fail_over();
        }
        proxy.wait_for_metric("redfence_failovers_total", &[], failovers + 1.0);
        if old_dies {
            self.nodes[old].restart();
        } else {
            follow(&self.nodes[old], self.nowhere.addr().port());
        }
        wait_until_loaded(&self.nodes[old]);
        self.record_losses(old, new, run);
        follow(&self.nodes[old], self.nodes[new].port());
        self.primary = new;
    }

    fn record_losses(&mut self, old: usize, new: usize, run: &Run) {
        let lists = (0..run.clients()).flat_map(|client| (0..LISTS).map(move |it| (client, it)));
        let keys: Vec<_> = lists.map(|(client, list)| key(client, "journal", list)).collect();
        for db in 0..run.databases {
            let [mut old, mut new] = [old, new].map(|node| self.nodes[node].client());
            [&mut old, &mut new].into_iter().for_each(|it| it.ok(format!("SELECT {db}")));
            let lengths = ask_each(&mut old, &keys, |key| format!("LLEN {key}"));
            let mut open: Vec<_> = keys.iter().zip(lengths.iter().map(Reply::int)).collect();
            // Ever further back from the end, until the two lists agree.
            for depth in (1..).map(|round| 8_i64.pow(round)) {
                let start = |length: i64| (length - depth).max(0);
                let range = |&(key, length): &(_, i64)| {
                    format!("LRANGE {key} {} {}", start(length), length - 1)
                };
                let [had, has] = [&mut old, &mut new].map(|it| ask_each(it, &open, range));
                let mut ends = had.iter().zip(has).map(|(had, has)| (had.items(), has.items()));
                open.retain(|&(key, length)| {
                    let (had, has) = ends.next().unwrap();
                    let shared = had.iter().zip(&has).take_while(|(had, has)| had == has).count();
                    let has_fork = shared > 0 || start(length) == 0;
                    if has_fork && shared < had.len() {
                        let (start, entries) =
                            (start(length) as usize + shared, had[shared..].into());
                        self.lost
                            .entry((db, key.clone()))
                            .or_default()
                            .push(Tail { start, entries });
                    }
                    !has_fork
                });
                if open.is_empty() {
                    break;
                }
            }
        }
    }
}

impl Servers for Watched {
    fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    fn nodes_mut(&mut self) -> &mut [Redis] {
        &mut self.nodes
    }

    fn url(&self) -> String {
        let addrs = self.sentinels.each_ref().map(|sentinel| sentinel.addr().to_string());
        format!("redis+sentinel://{}/main", addrs.join(","))
    }

    fn owner(&self, _: u16) -> usize {
        self.primary
    }

    fn own_faults(&self) -> &'static [Fault] {
        &[Fault::FailOver, Fault::TakeOver, Fault::KillSentinel]
    }

    fn suffer(&mut self, fault: Fault, _: u16, run: &Run, proxy: &Proxy, random: &mut Rng) {
        let chosen = random.usize(..self.sentinels.len());
        if fault == Fault::KillSentinel {
            self.sentinels[chosen].restart();
            steady(&self.sentinels[chosen]);
        } else {
            self.fail_over(fault == Fault::TakeOver, chosen, run, proxy);
        }
    }

    fn revive(&mut self, node: usize) {
        self.nodes[node].restart();
        wait_until_loaded(&self.nodes[node]);
        self.nodes[node].ok("REPLICAOF NO ONE");
    }

    fn settle(&self) {
        let port = self.nodes[self.primary].port();
        let has_switched = |sentinel: &Sentinel| {
            sentinel.call("SENTINEL MASTER main").field("port").int() == i64::from(port)
        };
        eventually("the sentinels agree, and the replica is in step", || {
            self.sentinels.iter().all(has_switched)
                && self.nodes[1 - self.primary].info("master_link_status") == "up"
        });
    }

    fn lost_tails(&self) -> Option<&Tails> {
        Some(&self.lost)
    }
}

/// From 7.0 on, a sentinel can be kept from resting for 30 s after its machine has stalled.
fn steady(sentinel: &Sentinel) {
    sentinel.call("SENTINEL DEBUG tilt-trigger 600000");
}

fn follow(replica: &Redis, port: u16) {
    assert!(replica.call(format!("REPLICAOF 127.0.0.1 {port}")).starts_with("+OK"));
}

fn wait_until_loaded(redis: &Redis) {
    eventually("it has loaded its data", || redis.info_number("loading") == 0);
}

fn ask_each<T>(client: &mut Client, items: &[T], request: impl Fn(&T) -> String) -> Vec<Reply> {
    client.pipeline(&items.iter().map(request).collect::<Vec<_>>())
}
