//! Refusing a request while it arrives, so that a huge one is never held in memory.

use super::limits::Limit;
use super::rule::Rule;
use super::{Action, Caller, Hit, Mode, Now, Refusal, Rules};
use crate::command::Command;
use crate::resp::PartialRequest;

impl Rules {
    /// A refusal, if the whole request is sure to get one. Only then is a hit recorded.
    pub fn judge_partial(
        &self,
        command: &Command,
        partial: PartialRequest,
        caller: &Caller,
        now: Now,
        hits: &mut Vec<Hit>,
    ) -> Option<Refusal> {
        let PartialRequest { received, argc, next_len } = partial;
        let value_size = next_len.filter(|_| !command.is_body(received.argc())).unwrap_or(0) as u64;
        let owner = command.owner_of_next(partial);
        let amounts = [
            (Limit::ValueSize, value_size, owner),
            (Limit::TouchedElements, command.listed(received, argc), command.keys(received).next()),
        ];

        let floors = self.plans[command.id.index()].floors;
        amounts.into_iter().filter(|&(limit, amount, _)| amount > floors[limit]).find_map(
            |(limit, amount, key)| {
                let name = key.and_then(|at| received.arg(at));
                let may_match = |rule: &&Rule| {
                    rule.mode == Mode::Enforce
                        && rule.limits[limit].deny.is_some()
                        && rule.may_apply_to(command)
                        && rule.commands.reach(command, received).is_some()
                        && rule.matcher.holds_for_caller(caller, now)
                        && name.is_none_or(|name| rule.matcher.holds_for_key(name))
                };
                let must_match = |rule: &&Rule| {
                    !rule.matcher.has_args() && (name.is_some() || !rule.matcher.has_keys())
                };
                // Every rule that might turn out to decide must refuse, down to one that is sure to match.
                let rule = (self.rules.iter().filter(may_match))
                    .take_while(|rule| rule.limits[limit].deny < Some(amount))
                    .find(must_match)?;
                hits.push(Hit {
                    amount: Some(amount),
                    ..rule.hit(Action::Deny, limit.concern(), key)
                });
                Some(limit.refusal(rule, &rule.commands.title(command, received), amount))
            },
        )
    }
}
