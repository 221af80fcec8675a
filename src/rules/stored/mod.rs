//! The limits on what a request alone does not show: what it finds in Redis, and what it leaves there.
//!
//! These are judged after the verdict, by whoever can find the amount out. Asking for an
//! [`Allowance`] has no effect, so it can also be done for requests that are still to come.

mod wording;

use super::index::RuleIds;
use super::limits::{Limit, UNLIMITED};
use super::rewrite::Rewritable;
use super::rule::Rule;
use super::{Action, Caller, Concern, Hit, Mode, Now, RuleId, Rules};
use crate::command::{Change, Collection, Command, Groups, Scale};
use crate::resp::Request;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// The stored elements that it goes through.
    Touched,
    /// The size of the key that it adds to.
    Grown,
    Reply,
}

/// The rules that may bound one measure of one command.
pub(super) struct Scope {
    limit: Limit,
    /// In order, those that match any key.
    general: Vec<RuleId>,
    has_keyed: bool,
    floor: u64,
    may_deny: bool,
}

/// How much of one measure a request may have.
pub struct Allowance {
    measure: Measure,
    limit: Limit,
    /// By mode.
    deny: [Bound; 2],
    warn: [Bound; 2],
}

#[derive(Clone, Copy)]
struct Bound {
    most: u64,
    rule: RuleId,
    key: Option<usize>,
}

const UNBOUNDED: Bound = Bound { most: UNLIMITED, rule: RuleId(0), key: None };

impl Measure {
    pub const ALL: [Self; 3] = [Self::Touched, Self::Grown, Self::Reply];

    /// `None` until `scale` has all that it takes. The reply is not there to be measured.
    #[inline]
    pub fn take(self, command: &Command, request: Request, scale: &mut Scale) -> Option<u64> {
        match self {
            Self::Touched => command.touched(request, scale),
            Self::Grown => command.grown(request, scale),
            Self::Reply => Some(0),
        }
    }
}

impl Scope {
    /// `rules` are those that may apply to `command`.
    pub(super) fn new(measure: Measure, command: &Command, rules: &[&Rule]) -> Option<Self> {
        let is_string = command.collection() == Some(Collection::String);
        let limit = match measure {
            Measure::Touched if command.touches_stored() => Limit::TouchedElements,
            Measure::Grown if !command.has_measured_growth() => return None,
            Measure::Grown if is_string => Limit::ValueSize,
            Measure::Grown => Limit::Elements,
            Measure::Reply => Limit::ReplySize,
            Measure::Touched => return None,
        };
        let bounding = || rules.iter().filter(|rule| rule.limits[limit].is_set());
        let is_everywhere = |rule: &&Rule| !rule.matcher.has_keys() && rule.matcher.dbs.is_empty();
        if relocates(measure, command) && bounding().all(is_everywhere) {
            return None;
        }
        let pages = |rule: &&Rule| {
            rule.action == Some(Action::Rewrite)
                && Rewritable::of(command) == Some(Rewritable::Whole)
        };
        let pages = measure == Measure::Touched && rules.iter().any(pages);
        let denies = |rule: &&Rule| {
            rule.limits[limit].deny.is_some_and(|most| most < UNLIMITED)
                && (measure != Measure::Reply || is_pure_read(command))
        };
        let floor = bounding().map(|rule| rule.limits[limit].floor()).min().unwrap_or(UNLIMITED);
        (pages || floor < UNLIMITED).then(|| Self {
            limit,
            general: bounding().filter(|it| !it.matcher.has_keys()).map(|it| it.id).collect(),
            has_keyed: bounding().any(|rule| rule.matcher.has_keys()),
            floor,
            may_deny: pages || bounding().any(denies),
        })
    }

    /// Whether each request must be looked at before it runs. Growth that only draws a warning is
    /// sampled instead, and so is no burden on ordinary writes.
    pub(super) fn comes_first(&self) -> bool {
        self.may_deny || self.limit == Limit::TouchedElements
    }
}

/// A key that is renamed or moved is held only to bounds that it was not under before.
fn relocates(measure: Measure, command: &Command) -> bool {
    measure == Measure::Grown && command.change().is_some_and(Change::relocates)
}

fn is_pure_read(command: &Command) -> bool {
    command.groups().contains(Groups::READ) && !command.may_write() && command.takes_keys()
}

impl Rules {
    /// Whether a request for `command` must be weighed against what is stored before it runs.
    #[inline]
    pub fn weighs(&self, command: &Command) -> bool {
        self.gates[command.id.index()].weighs
    }

    /// Whether any command is.
    #[inline]
    pub fn weighs_any(&self) -> bool {
        self.weighs_any
    }

    /// The largest amount that no rule notices, if the measure is bounded for `command`, and
    /// whether it is weighed first.
    #[inline]
    pub fn floor(&self, measure: Measure, command: &Command) -> Option<(u64, bool)> {
        let scope = self.plans[command.id.index()].scopes[measure as usize].as_ref()?;
        Some((scope.floor, scope.comes_first()))
    }

    /// The largest reply that no rule notices, whatever the command.
    pub fn reply_floor(&self) -> u64 {
        let floors = self.rules.iter().map(|rule| rule.limits[Limit::ReplySize].floor());
        floors.min().unwrap_or(UNLIMITED)
    }

