//! A judgement summed up for people, as `explain` and a file's tests need it.

use super::{Action, Caching, Caller, Concern, Hit, Measure, Mode, Now, Rules, Verdict};
use crate::command::{Probe, Scale};
use crate::resp::Request;

pub struct Explanation {
    pub verdict: Verdict,
    pub hits: Vec<Hit>,
    pub caching: Option<Caching>,
    /// The limits on what is stored that would refuse it, each with the most that passes.
    pub depends_on: Vec<Hit>,
}

/// What Redis is taken to hold.
#[derive(Clone, Copy, Default)]
pub struct Supposed {
    /// In each key of the request.
    pub stored: u64,
    pub reply_size: u64,
}

impl Rules {
    /// Judges a request as the proxy would for a user whose ACL allows everything.
    pub fn explain(&self, request: Request, caller: &Caller, now: Now) -> Explanation {
        let mut hits = Vec::new();
        let verdict =
            self.judge(self.table.lookup(request), request, caller, now, &mut hits).verdict;
        if let Verdict::Unlink(rule) = verdict {
            hits.push(self.rule(rule).hit(Action::Rewrite, Concern::LazyFree, Some(1)));
        }
        let caching = self.caching(self.table.lookup(request), request, caller, now);
        let caching = caching.filter(|_| !matches!(verdict, Verdict::Refuse(_)));
        Explanation { verdict, hits, caching, depends_on: Vec::new() }
    }

    /// Goes on to the limits on what is stored, as the proxy does once it has found that out.
    pub fn explain_with(
        &self,
        request: Request,
        caller: &Caller,
        now: Now,
        supposed: Supposed,
    ) -> Explanation {
        let (mut explanation, command) =
            (self.explain(request, caller, now), self.table.lookup(request));
        let pager = if let Verdict::Page(rule) = explanation.verdict { Some(rule) } else { None };
        if pager.is_some() {
            explanation.verdict = Verdict::Pass;
        }
        for measure in Measure::ALL.into_iter().filter(|_| command.accepts(request.argc())) {
            let allowance = self.allowance(measure, command, request, caller, now);
            let is_decided = matches!(explanation.verdict, Verdict::Refuse(_));
            let Some(mut allowance) = allowance.filter(|_| !is_decided) else { continue };
            let pager = pager.filter(|_| measure == Measure::Touched);
            pager.inspect(|&rule| allowance.page_by(self, rule));
            let pager = pager.filter(|_| !caller.in_transaction);
            let outcome = if pager.is_some() { Action::Rewrite } else { Action::Deny };

            let most = allowance.most();
            let amount_with = |stored| {
                let read = &mut |probe: Probe| Some(probe.supposing(stored));
                let limit = most.min(allowance.most_observed());
                measure
                    .take(command, request, &mut Scale { read, queued: None, limit })
                    .unwrap_or(0)
            };
            let (amount, largest) = match measure {
                Measure::Reply => (supposed.reply_size, u64::MAX),
                _ => (amount_with(supposed.stored), amount_with(u64::MAX / 2)),
            };
            explanation.hits.extend(allowance.hits(amount, outcome));
            if amount > most {
                let refuse = || Verdict::Refuse(allowance.refusal(self, command, Some(amount)));
                explanation.verdict = pager.map_or_else(refuse, Verdict::Page);
            } else if largest > most {
                let hit = allowance.hits(largest, outcome).next();
                explanation.depends_on.extend(hit.map(|hit| Hit { amount: Some(most), ..hit }));
            }
        }
        explanation
    }
}

impl Explanation {
    /// The hit that matters most to the client.
    pub fn decisive_hit(&self) -> Option<&Hit> {
        self.hits.iter().max_by_key(|hit| match hit.outcome() {
            Action::Rewrite if hit.concern == Concern::LazyFree => 0,
            Action::Allow => 1,
            Action::Warn => 2,
            Action::Rewrite => 3,
            Action::Deny => 4,
        })
    }

    pub fn outcome(&self) -> Action {
        self.decisive_hit().map_or(Action::Allow, Hit::outcome)
    }
}

impl Hit {
    /// What really happens: a rule that only observes does no more than warn.
    pub(super) fn outcome(&self) -> Action {
        if self.mode == Mode::Observe { Action::Warn } else { self.action }
    }
}
