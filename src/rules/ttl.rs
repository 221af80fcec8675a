//! `ttl`: how long the keys that a request writes may live.

use std::ops::Range;

use super::findings::Findings;
use super::rule::Rule;
use super::trial::Trial;
use super::units::{Percent, Period};
use super::words::{Reader, Word, boolean, is_none};
use super::{Action, Caller, Concern, Hit, Mode, Now, Refusal, RuleId, Rules, Verdict, syntax};
use crate::command::{Command, Lifetime, TimeUnit, Write};
use crate::resp::{OwnedRequest, Request};

/// A longer one is a slip, and sums of times stay far from overflowing.
const LONGEST_MILLIS: i64 = 100 * 365 * 86_400_000;

/// Times are in milliseconds. With nothing set, it exempts from later rules.
pub(super) struct Ttl {
    default: Option<i64>,
    max: Option<i64>,
    jitter: f64,
    require: bool,
}

/// A write whose TTL takes more than a change to its arguments.
pub struct Expiring {
    /// What to send, if not the request itself.
    pub replacement: Option<OwnedRequest>,
    pub duties: Vec<Duty>,
}

/// What must be done about one key.
pub struct Duty {
    /// Its argument index.
    pub key: usize,
    pub rule: RuleId,
    pub need: Need,
    /// The write may leave it with a TTL above this, which must then be cut.
    pub cap: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// If the write leaves it without a TTL, it gets this one.
    Default(i64),
    /// It must get one from the client. That of the key at this argument will do.
    Required(Option<usize>),
    /// The request gives it this one, as required.
    Met(i64),
}

impl Ttl {
    pub fn read(reader: &mut Reader, ttl: &syntax::Ttl, rule: &Word) -> Self {
        let syntax::Ttl { default, max, jitter, require } = ttl;
        let problems_before = reader.problems.len();
        let read = Self {
            default: reader.one(default, |text| millis(text, "1ms")).flatten(),
            // A shorter one could not be put in the place of an argument in seconds.
            max: reader.one(max, |text| millis(text, "1s")).flatten(),
            jitter: reader.one(jitter, spread).unwrap_or(0.0),
            require: reader.one(require, boolean).unwrap_or(false),
        };
        if reader.problems.len() > problems_before {
            return read;
        }
        if let Some(default) =
            default.as_ref().filter(|_| read.max.is_some() && read.default > read.max)
        {
            reader.error(default.at, "`default` is longer than `max`");
        } else if let Some(jitter) = jitter.as_ref().filter(|_| read.fallback().is_none()) {
            reader.error(jitter.at, "`jitter` varies the TTLs that the proxy gives: set `default`");
        } else if default.is_none() && max.is_none() && require.is_none() {
            reader.error(rule.at, "`ttl` needs `default`, `max` or `require`");
        }
        read
    }

    /// The TTL for a key that would have none.
    fn fallback(&self) -> Option<i64> {
        let usual = self.default.or(self.max.filter(|_| !self.require))?;
        let spread = (usual as f64 * self.jitter) as i64;
        Some(fastrand::i64(usual - spread..=(usual + spread).min(self.max.unwrap_or(i64::MAX))))
    }
}

impl<'a> Trial<'a> {
    pub(super) fn rule_on_ttls(
        &mut self,
        findings: &Findings<'a>,
    ) -> Result<(Option<Verdict>, Option<Hit>), Refusal> {
        let (command, request) = (self.command, self.request);
        let Some(write) = self.plan.write.filter(|_| !findings.ruled.is_empty()) else {
            return Ok((None, None));
        };
        let Some(lifetime) = write.lifetime(command, request) else { return Ok((None, None)) };
        let now = self.now.wall.as_millisecond();
        let (mut replacement, mut duties, mut hit) = (None, Vec::new(), None);
        for ruled in findings.ruled.iter().filter(|it| write.writes(it.place)) {
            let Some((rule, ttl)) = ruled.ttl.and_then(|it| Some((it, it.ttl.as_ref()?))) else {
                continue;
            };
            // To ask for no end is to ask for more than `max`.
            let is_persist = matches!(write, Write::Persist | Write::GetEx);
            let fallback = ttl.max.filter(|_| is_persist).or_else(|| ttl.fallback());
            let (default, required) =
                (fallback.map(Need::Default), |from| ttl.require.then_some(Need::Required(from)));
            let (need, cap) = match &lifetime {
                Lifetime::Given(times) => {
                    let given;
                    (replacement, given) = clamp(request, times, ttl.max, now);
                    (given.filter(|&millis| ttl.require && millis > 0).map(Need::Met), None)
                }
                Lifetime::Omitted { .. } if ttl.require => (required(None), None),
                Lifetime::Omitted { place, word, unit } => {
                    replacement =
                        fallback.map(|it| splice(request, place, *word, unit.write(it, now)));
                    (None, None)
                }
                Lifetime::Cleared if is_persist => (required(None).or(default), None),
                Lifetime::Cleared => (default.or(required(None)), None),
                Lifetime::Kept => (default.or(required(Some(ruled.key))), None),
                Lifetime::Copied(source) => (default.or(required(Some(*source))), ttl.max),
                Lifetime::Fixed => (default.or(ttl.max.map(Need::Default)), ttl.max),
            };
            // Inside MULTI, an EXPIRE may still follow.
            if need == Some(Need::Required(None)) && !self.caller.in_transaction {
                self.record(rule.hit(Action::Deny, Concern::Ttl, Some(ruled.key)));
                return Err(missing_ttl(rule, command));
            }
            if replacement.is_some() || matches!(need, Some(Need::Default(_))) {
                hit = hit.or(Some(rule.hit(Action::Rewrite, Concern::Ttl, Some(ruled.key))));
            }
            duties.extend(need.map(|need| Duty { key: ruled.key, rule: rule.id, need, cap }));
        }
        let verdict = if duties.is_empty() {
            replacement.map(Verdict::Replace)
        } else {
            Some(Verdict::Expire(Box::new(Expiring { replacement, duties })))
        };
        Ok((verdict, hit))
    }
}

