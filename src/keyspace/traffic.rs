//! The biggest keys, the hottest keys and the busiest patterns in one worker's traffic.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::quality::FixedState;

use super::countdown::Countdown;
use super::top::{Rows, Sighting, Top};
use super::write_pattern;
use crate::command::{Command, Write};
use crate::resp::Request;
use crate::rules::Caller;

/// In picking requests and ranking patterns, a call weighs as much as this many bytes.
pub const CALL_BYTES: usize = 128;
/// In ranking keys by size, an element weighs as much as this many bytes.
const ELEMENT_BYTES: u64 = 32;
/// A smaller collection is not big by any measure, and costs nothing to pass over.
const FEWEST_ELEMENTS: u64 = 100;
/// Of a request with more keys, about this many stand for the rest.
const KEYS_PER_PICK: usize = 16;
const HALF_LIFE: Duration = Duration::from_secs(60);
/// A big key is worth remembering for longer.
const SIZE_HALF_LIFE: Duration = Duration::from_secs(600);
/// Short, so that a quiet proxy soon sees every command again.
const PICKS_HALF_LIFE: Duration = Duration::from_secs(10);
const FADE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Traffic {
    pub requests: Countdown,
    pub replies: Countdown,
    biggest: Top,
    by_calls: Top,
    by_bytes: Top,
    patterns: Top,
    glob: String,
    faded_at: Instant,
}

/// The lists of one worker, or of several together.
#[derive(Default)]
pub struct Rankings {
    pub biggest: Rows,
    pub by_calls: Rows,
    pub by_bytes: Rows,
    pub patterns: Rows,
}

impl Traffic {
    pub fn new(now: Instant) -> Self {
        Self {
            requests: Countdown::new(1.0),
            // Finding the request behind a reply costs more.
            replies: Countdown::new(16.0),
            biggest: Top::default(),
            by_calls: Top::default(),
            by_bytes: Top::default(),
            patterns: Top::default(),
            glob: String::new(),
            faded_at: now,
        }
    }

    /// Records a request that did not pass the countdown.
    pub fn pick_request(&mut self, command: &Command, request: Request, caller: &Caller) {
        let bytes = request.bytes().len();
        let weight = self.requests.pick(bytes + CALL_BYTES);
        let (keys, write) = (command.keys(request).count(), command.write());
        self.requests.charge(keys.min(KEYS_PER_PICK));
        let has_own_values =
            keys > 1 && matches!(write, Some(Write::Overwrite | Write::SetWithOptions));
        for (place, at) in command.keys(request).enumerate() {
            let own = has_own_values.then(|| command.own_value_size(request, at) as usize);
            let share = own.unwrap_or(bytes / keys);
            let Some(weight) = thin_out(weight, keys, share > bytes / KEYS_PER_PICK) else {
                continue;
            };
            let key = sighting(request.arg(at).unwrap_or_default(), caller);
            self.tally(&key, weight, weight * share as f64);
            if write.is_some_and(|write| write.may_grow() && write.writes(place)) {
                let largest = || request.args().skip(at + 1).map(<[u8]>::len).max().unwrap_or(0);
                self.note_size(key.name, caller, own.unwrap_or_else(largest) as u64, None);
            }
        }
    }

    /// Records a reply of `bytes`, which stands for `weight` like it.
    pub fn record_reply(
        &mut self,
        command: &Command,
        request: Request,
        caller: &Caller,
        bytes: usize,
        weight: f64,
    ) {
        let keys = command.keys(request).count();
        self.replies.charge(keys.min(KEYS_PER_PICK));
        for key in command.key_names(request) {
            if let Some(weight) = thin_out(weight, keys, false) {
                self.tally(&sighting(key, caller), 0.0, weight * bytes as f64 / keys as f64);
            }
            // What a write or a script answers is seldom what its key holds.
            if keys == 1 && !command.may_grow() && !command.runs_script() {
                self.note_size(key, caller, bytes as u64, None);
            }
        }
    }

    /// Notes how many elements a key turned out to have.
    #[inline]
    pub fn note_length(&mut self, key: &[u8], caller: &Caller, elements: u64) {
        if elements >= FEWEST_ELEMENTS {
            self.note_size(key, caller, 0, Some(elements));
        }
    }

    fn note_size(&mut self, key: &[u8], caller: &Caller, bytes: u64, elements: Option<u64>) {
        let score = bytes.max(elements.unwrap_or(0).saturating_mul(ELEMENT_BYTES)) as f64;
        if let Some(row) = self.biggest.raise(&sighting(key, caller), score) {
            if bytes > 0 && (score >= row.score || bytes as f64 > row.bytes) {
                row.bytes = bytes as f64;
            }
            row.elements = elements.or(row.elements);
        }
    }

