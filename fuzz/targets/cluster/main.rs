//! Two clients take turns, and get from a cluster through the proxy what they get from one Redis.
//!
//! Each byte of input is a request, ends a write, chooses the slot of the next requests, or moves it.

#![no_main]

mod differences;
mod moves;
mod requests;

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::{LazyLock, Mutex};

use differences::{Binding, canonical, is_overtaken, only_first_aborted};
use moves::{Moves, TAGS};
use redfence_fuzz::{Client, Cluster, Heard, Proxy, RULES, Redis, Twins, eventually};

const LONGEST_INPUT: usize = 64;

struct Servers {
    reference: Redis,
    moves: Moves,
    proxy: Proxy,
    /// A third client of the proxy.
    bystander: Client,
    inputs: u64,
}

static SERVERS: LazyLock<Mutex<Servers>> = LazyLock::new(|| {
    let users = |denied| {
        format!("user default on nopass ~* &* +@all {denied}\nuser shop on >s ~* &* +@all {denied}")
    };
    let (reference, cluster) = (Redis::start(&users("-getdel")), Cluster::start(&users("")));
    let proxy = cluster.proxy(RULES);
    let (moves, bystander) = (Moves::new(cluster), proxy.client());
    Mutex::new(Servers { reference, moves, proxy, bystander, inputs: 0 })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let servers = &mut *SERVERS.lock().unwrap();
    servers.inputs += 1;
    let twins = Twins::new(&servers.reference, &servers.proxy);
    let mut run = Run { servers, twins, bindings: Default::default(), tag: 0 };
    if run.play(&input[..input.len().min(LONGEST_INPUT)]).is_continue() {
        run.twins.finish();
    } else {
        drop(run);
    }
    servers.reference.operator.call(&["FLUSHALL"]);
    servers.moves.start_over();
});

/// A step breaks once the two sides have parted in a way that `docs/cluster.md` states.
struct Run<'a> {
    servers: &'a mut Servers,
    twins: Twins,
    /// The first is for the client that has the turn.
    bindings: [Binding; 2],
    /// The place in `TAGS` of the slot that requests and moves are about.
    tag: usize,
}

