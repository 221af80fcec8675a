//! Which reads may be answered from the proxy's cache, and what each command means for it.

use std::time::Duration;

use super::rule::Rule;
use super::units::Period;
use super::words::{Reader, boolean, is_none};
use super::{Action, Caller, Mode, Now, RuleId, Rules, syntax};
use crate::command::{Command, Groups};
use crate::resp::Request;

const DEFAULT_TTL: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(365 * 86_400);
/// A request with more keys is seldom repeated, and soon invalidated.
const MOST_KEYS: usize = 64;
const LARGEST_REQUEST: usize = 8 * 1024;

/// The commands that change what a read returns, or who may read, and of which Redis tells nobody.
pub const UNANNOUNCED: [&str; 4] = ["swapdb", "acl|setuser", "acl|deluser", "acl|load"];

/// What a command has to do with the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bearing {
    None,
    /// Its reply can be cached.
    Read,
    /// It changes no keys but those that it names.
    Write,
    /// It may change any key.
    OpenWrite,
    /// It is one of [`UNANNOUNCED`].
    Unannounced,
}

impl Bearing {
    pub fn of(command: &Command) -> Self {
        let name = command.name();
        let is_foreign = name.contains('.') || command.groups().contains(Groups::UNKNOWN);
        // EXEC changes only what the commands before it have named.
        let is_idle = command.is_session() || command.groups().contains(Groups::PUBSUB);
        match () {
            () if command.is_pure() => Self::Read,
            () if UNANNOUNCED.contains(&name) => Self::Unannounced,
            () if is_foreign && !command.only_reads_keys() => Self::OpenWrite,
            () if !command.may_write() || is_idle => Self::None,
            () if command.takes_keys() && !command.runs_script() => Self::Write,
            () => Self::OpenWrite,
        }
    }
}

/// A rule's `cache`, or what those of a request's keys have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caching {
    /// For a request, the rule of its first key.
    pub rule: RuleId,
    pub ttl: Duration,
    /// Zero if nothing stale is served.
    pub stale_if_down: Duration,
    pub only_hot: bool,
}

impl Caching {
    /// `None` for `ttl: none`.
    pub(super) fn read(reader: &mut Reader, cache: &syntax::Cache, rule: RuleId) -> Option<Self> {
        let stale = |text: &str| if is_none(text) { Ok(Duration::ZERO) } else { period(text) };
        let ttl = |text: &str| match text {
            _ if is_none(text) => Ok(None),
            _ if period(text)?.is_zero() => Err("to cache nothing, write `ttl: none`".into()),
            _ => period(text).map(Some),
        };
        Some(Self {
            rule,
            stale_if_down: reader.one(&cache.stale_if_down, stale).unwrap_or_default(),
            only_hot: reader.one(&cache.only_hot, boolean).unwrap_or(false),
            ttl: reader.one(&cache.ttl, ttl).unwrap_or(Some(DEFAULT_TTL))?,
        })
    }

    fn and(self, other: Self) -> Self {
        Self {
            rule: self.rule,
            ttl: self.ttl.min(other.ttl),
            stale_if_down: self.stale_if_down.min(other.stale_if_down),
            only_hot: self.only_hot || other.only_hot,
        }
    }
}

fn period(text: &str) -> Result<Duration, String> {
    let Period(period) = text.parse()?;
    if period > LONGEST { Err("the cache keeps nothing for over 365d".into()) } else { Ok(period) }
}

impl Rule {
    pub fn caching(&self) -> Option<Caching> {
        self.cache.flatten().filter(|_| self.mode == Mode::Enforce)
    }
}

impl Rules {
    /// How a request is cached, if each of its keys is.
    pub fn caching(
        &self,
        command: &Command,
        request: Request,
        caller: &Caller,
        now: Now,
    ) -> Option<Caching> {
        let is_eligible = self.bearing(command) == Bearing::Read
            && !caller.in_transaction
            && command.accepts(request.argc())
            && request.bytes().len() <= LARGEST_REQUEST
            && command.keys(request).count() <= MOST_KEYS;
        let decides = |rule: &&Rule| {
            rule.cache.is_some()
                && rule.mode == Mode::Enforce
                && rule.reach(command, request, (caller, now), true).is_some()
        };
        let of_key = |at| {
            let deciders = self.rules_on(command, request.arg(at)?).filter(decides);
            deciders.min_by_key(|rule| rule.id)?.caching()
        };
        is_eligible.then_some(())?;
        command.keys(request).map(of_key).reduce(|all, next| Some(all?.and(next?)))?
    }

    /// Whether everybody would get the same judgement on this request, from anywhere and at any
    /// time, with nothing recorded or charged. A cached reply then needs no judgement.
    pub fn only_caches(&self, command: &Command, request: Request) -> bool {
        let is_lively = |rule: &Rule| {
            rule.commands.may_reach(command)
                && (rule.action.is_some()
                    || rule.rate.is_some()
                    || rule.cache.is_some() && rule.matcher.is_personal())
        };
        !self.plans[command.id.index()].size_gate.stops(request)
            && command.key_names(request).all(|key| !self.rules_on(command, key).any(is_lively))
    }

    /// Whether any read of this key might be cached, for anybody.
    pub fn may_cache(&self, key: &[u8]) -> bool {
        self.cachings.iter().any(|caching| !self.rule(caching.rule).matcher.has_keys())
            || self.index.matching(&self.rules, key).iter().any(|&id| self.rule(id).cache.is_some())
    }

    /// What each rule that caches says.
    pub fn cachings(&self) -> &[Caching] {
        &self.cachings
    }

    #[inline]
    pub fn bearing(&self, command: &Command) -> Bearing {
        self.bearings[command.id.index()]
    }

    /// False if SWAPDB is refused to everybody, in scripts too.
    pub fn lets_anyone_swap(&self) -> bool {
        let Some(swap) = self.table.named("swapdb") else { return false };
        let mut rules = self.plans[swap.id.index()].general.iter().map(|&id| self.rule(id));
        let is_total = |rule: &Rule| !rule.matcher.is_personal() && !rule.matcher.has_args();
        let decider = rules.find(|rule| match rule.action.filter(|_| rule.mode == Mode::Enforce) {
            Some(Action::Deny) => is_total(rule),
            action => action == Some(Action::Allow),
        });
        decider.is_none_or(Rule::permits)
    }

    /// The rules without keys that reach `command`, and those that match `key`.
    fn rules_on(&self, command: &Command, key: &[u8]) -> impl Iterator<Item = &Rule> {
        let general = self.plans[command.id.index()].general.iter().copied();
        general.chain(self.index.matching(&self.rules, key)).map(|id| self.rule(id))
    }
}
