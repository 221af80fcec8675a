//! Judging one request.
//!
//! The enforced rules alone give the verdict. If some rule only observes, the request is tried a
//! second time as though all were enforced, and the hits of those rules are kept. So observing
//! changes no verdict, and records exactly what enforcing would do.

use std::time::Duration;

use super::findings::{Findings, Matched};
use super::plan::Plan;
use super::rate::Charge;
use super::rewrite::{Rewritable, clamp_scan, is_async_flush};
use super::rule::Rule;
use super::{Action, Caller, Concern, Hit, Judgement, Mode, Now, Refusal, Rules, Verdict};
use crate::command::Command;
use crate::resp::{OwnedRequest, Request};

pub(super) struct Trial<'a> {
    pub rules: &'a Rules,
    pub plan: &'a Plan,
    pub command: &'a Command,
    pub request: Request<'a>,
    pub caller: &'a Caller<'a>,
    pub now: Now,
    /// Whose hits are recorded. Under `Observe`, all rules take part.
    pub mode: Mode,
    pub hits: &'a mut Vec<Hit>,
    /// Where this trial's hits start.
    pub first_hit: usize,
}

impl<'a> Trial<'a> {
    pub fn run(mut self) -> Judgement {
        let mut findings = Findings::default();
        self.walk_keys(&mut findings);
        self.conclude(&findings).unwrap_or_else(|refusal| Verdict::Refuse(refusal).into())
    }

    /// Rates come last, so that only a request that runs is charged.
    fn conclude(&mut self, findings: &Findings<'a>) -> Result<Judgement, Refusal> {
        let decider = self.decide_action(findings);
        if let Some((matched, Action::Deny)) = decider {
            return Err(self.refuse(matched, &[matched.rule.denial()]));
        }
        self.check_destination()?;
        if let Some((limit, hit)) = findings.excess {
            self.record(hit);
            let (rule, amount) = (self.rules.rule(hit.rule), hit.amount.unwrap_or_default());
            return Err(limit.refusal(rule, &self.title(rule), amount));
        }
        let (verdict, rewrite) = match decider {
            _ if !self.command.accepts(self.request.argc()) => (None, None),
            Some((matched, Action::Rewrite)) => self.rewrite(matched)?.unzip(),
            _ if self.plan.has_ttl => self.rule_on_ttls(findings)?,
            _ => self.free_lazily(findings).unzip(),
        };
        let receipts = match self.charge_where_written(findings) {
            Ok(receipts) => receipts,
            Err(verdict) => return Ok(verdict.into()),
        };
        let delay = self.debit(&findings.charges)?;

        if let Some((matched, Action::Allow)) = decider {
            self.record(matched.hit(Action::Allow, Concern::Action));
        }
        // The proxy records these itself, once it knows that the user may UNLINK or the key is large.
        let is_deferred = matches!(verdict, Some(Verdict::Unlink(_) | Verdict::Page(_)))
            && self.mode == Mode::Enforce;
        if let Some(hit) = rewrite.filter(|_| !is_deferred) {
            self.record(hit);
        }
        Ok(Judgement {
            verdict: verdict.unwrap_or(Verdict::Pass),
            delay,
            receipts,
            from_replica: self.is_for_replica(findings),
        })
    }

    /// The first rule that allows, denies or rewrites. Those that warn on the way are recorded.
    pub fn decide_action(&mut self, findings: &Findings<'a>) -> Option<(Matched<'a>, Action)> {
        // An `allow` that does not name a protected command spares it the operator's own later
        // `deny` and `warn` rules, but not the pack's.
        let mut is_spared = false;
        for &matched in &findings.matched {
            match matched.rule.action_for(self.plan.form) {
                None => {}
                Some(Action::Deny | Action::Warn) if is_spared && !matched.rule.origin.is_pack => {}
                Some(Action::Warn) => self.record(matched.hit(Action::Warn, Concern::Action)),
                Some(Action::Allow) if !findings.holds_for_all_keys(matched) => {}
                Some(Action::Allow) if !self.plan.yields_to(matched.reach) => is_spared = true,
                Some(action) => return Some((matched, action)),
            }
        }
        None
    }

