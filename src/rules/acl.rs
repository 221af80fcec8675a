//! The part of the rules that Redis's own ACL can enforce.
//!
//! It only ever takes commands away, and only those that the user is refused in every case. So it
//! grants nothing, and refuses nothing that the proxy would let through.

use std::collections::BTreeSet;

use super::limits::{Limit, UNLIMITED};
use super::rewrite::Rewritable;
use super::rule::Rule;
use super::scripts::{is_callable, steps};
use super::{Action, Mode, Now, Rules};
use crate::command::Command;

/// What the proxy sends in a client's name, besides the commands of its session.
const PROXY_NEEDS: [&str; 12] = [
    "client|list",
    "command",
    "dbsize",
    "echo",
    "eval",
    "eval_ro",
    "info",
    "ping",
    "publish",
    "scan",
    "script|load",
    "unlink",
];

pub struct Acl<'a> {
    /// The commands to take away, as an ACL names them.
    pub denied: Vec<&'a str>,
    /// What it leaves to the proxy, a sentence each.
    pub gaps: Vec<String>,
}

impl Rules {
    /// `default`, and the users that rules name without a wildcard.
    pub fn named_users(&self) -> BTreeSet<&str> {
        let globs = self.rules.iter().flat_map(|rule| &rule.matcher.users);
        let names = globs.filter_map(|glob| str::from_utf8(glob).ok());
        names.filter(|name| !name.contains(['*', '?', '[', '\\'])).chain(["default"]).collect()
    }

    pub fn acl(&self, user: &str, now: Now) -> Acl<'_> {
        let holds = |rule: &&Rule| {
            rule.mode == Mode::Enforce
                && rule.matcher.holds_for_user(user.as_bytes())
                && rule.matcher.until.is_none_or(|until| now.wall < until)
        };
        let rules: Vec<_> = self.rules.iter().filter(holds).collect();
        // An ACL knows nothing of a caller but the user, so an exception counts as always made.
        let is_candidate =
            |rule: &&Rule| rule.action != Some(Action::Deny) || !rule.matcher.is_circumstantial();
        let candidates: Vec<_> = rules.iter().copied().filter(is_candidate).collect();

        let (mut refused, mut kept, mut partial) = (Vec::new(), Vec::new(), BTreeSet::new());
        for command in self.table.listed() {
            let steps = steps::steps(self, &candidates, command, None);
            let is_sure =
                steps::sure_refusal(&steps).is_some_and(|it| it.effect == steps::Effect::Deny);
            if !is_sure {
                partial
                    .extend(steps.iter().filter(|it| it.effect.may_refuse()).map(|it| it.rule.id));
            } else if is_needed(command, user) {
                kept.push(command);
            } else {
                refused.push(command);
            }
        }

        let gap = |rule: &&Rule| {
            let why = self.gap(rule, partial.contains(&rule.id))?;
            Some(format!("rule '{}' {why}", rule.name))
        };
        let mut gaps: Vec<_> = rules.iter().filter_map(gap).collect();
        if !kept.is_empty() {
            let names: BTreeSet<_> =
                kept.iter().map(|it| it.container().unwrap_or(it.name())).collect();
            let names = Vec::from_iter(names).join(", ").to_uppercase();
            gaps.push(format!("kept for the proxy, replicas, Sentinel or the operator: {names}"));
        }
        Acl { denied: self.fewest_names(&refused), gaps }
    }

    /// Why an ACL falls short of `rule`, if it does.
    fn gap(&self, rule: &Rule, is_partial: bool) -> Option<&'static str> {
        let denies = rule.action == Some(Action::Deny);
        let is_limited = |&limit: &Limit| rule.limits[limit].deny.is_some_and(|it| it != UNLIMITED);
        let rewrites = |form| rule.reached(&self.table).any(|it| Rewritable::of(it) == Some(form));
        Some(match rule.action {
            _ if denies && rule.matcher.is_circumstantial() => {
                "depends on a database, address, client name or time"
            }
            _ if denies && (rule.matcher.has_keys() || rule.matcher.has_args()) => {
                "depends on keys or arguments"
            }
            _ if denies && is_partial => "has exceptions, so the commands that they cover stay",
            _ if denies && rule.commands.may_reach(self.table.unknown()) => {
                "covers commands that only the server knows"
            }
            Some(Action::Allow) if rule.matcher.is_circumstantial() => {
                "is an exception for a database, address, client name or time, so its commands stay"
            }
            Some(Action::Rewrite) if rewrites(Rewritable::Keys) || rewrites(Rewritable::Flush) => {
                "is a rewrite, which the proxy makes only for a user who may run the command"
            }
            _ if Limit::ALL.iter().any(is_limited) || rule.rate().is_some() => {
                "sets a limit or a rate"
            }
            _ => return None,
        })
    }

    /// A container in place of its subcommands, where it has no others.
    fn fewest_names<'a>(&self, refused: &[&'a Command]) -> Vec<&'a str> {
        let is_whole = |name: &str| {
            let mut members =
                self.table.listed().iter().filter(|it| it.container().unwrap_or(it.name()) == name);
            members.all(|member| refused.iter().any(|it| it.id == member.id))
        };
        let is_wanted = |command: &&&Command| match command.container() {
            Some(container) => !is_whole(container),
            None => is_whole(command.name()),
        };
        refused.iter().filter(is_wanted).map(|command| command.name()).collect()
    }
}

/// Replicas, Sentinel and the operator log in as `default` unless they are told otherwise, and
/// without ACL SETUSER nobody could undo a mistake. No script can call what they need.
fn is_needed(command: &Command, user: &str) -> bool {
    command.is_session()
        || PROXY_NEEDS.contains(&command.name())
        || user == "default" && !is_callable(command)
}
