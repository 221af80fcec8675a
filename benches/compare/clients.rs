//! Clients that misbehave or come in crowds, as felt by Redis and by one that sends a GET every millisecond.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use crate::incident::Bystander;
use crate::peers::{Front, Peer};
use crate::report::{at_most, quantile};
use crate::support::{Client, Cluster, Process, Proxy, Redis, encode, key_in, pipeline};
use crate::{Bench, machine};

const MIB: usize = 1 << 20;
const WORST: &str = "worst GET, ms";
const P99: &str = "p99 of GET, ms";
const PROXY_GROWTH: &str = "proxy's growth, MiB";
const REDIS_GROWTH: &str = "Redis's growth, MiB";
const NAMED: &str = "named after, s";
const LEFT: &str = "growth left after, MiB";

#[derive(PartialEq)]
enum Sleeper {
    /// Pipelines 3,000 GETs of 1 MiB.
    Pipeline,
    /// Subscribes to a channel that then gets 400 MiB.
    Subscriber,
}

pub fn stalled(bench: &Bench) {
    let subjects = [
        ("GETs direct", (Peer::Direct, Sleeper::Pipeline, false)),
        ("GETs", (Peer::Redfence, Sleeper::Pipeline, false)),
        ("GETs cluster", (Peer::Redfence, Sleeper::Pipeline, true)),
        ("sub direct", (Peer::Direct, Sleeper::Subscriber, false)),
        ("sub", (Peer::Redfence, Sleeper::Subscriber, false)),
    ];
    let figures = [WORST, PROXY_GROWTH, REDIS_GROWTH, NAMED, LEFT];
    let medians = bench.interleave(&subjects, figures, |(peer, sleeper, is_cluster)| {
        machine::pin(std::process::id(), bench.cores.redis);
        let unlimited = ["--client-output-buffer-limit", "pubsub 0 0 0"];
        let cluster = is_cluster.then(Cluster::start);
        let single = Redis::with_args(&unlimited);
        let redis = cluster.as_ref().map_or(&single, |cluster| &cluster.nodes[0]);
        let front = peer.start(bench, redis);
        // On Redis's core, the GETs would time the kernel's scheduler.
        machine::pin(std::process::id(), bench.cores.proxy);
        stall(&front, redis, sleeper)
    });
    for subject in ["GETs", "GETs cluster", "sub"] {
        for (figure, target) in
            [(WORST, 100.0), (PROXY_GROWTH, 200.0), (REDIS_GROWTH, 200.0), (NAMED, 2.0)]
        {
            at_most(target, &format!("{subject}: {figure}"), medians.get(figure, subject));
        }
    }
}

fn stall(front: &Front, redis: &Redis, sleeper: &Sleeper) -> [f64; 5] {
    let (big, small, value) = (key_in(0, "big"), key_in(0, "small"), "x".repeat(MIB));
    redis.ok(["SET", &big, &value]);
    redis.ok(["SET", &small, "x"]);
    let (mut client, bystander) = (Client::connect(front.addr), Bystander::connect(front.addr));
    client.pipeline(&vec![["GET", &small]; 3000]);
    let proxy_at_rest = front.process().map(Process::rss);
    let redis_at_rest = redis.process().rss();

    let (mut waits, named) = thread::scope(|scope| {
        let start = Instant::now();
        scope.spawn(|| match sleeper {
            Sleeper::Pipeline => client.send_raw(pipeline(&vec![["GET", &big]; 3000])),
            Sleeper::Subscriber => {
                client.call("SUBSCRIBE news");
                let (mut publisher, message) =
                    (redis.client(), encode(["PUBLISH", "news", &value]));
                for _ in 0..400 {
                    publisher.send_raw(&message);
                    publisher.read();
                }
            }
        });
        let named = scope.spawn(move || {
            let is_named = || front.process().is_some_and(|it| it.output().contains("a client"));
            let mut times = (0..150).map(|_| thread::sleep(Duration::from_millis(20)));
            times.find(|()| is_named()).map_or(f64::NAN, |()| start.elapsed().as_secs_f64())
        });
        let is_over = || start.elapsed() > Duration::from_secs(3);
        (bystander.waits(&small, is_over), named.join().unwrap())
    });
    drop(client);
    thread::sleep(Duration::from_secs(2));

    let mib = |now: u64, before: u64| now.saturating_sub(before) as f64 / MIB as f64;
    let proxy = |read: fn(&Process) -> u64| {
        front.process().zip(proxy_at_rest).map_or(f64::NAN, |(it, before)| mib(read(it), before))
    };
    let redis_growth = mib(redis.process().peak_rss(), redis_at_rest);
    [quantile(&mut waits, 1.0), proxy(Process::peak_rss), redis_growth, named, proxy(Process::rss)]
}

