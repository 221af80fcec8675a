//! One client: it sends pipelines, checks every reply, and now and then vanishes.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use socket2::SockRef;

use super::journal::{Fate, Journal, key};
use super::plan::{Expected, Planner, Step};
use super::run::Run;
use crate::support::{Client, Reply, encode};

/// Each says that the command did not run. No other error may come.
const ERRORS: [&str; 6] =
    ["LOADING ", "NOPERM redfence", "CLUSTERDOWN ", "EXECABORT ", "UNBLOCKED ", "READONLY "];

pub struct Actor<'a> {
    run: &'a Run,
    random: Rng,
    pub journal: Journal,
    connection: usize,
    db: usize,
    is_subscribed: bool,
    popped: HashSet<String>,
}

impl<'a> Actor<'a> {
    pub fn new(run: &'a Run, client: usize) -> Self {
        Self {
            run,
            random: Rng::with_seed(run.seed << 16 | client as u64),
            journal: Journal { client, writes: Vec::new() },
            connection: 0,
            db: 0,
            is_subscribed: false,
            popped: HashSet::new(),
        }
    }

    pub fn act(&mut self, proxy: SocketAddr) {
        while !self.run.is_over() {
            (self.connection, self.db, self.is_subscribed) = (self.connection + 1, 0, false);
            if let Err(error) = self.use_connection(Client::connect(proxy)) {
                assert_ne!(error.kind(), ErrorKind::WouldBlock, "{error}: a client hangs");
            }
        }
    }

    fn use_connection(&mut self, mut client: Client) -> io::Result<()> {
        let hello = ["PING", "HELLO 3", "HELLO 2 SETNAME actor"][self.random.usize(..3)];
        client.try_call(hello)?;
        while !self.run.is_over() {
            if !self.run.is_long() {
                // Leaves the cores to the other tests.
                thread::sleep(Duration::from_millis(self.random.u64(..10)));
            }
            let Self { run, connection, db, .. } = *self;
            let (random, journal) = (&mut self.random, &mut self.journal);
            let steps = Planner { run, random, journal, connection, db, steps: vec![] }.pipeline();
            match self.random.u8(..40) {
                0 | 1 => return self.vanish(&client, &steps),
                2 => {
                    self.send(&client, &steps, b"")?;
                    client.stream().shutdown(Shutdown::Write)?;
                    self.receive(&mut client, &steps)?;
                    let reply = self.next_reply(&mut client)?;
                    panic!("{reply:?} came after the last reply");
                }
                // In two halves, so that a transaction or a subscription stays open in between.
                3..12 => {
                    for half in steps.chunks(steps.len().div_ceil(2)) {
                        self.send(&client, half, b"")?;
                        if self.receive(&mut client, half)?.iter().any(Reply::is_error) {
                            return Ok(());
                        }
                    }
                }
                _ => {
                    self.send(&client, &steps, b"")?;
                    self.receive(&mut client, &steps)?;
                }
            }
        }
        Ok(())
    }

    /// Leaves in the middle of a request, or while it is blocked.
    fn vanish(&mut self, client: &Client, steps: &[Step]) -> io::Result<()> {
        let count = self.random.usize(..steps.len());
        let mut last = encode(&steps[count].request);
        last.truncate(self.random.usize(..last.len()));
        if self.random.bool() {
            last = encode(["BLPOP", &key(self.journal.client, "empty", 0), "0"]);
        }
        SockRef::from(client.stream()).set_linger(self.random.bool().then_some(Duration::ZERO))?;
        self.send(client, &steps[..count], &last)
    }

    fn send(&mut self, client: &Client, steps: &[Step], last: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for step in steps {
            step.writes().for_each(|number| self.journal.writes[number].fate = Fate::Unanswered);
            bytes.extend(encode(&step.request));
        }
        client.stream().write_all(&[&bytes, last].concat())
    }

