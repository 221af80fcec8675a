//! Random clients, all at once, get the same bytes through the proxy as directly.
//!
//! Each client keeps to keys of its own, so its replies do not depend on how the clients interleave.
//! `SEEDS=100..200` tries other seeds.

use std::ops::Range;
use std::sync::LazyLock;
use std::{env, thread};

use fastrand::Rng;
use regex::bytes::Regex;

use crate::support::{Client, Pair, Reply, Twin, encode};

const CLIENTS_AT_ONCE: u64 = 8;
const BATCHES: usize = 60;

#[test]
fn shared_links_are_invisible() {
    compare(&["--pooling", "shared", "--workers", "2"]);
}

#[test]
fn dedicated_links_are_invisible() {
    compare(&["--pooling", "dedicated", "--workers", "2"]);
}

fn seeds(usual: u64) -> Range<u64> {
    let seeds = env::var("SEEDS").unwrap_or(format!("0..{usual}"));
    let (start, end) = seeds.split_once("..").expect("SEEDS is a range, such as 100..200");
    start.parse().unwrap()..end.parse().unwrap()
}

fn compare(args: &[&str]) {
    let pair = &Pair::with(&[], |proxy| proxy.args(args).allow_log("rule"));
    pair.prepare("ACL SETUSER shop on >s ~* &* +@all -lpop");
    run_clients(48, &ONE_SERVER, &|| pair.client());
}

pub fn run_clients(count: u64, repertoire: &Repertoire, connect: &(dyn Fn() -> Twin + Sync)) {
    thread::scope(|scope| {
        for lane in 0..CLIENTS_AT_ONCE {
            let seeds = seeds(count).filter(move |seed| seed % CLIENTS_AT_ONCE == lane);
            scope.spawn(move || seeds.for_each(|seed| run_client(connect(), repertoire, seed)));
        }
    });
}

fn run_client(mut twin: Twin, repertoire: &Repertoire, seed: u64) {
    let mut script = Script { rng: Rng::with_seed(seed), seed, repertoire, lines: Vec::new() };
    let mut history = String::new();
    for _ in 0..BATCHES {
        for (bytes, replies) in script.batch() {
            history += &format!("{:?}\n", Reply(bytes.clone()));
            twin.direct.send_raw(&bytes);
            send_in_pieces(&mut twin.proxied, &bytes, &mut script.rng);
            for index in 0..replies {
                let expected = comparable(twin.direct.read());
                let got = twin.proxied.try_read().map(comparable).ok();
                assert!(
                    got.as_ref() == Some(&expected),
                    "seed {seed} sent:\n{history}and reply {index} was {got:?}, not {expected:?}"
                );
            }
        }
    }
    twin.half_close();
    assert_eq!(twin.read_to_close(), "", "seed {seed}");
}

/// HELLO gives an id of the proxy's own, and tells a cluster from one server.
fn comparable(reply: Reply) -> Reply {
    static MODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$7\r\ncluster\r\n").unwrap());
    Reply(MODE.replace(&reply.without_id().0, b"$$10\r\nstandalone\r\n").into_owned())
}

fn send_in_pieces(client: &mut Client, mut bytes: &[u8], rng: &mut Rng) {
    while !bytes.is_empty() {
        let length = if rng.u8(..3) == 0 { rng.usize(1..=bytes.len()) } else { bytes.len() };
        client.send_raw(bytes.split_off(..length).unwrap());
        thread::yield_now();
    }
}

/// What clients choose from. `K` stands for one of the client's keys, which share a slot, `X` for
/// one in any slot, `K:name` for the one so named, `V` for a value and `D` for a database. A `;`
/// separates requests.
pub struct Repertoire {
    pub data: &'static [&'static str],
    pub mistakes: &'static [&'static str],
    pub changes: &'static [&'static str],
    pub changes_in_multi: &'static [&'static str],
    pub outside_multi: &'static [&'static str],
}

pub const ONE_SERVER: Repertoire = Repertoire {
    data: DATA,
    mistakes: MISTAKES,
    changes: CHANGES,
    changes_in_multi: CHANGES,
    outside_multi: OUTSIDE_MULTI,
};

const DATA: &[&str] = &[
    "SET K V",
    "GET K",
    "get K",
    "MGET K K K",
    "MSET K V K V",
    "INCR K",
    "DEL K K",
    "EXISTS K",
    "TYPE K",
    "MOVE K D",
    "RPUSH K V V",
    "LPOP K",
    "LRANGE K 0 -1",
    "HSET K field V",
    "HGETALL K",
    "SADD K 7",
    "SMEMBERS K",
    "ZADD K 1.5 V",
    "ZRANGE K 0 0 WITHSCORES",
    "ECHO V",
    "PING",
    "EVAL return{KEYS[1],{ARGV[1]}} 1 K V",
    "KEYS K",
    "XREAD STREAMS K 0",
];

const MISTAKES: &[&str] = &["GET", "NOPE V", "DEL", "SELECT 99"];

