//! Steps as the Lua that a guard runs before each call.

use std::cmp::Reverse;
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

/// Lua can jump over only so much code at once.
const MAX_RUN: usize = 256;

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
            let rank = (!step.effect.bars_detour(), step.rule.id);
            let place = (rank, step.spelling.is_none(), step.spelling, step.effect, step.first_arg);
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
    let (clauses, mut refusals) = (Vec::from_iter(clauses.into_values()), Vec::new());
    // Rules in a row on the same commands, as key rules often are, share one test of the name.
    let runs = clauses.chunk_by(|a, b| {
        a.0.spelling == b.0.spelling
            && a.1.iter().map(|it| it.id).eq(b.1.iter().map(|it| it.id))
            && has_prefixes(a.0) == has_prefixes(b.0)
    });
    for run in runs.flat_map(|run| run.chunks(MAX_RUN)) {
        let (first, commands) = &run[0];
        let (is_reached, may_match) = (is_reached(table, *first, commands), may_match(run));
        lua += &format!("if ({is_reached}) and ({may_match}) then ");
        // The name is the client's text, unless it is one of a list.
        let is_listed = first.spelling.is_some() || !has_unknown(table, commands);
        let title = if is_listed { "string.upper(name)" } else { "'command'" };
        for &(step, _) in run {
            let effect = effect(step, title, &mut refusals);
            lua += &format!("if {} then {effect} end ", condition(step));
        }
        lua += "end ";
    }
    Checks { lua, refusals: refusals.into() }
}

/// `title` is Lua for the command's name in an error.
fn effect(step: Step, title: &str, refusals: &mut Vec<(RuleId, String)>) -> String {
    let mut refuse = || {
        let text = ruling::refusal(step, "\0", CONSEQUENCE).to_string();
        let (head, tail) = text.split_once('\0').unwrap_or_default();
        refusals.push((step.rule.id, tail.to_owned()));
        format!("return {} .. {title} .. {}", quote(head), quote(tail))
    };
    match step.effect {
        Effect::Pass | Effect::Warn => "return".into(),
        Effect::Spare => "spared = true".into(),
        Effect::Deny | Effect::DenyFlush | Effect::DenySelect | Effect::DenyCrossing => refuse(),
        Effect::DenyIfLong => format!(
            "local size = real.pcall(name == 'smembers' and 'scard' or 'hlen', (select(2, ...))) \
             if type(size) ~= 'number' or size <= {} then return end {}",
            step.rule.max_count,
            refuse()
        ),
        Effect::DenyIfLarge => format!(
            "local size = real.pcall('dbsize') \
             if type(size) == 'number' and size <= {SMALL_DATABASE} then return end {}",
            refuse()
        ),
    }
}

fn is_reached(table: &Table, step: Step, commands: &[&Command]) -> String {
    let Some(words) = step.spelling else { return is_one_of(table, commands) };
    let is_word = |(variable, word): (&str, &String)| among(variable, [&*word.to_lowercase()]);
    ["name", "sub"].into_iter().zip(words).map(is_word).collect::<Vec<_>>().join(" and ")
}

fn has_prefixes(step: Step) -> bool {
    let globs = &step.rule.matcher.key_globs;
    !step.effect.bars_detour()
        && !globs.is_empty()
        && globs.iter().all(|glob| !pattern::prefix(glob).is_empty())
}

/// Skips a run of key rules at once, when no key begins as any of their globs does.
fn may_match(run: &[(Step, Vec<&Command>)]) -> String {
    if run.len() == 1 || !has_prefixes(run[0].0) {
        return "true".into();
    }
    let mut by_length = BTreeMap::<_, Vec<u8>>::new();
    for glob in run.iter().flat_map(|(step, _)| &step.rule.matcher.key_globs) {
        let prefix = pattern::prefix(glob);
        by_length.entry(prefix.len()).or_default().extend(prefix);
    }
    let tests =
        by_length.iter().map(|(len, prefixes)| format!("begins({len}, {})", quote(prefixes)));
    tests.collect::<Vec<_>>().join(" or ")
}

fn condition(step: Step) -> String {
    match step.effect {
        Effect::DenySelect => return "true".into(),
        // COPY has at most REPLACE after its keys, unless it has DB.
        Effect::DenyCrossing => return "name == 'move' or select('#', ...) > 4".into(),
        _ => {}
    }
    let mut parts = vec![if step.yields_to_spare() { "not spared" } else { "true" }.to_owned()];
    let (matcher, permits) = (&step.rule.matcher, step.rule.permits());
    let list = |globs: &[Vec<u8>], any: Option<&[u8]>| {
        let item = |glob: &Vec<u8>| {
            if any == Some(glob) { "true".into() } else { pattern::from_glob(glob) }
        };
        globs.iter().map(item).collect::<Vec<String>>().join(", ")
    };
    if matcher.has_keys() {
        parts.push(format!("keyed({permits}, {{{}}})", list(&matcher.key_globs, None)));
    }
    if let Some(args) = &matcher.args {
        let (patterns, first) = (list(args, Some(ANY_ARGS)), step.first_arg + 1);
        parts.push(format!("fits({permits}, {{{patterns}}}, {first})"));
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
    // The commonest shape comes first.
    let mut alike = Vec::from_iter(alike);
    alike.sort_by_key(|(_, commands)| Reverse(commands.len()));
    let branch = |(picks, commands): (String, Vec<_>)| {
        format!("elseif {} then {picks}", is_one_of(table, &commands))
    };
    format!("if false then {}end ", alike.into_iter().map(branch).collect::<String>())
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

/// Comparisons, because Lua would build a table anew on every run. Many are sorted by length.
fn among<'a>(variable: &str, words: impl IntoIterator<Item = &'a str>) -> String {
    let any = |words: &[&str]| {
        let tests = words.iter().map(|word| format!("{variable}=={}", quote(word)));
        tests.collect::<Vec<_>>().join(" or ")
    };
    let mut words = Vec::from_iter(words);
    words.sort_by_key(|word| word.len());
    match words.len() {
        0 => "false".into(),
        1..=16 => any(&words),
        _ => {
            let lengths = words.chunk_by(|a, b| a.len() == b.len());
            let tests = lengths.map(|it| format!("#{variable}=={} and ({})", it[0].len(), any(it)));
            tests.collect::<Vec<_>>().join(" or ")
        }
    }
}

fn has_unknown(table: &Table, commands: &[&Command]) -> bool {
    commands.iter().any(|command| command.id == table.unknown().id)
}

fn first_word(command: &Command) -> &str {
    command.container().unwrap_or(command.name())
}
