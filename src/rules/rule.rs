//! One rule, compiled.

use std::sync::Arc;

use serde_saphyr::Location;

use super::limits::{Bounds, Limit, PerLimit};
use super::matcher::Matcher;
use super::quota::Quota;
use super::rate::Rate;
use super::rewrite::{DEFAULT_MAX_COUNT, Rewritable};
use super::selector::{Reach, Selector};
use super::ttl::Ttl;
use super::words::{Reader, boolean, choose, is_none, unpasted};
use super::{
    Action, Caching, Caller, Concern, Hit, Mode, Now, RuleId, Source, memory, syntax, units,
};
use crate::command::{Command, Table};
use crate::resp::Request;

const MAX_NAME_LEN: usize = 100;

pub(super) struct Rule {
    pub id: RuleId,
    pub name: String,
    pub origin: Origin,
    pub at: Location,
    pub mode: Mode,
    pub commands: Selector,
    /// `match.commands` was left out.
    pub has_any_command: bool,
    pub matcher: Matcher,
    pub message: Option<String>,
    pub action: Option<Action>,
    pub scope: Option<Vec<u8>>,
    pub max_count: u64,
    pub lazy_free: Option<bool>,
    pub reads_from_replica: Option<bool>,
    pub unchecked_scripts: Option<Action>,
    pub limits: PerLimit<Bounds>,
    /// `Some(None)` is `limit: none`.
    pub rate: Option<Option<Rate>>,
    /// `Some(None)` is `ttl: none`.
    pub cache: Option<Option<Caching>>,
    pub ttl: Option<Ttl>,
    /// `Some(None)` is `quota: none`.
    pub quota: Option<Option<Arc<Quota>>>,
}

/// The file that a rule comes from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// An index into the sources.
    pub source: usize,
    pub is_pack: bool,
    pub mode: Mode,
}

impl Rule {
    pub fn read(
        reader: &mut Reader,
        rule: &syntax::Rule,
        id: RuleId,
        origin: Origin,
        table: &Table,
    ) -> Self {
        let anything = syntax::Match::default();
        let fields = rule.matcher.as_ref().unwrap_or(&anything);
        let problems_before = reader.problems.len();
        let mut compiled = Self {
            id,
            name: reader.one(&rule.name, name).unwrap_or_default(),
            origin,
            at: rule.name.at,
            mode: reader.one(&rule.mode, mode).unwrap_or(origin.mode),
            commands: Selector::read(reader, &fields.commands, table),
            has_any_command: fields.commands.is_none(),
            matcher: Matcher::read(reader, fields, rule.until.as_ref()),
            message: rule.message.as_ref().map(|message| one_line(&message.text)),
            action: reader.one(&rule.action, action),
            scope: reader.one(&rule.scope, |text| unpasted(text).map(Vec::from)),
            max_count: reader.one(&rule.max_count, max_count).unwrap_or(DEFAULT_MAX_COUNT),
            lazy_free: reader.one(&rule.lazy_free, boolean),
            reads_from_replica: reader.one(&rule.read_from, is_replica),
            unchecked_scripts: reader.one(&rule.unchecked_scripts, allow_or_deny),
            limits: PerLimit::from_fn(|limit| {
                rule.limits.as_ref().map(|limits| limit.read(reader, limits)).unwrap_or_default()
            }),
            rate: rule.rate.as_ref().map(|rate| {
                if is_none(&rate.limit.text) { None } else { Rate::read(reader, rate) }
            }),
            cache: rule.cache.as_ref().map(|cache| Caching::read(reader, cache, id)),
            ttl: rule.ttl.as_ref().map(|ttl| Ttl::read(reader, ttl, &rule.name)),
            quota: reader.one(rule.memory.as_ref().map(|it| &it.quota), memory::quota),
        };
        if compiled.matcher.memory_above.is_some() {
            compiled.commands.keep_growing(table);
        }
        // A value that did not parse would only be reported again as missing.
        if reader.problems.len() == problems_before {
            compiled.check_rewrite(reader, rule, table);
        }
        compiled
    }

    /// Whether it has nothing to say of a request that is within every limit.
    pub fn sets_only_limits(&self) -> bool {
        (self.action.is_none() && self.lazy_free.is_none() && self.reads_from_replica.is_none())
            && (self.rate.is_none() && self.cache.is_none())
            && (self.ttl.is_none() && self.quota.is_none())
    }