const CHANGES: &[&str] = &[
    "SELECT D",
    "SELECT D",
    "HELLO 2",
    "HELLO 3",
    "AUTH shop s",
    "CLIENT SETNAME K",
    "CLIENT GETNAME",
    "ACL WHOAMI",
];

const OUTSIDE_MULTI: &[&str] =
    &["RESET", "WATCH K", "UNWATCH", "EXEC", "DISCARD", "WAIT 0 0", "HELLO 9"];

/// Makes up one client's requests, and knows how many replies each gets.
struct Script<'a> {
    rng: Rng,
    seed: u64,
    repertoire: &'a Repertoire,
    /// Each request's bytes, and how many replies it gets.
    lines: Vec<(Vec<u8>, usize)>,
}

impl Script<'_> {
    /// Writes to send, each with how many replies to read before the next.
    fn batch(&mut self) -> Vec<(Vec<u8>, usize)> {
        // Only ever first: since 7.2, Redis does not answer it behind another request.
        if self.rng.u8(..10) == 0 {
            self.push("AUTH shop wrong", 1);
        }
        for _ in 0..self.rng.usize(1..8) {
            self.step();
        }
        let interactive = self.rng.u8(..4) == 0;
        let mut writes: Vec<(Vec<u8>, usize)> = Vec::new();
        for (bytes, replies) in self.lines.drain(..) {
            match writes.last_mut() {
                Some(write) if !interactive && self.rng.u8(..10) > 0 => {
                    write.0.extend(bytes);
                    write.1 += replies;
                }
                _ => writes.push((bytes, replies)),
            }
        }
        writes
    }

    fn step(&mut self) {
        match self.rng.u8(..24) {
            0..=2 => self.one_of(self.repertoire.changes, 1),
            3 => self.one_of(self.repertoire.mistakes, 1),
            4 => self.one_of(self.repertoire.outside_multi, 1),
            5..=7 => self.transaction(),
            8 => {
                let template = self.rng.choice(self.repertoire.data).unwrap();
                for request in template.split("; ") {
                    self.push("CLIENT REPLY SKIP", 0);
                    self.push(request, 0);
                }
            }
            9 => {
                self.push("CLIENT REPLY OFF", 0);
                (0..self.rng.u8(..4)).for_each(|_| self.one_of(self.repertoire.data, 0));
                self.push("CLIENT REPLY ON", 1);
            }
            10 => {
                let queue = format!("{}:queue", self.seed);
                self.push(&format!("RPUSH {queue} V"), 1);
                self.push(&format!("BLPOP {queue} 0"), 1);
            }
            11 => {
                self.push("SUBSCRIBE a b", 2);
                self.push("PING", 1);
                self.push("UNSUBSCRIBE a b", 2);
            }
            12 => self.lines.push((self.rng.choice(["\r\n", "*0\r\n"]).unwrap().into(), 0)),
            _ => self.one_of(self.repertoire.data, 1),
        }
    }

    fn transaction(&mut self) {
        if self.rng.bool() {
            self.push("WATCH K K", 1);
            self.one_of(self.repertoire.data, 1);
        }
        self.push("MULTI", 1);
        for _ in 0..self.rng.u8(..5) {
            match self.rng.u8(..12) {
                0 => self.one_of(self.repertoire.mistakes, 1),
                1 | 2 => self.one_of(self.repertoire.changes_in_multi, 1),
                _ => self.one_of(self.repertoire.data, 1),
            }
        }
        self.one_of(&["EXEC", "EXEC", "EXEC", "EXEC", "DISCARD", "RESET"], 1);
    }

    fn one_of(&mut self, templates: &[&str], replies: usize) {
        let template = self.rng.choice(templates).unwrap();
        template.split("; ").for_each(|request| self.push(request, replies));
    }

    fn push(&mut self, template: &str, replies: usize) {
        let words: Vec<_> = template.split(' ').map(|word| self.fill_in(word)).collect();
        let bytes = if self.rng.u8(..6) == 0 { inline(&words) } else { encode(words) };
        self.lines.push((bytes, replies));
    }

    fn fill_in(&mut self, word: &str) -> Vec<u8> {
        match word {
            "K" => format!("{{{}}}:{}", self.seed, self.rng.u8(..6)).into(),
            "X" => format!("{}:{}", self.seed, self.rng.u8(..6)).into(),
            _ if word.starts_with("K:") => format!("{{{}}}{}", self.seed, &word[1..]).into(),
            "D" => self.rng.u8(..3).to_string().into(),
            "V" if self.rng.bool() => self.rng.u8(..).to_string().into(),
            "V" => {
                let length = if self.rng.u8(..40) == 0 { 7000 } else { self.rng.usize(..20) };
                (0..length).map(|_| self.rng.u8(..)).collect()
            }
            _ => word.into(),
        }
    }
}

fn inline(words: &[Vec<u8>]) -> Vec<u8> {
    let word = |word: &Vec<u8>| match !word.is_empty() && word.iter().all(u8::is_ascii_alphanumeric)
    {
        true => word.escape_ascii().to_string(),
        false => format!("\"{}\"", word.escape_ascii()),
    };
    (words.iter().map(word).collect::<Vec<_>>().join(" ") + "\r\n").into()
}
