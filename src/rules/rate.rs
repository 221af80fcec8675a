//! `rate`: allowances that all workers draw on.
//!
//! Each subject has one number: the time at which all that it has spent will be paid off (the
//! generic cell rate algorithm). Unlike a limiter that answers yes or no, this books a place in the
//! future, so a delayed request need not ask again and cannot be overtaken.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::units::{self, Period, Size};
use super::words::{Reader, choose};
use super::{Caller, syntax};
use crate::resp::Request;

/// Well inside the timeout of every common client.
const DEFAULT_MAX_DELAY: Duration = Duration::from_millis(100);
/// Keeps workers from waiting for each other, unless they share a subject.
const SHARDS: usize = 16;
/// About 110,000 subjects in debt at once, in at most 9 MiB for each rule.
const MAX_SUBJECTS_PER_SHARD: usize = 7000;

pub(super) struct Rate {
    settings: Settings,
    /// The limit as the operator wrote it.
    pub text: String,
    ledger: Arc<Ledger>,
}

#[derive(PartialEq)]
struct Settings {
    amount: u64,
    period: Duration,
    in_bytes: bool,
    per: Per,
    burst: u64,
    max_delay: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Per {
    Rule,
    Connection,
    Address,
    User,
    Key,
}

/// Time in nanoseconds times the rate's amount, so that no cost is rounded.
type Ticks = u128;

#[derive(Default)]
struct Ledger {
    epoch: OnceLock<Instant>,
    hasher: RandomState,
    paid_off: [Mutex<HashMap<u64, Ticks>>; SHARDS],
}

/// What one request owes one allowance.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    subject: u64,
    pub amount: u64,
}

impl Rate {
    pub fn read(reader: &mut Reader, rate: &syntax::Rate) -> Option<Self> {
        let choices = [
            ("rule", Per::Rule),
            ("connection", Per::Connection),
            ("address", Per::Address),
            ("user", Per::User),
            ("key", Per::Key),
        ];
        let per = reader.one(&rate.per, |text| choose("subject", text, &choices));
        let max_delay = reader.one(&rate.max_delay, str::parse::<Period>);
        let (amount, in_bytes, period) = reader.one(&rate.limit, limit)?;
        let burst = reader.one(&rate.burst, |text| quantity(text, in_bytes));
        let settings = Settings {
            amount,
            period,
            in_bytes,
            per: per.unwrap_or(Per::Rule),
            burst: burst.unwrap_or(amount),
            max_delay: max_delay.map_or(DEFAULT_MAX_DELAY, |period| period.0),
        };
        Some(Self { settings, text: rate.limit.text.trim().into(), ledger: Arc::default() })
    }

    /// Goes on with the debts of `old`, if it is the same rate.
    pub fn inherit(&mut self, old: &Self) {
        if self.settings == old.settings {
            self.ledger = Arc::clone(&old.ledger);
        }
    }

    pub fn forgive(&mut self) {
        self.ledger = Arc::default();
    }

    pub fn is_per_key(&self) -> bool {
        self.settings.per == Per::Key
    }

    /// `None` for a rate per key and a request without one.
    pub fn charge(&self, request: Request, key: Option<usize>, caller: &Caller) -> Option<Charge> {
        let hasher = &self.ledger.hasher;
        let subject = match self.settings.per {
            Per::Rule => 0,
            Per::Connection => hasher.hash_one(caller.id),
            Per::Address => hasher.hash_one(caller.address.to_canonical()),
            Per::User => hasher.hash_one(caller.user),
            Per::Key => hasher.hash_one((caller.db, request.arg(key?)?)),
        };
        let amount = if self.settings.in_bytes { request.bytes().len() as u64 } else { 1 };
        Some(Charge { subject, amount })
    }