    fn check_rewrite(&self, reader: &mut Reader, written: &syntax::Rule, table: &Table) {
        let rewrites = written.action.as_ref().filter(|_| self.action == Some(Action::Rewrite));
        let forms: Vec<_> = self.reached(table).map(Rewritable::of).collect();
        let rewrites_a = |form| rewrites.is_some() && forms.contains(&Some(form));
        if let Some(action) = rewrites {
            if forms.contains(&None) {
                let message = "only KEYS, the SCAN family, DEL, FLUSHDB, FLUSHALL, HGETALL, HKEYS, \
                               HVALS and SMEMBERS can be rewritten; name them, and no others, in \
                               `match.commands`";
                reader.error(action.at, message);
            } else if rewrites_a(Rewritable::Flush) && self.scope.as_ref().is_none_or(Vec::is_empty)
            {
                reader.error(
                    action.at,
                    "rewriting a flush needs `scope`, a glob of the keys to delete",
                );
            }
        }
        if let Some(scope) = written.scope.as_ref().filter(|_| !rewrites_a(Rewritable::Flush)) {
            reader.error(scope.at, "`scope` needs `action: rewrite` on FLUSHDB or FLUSHALL");
        }
        let takes_steps = rewrites_a(Rewritable::Scan) || rewrites_a(Rewritable::Whole);
        if let Some(count) = written.max_count.as_ref().filter(|_| !takes_steps) {
            reader.error(
                count.at,
                "`max_count` needs `action: rewrite` on the SCAN family, or on a whole hash or set",
            );
        }
    }

    /// The commands that it can apply to.
    pub fn reached<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a Command> {
        table.commands().iter().filter(|command| self.may_apply_to(command))
    }

    /// How it covers a request, if all its conditions hold but those on keys. One that `permits`
    /// something must hold however Redis reads the arguments.
    #[inline]
    pub fn reach(
        &self,
        command: &Command,
        request: Request,
        (caller, now): (&Caller, Now),
        permits: bool,
    ) -> Option<Reach> {
        self.commands.reach(command, request).filter(|reach| {
            self.matcher.holds_for_caller(caller, now)
                && self.matcher.holds_for_args(request, reach.first_arg.into(), permits)
        })
    }

    pub fn permits(&self) -> bool {
        self.action == Some(Action::Allow)
    }

    pub fn may_apply_to(&self, command: &Command) -> bool {
        self.commands.may_reach(command) && (command.takes_keys() || !self.matcher.has_keys())
    }

    pub fn sets_nothing(&self) -> bool {
        self.sets_only_limits()
            && self.unchecked_scripts.is_none()
            && !Limit::ALL.iter().any(|&limit| self.limits[limit].is_set())
    }

    /// On DEL, `rewrite` means `lazy_free` and leaves the action open.
    pub fn action_for(&self, form: Option<Rewritable>) -> Option<Action> {
        self.action.filter(|&action| (action, form) != (Action::Rewrite, Some(Rewritable::Del)))
    }

    pub fn lazy_free_for(&self, form: Option<Rewritable>) -> Option<bool> {
        match form {
            Some(Rewritable::Del) if self.action == Some(Action::Rewrite) => Some(true),
            Some(Rewritable::Del | Rewritable::Flush) => self.lazy_free,
            _ => None,
        }
    }

    pub fn rate(&self) -> Option<&Rate> {
        self.rate.as_ref()?.as_ref()
    }

    /// Under `Observe`, all rules take part in a trial.
    pub fn takes_part(&self, mode: Mode) -> bool {
        self.mode == Mode::Enforce || mode == Mode::Observe
    }

    /// What a client is told when the rule denies its command.
    pub fn denial(&self) -> &str {
        self.message
            .as_deref()
            .unwrap_or("it is not allowed here. Ask the operator for an exception")
    }

    /// Its file and line.
    pub fn place(&self, sources: &[Source]) -> String {
        format!("{}:{}", sources[self.origin.source].name, self.at.line())
    }

    pub fn hit(&self, action: Action, concern: Concern, key: Option<usize>) -> Hit {
        Hit { rule: self.id, action, mode: self.mode, concern, key, amount: None }
    }
}

pub(super) fn mode(text: &str) -> Result<Mode, String> {
    choose("mode", text, &Mode::ALL.map(|mode| (mode.as_str(), mode)))
}

pub(super) fn action(text: &str) -> Result<Action, String> {
    choose("action", text, &Action::ALL.map(|action| (action.as_str(), action)))
}

fn is_replica(text: &str) -> Result<bool, String> {
    choose("node", text, &[("primary", false), ("replica", true)])
}

fn allow_or_deny(text: &str) -> Result<Action, String> {
    choose("setting", text, &[Action::Allow, Action::Deny].map(|action| (action.as_str(), action)))
}

fn name(text: &str) -> Result<String, String> {
    if (1..=MAX_NAME_LEN).contains(&text.chars().count()) && !text.contains(char::is_control) {
        Ok(text.into())
    } else {
        Err(format!("a rule's name is one line of 1 to {MAX_NAME_LEN} characters"))
    }
}

fn max_count(text: &str) -> Result<u64, String> {
    Some(units::count(text)?).filter(|&count| count > 0).ok_or("`max_count` is at least 1".into())
}

fn one_line(text: &str) -> String {
    let words = text.split(|char: char| char.is_whitespace() || char.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
