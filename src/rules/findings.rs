//! The first half of a trial: which rules match, and what each key breaks or owes.

use smallvec::SmallVec;

use super::index::{self, RuleIds};
use super::limits::{Limit, PerLimit, UNLIMITED};
use super::rate::Charge;
use super::rule::Rule;
use super::selector::Reach;
use super::trial::Trial;
use super::{Action, Concern, Hit, RuleId};

/// A rule whose conditions hold, for one key at least.
#[derive(Clone, Copy)]
pub(super) struct Matched<'a> {
    pub rule: &'a Rule,
    pub reach: Reach,
    keys: usize,
    first_key: Option<usize>,
    is_charged: bool,
}

/// A key for which some rule decides `ttl` or `memory`.
pub(super) struct Ruled<'a> {
    /// Its argument index, and its place among the keys.
    pub key: usize,
    pub place: usize,
    pub ttl: Option<&'a Rule>,
    pub quota: Option<&'a Rule>,
}

/// What a walk over the request's keys has found.
#[derive(Default)]
pub(super) struct Findings<'a> {
    /// In the rules' order.
    pub matched: SmallVec<[Matched<'a>; 8]>,
    /// Key rules that fail on another condition, in order.
    dismissed: RuleIds,
    keys: usize,
    /// The first limit that is broken, and by how much.
    pub excess: Option<(Limit, Hit)>,
    pub charges: SmallVec<[(&'a Rule, Option<usize>, Charge); 4]>,
    pub ruled: Vec<Ruled<'a>>,
}

impl<'a> Trial<'a> {
    pub(super) fn walk_keys(&mut self, findings: &mut Findings<'a>) {
        let (rules, command, request) = (self.rules, self.command, self.request);
        let amounts = self.plan.size_gate.stops(request).then(|| {
            PerLimit::from_fn(|limit| match self.plan.floors[limit] {
                UNLIMITED => 0,
                _ => limit.measure(command, request),
            })
        });
        let mut keys = command.keys(request);
        let mut key = keys.next();
        let mut general = RuleIds::new();
        for &id in if amounts.is_some() { &self.plan.general } else { &self.plan.general_if_small }
        {
            if let Some(matched) = self.try_rule(id, key) {
                findings.matched.push(matched);
                general.push(id);
            }
        }
        let is_ruled = self.plan.has_ttl || self.plan.has_quota;
        if !self.plan.has_keyed && !self.plan.has_rate && !is_ruled && amounts.is_none() {
            return;
        }

        // A command without keys makes one round too.
        for place in 0.. {
            let mut own = RuleIds::from_slice(&general);
            if let Some(name) = key.and_then(|at| request.arg(at)).filter(|_| self.plan.has_keyed) {
                findings.keys += 1;
                for &id in &rules.index.matching(&rules.rules, name) {
                    if self.admit(findings, id, key) {
                        index::add(&mut own, id);
                    }
                }
            }
            if let Some(amounts) = amounts.filter(|_| findings.excess.is_none()) {
                findings.excess = self.check_limits(&own, amounts, key);
            }
            if self.plan.has_rate {
                self.note_charge(findings, &own, key);
            }
            if let Some(key) = key.filter(|_| is_ruled) {
                let first =
                    |sets: fn(&&Rule) -> bool| own.iter().map(|&id| rules.rule(id)).find(sets);
                let (ttl, quota) = (first(|it| it.ttl.is_some()), first(|it| it.quota.is_some()));
                findings.ruled.extend(ttl.or(quota).map(|_| Ruled { key, place, ttl, quota }));
            }
            key = keys.next();
            if key.is_none() {
                return;
            }
        }
    }

    /// Checks all of a rule's conditions but its keys.
    #[inline]
    fn try_rule(&self, id: RuleId, first_key: Option<usize>) -> Option<Matched<'a>> {
        let rule = Some(self.rules.rule(id)).filter(|rule| rule.takes_part(self.mode))?;
        let reach =
            rule.reach(self.command, self.request, (self.caller, self.now), rule.permits())?;
        Some(Matched { rule, reach, keys: 0, first_key, is_charged: false })
    }

    /// Counts a key for a rule that matches it, unless the rule fails on another condition.
    fn admit(&self, findings: &mut Findings<'a>, id: RuleId, key: Option<usize>) -> bool {
        let Err(dismissal) = findings.dismissed.binary_search(&id) else { return false };
        match findings.place(id) {
            Ok(place) => findings.matched[place].keys += 1,
            Err(place) => {
                let Some(matched) = self.try_rule(id, key) else {
                    findings.dismissed.insert(dismissal, id);
                    return false;
                };
                findings.matched.insert(place, Matched { keys: 1, ..matched });
            }
        }
        true
    }

    fn check_limits(
        &mut self,
        own: &[RuleId],
        amounts: PerLimit<u64>,
        key: Option<usize>,
    ) -> Option<(Limit, Hit)> {
        let all = self.rules;
        let rules = own.iter().map(|&id| all.rule(id));
        for limit in Limit::ALL {
            let mut amount = amounts[limit];
            if let (Limit::ValueSize, Some(key)) = (limit, key) {
                amount = amount.max(self.command.own_value_size(self.request, key));
            }
            if amount <= self.plan.floors[limit] {
                continue;
            }
            let breach = |action| {
                let bound = |rule: &Rule| match action {
                    Action::Deny => rule.limits[limit].deny,
                    _ => rule.limits[limit].warn,
                };
                let (rule, most) = rules.clone().find_map(|rule| Some((rule, bound(rule)?)))?;
                let hit = Hit { amount: Some(amount), ..rule.hit(action, limit.concern(), key) };
                (amount > most).then_some(hit)
            };
            if let Some(hit) = breach(Action::Deny) {
                return Some((limit, hit));
            }
            if let Some(hit) = breach(Action::Warn) {
                self.record(hit);
            }
        }
        None
    }

    fn note_charge(
        &self,
        findings: &mut Findings<'a>,
        own: &[RuleId],
        key: Option<usize>,
    ) -> Option<()> {
        let rule = own.iter().map(|&id| self.rules.rule(id)).find(|rule| rule.rate.is_some())?;
        // An enforced rate is charged in the first trial only.
        let rate = rule.rate().filter(|_| rule.mode == self.mode)?;
        let place = findings.place(rule.id).ok()?;
        if !std::mem::replace(&mut findings.matched[place].is_charged, true) || rate.is_per_key() {
            findings.charges.push((rule, key, rate.charge(self.request, key, self.caller)?));
        }
        Some(())
    }
}

impl Matched<'_> {
    pub fn hit(self, action: Action, concern: Concern) -> Hit {
        self.rule.hit(action, concern, self.first_key)
    }
}

impl Findings<'_> {
    fn place(&self, id: RuleId) -> Result<usize, usize> {
        self.matched.binary_search_by_key(&id, |matched| matched.rule.id)
    }

    pub fn holds_for_all_keys(&self, matched: Matched) -> bool {
        !matched.rule.matcher.has_keys() || matched.keys == self.keys
    }
}
