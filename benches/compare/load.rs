//! A mass insertion, which sends as fast as the other side reads.

use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::time::Instant;

use crate::Bench;
use crate::peers::Peer;
use crate::report::at_most;
use crate::support::Redis;

const MEMORY: &str = "proxy's peak memory, MiB";

/// `redis-cli --pipe` with inline commands, for the peers that pass them on.
pub fn pipe(bench: &Bench) {
    let able = |peer: &&Peer| matches!(peer, Peer::Direct | Peer::Redfence | Peer::Haproxy);
    let peers: Vec<_> = bench.peers.iter().filter(able).map(|peer| (peer.name(), *peer)).collect();
    let medians = bench.interleave(&peers, [MEMORY, "time, s"], |peer| {
        let redis = Redis::start();
        let front = peer.start(bench, &redis);
        let start = Instant::now();

        let mut cli = front.tool("redis-cli");
        let mut cli =
            cli.arg("--pipe").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut input = BufWriter::new(cli.stdin.take().unwrap());
        (0..bench.keys).for_each(|n| write!(input, "SET key:{n} café-值-{n}\r\n").unwrap());
        drop(input.into_inner().unwrap());
        assert!(cli.wait().unwrap().success());

        let elapsed = start.elapsed().as_secs_f64();
        assert_eq!(redis.call("DBSIZE").int(), bench.keys as i64);
        assert_eq!(redis.call("GET key:0").text(), "café-值-0");
        [front.process().map_or(f64::NAN, |it| it.peak_rss() as f64 / f64::from(1 << 20)), elapsed]
    });
    at_most(64.0, MEMORY, medians.get(MEMORY, "redfence"));
}
