//! Warnings about rules that are legal, but cannot do what they say.

use super::limits::{Limit, UNLIMITED};
use super::rewrite::Rewritable;
use super::rule::Rule;
use super::{Action, Bearing, Mode, Problems, Source};
use crate::command::{Command, Table};

/// Each rule has an equal share of these, so that a huge generated file loads in time too.
const MAX_COMPARISONS: usize = 2_000_000;

pub(super) fn warnings(rules: &[Rule], sources: &[Source], table: &Table) -> Problems {
    let mut warnings = Problems::default();
    let own = || rules.iter().filter(|rule| !rule.origin.is_pack);
    let last_to_restrict = own().rfind(|rule| rule.action.is_some_and(|it| it != Action::Allow));
    for rule in own() {
        let mut left = Some(MAX_COMPARISONS / rules.len() / rule.matcher.longest_list());
        let earlier = rules[..rule.id.index()].iter().take_while(|other| {
            left = left.and_then(|left| left.checked_sub(other.matcher.longest_list()));
            left.is_some()
        });
        let flaw = unmatchable(rule, table)
            .or_else(|| shadowed(rule, earlier, sources, table))
            .or_else(|| idle_allow(rule, last_to_restrict, table))
            .or_else(|| caches_nothing(rule, table))
            .or_else(|| warns_too_late(rule));
        if let Some(flaw) = flaw {
            let message = format!("rule '{}' {flaw}", rule.name);
            warnings.warning(&sources[rule.origin.source], rule.at, &message);
        }
    }
    warnings
}

fn unmatchable(rule: &Rule, table: &Table) -> Option<String> {
    if rule.reached(table).next().is_none() {
        let is_module = rule.commands.may_reach(table.unknown());
        let lack = if rule.matcher.memory_above.is_some() { "adds data" } else { "has keys" };
        return (!is_module).then(|| format!("never applies: none of its commands {lack}"));
    }
    let count = rule.matcher.arg_count()?;
    let fits = |command: &Command| {
        let reach = rule.commands.always(command);
        reach.is_none_or(|reach| command.accepts(usize::from(reach.first_arg) + count))
    };
    (!rule.reached(table).any(fits)).then(|| {
        format!(
            "never applies: none of its commands takes {count} argument(s); end `args` with \"...\""
        )
    })
}

/// Names the first concern that an earlier rule always decides.
fn shadowed<'a>(
    rule: &Rule,
    mut earlier: impl Iterator<Item = &'a Rule>,
    sources: &[Source],
    table: &Table,
) -> Option<String> {
    earlier.find_map(|other| {
        let covers = (other.mode == Mode::Enforce || rule.mode == Mode::Observe)
            && other.matcher.covers(&rule.matcher)
            && other.commands.covers(&rule.commands);
        let concern = covers.then(|| shared_concern(other, rule, table))??;
        let (name, place) = (&other.name, other.place(sources));
        Some(format!("never decides `{concern}`: rule '{name}' at {place} does so first"))
    })
}

fn shared_concern(first: &Rule, second: &Rule, table: &Table) -> Option<String> {
    let is_vaguer =
        |it: &Command| second.commands.singles_out(it) && !first.commands.singles_out(it);
    let decides_action = |command: &Command| match first.action_for(Rewritable::of(command)) {
        None | Some(Action::Warn) => false,
        // It may leave a protected command to a later rule that names it.
        Some(Action::Allow)
            if second.action != Some(Action::Deny)
                && (!names(first, command) || is_vaguer(command)) =>
        {
            false
        }
        // It needs every key to match, where a later rule needs one.
        Some(Action::Allow) if first.matcher.has_keys() => {
            second.permits() || second.matcher.key_globs == first.matcher.key_globs
        }
        Some(_) => true,
    };
    if second.action.is_some() && second.reached(table).all(decides_action) {
        return Some("action".into());
    }
    let both = |is_set: &dyn Fn(&Rule) -> bool| is_set(first) && is_set(second);
    let limit = Limit::ALL.into_iter().find_map(|limit| {
        let warn = both(&|rule| rule.limits[limit].warn.is_some()).then_some("warn");
        // Only a rule that names a clean-up can refuse it for what it touches.
        let is_left = |it: &Command| it.is_chore() && names(second, it) && !names(first, it);
        let is_left = limit == Limit::TouchedElements && second.reached(table).any(is_left);
        let deny = (both(&|rule| rule.limits[limit].deny.is_some()) && !is_left).then_some("deny");
        deny.or(warn).map(|bound| format!("{}.{bound}", limit.concern().as_str()))
    });
    limit
        .or_else(|| both(&|rule| rule.rate.is_some()).then(|| "rate".into()))
        .or_else(|| both(&|rule| rule.reads_from_replica.is_some()).then(|| "read_from".into()))
        .or_else(|| both(&|rule| rule.ttl.is_some()).then(|| "ttl".into()))
        .or_else(|| both(&|rule| rule.quota.is_some()).then(|| "memory".into()))
        .or_else(|| both(&|rule| rule.cache.is_some()).then(|| "cache".into()))
        .or_else(|| both(&|rule| rule.lazy_free.is_some()).then(|| "lazy_free".into()))
}

/// An `allow` that names no command, with none of the operator's rules behind it to override.
fn idle_allow(rule: &Rule, last_to_restrict: Option<&Rule>, table: &Table) -> Option<String> {
    let is_idle = rule.permits()
        && last_to_restrict.is_none_or(|other| other.id < rule.id)
        && !rule.reached(table).any(|command| names(rule, command));
    is_idle.then(|| {
        "allows nothing more: to lift a pack's rule, name the command or \"@admin\"; to lift a limit, set it to none".into()
    })
}

/// Of a command that the rule reaches.
fn names(rule: &Rule, command: &Command) -> bool {
    rule.commands.always(command).is_none_or(|reach| reach.is_named)
}

fn caches_nothing(rule: &Rule, table: &Table) -> Option<String> {
    let reads = || rule.reached(table).any(|command| Bearing::of(command) == Bearing::Read);
    (rule.cache.is_some() && !reads())
        .then(|| "never caches: none of its commands is a read that can be cached".into())
}

fn warns_too_late(rule: &Rule) -> Option<String> {
    Limit::ALL.into_iter().find_map(|limit| {
        let (warn, deny) = rule.limits[limit].warn.zip(rule.limits[limit].deny)?;
        let name = limit.concern().as_str();
        (warn > deny && warn != UNLIMITED)
            .then(|| format!("never warns of `{name}`: it denies less"))
    })
}
