//! A judgement summed up for people, as `explain` and a file's tests need it.

use super::{Action, Caching, Caller, Concern, Hit, Mode, Now, Rules, Verdict};
use crate::resp::Request;

pub struct Explanation {
    pub verdict: Verdict,
    pub hits: Vec<Hit>,
    pub caching: Option<Caching>,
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
        Explanation { verdict, hits, caching }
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
