//! What the proxy and Redis still hold when all clients have gone.

use std::time::{Duration, Instant};
use std::{fs, thread};

use super::run::Run;
use super::servers::Servers;
use crate::support::{PATIENCE, Proxy, eventually};

const MIB: u64 = 1 << 20;
/// Sketches, histories and tables that fill up with use, and what the allocator keeps.
const KEPT_MEMORY: u64 = 24 * MIB;
/// The most that the last three quarters of a run may add to what the first has left.
const DRIFT: u64 = 3 * MIB;
/// How long an unused shared link is kept.
const LINK_LIFE: Duration = Duration::from_secs(60);

pub struct Remains<'a> {
    proxy: &'a Proxy,
    /// Memory has settled when it has not fallen for this long.
    settling: Duration,
    descriptors: usize,
    /// At the start, and then at each quiet point.
    memory: Vec<u64>,
}

impl<'a> Remains<'a> {
    pub fn at_start(proxy: &'a Proxy, run: &Run) -> Self {
        let settling = Duration::from_secs(if run.is_long() { 6 } else { 1 });
        let mut remains = Self { proxy, settling, descriptors: 0, memory: Vec::new() };
        remains.memory.push(remains.settled_memory());
        remains.descriptors = remains.other_descriptors();
        remains
    }

    pub fn check_quiet(&mut self, servers: &impl Servers) {
        self.proxy.wait_for_metric("redfence_clients", &[], 0.0);
        eventually("no link is lent or left over", || {
            self.links(&["private", "spare", "retired"]) == 0
        });
        // A gate's last MULTI stays open until its next use.
        eventually("Redis keeps nothing for any client", || {
            stateful_connections(servers) <= self.links(&["gate"])
        });
        eventually("no descriptor is left over", || self.other_descriptors() <= self.descriptors);

        let early = self.memory.get(1).map_or(u64::MAX, |early| early + DRIFT);
        let (bound, since) = (early.min(self.memory[0] + KEPT_MEMORY), Instant::now());
        let mut memory = self.settled_memory();
        while memory > bound && since.elapsed() < PATIENCE {
            memory = self.settled_memory();
        }
        self.memory.push(memory);
        let (figures, peak) = (&self.memory, self.proxy.process.peak_rss());
        println!("heap at the start and when quiet: {figures:?}; all memory at most: {peak}");
        assert!(memory <= bound, "memory is left over");
    }

    /// After a time without clients, only each worker's gate is open.
    pub fn check_idle(&self, quiet_since: Instant) {
        thread::sleep(LINK_LIFE.saturating_sub(quiet_since.elapsed()));
        eventually("the links are closed", || self.proxy.metric("redfence_links", &[]) <= 2.0);
        eventually("their descriptors too", || self.other_descriptors() <= self.descriptors);
    }

    fn settled_memory(&self) -> u64 {
        let (mut least, mut since) = (u64::MAX, Instant::now());
        while since.elapsed() < self.settling {
            let now = self.proxy.process.anonymous_rss();
            if now < least {
                (least, since) = (now, Instant::now());
            }
            thread::sleep(self.settling / 20);
        }
        self.proxy.process.anonymous_rss()
    }

    fn links(&self, roles: &[&str]) -> usize {
        let count = |role| self.proxy.metric("redfence_links", &[("role", role)]) as usize;
        roles.iter().copied().map(count).sum()
    }

    /// Those that are not links.
    fn other_descriptors(&self) -> usize {
        let links = self.proxy.metric("redfence_links", &[]) as usize;
        let open = fs::read_dir(format!("/proc/{}/fd", self.proxy.process.id())).unwrap().count();
        open.saturating_sub(links)
    }
}

/// How many connections are blocked, subscribed, in a transaction or named after a client.
fn stateful_connections(servers: &impl Servers) -> usize {
    let signs = ["flags=b", "flags=P", "flags=x", "flags=d", "name=actor"];
    let list: String = servers.nodes().iter().map(|node| node.call("CLIENT LIST").text()).collect();
    let connections = list.lines().filter(|line| !line.contains("name=sentinel-"));
    connections.filter(|line| signs.iter().any(|sign| line.contains(sign))).count()
}
