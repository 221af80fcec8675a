//! The rules that decide a command's action, in order, for a call that is known only in part.

use crate::command::{Command, KeyRun};
use crate::resp::Request;
use crate::rules::rewrite::Rewritable;
use crate::rules::rule::Rule;
use crate::rules::selector::Reach;
use crate::rules::{Action, Rules};

/// What a rule does to a call in a script, if it matches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::rules) enum Effect {
    Pass,
    /// An `allow` that lifts the operator's later rules, but not the pack's.
    Spare,
    Warn,
    Deny,
    /// A scoped flush, which takes many steps and so cannot be part of a script.
    DenyFlush,
    /// KEYS, which passes on a small database.
    DenyIfLarge,
    /// SELECT, where the rule depends on the database.
    DenySelect,
    /// MOVE or `COPY ... DB`, where the rule depends on the database.
    DenyCrossing,
    /// A read that would be paged, which passes on a key of up to one page.
    DenyIfLong,
}

impl Effect {
    pub fn may_refuse(self) -> bool {
        self >= Self::Deny
    }

    /// Whether it refuses a way around its rule, and so whatever the rule's keys and arguments.
    pub fn bars_detour(self) -> bool {
        matches!(self, Self::DenySelect | Self::DenyCrossing)
    }
}

#[derive(Clone, Copy)]
pub(in crate::rules) struct Step<'a> {
    pub rule: &'a Rule,
    pub effect: Effect,
    pub first_arg: u8,
    /// The words that the call must begin with, where the table has no entry for them.
    pub spelling: Option<&'a [String]>,
    /// Whether it is known to match.
    pub is_certain: bool,
}

/// The start of a call.
#[derive(Clone, Copy)]
pub(in crate::rules) struct Known<'a> {
    pub request: Request<'a>,
    pub complete: bool,
}

impl<'a> Step<'a> {
    fn new(rules: &Rules, rule: &'a Rule, command: &Command, reach: Reach) -> Option<Self> {
        let plan = &rules.plans[command.id.index()];
        let effect = match (rule.action_for(plan.form)?, plan.form) {
            (Action::Allow, _) if !plan.yields_to(reach) => Effect::Spare,
            (Action::Warn, _) => Effect::Warn,
            (Action::Deny, _) => Effect::Deny,
            (Action::Rewrite, Some(Rewritable::Flush)) => Effect::DenyFlush,
            (Action::Rewrite, Some(Rewritable::Keys)) => Effect::DenyIfLarge,
            (Action::Rewrite, Some(Rewritable::Whole)) => Effect::DenyIfLong,
            (Action::Allow | Action::Rewrite, _) => Effect::Pass,
        };
        Some(Self { rule, effect, first_arg: reach.first_arg, spelling: None, is_certain: false })
    }

    pub fn against_detour(rule: &'a Rule, effect: Effect) -> Self {
        Self { rule, effect, first_arg: 1, spelling: None, is_certain: true }
    }

    pub fn yields_to_spare(&self) -> bool {
        matches!(self.effect, Effect::Deny | Effect::Warn) && !self.rule.origin.is_pack
    }

    /// `None` if that depends on what is not known.
    fn matches(&self, command: &Command, call: Option<Known>) -> Option<bool> {
        let matcher = &self.rule.matcher;
        let parts = [
            self.spelling.map(|words| call?.begins_with(words)),
            matcher.has_keys().then(|| self.matches_keys(command, call?)),
            matcher.has_args().then(|| {
                let request = call.filter(|call| call.complete)?.request;
                Some(matcher.holds_for_args(request, self.first_arg.into(), self.rule.permits()))
            }),
        ];
        let is = |answer| parts.contains(&Some(answer));
        if is(Some(false)) { Some(false) } else { (!is(None)).then_some(true) }
    }

    /// One key settles it: for an `allow` a key that does not match, and otherwise one that does.
    fn matches_keys(&self, command: &Command, call: Known) -> Option<bool> {
        let keys = || command.key_names(call.request);
        if keys().any(|key| self.rule.matcher.holds_for_key(key) != self.rule.permits()) {
            return Some(!self.rule.permits());
        }
        let is_known = |run| match run {
            KeyRun::Fixed { last, .. } => last < call.request.argc(),
            _ => false,
        };
        (call.complete || command.key_runs().all(is_known))
            .then(|| self.rule.permits() && keys().next().is_some())
    }
}

impl Known<'_> {
    fn begins_with(self, words: &[String]) -> Option<bool> {
        let is_same = |(arg, word): (_, &String)| crate::resp::is_keyword(arg, word);
        let agrees = self.request.args().zip(words).all(is_same);
        let is_long_enough = self.request.argc() >= words.len();
        (!agrees || is_long_enough || self.complete).then_some(agrees && is_long_enough)
    }
}

/// The steps of `candidates` that may match, up to the first that is sure to decide.
pub(in crate::rules) fn steps<'a>(
    rules: &Rules,
    candidates: &[&'a Rule],
    command: &Command,
    call: Option<Known>,
) -> Vec<Step<'a>> {
    let (mut steps, mut is_spared, mut may_be_spared) = (Vec::new(), false, false);
    for &rule in candidates.iter().filter(|rule| rule.may_apply_to(command)) {
        let spelt = rule.commands.spellings(command).map(|(words, reach)| (Some(words), reach));
        for (spelling, reach) in spelt.chain(rule.commands.always(command).map(|it| (None, it))) {
            let Some(mut step) = Step::new(rules, rule, command, reach) else { continue };
            step.spelling = spelling;
            let matches = step.matches(command, call);
            if matches == Some(false) || is_spared && step.yields_to_spare() {
                continue;
            }
            step.is_certain = matches.is_some() && !(may_be_spared && step.yields_to_spare());
            steps.push(step);
            match step.effect {
                Effect::Spare => (is_spared, may_be_spared) = (is_spared || step.is_certain, true),
                Effect::Warn => {}
                _ if step.is_certain => return steps,
                _ => {}
            }
        }
    }
    steps
}

/// The step that refuses the call whatever its unknown part is, if there is one.
pub(in crate::rules) fn sure_refusal<'a>(steps: &[Step<'a>]) -> Option<Step<'a>> {
    let may_pass = |step: &Step| {
        matches!(step.effect, Effect::Pass | Effect::DenyIfLarge | Effect::DenyIfLong)
    };
    let last = steps.last().filter(|it| it.is_certain && it.effect.may_refuse())?;
    (!steps.iter().any(may_pass)).then_some(*last)
}
