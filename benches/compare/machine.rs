//! Cores, and the time that a process spends on them.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::support::{Process, Redis};

/// The benchmark itself runs on Redis's core, and so does whatever it starts and does not move.
pub struct Cores {
    pub redis: usize,
    pub proxy: usize,
}

impl Cores {
    /// The first two that this process may use. Choose others with `taskset`.
    pub fn find() -> Self {
        let allowed = proc_field("self/status", "Cpus_allowed_list");
        let mut cores = allowed.split(',').flat_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse::<usize>().unwrap()..=last.parse().unwrap()
        });
        Self { redis: cores.next().unwrap(), proxy: cores.next().expect("two cores") }
    }
}

/// Moves every thread of a process to one core.
pub fn pin(process: u32, core: usize) {
    allow_cores(process, &core.to_string());
}

pub fn unpin(process: u32, cores: &Cores) {
    allow_cores(process, &format!("{},{}", cores.redis, cores.proxy));
}

fn allow_cores(process: u32, list: &str) {
    run(Command::new("taskset").args(["-apc", list, &process.to_string()]));
}

/// User and kernel time of all threads, from the scheduler's count of nanoseconds.
pub fn cpu_time(process: &Process) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let times = threads.map(|thread| {
        let stats = fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap();
        Duration::from_nanos(stats.split(' ').next().unwrap().parse().unwrap())
    });
    times.sum()
}

/// Runs a program to its end, and fails with its output if it fails.
pub fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn describe() -> String {
    let version = Redis::start().info("redis_version");
    format!("{}; Redis {version}", proc_field("cpuinfo", "model name"))
}

fn proc_field(file: &str, name: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{file}")).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    value.map_or("unknown", |(_, value)| value.trim()).to_owned()
}