    fn receive(&mut self, client: &mut Client, steps: &[Step]) -> io::Result<Vec<Reply>> {
        let (mut replies, mut is_failing) = (Vec::new(), false);
        for step in steps {
            let reply = self.next_reply(client).map_err(|error| {
                io::Error::new(error.kind(), format!("at {}, after {replies:?}", step.request))
            })?;
            let is_right = if reply.is_error() {
                is_failing |= reply.starts_with("-LOADING redfence");
                self.accept_error(step, &reply)
            } else {
                !is_failing && self.accept(step, &reply, &replies)
            };
            assert!(is_right, "{} got {reply:?}, after {replies:?}", step.request);
            replies.push(reply);
        }
        let served = replies.iter().filter(|reply| !reply.is_error()).count();
        self.run.served.fetch_add(served as u64, Relaxed);
        if is_failing {
            // As a library would. Otherwise an outage is spent on nothing but its errors.
            thread::sleep(Duration::from_millis(self.random.u64(..50)));
        } else {
            self.run.pipelines[self.journal.client].fetch_add(1, Relaxed);
        }
        Ok(replies)
    }

    fn next_reply(&mut self, client: &mut Client) -> io::Result<Reply> {
        loop {
            let reply = client.try_read()?;
            let push = |word: &str| reply.0[1..].starts_with(word.as_bytes());
            if !push("3\r\n$7\r\nmessage\r\n") {
                self.is_subscribed |= push("3\r\n$9\r\nsubscribe\r\n");
                self.is_subscribed &= !push("3\r\n$11\r\nunsubscribe\r\n");
                return Ok(reply);
            }
            let is_own = reply.items()[2].int() as usize == self.journal.client;
            assert!(is_own && self.is_subscribed, "client {} got {reply:?}", self.journal.client);
        }
    }

    fn accept_error(&mut self, step: &Step, reply: &Reply) -> bool {
        for write in &mut self.journal.writes[step.writes()] {
            write.fate = Fate::Refused;
            if reply.starts_with("-LOADING redfence") {
                self.run.unsent.fetch_add(1, Relaxed);
            } else if reply.starts_with("-NOPERM") {
                self.run.denied[write.list].fetch_add(1, Relaxed);
            }
        }
        // Redis 6.2 puts words of its own before an error in a script.
        let text = reply.text();
        ERRORS.iter().any(|error| text.contains(error))
    }

    fn accept(&mut self, step: &Step, reply: &Reply, earlier: &[Reply]) -> bool {
        let mut settle = |lengths: &[Reply]| {
            for (index, number) in step.writes().enumerate() {
                let ran = lengths.get(index).map(|length| Fate::Ran(length.int() as usize));
                self.journal.writes[number].fate = ran.unwrap_or(Fate::Refused);
            }
            lengths.iter().all(|length| length.starts_with(":"))
        };
        match &step.expected {
            Expected::Exactly(text) => reply.bytes() == text.as_bytes(),
            Expected::Holds(text) => String::from_utf8_lossy(&reply.0).contains(text),
            Expected::Integer => reply.starts_with(":"),
            Expected::Length(_) => settle(std::slice::from_ref(reply)),
            Expected::Select(db) => {
                self.db = *db;
                *reply == "+OK\r\n"
            }
            Expected::Exec { .. } if reply.is_nil() => settle(&[]),
            Expected::Exec { is_doomed, .. } => {
                let was_watched = earlier.iter().rev().take(5).all(|reply| !reply.is_error());
                !(*is_doomed && was_watched) && reply.items().len() == 2 && settle(&reply.items())
            }
            Expected::Pop(_) if reply.is_nil() => true,
            Expected::Pop(queue) => {
                let is_new = self.popped.insert(reply.items()[1].text());
                reply.items()[0].text() == *queue && (is_new || self.run.loses_writes)
            }
            Expected::Values(keys) => {
                let values = reply.items();
                values.len() == keys.len()
                    && values.iter().zip(keys).all(|(it, key)| it.is_nil() || it.text() == *key)
            }
            Expected::Keys(ending) => reply.sorted().iter().all(|key| key.ends_with(ending)),
        }
    }
}