impl Rules {
    /// Whether the verdict on a command may be [`Verdict::Expire`].
    pub fn may_expire(&self, command: &Command) -> bool {
        self.plans[command.id.index()].has_ttl
    }

    /// Whether any rule has `ttl.require`.
    pub fn requires_ttl(&self) -> bool {
        self.rules.iter().any(|rule| rule.ttl.as_ref().is_some_and(|ttl| ttl.require))
    }

    /// The rule, enforced or not, that refuses a write if its key has no TTL. Nothing is charged.
    pub fn ttl_required_by(&self, request: Request, caller: &Caller, now: Now) -> Option<RuleId> {
        let command = self.table.lookup(request);
        let (plan, mode, hits) = (&self.plans[command.id.index()], Mode::Observe, &mut Vec::new());
        let mut trial =
            Trial { rules: self, plan, command, request, caller, now, mode, hits, first_hit: 0 };
        let mut findings = Findings::default();
        trial.walk_keys(&mut findings);
        let Ok((Some(Verdict::Expire(expiring)), _)) = trial.rule_on_ttls(&findings) else {
            return None;
        };
        expiring.duties.iter().find(|it| matches!(it.need, Need::Required(_))).map(|it| it.rule)
    }

    /// The refusal of a write that turns out to lack the TTL that `rule` requires.
    pub fn missing_ttl(&self, rule: RuleId, command: &Command) -> Refusal {
        missing_ttl(self.rule(rule), command)
    }
}

fn missing_ttl(rule: &Rule, command: &Command) -> Refusal {
    let instead = "Use SET with EX, or send the write and an EXPIRE in one MULTI";
    let instead = rule.message.as_deref().unwrap_or(instead);
    Refusal::new(rule, &command.title(), &["it would leave a key without a TTL", instead])
}

/// The request with no time beyond `max`, if it had one, and the TTL that it then gives.
fn clamp(
    request: Request,
    times: &[(usize, TimeUnit)],
    max: Option<i64>,
    now: i64,
) -> (Option<OwnedRequest>, Option<i64>) {
    let max = max.unwrap_or(i64::MAX);
    let given = |&(at, unit): &(usize, TimeUnit)| unit.read(request.arg(at)?, now);
    // Redis refuses options of two units, and of one that is repeated it takes the last.
    let Some(((at, unit), millis)) = times.last().and_then(|last| Some((*last, given(last)?)))
    else {
        return (None, None);
    };
    let clamped = (millis > max).then(|| request.with_arg(at, unit.write(max, now).as_bytes()));
    (clamped, Some(millis.min(max)))
}

fn splice(
    request: Request,
    place: &Range<usize>,
    word: Option<&str>,
    time: String,
) -> OwnedRequest {
    let mut args: Vec<_> = request.args().collect();
    args.splice(place.clone(), word.into_iter().chain([&*time]).map(str::as_bytes));
    OwnedRequest::new(args)
}

fn millis(text: &str, least: &str) -> Result<Option<i64>, String> {
    if is_none(text) {
        return Ok(None);
    }
    let (Period(period), Period(shortest)) = (text.parse()?, least.parse()?);
    let millis = i64::try_from(period.as_millis()).ok();
    let millis = millis.filter(|&millis| period >= shortest && millis <= LONGEST_MILLIS);
    millis.map(Some).ok_or_else(|| format!("this must be from {least} to 100 years, or none"))
}

fn spread(text: &str) -> Result<f64, String> {
    let Percent(percent) = text.parse()?;
    (percent < 100.0).then_some(percent / 100.0).ok_or("`jitter` must be below 100%".into())
}