impl Run<'_> {
    fn play(&mut self, input: &[u8]) -> ControlFlow<()> {
        for byte in input.iter().copied().map(usize::from) {
            match byte {
                0..0xc0 => self.request(byte),
                0xc0..0xcc => self.tag = byte % TAGS.len(),
                0xcc..0xd4 => self.exchange(byte)?,
                0xd4..0xdc => self.change_turn()?,
                0xdc..0xe0 => self.block_and_wake(byte)?,
                0xe0 => self.scan()?,
                _ => {
                    self.exchange(0)?;
                    self.move_slot(byte)?;
                }
            }
        }
        self.exchange(0)?;
        self.compare_data();
        Continue(())
    }

    fn request(&mut self, choice: usize) {
        let line = requests::choose(choice, self.bindings[0].is_in_multi());
        if let Some(line) = line.filter(|line| !self.bindings[0].may_keep_watch(line)) {
            self.queue(line);
        }
    }

    fn queue(&mut self, line: &str) {
        let (words, slots) = (self.spell(line), requests::slots(line, self.tag));
        if !self.bindings[0].admits(line, slots) {
            return self.twins.queue(&words, differences::CROSSSLOT);
        }
        self.twins.queue(&words, &words);
        let reference = &mut self.servers.reference;
        if Binding::depends_on(line) {
            let reply = self.twins.consult(reference).expect("a reply");
            self.bindings[0].update(line, slots, reply);
        } else if line.ends_with(requests::SHORT_TIMEOUT) {
            self.twins.consult(reference);
            eventually("it has timed out", || reference.blocked_clients() == 0);
        }
    }

    fn spell(&self, line: &str) -> String {
        requests::spell(line, self.tag, self.servers.inputs, self.servers.moves.cluster.ports[1])
    }

    /// Sends what is unsent, and compares all that is said to it.
    fn exchange(&mut self, cut: usize) -> ControlFlow<()> {
        self.twins.send(cut);
        self.twins.consult(&mut self.servers.reference);
        let (moves, mut has_raced) = (&mut self.servers.moves, false);
        let heard = self.twins.hear(|| has_raced |= moves.close_if_in_the_way());
        if has_raced {
            self.twins.note("TRYAGAIN, so the slot was handed over");
        }
        if has_raced && self.is_shard_subscriber_lost() {
            return Break(());
        }
        for (Heard { got, expected }, binding) in heard.into_iter().zip(&self.bindings) {
            if got == expected {
                continue;
            }
            if has_raced && got.iter().any(is_overtaken) {
                return Break(());
            }
            let (got, expected) = (canonical(&got), canonical(&expected));
            let difference = got.iter().zip(&expected).find(|(got, expected)| got != expected);
            let moves = &self.servers.moves;
            if difference.is_some_and(|(got, expected)| {
                binding.has_watched(moves.disturbed) && only_first_aborted(got, expected)
                    || binding.has_watched(moves.returned()) && only_first_aborted(expected, got)
            }) {
                return Break(());
            }
            let history = self.twins.history();
            assert_eq!(difference, None, "after:\n{history}");
            assert_eq!(expected.get(got.len()), None, "it never came, after:\n{history}");
        }
        Continue(())
    }

    fn change_turn(&mut self) -> ControlFlow<()> {
        self.exchange(0)?;
        self.twins.change_turn();
        self.bindings.swap(0, 1);
        Continue(())
    }

    fn move_slot(&mut self, choice: usize) -> ControlFlow<()> {
        let event = self.servers.moves.advance(self.tag, choice);
        self.twins.note(&event);
        if self.is_shard_subscriber_lost() { Break(()) } else { Continue(()) }
    }

    /// The proxy closes a shard subscriber when its slot has moved.
    fn is_shard_subscriber_lost(&mut self) -> bool {
        let handed_over = std::mem::take(&mut self.servers.moves.handed_over);
        let mut slots = self.bindings.iter().map(Binding::shard_slots);
        slots.any(|slots| slots & handed_over != 0)
    }

    /// The client waits for an element, perhaps while its slot moves, until a third one pushes it.
    fn block_and_wake(&mut self, choice: usize) -> ControlFlow<()> {
        self.exchange(0)?;
        self.queue("BLPOP @w 0");
        self.twins.send(0);
        self.twins.consult(&mut self.servers.reference);
        if self.servers.reference.blocked_clients() == 0 {
            return self.exchange(0);
        }
        let nodes = &mut self.servers.moves.cluster.nodes;
        eventually("it blocks", || nodes.iter_mut().any(|node| node.blocked_clients() > 0));
        // Redis itself leaves it behind until the move has ended.
        if choice % 2 == 1 {
            self.twins.note(&self.servers.moves.complete(self.tag, choice / 2));
            if self.is_shard_subscriber_lost() {
                return Break(());
            }
        }
        let push = ["RPUSH", &self.spell("@w"), "x"];
        assert_eq!(self.servers.bystander.call(&push), self.servers.reference.operator.call(&push));
        self.exchange(0)
    }

    fn scan(&mut self) -> ControlFlow<()> {
        self.exchange(0)?;
        let (mut cursor, mut found, pattern) = ("0".to_owned(), Vec::new(), self.spell("{?}%*"));
        loop {
            let scan = ["SCAN", &cursor, "COUNT", "2", "MATCH", &pattern];
            let page = self.servers.bystander.call(&scan).items();
            found.extend(page[1].sorted());
            cursor = page[0].text();
            if cursor == "0" {
                break;
            }
        }
        found.sort();
        found.dedup();
        let expected = self.servers.reference.operator.call(&["KEYS", "*"]).sorted();
        assert_eq!(found, expected, "after:\n{}", self.twins.history());
        Continue(())
    }

    /// A write that ran twice, or on the wrong node, need not show in any reply.
    fn compare_data(&mut self) {
        let prefix = self.spell("{?}%*");
        let contents = |redis: &mut Redis| {
            let keys = redis.operator.call(&["KEYS", &prefix]).sorted().into_iter();
            let with_value = |key: String| {
                // An unknown command to the reference.
                redis.operator.call(&["ASKING"]);
                (redis.operator.call(&["DUMP", &key]), key)
            };
            keys.map(with_value).collect::<Vec<_>>()
        };
        let nodes = &mut self.servers.moves.cluster.nodes;
        let mut got: Vec<_> = nodes.iter_mut().flat_map(contents).collect();
        got.sort_by(|one, other| one.1.cmp(&other.1));
        assert_eq!(got, contents(&mut self.servers.reference), "after:\n{}", self.twins.history());
    }
}
