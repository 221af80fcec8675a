//! KEYS on a large database, as felt by a client that sends a GET every millisecond.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use crate::peers::Peer;
use crate::report::{at_least, at_most, quantile};
use crate::support::{Client, Redis};
use crate::{Bench, machine};

const WORST: &str = "worst GET, ms";
const P99: &str = "p99 of GET, ms";
const DURATION: &str = "slowest KEYS, s";
const REFUSED: &str = "KEYS refused";

pub fn keys(bench: &Bench) {
    let redis = Redis::start();
    redis.fill("key:", bench.keys);
    let (direct, proxy) = (Peer::Direct.start(bench, &redis), Peer::Redfence.start(bench, &redis));
    // On Redis's core, which is busy throughout, the GETs would time the kernel's scheduler.
    machine::pin(std::process::id(), bench.cores.proxy);

    let same = |callers| vec!["*99999*".to_owned(); callers];
    let different = (0..20).map(|n| format!("*{}*", 99_999 - n)).collect();
    let subjects = [
        ("direct", (direct.addr, same(1))),
        ("redfence", (proxy.addr, same(1))),
        ("20 callers", (proxy.addr, same(20))),
        ("20 patterns", (proxy.addr, different)),
    ];
    let figures = [WORST, P99, DURATION, REFUSED];
    let medians = bench.interleave(&subjects, figures, |(addr, patterns)| measure(*addr, patterns));

    // Each is held against one direct caller, though twenty would stall Redis for longer.
    for (subject, target) in [("redfence", 500.0), ("20 callers", 250.0), ("20 patterns", 250.0)] {
        let ratio = medians.ratio(WORST, "direct", subject);
        at_least(target, &format!("worst GET, direct / {subject}"), ratio);
    }
    at_most(1.0, P99, medians.get(P99, "redfence"));
    at_most(2.5, "time of one KEYS, ours / direct", medians.ratio(DURATION, "redfence", "direct"));
}

fn connect(addr: SocketAddr) -> Client {
    let mut client = Client::connect(addr);
    client.stream().set_read_timeout(Some(Duration::from_secs(600))).unwrap();
    client.call("PING");
    client
}

/// Another client, which has connected before the trouble starts.
pub struct Bystander(Client);

impl Bystander {
    pub fn connect(addr: SocketAddr) -> Self {
        Self(connect(addr))
    }

    /// GETs `key`, which holds `x`, every millisecond until `is_over`. Returns each wait in ms.
    pub fn waits(mut self, key: &str, is_over: impl Fn() -> bool) -> Vec<f64> {
        let mut waits = Vec::new();
        while waits.is_empty() || !is_over() {
            thread::sleep(Duration::from_millis(1));
            let sent = Instant::now();
            assert_eq!(self.0.call(["GET", key]).text(), "x");
            waits.push(sent.elapsed().as_secs_f64() * 1e3);
        }
        waits
    }
}

fn measure(addr: SocketAddr, patterns: &[String]) -> [f64; 4] {
    let bystander = Bystander::connect(addr);
    let callers: Vec<_> = patterns.iter().map(|pattern| (connect(addr), pattern)).collect();

    thread::scope(|scope| {
        let start = Instant::now();
        let call = move |(mut client, pattern): (Client, &String)| {
            let refused = client.call(["KEYS", pattern]).is_error();
            (start.elapsed().as_secs_f64(), refused)
        };
        let callers: Vec<_> = callers.into_iter().map(|it| scope.spawn(move || call(it))).collect();

        let mut waits = bystander.waits("key:0", || callers.iter().all(|it| it.is_finished()));

        let results: Vec<_> = callers.into_iter().map(|caller| caller.join().unwrap()).collect();
        [
            quantile(&mut waits, 1.0),
            quantile(&mut waits, 0.99),
            results.iter().map(|(seconds, _)| *seconds).fold(0.0, f64::max),
            results.iter().filter(|(_, refused)| *refused).count() as f64,
        ]
    })
}
