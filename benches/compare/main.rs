//! redfence beside direct Redis and other proxies. `cargo bench -- --help` lists the options.
//!
//! To add a case, write a function that measures with [`Bench::interleave`], and list it in `CASES`.

#[path = "../../tests/support/mod.rs"]
mod support;

mod cache;
mod clients;
mod cpu;
mod driver;
mod incident;
mod load;
mod machine;
mod peers;
mod report;
mod scan;
mod sizes;
mod wide;
mod workloads;

use clap::Parser;

use machine::Cores;
use peers::Peer;
use report::Medians;
use wide::compare;
use workloads::set_and_get;

type Case = (&'static str, fn(&Bench));

const CASES: &[Case] = &[
    ("cpu/pipeline-128", |bench| cpu::against_peers(bench, "-P 128 -n 1500000", 8.0, 2.0)),
    ("cpu/pipeline-16", |bench| cpu::against_peers(bench, "-P 16 -n 500000", 2.3, 1.2)),
    ("cpu/no-pipeline", |bench| cpu::against_peers(bench, "-n 50000", 1.1, 0.95)),
    ("cpu/16-kib-values", |bench| cpu::against_peers(bench, "-d 16384 -n 25000", 1.2, 1.1)),
    ("cpu/cluster", cpu::cluster),
    ("wide/one-client", |bench| wide::added_latency(bench, set_and_get(1, 1, 10_000))),
    ("wide/1000-clients", |bench| compare(bench, set_and_get(1000, 1, 40_000))),
    ("wide/10000-clients", |bench| compare(bench, set_and_get(10_000, 1, 40_000))),
    ("wide/pipeline-4", |bench| compare(bench, set_and_get(50, 4, 160_000))),
    ("wide/del-pipeline-16", |bench| compare(bench, workloads::deletions())),
    ("wide/collections-pipeline-16", |bench| compare(bench, workloads::collections())),
    ("wide/mget-100", |bench| compare(bench, workloads::mget())),
    ("wide/1-mib-values", |bench| compare(bench, workloads::large_values())),
    ("wide/5000-elements", |bench| compare(bench, workloads::long_replies())),
    ("wide/multi-in-one-write", |bench| compare(bench, workloads::transactions(true))),
    ("wide/multi-step-by-step", |bench| compare(bench, workloads::transactions(false))),
    ("wide/evalsha", |bench| compare(bench, workloads::scripts(1))),
    ("wide/evalsha-pipeline-16", |bench| compare(bench, workloads::scripts(16))),
    ("wide/fan-out", |bench| compare(bench, workloads::fan_out())),
    ("wide/blocking-queues", |bench| compare(bench, workloads::queues())),
    ("wide/resp3-pipeline-16", |bench| compare(bench, workloads::resp3())),
    ("wide/tls", |bench| compare(bench, set_and_get(50, 1, 30_000).with_tls())),
    ("wide/tls-pipeline-16", |bench| compare(bench, set_and_get(50, 16, 400_000).with_tls())),
    ("wide/short-connections", |bench| compare(bench, workloads::short_connections())),
    ("wide/refusals", |bench| compare(bench, workloads::refusals(1))),
    ("wide/refusals-pipeline-16", |bench| compare(bench, workloads::refusals(16))),
    ("wide/1000-rules-pipeline-16", |bench| {
        compare(bench, set_and_get(50, 16, 400_000).with_key_rules(1000))
    }),
    ("wide/two-workers", |bench| compare(bench, set_and_get(50, 1, 40_000).with_workers(2))),
    ("wide/two-workers-pipeline-16", |bench| {
        compare(bench, set_and_get(50, 16, 400_000).with_workers(2))
    }),
    ("wide/cluster", |bench| compare(bench, set_and_get(50, 1, 30_000).on_cluster())),
    ("wide/cluster-mget-100", |bench| compare(bench, workloads::mget().on_cluster())),
    ("rules/1000-against-10", cpu::many_rules),
    ("cache/hot-key", cache::hot_key),
    ("sizes/hgetall", sizes::hgetall),
    ("sizes/growth", sizes::growth),
    ("incident/keys", incident::keys),
    ("scan/memkeys", scan::against_memkeys),
    ("clients/stalled", clients::stalled),
    ("clients/neighbours", clients::neighbours),
    ("clients/10000-idle", clients::idle),
    ("clients/1000-busy", cpu::many_clients),
    ("load/pipe", load::pipe),
];

/// Measures redfence beside direct Redis and other proxies. Needs Linux and two cores.
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Options {
    /// Run only the cases whose name contains one of these
    filters: Vec<String>,
    /// How many times to measure each figure; the median is printed
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// What to compare redfence with [default: all that are installed]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// The size of the database in the incident and the load. The targets are for the default
    #[arg(long, default_value_t = 10_000_000)]
    keys: usize,
    /// Print the names of the cases
    #[arg(long)]
    list: bool,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Bench {
    pub cores: Cores,
    pub peers: Vec<Peer>,
    pub keys: usize,
    rounds: u16,
}

impl Bench {
    /// Measures each subject in turn, round after round, so that drift touches them all alike.
    pub fn interleave<T, const N: usize>(
        &self,
        subjects: &[(&str, T)],
        figures: [&'static str; N],
        mut measure: impl FnMut(&T) -> [f64; N],
    ) -> Medians {
        let mut samples = vec![Vec::new(); subjects.len()];
        for _ in 0..self.rounds {
            for ((_, subject), samples) in subjects.iter().zip(&mut samples) {
                samples.push(measure(subject));
            }
        }
        let medians = Medians::new(subjects.iter().map(|(name, _)| *name), figures, &samples);
        print!("{medians}");
        medians
    }
}

fn main() {
    let options = Options::parse();
    let wanted = |name: &str| {
        options.filters.is_empty() || options.filters.iter().any(|filter| name.contains(filter))
    };
    let cases: Vec<_> = CASES.iter().filter(|(name, _)| wanted(name)).collect();
    if options.list || !options.bench {
        return cases.iter().for_each(|(name, _)| println!("{name}"));
    }
    assert!(!cases.is_empty(), "no case has such a name; --list prints them");

    let bench = Bench {
        cores: Cores::find(),
        peers: Peer::choose(&options.peers),
        keys: options.keys,
        rounds: options.rounds,
    };
    println!("{}; medians of {} interleaved rounds", machine::describe(), bench.rounds);
    for (name, run) in cases {
        println!("\n{name}");
        machine::pin(std::process::id(), bench.cores.redis);
        run(&bench);
    }
}
