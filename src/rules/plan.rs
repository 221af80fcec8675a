//! What the rules mean for each command, worked out once.

use super::limits::{Limit, PerLimit, UNLIMITED};
use super::rewrite::Rewritable;
use super::rule::Rule;
use super::scripts::Role;
use super::selector::Reach;
use super::stored::{Measure, Scope};
use super::{Action, Bearing, Mode, RuleId};
use crate::command::{Command, Write};
use crate::resp::Request;

pub(super) struct Plan {
    /// In order, the rules that reach the command whatever its keys.
    pub general: Vec<RuleId>,
    /// Those of them that matter to a request which the size gate lets through.
    pub general_if_small: Vec<RuleId>,
    /// Whether any rule reaches it by key.
    pub has_keyed: bool,
    pub has_enforced: bool,
    pub has_observed: bool,
    pub has_rate: bool,
    pub has_ttl: bool,
    pub has_quota: bool,
    pub write: Option<Write>,
    /// Whether a pack denies or rewrites it, which only a rule that names it can lift.
    is_protected: bool,
    /// Whether the pack does so by its own name, and not with all of a container.
    is_singled_out: bool,
    pub form: Option<Rewritable>,
    pub script_role: Option<Role>,
    /// The largest amounts that no rule notices.
    pub floors: PerLimit<u64>,
    /// By measure.
    pub scopes: [Option<Scope>; 3],
    /// Tells the requests that may be over a floor.
    pub size_gate: Gate,
    /// Tells the requests that may need judging.
    pub gate: Gate,
}

/// Bounds on a request that take no reading of its arguments.
#[derive(Clone, Copy)]
pub(super) struct Gate {
    bytes: usize,
    argc: usize,
    /// Whether a request within the bounds still concerns a rule that matches one of its keys.
    pub watches_keys: bool,
    /// Whether a request must be weighed against what is stored.
    pub weighs: bool,
}

impl Gate {
    #[inline]
    pub fn stops(&self, request: Request) -> bool {
        request.bytes().len() > self.bytes || request.argc() > self.argc
    }
}

impl Plan {
    /// Whether an `allow` is deliberate enough to overrule the pack. Whoever allows CLIENT is
    /// thinking of SETNAME, and not of KILL.
    pub fn yields_to(&self, allow: Reach) -> bool {
        !self.is_protected || allow.is_named && (allow.is_singled_out || !self.is_singled_out)
    }

    /// Whether no rule has anything to say of the request itself, whatever its script may call.
    #[inline]
    pub fn passes_untried(&self, request: Request) -> bool {
        self.general_if_small.is_empty() && !self.has_keyed && !self.size_gate.stops(request)
    }

    /// Whether a quota is asked about the key that has this place among the command's keys.
    pub fn grows(&self, place: usize) -> bool {
        self.has_quota && self.write.is_none_or(|write| write.writes(place))
    }

    pub fn new(command: &Command, rules: &[Rule]) -> Self {
        let rules: Vec<_> = rules.iter().filter(|rule| rule.may_apply_to(command)).collect();
        let any = |holds: &dyn Fn(&Rule) -> bool| rules.iter().any(|rule| holds(rule));
        let form = Rewritable::of(command);

        let floors = PerLimit::from_fn(|limit| match limit {
            Limit::PatternSize if !command.takes_patterns() => UNLIMITED,
            _ => rules.iter().map(|rule| rule.limits[limit].floor()).min().unwrap_or(UNLIMITED),
        });
        let floor = |limit| usize::try_from(floors[limit]).unwrap_or(usize::MAX);
        let reads_numbers =
            floors[Limit::ValueSize].min(floors[Limit::TouchedElements]) < UNLIMITED;
        let most_args = if reads_numbers { command.self_evident_argc() } else { usize::MAX };
        let scopes = Measure::ALL.map(|measure| Scope::new(measure, command, &rules));
        let size_gate = Gate {
            bytes: floor(Limit::ValueSize).min(floor(Limit::PatternSize)),
            argc: floor(Limit::TouchedElements).min(most_args),
            watches_keys: false,
            weighs: scopes.iter().flatten().any(Scope::comes_first),
        };

        let write = command.write();
        let sets_ttl = |rule: &Rule| rule.ttl.is_some() && write.is_some();
        let sets_quota =
            |rule: &Rule| rule.quota().is_some() && (command.may_grow() || command.runs_script());
        let acts = |rule: &Rule| {
            rule.action_for(form).is_some()
                || rule.lazy_free_for(form) == Some(true) && command.name() != "unlink"
                || rule.rate().is_some()
                || rule.cache.flatten().is_some() && Bearing::of(command) == Bearing::Read
                || sets_ttl(rule)
                || sets_quota(rule)
                || rule.reads_from_replica == Some(true) && command.only_reads_keys()
        };
        let script_role = Role::of(command);
        let always = script_role.is_some() || any(&|rule| acts(rule) && !rule.matcher.has_keys());
        let protects = |rule: &Rule| {
            rule.origin.is_pack
                && matches!(rule.action_for(form), Some(Action::Deny | Action::Rewrite))
        };
        let general = || rules.iter().filter(|it| !it.matcher.has_keys());
        Self {
            general: general().map(|it| it.id).collect(),
            general_if_small: general()
                .filter(|it| !it.sets_only_limits())
                .map(|it| it.id)
                .collect(),
            has_keyed: any(&|rule| rule.matcher.has_keys()),
            has_enforced: any(&|rule| rule.mode == Mode::Enforce),
            has_observed: any(&|rule| rule.mode == Mode::Observe),
            has_rate: any(&|rule| rule.rate().is_some()),
            has_ttl: any(&sets_ttl),
            has_quota: any(&sets_quota),
            write,
            is_protected: any(&protects),
            is_singled_out: any(&|rule| protects(rule) && rule.commands.singles_out(command)),
            form,
            script_role,
            floors,
            scopes,
            size_gate,
            gate: Gate {
                argc: if always { 0 } else { size_gate.argc },
                watches_keys: any(&acts),
                ..size_gate
            },
        }
    }
}
