//! One workload through redfence, and through each peer that can do it.

use std::io;
use std::time::Instant;

use crate::Bench;
use crate::driver::Crowd;
use crate::machine::{self, cpu_time};
use crate::peers::{Front, Peer};
use crate::report::{Medians, at_least, at_most, quantile};
use crate::support::{Client, Cluster, Redis, Reply};
use crate::workloads::Workload;

const CPU: &str = "proxy CPU, µs/reply";
const WAIT: &str = "median wait, µs";

pub fn compare(bench: &Bench, workload: Workload) {
    let medians = measure(bench, &workload);
    match cheapest(&medians, CPU) {
        Some(peer) => {
            at_least(1.0, &format!("{peer}'s CPU / ours"), medians.ratio(CPU, peer, "redfence"))
        }
        None => at_most(1.25, "our CPU / HAProxy's", medians.ratio(CPU, "redfence", "HAProxy")),
    }
}

/// What a proxy adds to the round trip of a client that is alone.
pub fn added_latency(bench: &Bench, workload: Workload) {
    let medians = measure(bench, &workload);
    let added = |subject| medians.get(WAIT, subject) - medians.get(WAIT, "direct");
    if let Some(peer) = cheapest(&medians, WAIT) {
        at_least(1.0, &format!("what {peer} adds / what we do"), added(peer) / added("redfence"));
    }
}

/// Of the peers that speak RESP and were measured.
fn cheapest(medians: &Medians, figure: &str) -> Option<&'static str> {
    let peers = [Peer::Twemproxy, Peer::Predixy, Peer::Envoy].map(Peer::name).into_iter();
    let measured = peers.filter(|peer| !medians.get(figure, peer).is_nan());
    measured.min_by(|a, b| medians.get(figure, a).total_cmp(&medians.get(figure, b)))
}

fn measure(bench: &Bench, workload: &Workload) -> Medians {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let single = Redis::with_args(&["--maxclients", "15000"]);
    let cluster = workload.on_cluster.then(Cluster::start);
    let redis = cluster.as_ref().map_or(&single, |cluster| &cluster.nodes[0]);
    let start = |peer: &Peer| Some((peer.name(), peer.try_start(bench, redis, &workload.setup)?));
    let mut fronts: Vec<_> = bench.peers.iter().filter_map(start).collect();

    // The data goes through redfence, which then knows the scripts, and finds each key's node.
    let ours = fronts.iter().find(|(name, _)| *name == "redfence").expect("redfence").1.addr;
    let store = |addr| {
        for requests in workload.data.chunks(1000) {
            assert!(!Client::connect(addr).pipeline(requests).iter().any(Reply::is_error));
        }
    };
    // A peer that fails half way may leave something behind.
    let reset = || {
        single.ok("FLUSHALL");
        [Some(ours), cluster.as_ref().map(|_| single.addr())].into_iter().flatten().for_each(store);
    };
    let rehearse = |front: &Front| {
        reset();
        gather(front, workload)?.rehearse()
    };
    let truth = rehearse(&Peer::Direct.start(bench, &single)).unwrap();
    fronts.retain(|(name, front)| {
        let can = rehearse(front).is_ok_and(|told| match workload.is_refused {
            true => told.iter().all(|transcript| transcript.starts_with(b"-")),
            false => told == truth,
        });
        assert!(can || *name != "redfence", "redfence's replies are not Redis's");
        can
    });
    reset();

    if workload.setup.workers > 1 {
        let proxies = fronts.iter().filter_map(|(_, front)| front.process());
        proxies.for_each(|proxy| machine::unpin(proxy.id(), &bench.cores));
    }
    bench.interleave(&fronts, [CPU, "thousand replies/s", WAIT], |front| {
        let cpu = || front.process().map_or(f64::NAN, |proxy| cpu_time(proxy).as_secs_f64());
        let mut crowd = gather(front, workload).unwrap();
        crowd.play(workload.rounds.div_ceil(10)).unwrap();
        let (before, start) = (cpu(), Instant::now());
        let mut outcome = crowd.play(workload.rounds).unwrap();
        let (spent, elapsed) = (cpu() - before, start.elapsed().as_secs_f64());
        assert_eq!(outcome.has_errors, workload.is_refused);
        let replies = outcome.replies as f64;
        [spent / replies * 1e6, replies / elapsed / 1e3, quantile(&mut outcome.waits, 0.5)]
    })
}

fn gather<'a>(front: &Front, workload: &'a Workload) -> io::Result<Crowd<'a>> {
    Crowd::gather(front.addr, front.tls.clone(), &workload.parts)
}
