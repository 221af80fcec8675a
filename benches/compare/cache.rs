//! One hot key, read from the proxy's cache and from Redis itself.

use crate::Bench;
use crate::machine::{self, cpu_time};
use crate::peers::{Front, Peer};
use crate::report::at_most;
use crate::support::{Proxy, Redis};

const READS: usize = 3_000_000;
const CPU: &str = "CPU of what answers, µs/read";
const SHARE: &str = "Redis's commands, % of reads";

pub fn hot_key(bench: &Bench) {
    let redis = Redis::start();
    redis.ok(["SET", "key:__rand_int__", &"x".repeat(32)]);
    let cached = |rule: &str| {
        let rules = format!("rules:\n  - {{ name: hot, {rule} }}\n");
        Front::redfence(bench, Proxy::before(&redis).rules(&rules))
    };
    let fronts = [
        ("direct", Peer::Direct.start(bench, &redis)),
        ("by pattern", cached("match: { keys: ['key:*'] }, cache: { ttl: 5m }")),
        ("only_hot", cached("cache: { only_hot: true }")),
    ];
    let medians = bench.interleave(&fronts, [CPU, SHARE], |front| {
        let counters = || {
            let cpu = cpu_time(front.process().unwrap_or(redis.process()));
            (cpu.as_secs_f64(), redis.info_number("total_commands_processed") as f64)
        };
        let before = counters();
        let load = format!("-q -c 50 -t get -P 128 -n {READS}");
        machine::run(front.tool("redis-benchmark").args(load.split(' ')));
        let (after, reads) = (counters(), READS as f64);
        [(after.0 - before.0) / reads * 1e6, (after.1 - before.1) / reads * 100.0]
    });
    for subject in ["by pattern", "only_hot"] {
        at_most(1.0, &format!("{SHARE}, {subject}"), medians.get(SHARE, subject));
        at_most(
            0.5,
            &format!("our CPU {subject} / Redis's"),
            medians.ratio(CPU, subject, "direct"),
        );
    }
}
