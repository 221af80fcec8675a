//! Many clients that each know their own replies, while all that can go wrong does.
//!
//! `FAULTS_COMMANDS=10000000` makes it a long run with 200 clients. `FAULTS_SEED` chooses what they
//! send and the order of the faults, though not how the two interleave.

mod actor;
mod havoc;
mod journal;
mod plan;
mod remains;
mod run;
mod sentinels;
mod servers;
mod shards;

use std::thread;
use std::time::Instant;

use actor::Actor;
use havoc::{Havoc, RULES};
use journal::Tally;
use remains::Remains;
use run::Run;
use servers::Servers;

use crate::support::Proxy;

const EXPECTED_LOGS: [&str; 6] =
    ["Redis is down", "a link to Redis", "refused", "warned", "slot map", "cannot ask a sentinel"];

#[test]
fn one_server_never_gives_a_wrong_answer() {
    endure(&mut servers::Single::start());
}

#[test]
fn sentinel_never_gives_a_wrong_answer() {
    endure(&mut sentinels::Watched::start());
}

#[test]
fn a_cluster_never_gives_a_wrong_answer() {
    endure(&mut shards::Shards::start());
}

fn endure(servers: &mut impl Servers) {
    let run = &Run::from_env(servers);
    let timeout = if run.is_long() { "5s" } else { "60s" };
    let config = format!("workers: 2\npool: {{ idle_timeout: 1s, reply_timeout: {timeout} }}");
    let proxy = Proxy::to(&servers.url()).rules(RULES[0].0).config(&config);
    let proxy = &EXPECTED_LOGS.iter().fold(proxy, |proxy, text| proxy.allow_log(text)).start();
    let mut remains = Remains::at_start(proxy, run);
    let mut actors: Vec<_> = (0..run.clients()).map(|id| Actor::new(run, id)).collect();
    let mut havoc = Havoc::new(run, proxy);

    // What the first quarter of a long run leaves behind is the measure for the rest.
    let goals = if run.is_long() { vec![run.commands / 4, run.commands] } else { vec![0] };
    for goal in goals {
        let started = Instant::now();
        run.start();
        thread::scope(|scope| {
            for actor in &mut actors {
                scope.spawn(|| run.lasts_for(|| actor.act(proxy.addr)));
            }
            run.lasts_for(|| havoc.wreak(servers, goal));
        });
        let (served, faults, took) = (run.served(), havoc.faults, started.elapsed());
        println!(
            "{served} commands, {faults} faults and reloads so far; this part took {took:.1?}"
        );
        remains.check_quiet(servers);
    }

    let (ended, mut tally) = (Instant::now(), Tally::default());
    actors.iter().for_each(|actor| actor.journal.check(servers, &mut tally));
    println!("writes: {tally:?}");
    assert!(tally.acknowledged > 0 && tally.refused > 0 && tally.unanswered > 0);
    if run.is_long() {
        remains.check_idle(ended);
    }
}
