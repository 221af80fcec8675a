//! `redfence scan` beside `redis-cli --memkeys`, and what a bystander feels of it.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::report::{at_least, at_most, quantile};
use crate::support::Redis;
use crate::{Bench, machine};

const KEYS: usize = 2_000_000;
const TIME: &str = "time, s";
const MEMORY: &str = "peak memory, MiB";
const P99: &str = "p99 of GET, ms";

pub fn against_memkeys(bench: &Bench) {
    let redis = Redis::start();
    redis.fill("key:", KEYS.min(bench.keys));
    // Where keys differ in that, each is asked for its TTL.
    redis.call("EXPIRE key:1 9999");
    // The tools run on the other core, as they would on another machine.
    machine::pin(std::process::id(), bench.cores.proxy);

    let (url, port) = (redis.url(), redis.port().to_string());
    let ours = [env!("CARGO_BIN_EXE_redfence"), "scan", "--upstream", &url];
    let subjects = [
        ("--memkeys", vec!["redis-cli", "-h", "127.0.0.1", "-p", &port, "--memkeys"]),
        ("full pace", [&ours[..], &["--pace", "full"]].concat()),
        ("default", ours.to_vec()),
    ];
    let medians = bench.interleave(&subjects, [TIME, MEMORY, P99], |words| measure(&redis, words));
    at_least(5.0, "time, --memkeys / full pace", medians.ratio(TIME, "--memkeys", "full pace"));
    at_most(32.0, MEMORY, medians.get(MEMORY, "full pace"));
    at_most(1.0, "p99 of GET at the default pace, ms", medians.get(P99, "default"));
}

fn measure(redis: &Redis, words: &[&str]) -> [f64; 3] {
    let (mut bystander, start) = (redis.client(), Instant::now());
    let mut tool = Command::new(words[0]).args(&words[1..]).stdout(Stdio::null()).spawn().unwrap();
    let (mut waits, mut peak) = (Vec::new(), f64::NAN);
    while tool.try_wait().unwrap().is_none() {
        peak = peak_memory(tool.id()).unwrap_or(peak);
        thread::sleep(Duration::from_millis(5));
        let sent = Instant::now();
        assert_eq!(bystander.call("GET key:0").text(), "x");
        waits.push(sent.elapsed().as_secs_f64() * 1e3);
    }
    assert!(tool.wait().unwrap().success());
    [start.elapsed().as_secs_f64(), peak, quantile(&mut waits, 0.99)]
}

/// `None` once the process has ended.
fn peak_memory(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}