    /// Books the charge and says how long it must wait, unless that would be too long.
    pub fn debit(&self, charge: Charge, now: Instant) -> Option<Duration> {
        let Settings { amount, burst, max_delay, .. } = self.settings;
        let ticks = |time: Duration| time.as_nanos().saturating_mul(amount.into());
        let now = ticks(now.saturating_duration_since(*self.ledger.epoch.get_or_init(|| now)));

        let mut shard = self.shard(charge);
        let paid_off = shard.get(&charge.subject).map_or(now, |&time| time.max(now));
        // A request larger than the whole burst passes once nothing is owed, and is charged in full.
        let wait = (paid_off - now).saturating_sub(self.cost(burst.saturating_sub(charge.amount)));
        if wait > ticks(max_delay) {
            return None;
        }
        shard.insert(charge.subject, paid_off.saturating_add(self.cost(charge.amount)));
        if shard.len() > MAX_SUBJECTS_PER_SHARD {
            forget_least_indebted(&mut shard, now);
        }
        Some(Duration::from_nanos(wait.div_ceil(amount.into()).try_into().unwrap_or(u64::MAX)))
    }

    /// Undoes a debit, for a request that another allowance refused.
    pub fn refund(&self, charge: Charge) {
        if let Some(paid_off) = self.shard(charge).get_mut(&charge.subject) {
            *paid_off = paid_off.saturating_sub(self.cost(charge.amount));
        }
    }

    fn cost(&self, amount: u64) -> Ticks {
        self.settings.period.as_nanos().saturating_mul(amount.into())
    }

    fn shard(&self, charge: Charge) -> MutexGuard<'_, HashMap<u64, Ticks>> {
        let shard = &self.ledger.paid_off[charge.subject as usize % SHARDS];
        shard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Drops those who owe nothing, and at least the quarter that owe least, so that a flood of new
/// subjects neither grows the ledger nor frees the heavy users.
fn forget_least_indebted(shard: &mut HashMap<u64, Ticks>, now: Ticks) {
    let mut debts: Vec<_> = shard.drain().filter(|&(_, paid_off)| paid_off > now).collect();
    let kept = MAX_SUBJECTS_PER_SHARD / 4 * 3;
    if debts.len() > kept {
        debts.select_nth_unstable_by_key(kept, |&(_, paid_off)| std::cmp::Reverse(paid_off));
        debts.truncate(kept);
    }
    shard.extend(debts);
}

/// Reads `2000/s`, `10mb/s` or `5/10m` as the amount, whether it is in bytes, and the period.
fn limit(text: &str) -> Result<(u64, bool, Duration), String> {
    let invalid = || format!("`{text}` is not a rate; write it like 2000/s, 10mb/s or 5/10m");
    let (amount, period) = text.split_once('/').ok_or_else(invalid)?;
    let in_bytes = amount.contains(['b', 'B']);
    let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
    let period = format!("{one}{period}").parse().ok().filter(|Period(period)| !period.is_zero());
    Ok((quantity(amount, in_bytes)?, in_bytes, period.ok_or_else(invalid)?.0))
}

fn quantity(text: &str, in_bytes: bool) -> Result<u64, String> {
    match if in_bytes { text.parse::<Size>()?.0 } else { units::count(text)? } {
        0 => Err("nothing would ever pass; use `action: deny` for that".into()),
        amount => Ok(amount),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_subjects_is_bounded_and_frees_no_heavy_user() {
        let (amount, in_bytes, period) = limit("5/h").unwrap();
        let max_delay = Duration::ZERO;
        let settings = Settings { amount, period, in_bytes, per: Per::Key, burst: 5, max_delay };
        let rate = Rate { settings, text: String::new(), ledger: Arc::default() };
        let (now, heavy) = (Instant::now(), Charge { subject: 0, amount: 5 });
        assert!(rate.debit(heavy, now).is_some());
        for subject in (1..30_000).map(|n| n * SHARDS as u64) {
            assert!(rate.debit(Charge { subject, amount: 1 }, now).is_some());
        }
        assert!(rate.shard(heavy).len() <= MAX_SUBJECTS_PER_SHARD);
        assert!(rate.debit(Charge { amount: 1, ..heavy }, now).is_none());
    }
}