    /// Of a request with several keys, the strictest bound of any counts.
    pub fn allowance(
        &self,
        measure: Measure,
        command: &Command,
        request: Request,
        caller: &Caller,
        now: Now,
    ) -> Option<Allowance> {
        let scope = self.plans[command.id.index()].scopes[measure as usize].as_ref()?;
        // Refusing these would only let the backlog grow, or lose what a write has taken out.
        let is_spared = |is_named: bool| match measure {
            Measure::Touched => command.is_chore() && !is_named,
            Measure::Grown => false,
            Measure::Reply => !is_pure_read(command),
        };
        let for_keys = |keys: &mut dyn Iterator<Item = usize>, db| {
            let caller = &Caller { db, ..*caller };
            let matching = |&id: &RuleId| {
                let rule = self.rule(id);
                let reach = rule.reach(command, request, (caller, now), rule.permits())?;
                Some((rule, is_spared(reach.is_named)))
            };
            let (deny, warn) = ([UNBOUNDED; 2], [UNBOUNDED; 2]);
            let mut allowance = Allowance { measure, limit: scope.limit, deny, warn };
            let mut key = keys.next();
            loop {
                let Some(name) = key.and_then(|at| request.arg(at)).filter(|_| scope.has_keyed)
                else {
                    allowance.tighten(scope.general.iter().filter_map(matching), key);
                    return allowance;
                };
                let mut own: RuleIds = self.index.matching(&self.rules, name);
                own.extend_from_slice(&scope.general);
                own.sort_unstable();
                allowance.tighten(own.iter().filter_map(matching), key);
                key = keys.next();
                if key.is_none() {
                    return allowance;
                }
            }
        };

        if measure != Measure::Grown {
            return Some(for_keys(&mut command.keys(request), caller.db));
        }
        let db = command.destination_db(request).unwrap_or(caller.db);
        let mut allowance = for_keys(&mut command.enlarged_key(request).into_iter(), db);
        if relocates(measure, command) {
            allowance.keep_stricter_than(&for_keys(&mut command.keys(request).take(1), caller.db));
        }
        Some(allowance)
    }

    /// How many elements each page of a paged read asks for.
    pub fn page_size(&self, rule: RuleId) -> u64 {
        self.rule(rule).max_count
    }
}

impl Allowance {
    /// Applies the rules that match one key, in order, each with whether its `deny` only warns.
    #[inline]
    fn tighten<'a>(&mut self, rules: impl Iterator<Item = (&'a Rule, bool)>, key: Option<usize>) {
        // Whether a deny, a warn and a deny that only warns have been found, by mode.
        let mut decided = [[false; 3]; 2];
        for (rule, is_spared) in rules {
            let bounds = rule.limits[self.limit];
            for (most, kind) in [(bounds.deny, 2 * usize::from(is_spared)), (bounds.warn, 1)] {
                let Some(most) = most else { continue };
                let cells = if kind == 0 { &mut self.deny } else { &mut self.warn };
                let cell = &mut cells[rule.mode as usize];
                if !decided[rule.mode as usize][kind] && most < cell.most {
                    *cell = Bound { most, rule: rule.id, key };
                }
                // An enforced rule hides later ones of either mode.
                decided[rule.mode as usize][kind] = true;
                decided[Mode::Observe as usize][kind] = true;
            }
        }
    }

    fn keep_stricter_than(&mut self, other: &Self) {
        let theirs = other.deny.iter().chain(&other.warn);
        for (ours, theirs) in self.deny.iter_mut().chain(&mut self.warn).zip(theirs) {
            if ours.most >= theirs.most {
                *ours = UNBOUNDED;
            }
        }
    }

    /// Has `rule` take over, to page through a key that is larger than one page or than the limit.
    pub fn page_by(&mut self, rules: &Rules, rule: RuleId) {
        let most = self.most().min(rules.page_size(rule));
        self.deny[Mode::Enforce as usize] = Bound { most, rule, key: Some(1) };
    }

    pub fn measure(&self) -> Measure {
        self.measure
    }

    /// The largest amount that passes.
    #[inline]
    pub fn most(&self) -> u64 {
        self.deny[Mode::Enforce as usize].most
    }

    /// The largest amount that a rule which only observes would pass.
    #[inline]
    pub fn most_observed(&self) -> u64 {
        self.deny[Mode::Observe as usize].most
    }

    /// The largest amount that draws no hit.
    #[inline]
    pub fn floor(&self) -> u64 {
        self.deny.iter().chain(&self.warn).map(|bound| bound.most).min().unwrap_or(UNLIMITED)
    }

    /// The hits for a request with `amount`. `outcome` is what became of it, if that is over the limit.
    pub fn hits(&self, amount: u64, outcome: Action) -> impl Iterator<Item = Hit> {
        Mode::ALL.into_iter().filter_map(move |mode| {
            let over = if mode == Mode::Enforce { outcome } else { Action::Deny };
            let bounds =
                [(self.deny[mode as usize], over), (self.warn[mode as usize], Action::Warn)];
            let (Bound { rule, key, .. }, action) =
                bounds.into_iter().find(|(bound, _)| amount > bound.most)?;
            let concern =
                if action == Action::Rewrite { Concern::Action } else { self.limit.concern() };
            Some(Hit { rule, action, mode, concern, key, amount: Some(amount) })
        })
    }
}