    fn rewrite(&mut self, matched: Matched) -> Result<Option<(Verdict, Hit)>, Refusal> {
        let (rule, hit) = (matched.rule, matched.hit(Action::Rewrite, Concern::Action));
        match self.plan.form {
            Some(Rewritable::Keys) => Ok(Some((Verdict::ScanKeys(rule.id), hit))),
            Some(Rewritable::Scan) => {
                let clamped = clamp_scan(self.command, self.request, rule.max_count);
                Ok(clamped.map(|(sent, count)| {
                    (Verdict::Replace(sent), Hit { amount: Some(count), ..hit })
                }))
            }
            Some(Rewritable::Flush) if self.caller.in_transaction => {
                let why = "a flush of part of the keys takes many steps, so it cannot be atomic";
                Err(self.refuse(matched, &[why, "Send it outside MULTI"]))
            }
            // A newer server might understand it, and flush everything.
            Some(Rewritable::Flush) if is_async_flush(self.request).is_none() => {
                Err(self
                    .refuse(matched, &["its options are not understood", "Send it without them"]))
            }
            Some(Rewritable::Flush) => {
                let scope = rule.scope.clone().unwrap_or_default();
                Ok(Some((Verdict::ScopedFlush { rule: rule.id, scope }, hit)))
            }
            Some(Rewritable::Whole) => Ok(Some((Verdict::Page(rule.id), hit))),
            Some(Rewritable::Del) | None => Ok(None),
        }
    }

    fn free_lazily(&self, findings: &Findings) -> Option<(Verdict, Hit)> {
        let form = self.plan.form?;
        let (matched, is_lazy) = findings.matched.iter().find_map(|&matched| {
            let is_lazy = matched.rule.lazy_free_for(Some(form))?;
            (is_lazy || findings.holds_for_all_keys(matched)).then_some((matched, is_lazy))
        })?;
        let verdict = match form {
            Rewritable::Del if is_lazy && self.command.name() == "del" => {
                Verdict::Unlink(matched.rule.id)
            }
            Rewritable::Flush if is_lazy && !is_async_flush(self.request)? => {
                Verdict::Replace(OwnedRequest::new([self.request.name(), b"ASYNC"]))
            }
            _ => return None,
        };
        Some((verdict, matched.hit(Action::Rewrite, Concern::LazyFree)))
    }

    /// Staleness is accepted only if one rule accepts it for all the keys.
    fn is_for_replica(&self, findings: &Findings) -> bool {
        let first =
            findings.matched.iter().find(|matched| matched.rule.reads_from_replica.is_some());
        first.is_some_and(|&matched| {
            matched.rule.reads_from_replica == Some(true) && findings.holds_for_all_keys(matched)
        }) && self.command.only_reads_keys()
            && !self.caller.in_transaction
    }

    /// Pays every charge or none, and gives the longest wait.
    fn debit(
        &mut self,
        charges: &[(&Rule, Option<usize>, Charge)],
    ) -> Result<Option<Duration>, Refusal> {
        let mut longest: Option<(Duration, Hit)> = None;
        for (paid, &(rule, key, charge)) in charges.iter().enumerate() {
            let Some(rate) = rule.rate() else { continue };
            let hit = |action| Hit {
                amount: Some(charge.amount),
                ..rule.hit(action, Concern::Rate, key)
            };
            let Some(wait) = rate.debit(charge, self.now.monotonic) else {
                for &(rule, _, charge) in &charges[..paid] {
                    rule.rate().inspect(|rate| rate.refund(charge));
                }
                self.record(hit(Action::Deny));
                let why = format!("over the rate of {}", rate.text);
                let instead =
                    rule.message.as_deref().unwrap_or("Slow down, and send it again later");
                return Err(Refusal::new(rule, &self.title(rule), &[&why, instead]));
            };
            if wait > longest.map_or(Duration::ZERO, |(wait, _)| wait) {
                longest = Some((wait, hit(Action::Warn)));
            }
        }
        Ok(longest.inspect(|&(_, hit)| self.record(hit)).map(|(wait, _)| wait))
    }

    pub fn refuse(&mut self, matched: Matched, sentences: &[&str]) -> Refusal {
        self.record(matched.hit(Action::Deny, Concern::Action));
        Refusal::new(matched.rule, &self.title(matched.rule), sentences)
    }

    fn title(&self, rule: &Rule) -> String {
        rule.commands.title(self.command, self.request)
    }

    /// Once for each rule, concern and action, however many keys are at fault.
    pub fn record(&mut self, hit: Hit) {
        let is_same =
            |it: &Hit| (it.rule, it.concern, it.action) == (hit.rule, hit.concern, hit.action);
        if hit.mode == self.mode && !self.hits[self.first_hit..].iter().any(is_same) {
            self.hits.push(hit);
        }
    }
}
