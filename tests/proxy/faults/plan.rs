//! Random pipelines, with what each reply must be.

use std::ops::Range;

use fastrand::Rng;

use super::journal::{Fate, Journal, LISTS, Write, key};
use super::run::Run;

const PUSH: &str = "return(redis.call('RPUSH',KEYS[1],ARGV[1]))";

pub enum Expected {
    Exactly(String),
    /// It holds this text, which no other reply does.
    Holds(String),
    Integer,
    Length(usize),
    Select(usize),
    /// With `is_doomed`, the two replies before the MULTI were to a WATCH and a change of its key.
    Exec {
        writes: Range<usize>,
        is_doomed: bool,
    },
    /// Nil, or an element of this queue.
    Pop(String),
    /// For each key, nil or its own name.
    Values(Vec<String>),
    /// Keys that end with this.
    Keys(String),
}

pub struct Step {
    pub request: String,
    pub expected: Expected,
}

pub struct Planner<'a> {
    pub run: &'a Run,
    pub random: &'a mut Rng,
    pub journal: &'a mut Journal,
    pub connection: usize,
    pub db: usize,
    pub steps: Vec<Step>,
}

impl Planner<'_> {
    pub fn pipeline(mut self) -> Vec<Step> {
        if self.random.u8(..4) == 0 {
            (0..self.random.usize(1..400)).for_each(|_| self.add_plain());
            return self.steps;
        }
        let longest = [1, 8, 80][self.random.usize(..3)];
        for _ in 0..self.random.usize(1..=longest) {
            self.add_something();
        }
        self.steps
    }

    /// What needs no other link and no delay, so that a deep pipeline of it is all on its way at once.
    fn add_plain(&mut self) {
        let list = [0, LISTS - 1][self.random.usize(..2)];
        if self.random.u8(..3) == 0 {
            self.add_push(list);
        } else {
            let name = key(self.journal.client, "name", list);
            self.add(format!("MGET {name}"), Expected::Values(vec![name]));
        }
    }

    fn add_push(&mut self, list: usize) {
        let (args, number) = self.write(list, false);
        self.add(format!("RPUSH {args}"), Expected::Length(number));
    }

    fn add_something(&mut self) {
        let (client, list) = (self.journal.client, self.random.usize(..LISTS));
        let (salt, name) = (self.random.u64(..), |list| key(client, "name", list));
        let token = || format!("{client}-{salt}");
        match self.random.u16(..1000) {
            0..430 => self.add_push(list),
            430..450 => {
                let (args, number) = self.write(list, false);
                self.add(format!("EVAL {PUSH} 1 {args}"), Expected::Length(number));
            }
            450..700 => self.add(format!("ECHO {}", token()), Expected::Exactly(token())),
            700..780 => {
                let names: Vec<_> = (0..LISTS).map(name).collect();
                self.add(format!("MGET {}", names.join(" ")), Expected::Values(names));
            }
            780..800 => self.add(format!("MSET {0} {0} {1} {1}", name(0), name(list)), ok()),
            800..810 => self.add(format!("DEL {} {}", name(0), name(list)), Expected::Integer),
            810..870 => self.transaction(list),
            870..890 => {
                self.db = self.random.usize(..self.run.databases);
                self.add(format!("SELECT {}", self.db), Expected::Select(self.db));
            }
            890..910 => {
                let queue = key(client, "queue", list);
                if self.random.u8(..20) > 0 {
                    self.add(format!("RPUSH {queue} {}", token()), Expected::Integer);
                }
                self.add(format!("BLPOP {queue} 0.01"), Expected::Pop(queue));
            }
            910..925 => {
                let channel = format!("channel:{client}");
                self.add(format!("SUBSCRIBE {channel}"), Expected::Holds("\nsubscribe".into()));
                self.add(format!("PING {}", token()), Expected::Holds(token()));
                self.add(format!("UNSUBSCRIBE {channel}"), Expected::Holds("unsubscribe".into()));
            }
            925..985 => {
                let other = self.random.usize(..self.run.clients());
                self.add(format!("PUBLISH channel:{other} {other}"), Expected::Integer);
            }
            985..987 if self.run.is_long() && self.random.u8(..50) == 0 => {
                let ending = format!("}}{client}:name:{list}");
                self.add(format!("KEYS *{ending}"), Expected::Keys(ending));
            }
            // Long enough to come in pieces.
            987 => self.add(
                format!("EVAL return(string.rep(ARGV[1],15000)) 1 {} {}", name(list), token()),
                Expected::Exactly(token().repeat(15_000)),
            ),
            _ => self.add(
                format!("EVAL return(ARGV[1]) 1 {} {}", name(list), token()),
                Expected::Exactly(token()),
            ),
        }
    }

    fn transaction(&mut self, list: usize) {
        let (watched, kind) = (key(self.journal.client, "watched", list), self.random.u8(..6));
        if kind < 2 {
            self.add(format!("WATCH {watched}"), ok());
        }
        if kind == 0 {
            self.add(format!("SET {watched} x"), ok());
        }
        self.add("MULTI".into(), ok());
        let first = self.journal.writes.len();
        for is_tied in [false, true] {
            let (args, _) = self.write(list, is_tied);
            self.add(format!("RPUSH {args}"), Expected::Exactly("QUEUED".into()));
        }
        self.add("EXEC".into(), Expected::Exec { writes: first..first + 2, is_doomed: kind == 0 });
    }

    /// The key and element of a new write, and its number.
    fn write(&mut self, list: usize, is_tied: bool) -> (String, usize) {
        let (db, connection, number) = (self.db, self.connection, self.journal.writes.len());
        self.journal.writes.push(Write { db, list, connection, is_tied, fate: Fate::Refused });
        (format!("{} {number}", key(self.journal.client, "journal", list)), number)
    }

    fn add(&mut self, request: String, expected: Expected) {
        self.steps.push(Step { request, expected });
    }
}

fn ok() -> Expected {
    Expected::Exactly("OK".into())
}

impl Step {
    /// The writes that run if it does.
    pub fn writes(&self) -> Range<usize> {
        match &self.expected {
            Expected::Length(number) => *number..number + 1,
            Expected::Exec { writes, .. } => writes.clone(),
            _ => 0..0,
        }
    }
}
