//! What the rules make of one script, for one standing.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::form::Guarded;
use super::lua::{self, Checks};
use super::standing::Holds;
use super::steps::{Effect, Known, Step, steps, sure_refusal};
use super::{Hearing, SMALL_DATABASE};
use crate::command::{Command, Kind};
use crate::resp::{OwnedRequest, Request};
use crate::rules::findings::Findings;
use crate::rules::rule::Rule;
use crate::rules::trial::Trial;
use crate::rules::{Action, Concern, Hit, Mode, Refusal, RuleId};
use crate::script::{Call, Reach, Script, Sha};

pub(super) struct Ruling {
    pub outcome: Outcome,
    /// To record each time that the script is run.
    pub hits: Vec<Hit>,
    pub is_unguardable: bool,
    /// For each mode, a rule that only running the script can show it to keep.
    at_stake: [Option<RuleId>; 2],
    guarded: OnceLock<Arc<Guarded>>,
    script_len: usize,
}

#[derive(Clone)]
pub(super) enum Outcome {
    Passed,
    Refused(Refusal),
    /// Its calls must be checked as it makes them.
    Open(Arc<Checks>),
}

impl Ruling {
    /// As with a request, the enforced rules alone decide, and a second trial is for the record.
    pub fn new(hearing: &Hearing, script: Option<&Script>) -> Self {
        let reach = script.map_or(Reach::Undecided, Script::reach);
        // Every undecided script gets the same checks.
        let anything = script.filter(|_| reach != Reach::Known).map(|_| hearing.ruling(None));
        let mut ruling = Self {
            outcome: anything.as_ref().map_or(Outcome::Passed, |it| it.outcome.clone()),
            hits: Vec::new(),
            is_unguardable: reach == Reach::Unguardable,
            at_stake: anything.as_ref().map_or([None; 2], |it| it.at_stake),
            guarded: OnceLock::new(),
            script_len: script.map_or(0, |script| script.body().len()),
        };
        let is_in_use = |mode: &Mode| hearing.rules.rules.iter().any(|rule| rule.mode == *mode);
        for mode in Mode::ALL.into_iter().filter(is_in_use) {
            let mut review = Review::new(hearing, mode, &mut ruling.hits);
            if let Err(refusal) = review.script(script) {
                if mode == Mode::Enforce {
                    ruling.outcome = Outcome::Refused(refusal);
                }
            } else if anything.is_none() {
                ruling.at_stake[mode as usize] = review.at_stake();
                if mode == Mode::Enforce && review.at_stake().is_some() {
                    let checks = lua::checks(hearing.rules.table(), review.open.into_values());
                    ruling.outcome = Outcome::Open(Arc::new(checks));
                }
            }
        }
        ruling
    }

    pub fn at_stake(&self, mode: Mode) -> Option<RuleId> {
        self.at_stake[mode as usize]
    }

    /// The script inside its guard, if it needs one and can have one.
    pub fn guarded(&self, script: &Script) -> Option<Arc<Guarded>> {
        let (Outcome::Open(checks), false) = (&self.outcome, self.is_unguardable) else {
            return None;
        };
        let guard = || {
            let body = script.guarded(&checks.lua);
            Arc::new(Guarded { sha: Sha::of(&body), body, refusals: checks.refusals.clone() })
        };
        Some(self.guarded.get_or_init(guard).clone())
    }

    /// In bytes, roughly.
    pub fn footprint(&self) -> usize {
        match &self.outcome {
            Outcome::Open(checks) => 4096 + self.script_len + 3 * checks.lua.len(),
            _ => 1024 + size_of_val(&*self.hits),
        }
    }
}

/// One pass over a script's calls, with the rules that take part in `mode`.
struct Review<'a> {
    hearing: &'a Hearing<'a>,
    mode: Mode,
    candidates: Vec<&'a Rule>,
    hits: &'a mut Vec<Hit>,
    /// The commands that a guard must check, by id.
    open: BTreeMap<usize, (&'a Command, Vec<Step<'a>>)>,
}

impl<'a> Review<'a> {
    fn new(hearing: &'a Hearing, mode: Mode, hits: &'a mut Vec<Hit>) -> Self {
        let acts = |rule: &&Rule| {
            rule.action.is_some()
                && rule.takes_part(mode)
                && rule.matcher.holds_for_caller(hearing.caller, hearing.now)
        };
        let candidates = hearing.rules.rules.iter().filter(acts).collect();
        Self { hearing, mode, candidates, hits, open: BTreeMap::new() }
    }

    fn script(&mut self, script: Option<&Script>) -> Result<(), Refusal> {
        let table = self.hearing.rules.table();
        let mut called = Vec::new();
        match script {
            Some(script) => {
                for call in script.calls() {
                    called.extend(self.call(call)?);
                }
            }
            None => {
                called.extend(table.commands());
                called.iter().for_each(|command| self.leave_to_guard(command));
            }
        }

        let select = called.iter().find(|command| command.name() == "select");
        if let Some((&select, rule)) = select.zip(self.tied_to_database(&called)) {
            let step = Step::against_detour(rule, Effect::DenySelect);
            if script.is_some() {
                return Err(self.refuse(step, "SELECT"));
            }
            self.open.insert(select.id.index(), (select, vec![step]));
        }
        for &command in called.iter().filter(|command| command.may_cross_databases()) {
            if let Some(rule) = self.tied_to_database(&[command]) {
                let (_, steps) =
                    self.open.entry(command.id.index()).or_insert((command, Vec::new()));
                steps.insert(0, Step::against_detour(rule, Effect::DenyCrossing));
            }
        }
        Ok(())
    }

