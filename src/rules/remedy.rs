//! What the audit needs to know of a hit: which keys it is about, and what would lift it.

use serde::{Deserialize, Serialize};

use super::limits::{Limit, UNLIMITED};
use super::rewrite::Rewritable;
use super::{Action, Concern, Hit, Mode, RuleId, Rules};
use crate::command::{Command, Groups, Kind, Subject};
use crate::resp::Request;

/// What an earlier rule must set for the hit's concern, so that the request passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Allow,
    Rewrite,
    RaiseSize,
    RaiseCount,
    LiftRate,
    LiftTtl,
    RaiseQuota,
}

/// An exception names no more of the things that an admin command acts on.
const MOST_SUBJECTS: usize = 16;

impl Rules {
    /// `None` where the only rule that helps would let much more through than the request.
    pub fn remedy(&self, hit: &Hit, command: &Command, request: Request) -> Option<Remedy> {
        let is_nameless = matches!(command.kind(request), Kind::Unknown | Kind::Garbled)
            || command.has_subcommands()
            || command.name() == "debug";
        if is_nameless && self.spelling(hit.rule, command, request).is_none() {
            return None;
        }
        if hit.concern == Concern::Action && command.subjects(request).nth(MOST_SUBJECTS).is_some()
        {
            return None;
        }
        match hit.concern {
            // To allow a scoped flush that came in MULTI would make each of that client's a whole one.
            Concern::Action if self.rule(hit.rule).action == Some(Action::Rewrite) => None,
            Concern::Action => self.lift_denial(hit.rule, command),
            Concern::UncheckedScripts => Some(Remedy::Allow),
            Concern::ValueSize | Concern::PatternSize | Concern::ReplySize => {
                Some(Remedy::RaiseSize)
            }
            Concern::TouchedElements | Concern::Elements => Some(Remedy::RaiseCount),
            Concern::Rate => Some(Remedy::LiftRate),
            // EXEC has no key to name, and a transaction that is too large no amount.
            Concern::Ttl => hit.key.map(|_| Remedy::LiftTtl),
            Concern::Memory => hit.amount.map(|_| Remedy::RaiseQuota),
            _ => None,
        }
    }

    /// An `allow` would also lift the rewrites behind the rule, and send a real KEYS or flush.
    fn lift_denial(&self, rule: RuleId, command: &Command) -> Option<Remedy> {
        let later = self.plans[command.id.index()].general.iter().filter(|&&id| id > rule);
        let is_rewritten =
            || later.map(|&id| self.rule(id)).any(|it| it.action == Some(Action::Rewrite));
        match Rewritable::of(command).filter(|_| is_rewritten()) {
            Some(Rewritable::Keys | Rewritable::Scan) => Some(Remedy::Rewrite),
            Some(Rewritable::Flush) => None,
            _ => Some(Remedy::Allow),
        }
    }

    /// The arguments that an exception for the hit must name.
    pub fn subjects<'a>(
        hit: &Hit,
        command: &Command,
        request: Request<'a>,
    ) -> impl Iterator<Item = Subject<'a>> {
        command.subjects(request).take(if hit.concern == Concern::Action {
            MOST_SUBJECTS
        } else {
            0
        })
    }

    /// Visits each key that a remedy must cover, with its amount. A hit names only the first.
    pub fn for_each_culprit(
        &self,
        hit: &Hit,
        command: &Command,
        request: Request,
        mut visit: impl FnMut(&[u8], Option<u64>),
    ) {
        let Some(first) = hit.key.and_then(|at| request.arg(at)) else { return };
        visit(first, hit.amount);
        if hit.action != Action::Deny {
            return;
        }
        let largest_value = self.rule(hit.rule).limits[Limit::ValueSize].deny;
        let mut shared_size = None;
        for at in command.keys(request).filter(|&at| Some(at) != hit.key) {
            let Some(key) = request.arg(at) else { break };
            if hit.concern == Concern::ValueSize {
                let shared = *shared_size.get_or_insert_with(|| command.shared_value_size(request));
                let size = Some(shared.max(command.own_value_size(request, at)));
                if size > largest_value {
                    visit(key, size);
                }
            } else {
                visit(key, hit.amount);
            }
        }
    }

    /// Whether one of the operator's own rules let an admin command through, or rewrote it.
    #[inline]
    pub fn is_exception(&self, hit: &Hit, command: &Command) -> bool {
        command.groups().contains(Groups::ADMIN)
            && hit.concern == Concern::Action
            && !self.rule(hit.rule).origin.is_pack
    }

    /// The rule's own words for a command that the table does not list.
    pub fn spelling(&self, rule: RuleId, command: &Command, request: Request) -> Option<&[String]> {
        self.rule(rule).commands.spelling(command, request)
    }

    pub fn mode(&self, rule: RuleId) -> Mode {
        self.rule(rule).mode
    }

    /// The actions that a rule's hits are expected to have.
    pub fn actions(&self, rule: RuleId) -> impl Iterator<Item = Action> {
        let rule = self.rule(rule);
        let is_bound = |bound: Option<u64>| bound.is_some_and(|most| most != UNLIMITED);
        let bounds = Limit::ALL.map(|limit| rule.limits[limit]);
        let follows = move |action| match action {
            Action::Allow => false,
            Action::Warn => rule.rate().is_some() || bounds.iter().any(|it| is_bound(it.warn)),
            Action::Deny => rule.rate().is_some() || bounds.iter().any(|it| is_bound(it.deny)),
            Action::Rewrite => rule.lazy_free == Some(true),
        };
        Action::ALL
            .into_iter()
            .filter(move |&action| rule.action == Some(action) || follows(action))
    }
}
