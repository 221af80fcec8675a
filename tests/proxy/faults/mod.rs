//! Many clients that each know their own replies, while all that can go wrong does.
//!
//! `FAULTS_COMMANDS=10000000` makes it a long run with 200 clients. `FAULTS_SEED` chooses what they
//! send and the order of the faults, though not how the two interleave.

mod actor;
mod journal;
mod plan;
mod servers;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use actor::Actor;
use servers::Servers;

use crate::losing;
use crate::support::{Proxy, eventually};

/// Reloaded in turn. Each refuses the writes to one journal, and delays those to another.
/// The first also has the proxy send commands of its own with a third's.
const RULES: [&str; 2] = [
    "rules:
- { name: closed, match: { commands: [RPUSH], keys: ['*journal:0'] }, action: deny }
- { name: slow, match: { keys: ['*journal:1'] }, rate: { limit: 500/s, burst: 2, per: key } }
- { name: brief, match: { keys: ['*:2'] }, ttl: { default: 24h } }",
    "rules:
- { name: slow, match: { keys: ['*journal:2'] }, rate: { limit: 500/s, burst: 2, per: key } }
- { name: closed, match: { commands: [RPUSH], keys: ['*journal:3'] }, action: deny }",
];
/// Buffers that workers keep for reuse, and what the allocator does not hand back.
const KEPT_MEMORY: u64 = 64 * 1024 * 1024;

/// What all threads of a run share.
pub struct Run {
    seed: u64,
    clients: usize,
    /// Zero for the short run, which ends when each fault has happened once.
    commands: u64,
    databases: usize,
    served: AtomicU64,
    is_over: AtomicBool,
}

impl Run {
    fn is_long(&self) -> bool {
        self.commands > 0
    }

    fn wait_for_traffic(&self) {
        for _ in 0..(self.commands / 500_000).max(1) {
            let goal = self.served.load(Relaxed) + 1000;
            eventually("clients are served", || {
                self.served.load(Relaxed) >= goal || self.is_over.load(Relaxed)
            });
        }
    }

    /// Ends the run when `part` ends, even by a failed assertion.
    fn lasts_for<T>(&self, part: impl FnOnce() -> T) -> T {
        let result = panic::catch_unwind(panic::AssertUnwindSafe(part));
        self.is_over.store(true, Relaxed);
        result.unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

#[test]
fn one_server_never_gives_a_wrong_answer() {
    endure(Servers::single());
}

#[test]
fn a_cluster_never_gives_a_wrong_answer() {
    endure(Servers::cluster());
}

fn endure(mut servers: Servers) {
    let setting = |name| env::var(name).map_or(0, |value| value.parse().unwrap());
    let commands = setting("FAULTS_COMMANDS");
    let run = &Run {
        seed: setting("FAULTS_SEED"),
        clients: if commands > 0 { 200 } else { 16 },
        commands,
        databases: servers.databases(),
        served: AtomicU64::new(0),
        is_over: AtomicBool::new(false),
    };
    let proxy = losing(&servers.nodes()[0]).rules(RULES[0]).args(&["--workers", "2"]);
    let proxy = proxy.allow_log("refused").allow_log("warned").allow_log("slot map").start();
    let (descriptors, memory) = (other_descriptors(&proxy), proxy.process.rss());

    let (addr, started) = (proxy.addr, Instant::now());
    let journals: Vec<_> = thread::scope(|scope| {
        let act = |id| scope.spawn(move || run.lasts_for(|| Actor::new(run, id).act(addr)));
        let actors: Vec<_> = (0..run.clients).map(act).collect();
        run.lasts_for(|| cause_faults(run, &mut servers, &proxy));
        actors.into_iter().map(|actor| actor.join().unwrap()).collect()
    });
    println!("{} commands served in {:?}", run.served.load(Relaxed), started.elapsed());

    proxy.wait_for_metric("redfence_clients", &[], 0.0);
    proxy.wait_for_metric("redfence_links", &[("role", "private")], 0.0);
    // A gate's last MULTI stays open until its next use.
    let links = |role| proxy.metric("redfence_links", &[("role", role)]) as usize;
    eventually("Redis keeps nothing for any client", || {
        servers.stateful_connections() <= links("gate")
    });
    let mut reader = servers.reader();
    let fates = journals.iter().map(|journal| journal.check(&mut reader));
    let [ran, refused, in_doubt] =
        fates.fold([0; 3], |sums, counts| [0, 1, 2].map(|fate| sums[fate] + counts[fate]));
    println!("writes: {ran} acknowledged, {refused} refused, {in_doubt} unanswered");
    assert!(ran > 0 && refused > 0 && in_doubt > 0);

    if run.is_long() {
        // An unused link is kept for a minute.
        thread::sleep(Duration::from_secs(60));
        eventually("the links are closed", || {
            links("shared") + links("spare") + links("retired") == 0
        });
    }
    eventually("no descriptor is left over", || other_descriptors(&proxy) <= descriptors);
    let process = &proxy.process;
    println!("memory: {memory} at first, {} at most, {} now", process.peak_rss(), process.rss());
    assert!(process.rss() < memory + KEPT_MEMORY);
}

fn cause_faults(run: &Run, servers: &mut Servers, proxy: &Proxy) {
    let (mut random, mut faults) = (fastrand::Rng::with_seed(run.seed), servers.faults());
    let mut rules = RULES.iter().cycle().skip(1);
    let mut count = 0;
    while !run.is_over.load(Relaxed) && (count == 0 || run.served.load(Relaxed) < run.commands) {
        random.shuffle(&mut faults);
        for &fault in &faults {
            run.wait_for_traffic();
            fs::write(proxy.path("next.yaml"), rules.next().unwrap()).unwrap();
            fs::rename(proxy.path("next.yaml"), proxy.path("rules.yaml")).unwrap();
            proxy.process.signal("HUP");
            servers.suffer(fault, &mut random);
            count += 1;
        }
    }
    run.wait_for_traffic();
    println!("{count} faults, and as many reloads");
}

/// Those that are not links.
fn other_descriptors(proxy: &Proxy) -> usize {
    let links = proxy.metric("redfence_links", &[]) as usize;
    let open = fs::read_dir(format!("/proc/{}/fd", proxy.process.id())).unwrap().count();
    open.saturating_sub(links)
}