    fn tally(&mut self, key: &Sighting, calls: f64, bytes: f64) {
        write_pattern(key.name, &mut self.glob);
        let name = self.glob.as_bytes();
        let pattern = Sighting { id: hash((key.caller.db, name)), name, ..*key };
        let rows = [
            self.by_calls.add(key, calls),
            self.by_bytes.add(key, bytes),
            self.patterns.add(&pattern, calls * CALL_BYTES as f64 + bytes),
        ];
        for row in rows.into_iter().flatten() {
            (row.calls, row.bytes) = (row.calls + calls, row.bytes + bytes);
        }
    }

    pub fn fade(&mut self, now: Instant) {
        let elapsed = now - self.faded_at;
        if elapsed < FADE_INTERVAL {
            return;
        }
        self.faded_at = now;
        let left = |half_life| 0.5_f64.powf(elapsed.div_duration_f64(half_life));
        for top in [&mut self.by_calls, &mut self.by_bytes, &mut self.patterns] {
            top.fade(left(HALF_LIFE), left(HALF_LIFE));
        }
        self.biggest.fade(left(SIZE_HALF_LIFE), 1.0);
        self.requests.fade(left(PICKS_HALF_LIFE));
        self.replies.fade(left(PICKS_HALF_LIFE));
    }

    pub fn rankings(&self) -> Rankings {
        let [biggest, by_calls, by_bytes, patterns] =
            [&self.biggest, &self.by_calls, &self.by_bytes, &self.patterns]
                .map(|top| top.rows.clone());
        Rankings { biggest, by_calls, by_bytes, patterns }
    }
}

impl Rankings {
    pub fn merge(mut self, other: Self) -> Self {
        let sum = |a, b| a + b;
        self.biggest.merge(other.biggest, f64::max);
        self.by_calls.merge(other.by_calls, sum);
        self.by_bytes.merge(other.by_bytes, sum);
        self.patterns.merge(other.patterns, sum);
        self
    }
}

/// The weight of one among `keys`, if it is to be recorded.
fn thin_out(weight: f64, keys: usize, stands_out: bool) -> Option<f64> {
    let chance = if stands_out { 1.0 } else { (KEYS_PER_PICK as f64 / keys as f64).min(1.0) };
    (fastrand::f64() < chance).then_some(weight / chance)
}

fn sighting<'a>(key: &'a [u8], caller: &'a Caller<'a>) -> Sighting<'a> {
    let caller_id = hash((caller.address, caller.user, caller.name));
    Sighting { id: hash((caller.db, key)), name: key, caller, caller_id }
}

/// The same on every worker, so that their rows can be merged.
fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Table;
    use crate::resp::OwnedRequest;

    const CALLER: Caller = Caller {
        id: 1,
        user: b"default",
        db: 0,
        address: std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST),
        name: b"",
        in_transaction: false,
    };

    fn pick_get(traffic: &mut Traffic, table: &Table, key: usize) {
        let request = OwnedRequest::new(["GET", &format!("key:{key:06}")]);
        traffic.pick_request(table.lookup(request.as_request()), request.as_request(), &CALLER);
    }

    fn hottest(traffic: &Traffic, count: usize) -> Vec<usize> {
        let rows = traffic.rankings().by_calls.best(count);
        rows.iter().map(|row| row.name["key:".len()..].parse().unwrap()).collect()
    }

    #[test]
    fn nine_of_the_top_ten_are_found_in_zipf_traffic_over_a_million_keys() {
        let sums = (1..=1_000_000).scan(0.0, |sum, rank| {
            *sum += 1.0 / f64::from(rank);
            Some(*sum)
        });
        let (sums, table): (Vec<f64>, _) = (sums.collect(), Table::builtin());
        for seed in 0..3 {
            fastrand::seed(seed);
            let mut traffic = Traffic::new(Instant::now());
            for _ in 0..1_000_000 {
                if traffic.requests.passes(30 + CALL_BYTES) {
                    continue;
                }
                let point = fastrand::f64() * sums[sums.len() - 1];
                pick_get(&mut traffic, &table, sums.partition_point(|&sum| sum < point));
            }
            let found = hottest(&traffic, 10);
            assert!(found.iter().filter(|&&key| key < 10).count() >= 9, "{found:?}");
        }
    }

    #[test]
    fn old_traffic_gives_way_and_is_forgotten() {
        let (start, table) = (Instant::now(), Table::builtin());
        let mut traffic = Traffic::new(start);
        (0..500).for_each(|_| pick_get(&mut traffic, &table, 1));
        traffic.fade(start + 3 * HALF_LIFE);
        (0..100).for_each(|_| pick_get(&mut traffic, &table, 2));
        assert_eq!(hottest(&traffic, 10), [2, 1]);
        traffic.fade(start + 20 * HALF_LIFE);
        assert!(hottest(&traffic, 10).is_empty());
    }
}
