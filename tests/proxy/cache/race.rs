//! Writers, readers and broken links at once. Every value that is read is held to the promises.
//!
//! Each key is a counter in a range of its own, so a value tells which key it is of, and how old.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::relay::Relay;
use super::{CACHED, reads};
use crate::support::{Client, Proxy, Redis, Reply, eventually, pipeline};

const SEED: u64 = 6;
const KEYS: usize = 4;
const RANGE: i64 = 1_000_000_000;
/// Twice what a silent link may hide.
const LAG: Duration = Duration::from_millis(500);
const FAULTS: usize = 20;

/// For each key, the values that writers have been told of, in order, and when.
#[derive(Default)]
struct History([Mutex<Vec<(Instant, i64)>>; KEYS]);

impl History {
    fn note(&self, key: usize, value: i64) {
        let mut values = self.0[key].lock().unwrap();
        let value = values.last().map_or(value, |&(_, last)| last.max(value));
        values.push((Instant::now(), value));
    }

    fn at(&self, key: usize, moment: Instant) -> i64 {
        let values = self.0[key].lock().unwrap();
        values[..values.partition_point(|&(at, _)| at <= moment)].last().map_or(0, |&(_, it)| it)
    }
}

fn range_of(key: usize) -> Range<i64> {
    key as i64 * RANGE..(key as i64 + 1) * RANGE
}

struct Racer<'a> {
    client: Client,
    /// The last value of each key that this connection has written.
    own: [i64; KEYS],
    history: &'a History,
}

impl Racer<'_> {
    /// One pipeline of reads and writes. Fails if the proxy reports a broken link.
    fn step(&mut self, random: &mut Rng, writes: bool) -> io::Result<()> {
        let mut plan = Vec::new();
        for _ in 0..*random.choice(&[1, 1, 1, 2, 8]).unwrap() {
            let (key, other) = (random.usize(..KEYS), random.usize(..KEYS));
            let incr = format!("INCR shop:{key}");
            match random.u8(..if writes { 24 } else { 20 }) {
                0..15 => plan.push((format!("GET shop:{key}"), vec![key], false)),
                15..20 => {
                    plan.push((format!("MGET shop:{key} shop:{other}"), vec![key, other], false))
                }
                20 | 21 => plan.push((incr, vec![key], true)),
                22 => plan.push((
                    format!("EVAL return(redis.call('INCR','shop:{key}')) 0"),
                    vec![key],
                    true,
                )),
                _ => plan.extend([
                    ("MULTI".into(), vec![], true),
                    (incr, vec![], true),
                    ("EXEC".into(), vec![key], true),
                ]),
            }
        }
        let cutoff = Instant::now() - LAG;
        self.client
            .stream()
            .write_all(&pipeline(&plan.iter().map(|it| &it.0).collect::<Vec<_>>()))?;
        for (request, keys, is_write) in plan {
            let reply = self.client.try_read()?;
            if reply.starts_with("-LOADING redfence") {
                return Err(io::ErrorKind::NotConnected.into());
            }
            let values = if reply.starts_with("*") { reply.items() } else { vec![reply] };
            for (key, value) in keys.into_iter().zip(values) {
                self.check(&request, key, &value, is_write, cutoff);
            }
        }
        Ok(())
    }

    fn check(&mut self, request: &str, key: usize, value: &Reply, is_write: bool, cutoff: Instant) {
        let value = if is_write { value.int() } else { value.text().parse().unwrap() };
        assert!(range_of(key).contains(&value), "{request} gave another key's {value}");
        assert!(value >= self.own[key], "{request} gave {value} after it wrote {}", self.own[key]);
        let due = self.history.at(key, cutoff);
        assert!(value >= due, "{request} gave {value} long after {due} was written");
        if is_write {
            self.own[key] = value;
            self.history.note(key, value);
        }
    }
}

fn race(proxy: &Proxy, history: &History, is_over: &AtomicBool, number: u64) {
    let mut random = Rng::with_seed(SEED + number);
    while !is_over.load(SeqCst) {
        let mut racer = Racer { client: proxy.client(), own: [0; KEYS], history };
        if random.bool() && !racer.client.try_call("HELLO 3").is_ok_and(|it| !it.is_error()) {
            continue;
        }
        while !is_over.load(SeqCst) && racer.step(&mut random, number.is_multiple_of(2)).is_ok() {
            thread::sleep(Duration::from_micros(random.u64(..500)));
        }
    }
}

/// Ends the race, also if the thread that holds it panics.
struct Whistle<'a>(&'a AtomicBool);

impl Drop for Whistle<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn every_value_read_keeps_the_promises_while_links_break() {
    let redis = Redis::start();
    (0..KEYS).for_each(|key| redis.ok(format!("SET shop:{key} {}", range_of(key).start)));
    let relay = Relay::to(&redis);
    let proxy = relay.proxy().rules(CACHED).args(&["--workers", "2"]).start();
    let (history, is_over) = (History::default(), AtomicBool::new(false));
    thread::scope(|scope| {
        let _whistle = Whistle(&is_over);
        for number in 0..6 {
            let (proxy, history, is_over) = (&proxy, &history, &is_over);
            scope.spawn(move || race(proxy, history, is_over, number));
        }
        let (mut random, mut direct) = (Rng::with_seed(SEED), redis.client());
        for fault in 0..FAULTS {
            let pause = match fault % 10 {
                2 => {
                    relay.silence_tracking();
                    LAG * 3 / 2
                }
                kind => {
                    relay.delay_tracking(random.u64(..8));
                    if kind % 3 == 0 {
                        relay.cut(kind != 6);
                    }
                    Duration::from_millis(random.u64(50..150))
                }
            };
            let key = random.usize(..KEYS);
            history.note(key, direct.call(format!("INCR shop:{key}")).int());
            thread::sleep(pause);
        }
        eventually("enough reads have been hits", || reads(&proxy, "hit") > 1000.0);
    });
}
