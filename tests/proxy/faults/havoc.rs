//! One fault after another, each with a reload, and calm between them.

use std::io::Read;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;

use super::journal::TAGS;
use super::run::Run;
use super::servers::{Fault, Servers, kill};
use crate::support::{Proxy, Redis, eventually, slot_of};

/// Reloaded in turn. Each refuses the writes to one journal, whose number follows it, and delays
/// those to another. The first also has the proxy send commands of its own with a third's.
pub const RULES: [(&str, usize); 2] = [
    (
        "rules:
- { name: closed, match: { commands: [RPUSH], keys: ['*journal:0'] }, action: deny }
- { name: slow, match: { keys: ['*journal:1'] }, rate: { limit: 500/s, burst: 2, per: key } }
- { name: brief, match: { keys: ['*:2'] }, ttl: { default: 24h } }",
        0,
    ),
    (
        "rules:
- { name: slow, match: { keys: ['*journal:2'] }, rate: { limit: 500/s, burst: 2, per: key } }
- { name: closed, match: { commands: [RPUSH], keys: ['*journal:3'] }, action: deny }",
        3,
    ),
];
/// In a long run, each fault comes at least once in so many commands.
const ROUND: u64 = 2_500_000;
/// More than the sockets between Redis and a client hold.
const LARGE_REPLY: usize = 16 << 20;

pub struct Havoc<'a> {
    run: &'a Run,
    proxy: &'a Proxy,
    random: Rng,
    pub faults: usize,
}

impl<'a> Havoc<'a> {
    pub fn new(run: &'a Run, proxy: &'a Proxy) -> Self {
        Self { run, proxy, random: Rng::with_seed(run.seed), faults: 0 }
    }

    /// Spreads the faults over the time until `goal` commands have been served.
    pub fn wreak(&mut self, servers: &mut impl Servers, goal: u64) {
        let mut round = [&[Fault::Kill, Fault::CutReply][..], servers.own_faults()].concat();
        let repeats = if self.run.is_long() { 5 } else { 1 };
        round.extend([Fault::Freeze, Fault::CutLinks, Fault::CutLinks].repeat(repeats));
        let first = self.run.served();
        let commands = goal.saturating_sub(first);
        let mut faults = round.repeat(commands.div_ceil(ROUND).max(1) as usize);
        faults.extend(self.run.is_long().then_some(Fault::Silence));
        self.random.shuffle(&mut faults);

        self.calm(first, true);
        for (done, &fault) in (1..).zip(&faults) {
            if self.run.is_over() {
                return;
            }
            self.faults += 1;
            fs::write(self.proxy.path("next.yaml"), RULES[self.faults % 2].0).unwrap();
            fs::rename(self.proxy.path("next.yaml"), self.proxy.path("rules.yaml")).unwrap();
            self.proxy.process.signal("HUP");
            let started = Instant::now();
            self.cause(fault, servers);
            servers.settle();
            println!("{fault:?} took {:.1?}", started.elapsed());
            self.calm(first + commands * done / faults.len() as u64, fault != Fault::Silence);
        }
    }

    /// Lasts until every client has got on, since the next fault could hide that one hangs. So
    /// could a time-out.
    fn calm(&self, goal: u64, forbids_timeouts: bool) {
        let (run, timeouts) = (self.run, self.timeouts());
        run.wait_for_more("no client hangs", &run.pipelines);
        run.wait_for_more("the new rules hold", [&run.denied[RULES[self.faults % 2].1]]);
        while run.served() < goal && !run.is_over() {
            run.wait_for_more("clients are served", [&run.served]);
        }
        assert!(!forbids_timeouts || self.timeouts() == timeouts, "a link hung");
    }

    fn timeouts(&self) -> f64 {
        self.proxy.metric("redfence_reply_timeouts_total", &[])
    }

    fn cause(&mut self, fault: Fault, servers: &mut impl Servers) {
        let tag = self.random.usize(..TAGS).to_string();
        let (slot, outage) = (slot_of(tag.as_bytes()), self.random.u64(..200));
        let (victim, outage) = (servers.owner(slot), Duration::from_millis(outage));
        let redis = &mut servers.nodes_mut()[victim];
        match fault {
            Fault::Kill => {
                kill(redis);
                self.run.wait_for_more("a write gets LOADING", [&self.run.unsent]);
                thread::sleep(outage);
                servers.revive(victim);
            }
            Fault::Freeze => {
                redis.freeze();
                thread::sleep(outage);
                redis.thaw();
            }
            Fault::Silence => {
                let timeouts = self.timeouts();
                redis.freeze();
                eventually("a link times out", || self.timeouts() > timeouts);
                redis.thaw();
            }
            Fault::CutLinks => cut_links(redis),
            Fault::CutReply => self.cut_reply(redis, &format!("{{{tag}}}large")),
            _ => servers.suffer(fault, slot, self.run, self.proxy, &mut self.random),
        }
    }

    /// Its client gets the start of its own reply, and then nothing.
    fn cut_reply(&self, redis: &Redis, key: &str) {
        redis.call(format!("SETRANGE {key} {} x", LARGE_REPLY - 1)).int();
        let mut whole = format!("${LARGE_REPLY}\r\n").into_bytes();
        whole.extend([&vec![0; LARGE_REPLY - 1][..], b"x\r\n"].concat());
        eventually("a reply is cut in the middle", || {
            let (mut client, mut first) = (self.proxy.client(), [0]);
            client.send_raw(format!("GET {key}\r\nPING\r\n"));
            if client.stream().read_exact(&mut first).is_err() || first != *b"$" {
                return false;
            }
            cut_links(redis);
            client.half_close();
            let rest = client.read_to_close().0;
            let same = rest.len().min(whole.len() - 1);
            assert!(rest[..same] == whole[1..=same], "it got bytes that are not its reply's");
            rest.len() < LARGE_REPLY
        });
        redis.call(["UNLINK", key]);
    }
}

fn cut_links(redis: &Redis) {
    redis.client().pipeline(&["CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"]);
}
