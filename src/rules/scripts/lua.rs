//! Steps as the Lua that a guard runs before each call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::steps::{Effect, Step};
use super::{SMALL_DATABASE, pattern, ruling};
use crate::command::{Command, KeyRun, Table};
use crate::rules::RuleId;
use crate::rules::matcher::ANY_ARGS;
use crate::script::guard::{one_line, quote};

/// Every server refuses these in a script itself. Leaving them out halves the usual guard.
const NEVER_IN_SCRIPTS: [&str; 16] = [
    "acl",
    "client",
    "config",
    "debug",
    "failover",
    "function",
    "module",
    "monitor",
    "psync",
    "replconf",
    "replicaof",
    "save",
    "script",
    "shutdown",
    "slaveof",
    "sync",
];

const CONSEQUENCE: &str = "The call did not run, and the script's earlier writes stand";

pub(super) struct Checks {
    pub lua: String,
    /// How each error ends, after the command's name.
    pub refusals: Arc<[(RuleId, String)]>,
}

pub(in crate::rules) fn is_callable(command: &Command) -> bool {
    !NEVER_IN_SCRIPTS.contains(&first_word(command))
}

/// Lua has no regular expressions.
pub(super) fn can_check(step: &Step) -> bool {
    step.effect != Effect::Warn && step.rule.matcher.key_regexes.is_empty()
}

/// One `if` for each rule and effect, in the rules' order.
pub(super) fn checks<'a>(
    table: &Table,
    open: impl Iterator<Item = (&'a Command, Vec<Step<'a>>)>,
) -> Checks {
    let (mut clauses, mut all, mut keyed) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (command, steps) in open {
        all.push(command);
        if steps.iter().any(|step| step.rule.matcher.has_keys()) {
            keyed.push(command);
        }
        for step in steps {
            let place =
                (step.rule.id, step.spelling.is_none(), step.spelling, step.effect, step.first_arg);
            clauses.entry(place).or_insert((step, Vec::new())).1.push(command);
        }
    }

    let mut lua = String::new();
    if !has_unknown(table, &all) {
        let names: BTreeSet<_> = all.iter().map(|command| first_word(command)).collect();
        lua += &format!("if not ({}) then return end ", among("name", names));
    }
    lua += "sub = match(lower(tostring(sub)), '^%Z*') local spared ";
    if !keyed.is_empty() || clauses.values().any(|(step, _)| step.rule.matcher.has_args()) {
        lua += &one_line(include_str!("checks.lua"));
        lua += &key_picking(table, &keyed);
    }
    let mut refusals = Vec::new();
    for (step, commands) in clauses.into_values() {
        let mut refuse = || {
            // The name is the client's text, unless it is one of a list.
            let is_listed = step.spelling.is_some() || !has_unknown(table, &commands);
            let title = if is_listed { "string.upper(name)" } else { "'command'" };
            let text = ruling::refusal(step, "\0", CONSEQUENCE).to_string();
            let (head, tail) = text.split_once('\0').unwrap_or_default();
            refusals.push((step.rule.id, tail.to_owned()));
            format!("return {} .. {title} .. {}", quote(head), quote(tail))
        };
        let effect = match step.effect {
            Effect::Pass | Effect::Warn => "return".into(),
            Effect::Spare => "spared = true".into(),
            Effect::Deny | Effect::DenyFlush | Effect::DenySelect => refuse(),
            Effect::DenyIfLarge => format!(
                "local size = real.pcall('dbsize') \
                 if type(size) == 'number' and size <= {SMALL_DATABASE} then return end {}",
                refuse()
            ),
        };
        lua += &format!("if {} then {effect} end ", condition(table, step, &commands));
    }
    Checks { lua, refusals: refusals.into() }
}

