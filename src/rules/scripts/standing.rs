//! All that a ruling depends on about its caller, so that callers who are alike share rulings.

use smallvec::SmallVec;

use crate::rules::rule::Rule;
use crate::rules::{Caller, Now, Rules};

/// How each rule that is not for everyone stands to one caller.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Standing(SmallVec<[Holds; 16]>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holds {
    Yes,
    /// It would after a SELECT.
    InAnotherDatabase,
    No,
}

impl Standing {
    pub fn of(rules: &Rules, caller: &Caller, now: Now) -> Self {
        let personal = rules.scripts.personal.iter();
        Self(personal.map(|&id| Holds::of(rules.rule(id), caller, now)).collect())
    }
}

impl Holds {
    pub fn of(rule: &Rule, caller: &Caller, now: Now) -> Self {
        let holds_in = |db| rule.matcher.holds_for_caller(&Caller { db, ..*caller }, now);
        if holds_in(caller.db) {
            Self::Yes
        } else if rule.matcher.dbs.first().is_some_and(|&db| holds_in(db)) {
            Self::InAnotherDatabase
        } else {
            Self::No
        }
    }
}