/// Beside 20 clients that read all that they ask for, and ask for a lot.
pub fn neighbours(bench: &Bench) {
    let redis = Redis::start();
    redis.ok("SET small x");
    let (direct, proxy) = (Peer::Direct.start(bench, &redis), Peer::Redfence.start(bench, &redis));
    let (deep, large) = ("-P 5000 -n 1000000", "-d 1048576 -P 4 -n 1200");
    let subjects = [
        ("deep direct", (&direct, deep)),
        ("deep", (&proxy, deep)),
        ("large direct", (&direct, large)),
        ("large", (&proxy, large)),
    ];
    let medians = bench.interleave(&subjects, [WORST, P99, "time, s"], |(front, load)| {
        let run = |args: &[&str]| {
            machine::run(front.tool("redis-benchmark").args(load.split(' ')).args(args));
        };
        run(&["-q", "-t", "set", "-c", "1", "-P", "1", "-n", "1"]);
        let (bystander, start) = (Bystander::connect(front.addr), Instant::now());
        let mut waits = thread::scope(|scope| {
            let crowd = scope.spawn(|| run(&["-q", "-t", "get", "-c", "20"]));
            bystander.waits("small", || crowd.is_finished())
        });
        [quantile(&mut waits, 1.0), quantile(&mut waits, 0.99), start.elapsed().as_secs_f64()]
    });
    for subject in ["deep", "large"] {
        at_most(100.0, &format!("{subject}: {WORST}"), medians.get(WORST, subject));
    }
}

/// 10,000 clients that have shaken hands and made one request, on two workers.
pub fn idle(bench: &Bench) {
    const CLIENTS: usize = 10_000;
    const EACH: &str = "memory per client, KiB";
    const LINKS: &str = "links to Redis";
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let connect = |addr: SocketAddr, n: usize| {
        let mut client = Client::connect(addr);
        let (name, read) = (format!("CLIENT SETNAME worker-{n}"), format!("GET key:{n}"));
        client.pipeline(&["HELLO 3", "CLIENT SETINFO LIB-NAME redis-py", &name, &read]);
        client
    };
    let subjects = [("one server", false), ("cluster", true)];
    let medians = bench.interleave(&subjects, [EACH, LINKS], |is_cluster| {
        let nodes = is_cluster.then(Cluster::start);
        let single = [Redis::start()];
        let nodes = nodes.as_ref().map_or(&single[..], |cluster| &cluster.nodes);
        let proxy = Proxy::before(&nodes[0]).args(&["--workers", "2"]).start();
        let at_rest = proxy.process.rss();
        let _clients: Vec<_> = (0..CLIENTS).map(|n| connect(proxy.addr, n)).collect();
        thread::sleep(Duration::from_secs(2));
        // Less the connection that asks.
        let links = nodes.iter().map(|node| node.info_number("connected_clients") - 1).max();
        [(proxy.process.rss() - at_rest) as f64 / 1024.0 / CLIENTS as f64, links.unwrap() as f64]
    });
    for (subject, _) in subjects {
        at_most(4.0, &format!("{subject}: {EACH}"), medians.get(EACH, subject));
        at_most(12.0, &format!("{subject}: links to one node"), medians.get(LINKS, subject));
    }
}