    /// Judges one call, and gives the commands that it may be.
    fn call(&mut self, call: &Call) -> Result<Vec<&'a Command>, Refusal> {
        let (rules, request) = (self.hearing.rules, OwnedRequest::new(&call.literals));
        let (table, request) = (rules.table(), request.as_request());
        let command = table.lookup(request);
        let is_computed = command.has_subcommands() && request.argc() == 1 && !call.complete;
        if is_computed || command.kind(request) == Kind::Garbled {
            let name = OwnedRequest::new([request.name()]);
            let family = table.family(table.lookup(name.as_request()));
            family.iter().for_each(|command| self.leave_to_guard(command));
            return Ok(family);
        }

        let known = Known { request, complete: call.complete };
        let steps = steps(rules, &self.candidates, command, Some(known));
        for step in steps.iter().filter(|step| step.effect == Effect::Warn && step.is_certain) {
            self.record(step.rule.hit(Action::Warn, Concern::Script, None));
        }
        if let Some(step) = sure_refusal(&steps) {
            return Err(self.refuse(step, &step.rule.commands.title(command, request)));
        }
        self.check_limits(command, request)?;
        if steps.iter().any(|step| step.effect.may_refuse()) {
            self.leave_to_guard(command);
        }
        Ok(vec![command])
    }

    fn check_limits(&mut self, command: &Command, request: Request) -> Result<(), Refusal> {
        let Hearing { rules, caller, now, .. } = *self.hearing;
        let (plan, mode, hits) = (&rules.plans[command.id.index()], self.mode, &mut Vec::new());
        let mut findings = Findings::default();
        Trial { rules, plan, command, request, caller, now, mode, hits, first_hit: 0 }
            .walk_keys(&mut findings);
        let Some((limit, hit)) = findings.excess else { return Ok(()) };
        self.record(Hit { concern: Concern::Script, key: None, ..hit });
        let rule = rules.rule(hit.rule);
        let title = in_a_script(&rule.commands.title(command, request));
        Err(limit.refusal(rule, &title, hit.amount.unwrap_or_default()))
    }

    fn leave_to_guard(&mut self, command: &'a Command) {
        if self.open.contains_key(&command.id.index()) || !lua::is_callable(command) {
            return;
        }
        let mut steps = steps(self.hearing.rules, &self.candidates, command, None);
        steps.retain(lua::can_check);
        if let Some(last) = steps.iter().rposition(|step| step.effect.may_refuse()) {
            steps.truncate(last + 1);
            self.open.insert(command.id.index(), (command, steps));
        }
    }

    /// A rule that a change of database would get the script around, or stretch to another database.
    fn tied_to_database(&self, called: &[&Command]) -> Option<&'a Rule> {
        let Hearing { rules, caller, now, .. } = *self.hearing;
        let rules =
            rules.rules.iter().filter(|it| it.takes_part(self.mode) && !it.matcher.dbs.is_empty());
        rules
            .filter(|rule| match Holds::of(rule, caller, now) {
                Holds::Yes => matches!(rule.action, Some(Action::Allow | Action::Rewrite)),
                Holds::InAnotherDatabase => {
                    matches!(rule.action, Some(Action::Deny | Action::Rewrite))
                }
                Holds::No => false,
            })
            .find(|rule| called.iter().any(|command| rule.may_apply_to(command)))
    }

    /// The first rule that a guard would enforce. One that denies makes the clearer example.
    fn at_stake(&self) -> Option<RuleId> {
        let steps = self.open.values().flat_map(|(_, steps)| steps);
        let refusing = steps.filter(|step| step.effect.may_refuse() && step.rule.mode == self.mode);
        refusing.map(|step| (step.effect, step.rule.id)).min().map(|(_, rule)| rule)
    }

    fn refuse(&mut self, step: Step, title: &str) -> Refusal {
        self.record(step.rule.hit(Action::Deny, Concern::Script, None));
        refusal(step, title, "None of the script ran")
    }

    fn record(&mut self, hit: Hit) {
        if hit.mode == self.mode && !self.hits.contains(&hit) {
            self.hits.push(hit);
        }
    }
}

pub(super) fn refusal(step: Step, title: &str, consequence: &str) -> Refusal {
    let why = match step.effect {
        Effect::DenyFlush => {
            "a flush of part of the keys takes many steps. Send it outside the script".into()
        }
        Effect::DenyIfLarge => format!(
            "it would stall a database of over {SMALL_DATABASE} keys. Send it outside the script"
        ),
        Effect::DenySelect => {
            "that rule depends on the database. Send SELECT before the script".into()
        }
        Effect::DenyCrossing => {
            "that rule depends on the database. Send it outside the script".into()
        }
        Effect::DenyIfLong => format!(
            "over {} elements are read in pages. Send it outside the script",
            step.rule.max_count
        ),
        _ => step.rule.denial().to_owned(),
    };
    Refusal::new(step.rule, &in_a_script(title), &[&why, consequence])
}

fn in_a_script(title: &str) -> String {
    format!("{title} in a script")
}
