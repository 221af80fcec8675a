//! CPU per command, with the proxy alone on one core, and Redis and redis-benchmark on the other.

use std::time::Instant;

use crate::Bench;
use crate::machine::{self, cpu_time};
use crate::peers::{Front, Peer, Setup};
use crate::report::{Medians, at_least, at_most};
use crate::support::{Cluster, Redis};

const PROXY_CPU: &str = "proxy CPU, µs/command";
const REDIS_CPU: &str = "Redis CPU, µs/command";

/// SET and GET, with the least that each peer's CPU divided by ours should be.
pub fn against_peers(bench: &Bench, load: &str, twemproxy: f64, predixy: f64) {
    let redis = Redis::start();
    let fronts: Vec<_> =
        bench.peers.iter().map(|it| (it.name(), it.start(bench, &redis))).collect();
    let medians = measure(bench, &[&redis], &fronts, &format!("-t set,get {load}"));
    for (peer, target) in [("twemproxy", twemproxy), ("predixy", predixy)] {
        let ratio = medians.ratio(PROXY_CPU, peer, "redfence");
        at_least(target, &format!("{peer}'s CPU / ours"), ratio);
    }
}

/// Three primaries against one server, with keys spread over all slots.
pub fn cluster(bench: &Bench) {
    let (redis, cluster) = (Redis::start(), Cluster::start());
    let mut fronts = vec![("one server", Peer::Redfence.start(bench, &redis))];
    let peers = bench.peers.iter().filter(|peer| matches!(peer, Peer::Redfence | Peer::Predixy));
    fronts.extend(peers.map(|peer| (peer.name(), peer.start(bench, &cluster.nodes[0]))));
    let servers: Vec<_> = cluster.nodes.iter().chain([&redis]).collect();
    let medians = measure(bench, &servers, &fronts, "-t set,get -r 100000 -P 16 -n 500000");
    at_most(
        1.5,
        "our CPU on a cluster / on one server",
        medians.ratio(PROXY_CPU, "redfence", "one server"),
    );
    at_least(1.0, "predixy's CPU / ours", medians.ratio(PROXY_CPU, "predixy", "redfence"));
}

/// What sharing links saves Redis, with 1,000 clients that do not pipeline.
pub fn many_clients(bench: &Bench) {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let redis = Redis::start();
    let fronts = [Peer::Direct, Peer::Redfence].map(|it| (it.name(), it.start(bench, &redis)));
    let medians = measure(bench, &[&redis], &fronts, "-t set,get -c 1000 -n 100000");
    at_most(0.5, "Redis's CPU behind us / direct", medians.ratio(REDIS_CPU, "redfence", "direct"));
}

/// GETs of keys that only the last rule matches.
pub fn many_rules(bench: &Bench) {
    let redis = Redis::start();
    let with_rules = |key_rules| {
        Peer::Redfence.try_start(bench, &redis, &Setup { key_rules, ..Setup::default() }).unwrap()
    };
    let fronts = [("10 rules", with_rules(10)), ("1,000 rules", with_rules(1000))];
    let medians = measure(bench, &[&redis], &fronts, "-t get -r 100000 -P 16 -n 1000000");
    at_most(1.3, "CPU with 1,000 / with 10", medians.ratio(PROXY_CPU, "1,000 rules", "10 rules"));
}

/// Runs redis-benchmark with 50 clients and the arguments in `load`.
fn measure(bench: &Bench, servers: &[&Redis], fronts: &[(&str, Front)], load: &str) -> Medians {
    let figures = [PROXY_CPU, REDIS_CPU, "thousand commands/s"];
    bench.interleave(fronts, figures, |front| {
        let counters = || {
            [
                front.process().map_or(f64::NAN, |proxy| cpu_time(proxy).as_secs_f64()),
                servers.iter().map(|redis| cpu_time(redis.process()).as_secs_f64()).sum(),
                servers
                    .iter()
                    .map(|redis| redis.info_number("total_commands_processed") as f64)
                    .sum(),
            ]
        };
        let (before, start) = (counters(), Instant::now());
        // It fails at the first error reply, so a proxy cannot do well by refusing.
        machine::run(front.tool("redis-benchmark").args(["-q", "-c", "50"]).args(load.split(' ')));
        let (elapsed, after) = (start.elapsed().as_secs_f64(), counters());
        let [proxy, redis, commands] = [0, 1, 2].map(|index| after[index] - before[index]);
        [proxy / commands * 1e6, redis / commands * 1e6, commands / elapsed / 1e3]
    })
}
