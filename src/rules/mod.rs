//! Rule files, and the verdict that they give on a request. `docs/rules.md` describes the language.
//!
//! ```text
//! text --yaml--> syntax --compile--> rule --> plan (for each command), index (of key patterns)
//! request --concerns?--> findings --> trial --> verdict and hits
//! ```

mod acl;
mod cache;
mod compile;
mod destination;
mod expectation;
mod explanation;
mod findings;
pub mod glob;
mod index;
mod limits;
mod lint;
mod matcher;
mod memory;
mod partial;
mod plan;
mod problems;
mod quota;
mod rate;
mod refusal;
mod remedy;
mod rewrite;
mod rule;
mod scripts;
mod selector;
mod stored;
mod syntax;
#[cfg(test)]
mod tests;
mod trial;
mod ttl;
pub mod units;
mod verdict;
mod words;
pub mod yaml;

use std::sync::Arc;

pub use acl::Acl;
pub use cache::{Bearing, Caching, UNANNOUNCED};
pub use explanation::{Explanation, Supposed};
pub use problems::{Problems, Source};
pub use quota::{Location, Quota, Receipt, SAMPLE_SIZE};
pub use refusal::Refusal;
pub use remedy::Remedy;
pub use scripts::{Form, Handling, SMALL_DATABASE};
pub use stored::{Allowance, Measure};
pub use ttl::{Duty, Expiring, Need};
pub use verdict::{Action, Caller, Concern, Hit, Judgement, Mode, Now, RuleId, Verdict};

use crate::command::{Command, Table};
use crate::resp::Request;
use plan::{Gate, Plan};
use rule::Rule;
use trial::Trial;

/// Compiled rules, shared by all workers.
pub struct Rules {
    /// Indexed by command, and apart from the plans so that the busy ones stay in cache.
    gates: Vec<Gate>,
    weighs_any: bool,
    plans: Vec<Plan>,
    rules: Vec<Rule>,
    index: index::KeyIndex,
    /// In order, the rules that set `memory`.
    with_memory: Vec<RuleId>,
    cachings: Vec<Caching>,
    /// Indexed by command.
    bearings: Vec<Bearing>,
    table: Arc<Table>,
    scripts: scripts::Memory,
    sources: Vec<Source>,
    expectations: Vec<expectation::Expectation>,
    warnings: Problems,
}

impl Rules {
    /// False if [`judge`](Self::judge) would pass the request and record nothing.
    #[inline]
    pub fn concerns(&self, command: &Command, request: Request) -> bool {
        let gate = &self.gates[command.id.index()];
        gate.stops(request) || gate.watches_keys && self.matches_a_key(command, request)
    }

    fn matches_a_key(&self, command: &Command, request: Request) -> bool {
        command.key_names(request).any(|key| self.index.matches(&self.rules, key))
    }

    /// Gives the verdict and appends the hits. Call it once for each request: it debits rates.
    pub fn judge(
        &self,
        command: &Command,
        request: Request,
        caller: &Caller,
        now: Now,
        hits: &mut Vec<Hit>,
    ) -> Judgement {
        let plan = &self.plans[command.id.index()];
        let mut run = |mode| {
            let first_hit = hits.len();
            Trial { rules: self, plan, command, request, caller, now, mode, hits, first_hit }.run()
        };
        let mut judgement = if plan.has_enforced && !plan.passes_untried(request) {
            run(Mode::Enforce)
        } else {
            Verdict::Pass.into()
        };
        if plan.has_observed && !matches!(judgement.verdict, Verdict::Postpone(_)) {
            run(Mode::Observe);
        }
        if let (Some(role), Verdict::Pass) = (plan.script_role, &judgement.verdict) {
            let hearing = scripts::Hearing { rules: self, command, request, caller, now };
            judgement.verdict = hearing.run(role, hits);
        }
        judgement
    }

    /// A refusal in a rule's name, for when its rewrite cannot be carried out.
    pub fn refusal(&self, rule: RuleId, command: &Command, why: &str, instead: &str) -> Refusal {
        Refusal::new(self.rule(rule), &selector::title(command), &[why, instead])
    }

    /// Goes on with the scripts that `old` has read, and with what clients owe under it for each
    /// rate and quota whose name and settings are the same.
    pub fn inherit(&mut self, old: &Self) {
        self.scripts.store = old.scripts.store.clone();
        for rule in &mut self.rules {
            if rule.rate().is_none() && rule.quota().is_none() {
                continue;
            }
            let Some(old) = old.rules.iter().find(|it| it.name == rule.name) else { continue };
            rule.inherit_quota(old);
            if let (Some(Some(rate)), Some(old)) = (&mut rule.rate, old.rate()) {
                rate.inherit(old);
            }
        }
    }

    /// The table that the rules were compiled for.
    #[inline]
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// In order: the files' rules, then the pack's.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = RuleId> {
        self.rules.iter().map(|rule| rule.id)
    }

    pub fn name(&self, rule: RuleId) -> &str {
        &self.rule(rule).name
    }

    pub fn message(&self, rule: RuleId) -> Option<&str> {
        self.rule(rule).message.as_deref()
    }

    /// A rule's file and line.
    pub fn place(&self, rule: RuleId) -> String {
        self.rule(rule).place(&self.sources)
    }

    /// Rules that are legal, but can never do what they say.
    pub fn warnings(&self) -> &Problems {
        &self.warnings
    }

    /// Warnings of the rules whose `until` has passed.
    pub fn ended(&self, now: Now) -> Problems {
        let mut warnings = Problems::default();
        for rule in &self.rules {
            if let Some(until) = rule.matcher.until.filter(|&until| until <= now.wall) {
                let message = format!("rule '{}' ended at {until}, and can be removed", rule.name);
                warnings.warning(&self.sources[rule.origin.source], rule.at, &message);
            }
        }
        warnings
    }

    /// The JSON Schema of a rule file.
    pub fn schema() -> schemars::Schema {
        yaml::schema::<syntax::File>()
    }

    #[inline]
    fn rule(&self, id: RuleId) -> &Rule {
        &self.rules[id.index()]
    }
}
