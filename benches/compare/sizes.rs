//! What the default pack's limits on stored size cost ordinary traffic, against `extends: none`.

use std::time::Instant;

use crate::Bench;
use crate::machine::{self, cpu_time};
use crate::peers::Front;
use crate::report::at_least;
use crate::support::{Proxy, Redis};

const HASHES: usize = 1_000_000;
const THROUGHPUT: &str = "thousand commands/s";

/// Hashes of ten fields, under the names that redis-benchmark makes of `h:__rand_int__`.
const FILL: &str = "for i = ARGV[1], ARGV[1] + 99999 do \
    redis.call('HSET', string.format('h:%012d', i), unpack(ARGV, 2)) end return 1";

pub fn hgetall(bench: &Bench) {
    let redis = Redis::start();
    for first in (0..HASHES).step_by(100_000) {
        let fields = (0..10).flat_map(|n| [format!("field-{n}"), format!("value-{n}")]);
        let head = ["EVAL", FILL, "0", &first.to_string()].map(String::from);
        assert_eq!(redis.call(head.into_iter().chain(fields).collect::<Vec<_>>()), ":1\r\n");
    }
    for (keys, target) in [(HASHES, 0.7), (100, 0.95)] {
        for (pipeline, count) in [(1, 80_000), (16, 300_000)] {
            let load = format!("-r {keys} -P {pipeline} HGETALL h:__rand_int__");
            compare(bench, &redis, &load, count, target);
        }
    }
}

/// Writes that the default pack only warns about.
pub fn growth(bench: &Bench) {
    let redis = Redis::start();
    for command in ["LPUSH queue x", "HSET h:__rand_int__ field x"] {
        compare(bench, &redis, &format!("-r 100000 -P 16 {command}"), 1_000_000, 0.95);
    }
}

fn compare(bench: &Bench, redis: &Redis, load: &str, count: usize, target: f64) {
    println!("  {load}");
    let fronts = ["none", "default"].map(|pack| {
        (pack, Front::redfence(bench, Proxy::before(redis).rules(&format!("extends: {pack}"))))
    });
    let figures = ["proxy CPU, µs/command", "Redis CPU, µs/command", THROUGHPUT];
    let medians = bench.interleave(&fronts, figures, |front| {
        let processes = [front.process().expect("a proxy"), redis.process()];
        let (before, start) = (processes.map(cpu_time), Instant::now());
        let mut tool = front.tool("redis-benchmark");
        machine::run(tool.args(["-q", "-c", "50", "-n", &count.to_string()]).args(load.split(' ')));
        let (elapsed, after) = (start.elapsed().as_secs_f64(), processes.map(cpu_time));
        let [proxy, redis] = [0, 1].map(|at| (after[at] - before[at]).as_secs_f64() / count as f64);
        [proxy * 1e6, redis * 1e6, count as f64 / elapsed / 1e3]
    });
    at_least(target, "throughput, default / none", medians.ratio(THROUGHPUT, "default", "none"));
}