fn condition(table: &Table, step: Step, commands: &[&Command]) -> String {
    let mut parts = Vec::new();
    match step.spelling {
        Some(words) => parts.extend(
            ["name", "sub"].iter().zip(words).map(|(it, word)| among(it, [&*word.to_lowercase()])),
        ),
        None => parts.push(format!("({})", is_one_of(table, commands))),
    }
    if step.effect == Effect::DenySelect {
        return parts.remove(0);
    }
    if step.yields_to_spare() {
        parts.push("not spared".into());
    }
    let (matcher, permits) = (&step.rule.matcher, step.permits());
    let list = |globs: &[Vec<u8>], any: Option<&[u8]>| {
        let item = |glob: &Vec<u8>| {
            if any == Some(glob) { "true".into() } else { quote(pattern::from_glob(glob)) }
        };
        globs.iter().map(item).collect::<Vec<String>>().join(", ")
    };
    if matcher.has_keys() {
        parts.push(format!("keyed({permits}, {{{}}})", list(&matcher.key_globs, None)));
    }
    if let Some(args) = &matcher.args {
        let (patterns, first) = (list(args, Some(ANY_ARGS)), step.first_arg + 1);
        parts.push(format!("fits({permits}, {{{patterns}}}, 1, {first})"));
    }
    parts.join(" and ")
}

/// Fills `keys`. Lua counts from 1, so each index is one more than the table's.
fn key_picking(table: &Table, commands: &[&Command]) -> String {
    let pick = |run| match run {
        KeyRun::Fixed { first, last, step } => {
            format!("pick({}, {}, {step}) ", first + 1, last + 1)
        }
        KeyRun::Rest { first, but, step } => format!("pick({}, #args - {but}, {step}) ", first + 1),
        KeyRun::Counted { count, first, step } => {
            let count = format!("(tonumber(args[{}] or 0) or 0)", count + 1);
            format!("pick({}, {first} + {count} * {step}, {step}) ", first + 1)
        }
        KeyRun::Anywhere => "pick(2, #args, 1) ".into(),
    };
    let mut alike = BTreeMap::<String, Vec<_>>::new();
    for &command in commands {
        alike.entry(command.key_runs().map(pick).collect()).or_default().push(command);
    }
    let statement = |(picks, commands): (String, Vec<_>)| {
        format!("if {} then {picks}end ", is_one_of(table, &commands))
    };
    alike.into_iter().map(statement).collect()
}

/// Whether the table would look the call up as one of `commands`. The entry for unknown names
/// stands for all that are not listed, as a container does for its unknown subcommands.
fn is_one_of(table: &Table, commands: &[&Command]) -> String {
    let ids: BTreeSet<_> = commands.iter().map(|command| command.id.index()).collect();
    let has = |command: &Command| ids.contains(&command.id.index());
    let is_open = has_unknown(table, commands);
    let (mut names, mut alternatives) = (Vec::new(), Vec::new());
    for top in table.listed().iter().filter(|command| command.container().is_none()) {
        let others = table.listed().iter().take(if top.has_subcommands() { usize::MAX } else { 0 });
        let odd: Vec<_> = others
            .filter(|sub| sub.container() == Some(top.name()) && has(sub) != has(top))
            .map(|sub| &sub.name()[top.name().len() + 1..])
            .collect();
        if (has(top) && odd.is_empty()) != is_open {
            names.push(top.name());
        }
        if !odd.is_empty() {
            let (name, not) = (among("name", [top.name()]), if has(top) { "not " } else { "" });
            alternatives.push(format!("{name} and {not}({})", among("sub", odd)));
        }
    }
    if is_open {
        alternatives.push(format!("not ({})", among("name", names)));
    } else if !names.is_empty() || alternatives.is_empty() {
        alternatives.push(among("name", names));
    }
    alternatives.join(" or ")
}

/// Comparisons, because Lua would build a table anew on every run.
fn among<'a>(variable: &str, words: impl IntoIterator<Item = &'a str>) -> String {
    let tests: Vec<_> =
        words.into_iter().map(|word| format!("{variable}=={}", quote(word))).collect();
    if tests.is_empty() { "false".into() } else { tests.join(" or ") }
}

fn has_unknown(table: &Table, commands: &[&Command]) -> bool {
    commands.iter().any(|command| command.id == table.unknown().id)
}

fn first_word(command: &Command) -> &str {
    command.container().unwrap_or(command.name())
}
