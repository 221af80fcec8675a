//! Running, refusing or holding a request by what its keys hold.

use std::ops::ControlFlow::{self, Break, Continue};

use super::access::{Asker, Right};
use super::sight::{Assessment, Ruling};
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::rules::{Action, Allowance, Measure, RuleId, Rules};

/// How often a request is probed for again while the writes of others leave it in doubt. After
/// that it goes by its own reading. Writes are the more patient, since all that pass add up.
fn patience(measure: Measure) -> u32 {
    if measure == Measure::Grown { 8 } else { 1 }
}

/// A request, and what weighing it depends on.
#[derive(Clone, Copy)]
pub(in crate::proxy) struct Load<'a> {
    pub rules: &'a Rules,
    pub call: Call<'a>,
    /// The rule that has it read in pages, if it is large.
    pub pager: Option<RuleId>,
}

impl Client {
    /// Has `run` deal with a request, unless it is over a limit on what is stored.
    #[inline]
    pub(in crate::proxy) fn weigh(
        &mut self,
        hub: &mut Hub,
        load: Load<'_>,
        run: impl FnOnce(&mut Client, &mut Hub) -> Step,
    ) -> Step {
        if !load.rules.weighs(load.call.command) {
            return run(self, hub);
        }
        let step = if self.session.in_subscribed_mode() {
            // An UNSUBSCRIBE may be on its way. If not, Redis refuses the request unrun.
            if self.drain() { run(self, hub) } else { Step::Waits }
        } else {
            match self.decide(hub, load) {
                Continue(assessment) => self.let_through(hub, load, assessment, run),
                Break(step) => step,
            }
        };
        if step == Step::Taken {
            self.advance_batch();
        }
        step
    }

    /// Breaks if the request is not to run, or not yet.
    #[inline]
    fn decide(&mut self, hub: &mut Hub, load: Load<'_>) -> ControlFlow<Step, Assessment> {
        let Load { rules, call, pager } = load;
        if let Some(sizing) = &mut self.sizing {
            sizing.batch.end_if_stale(hub.now());
            if let Some(error) = sizing.batch.error.take() {
                // The request would have got the same. A moment later it might run, unmeasured.
                return Break(self.refuse(hub, call.kind, &error));
            }
        }
        loop {
            hub.sizes.wanted.clear();
            let assessment = self.assess(hub, rules, call, pager);
            match &assessment.ruling {
                Ruling::Over(allowance, amount) => {
                    return Break(self.turn_down(hub, load, allowance, *amount));
                }
                Ruling::Unsure(measure)
                    if self.sizing(hub).batch.in_hand.retries < patience(*measure) =>
                {
                    let batch = &mut self.sizing(hub).batch;
                    batch.in_hand.retries += 1;
                    batch.forget();
                }
                Ruling::Unknown => {
                    let assess = |client: &mut Client, hub: &mut Hub| {
                        client.assess(hub, rules, call, pager);
                    };
                    if self.probe_ahead(hub, rules, assess, call) {
                        return Break(Step::Waits);
                    }
                }
                Ruling::Pass | Ruling::Unsure(_) => {
                    return Continue(assessment);
                }
            }
        }
    }

    #[inline]
    fn let_through(
        &mut self,
        hub: &mut Hub,
        Load { rules, call, .. }: Load<'_>,
        assessment: Assessment,
        run: impl FnOnce(&mut Client, &mut Hub) -> Step,
    ) -> Step {
        self.refresh_sizes(hub);
        let [touched, grown] = assessment.looks;
        // Before the request, which may remove what it touches.
        if let Some(urgency) = touched
            && self.sizing.as_ref().is_none_or(|sizing| !sizing.batch.in_hand.has_look)
            && self.note_look(hub, call, Measure::Touched, urgency)
        {
            self.sizing(hub).batch.in_hand.has_look = true;
            self.take_look_in_line(hub);
        }
        if run(self, hub) == Step::Waits {
            return Step::Waits;
        }
        if grown.is_some_and(|urgency| self.note_look(hub, call, Measure::Grown, urgency)) {
            self.take_look_in_line(hub);
        }
        if !assessment.hits.is_empty() {
            hub.hits.extend(assessment.hits);
            self.record_hits(hub, rules, call);
        }
        if assessment.is_unguarded {
            self.note_unguarded(hub, call);
        }
        Step::Taken
    }

    #[cold]
    fn turn_down(
        &mut self,
        hub: &mut Hub,
        Load { rules, call, pager, .. }: Load<'_>,
        allowance: &Allowance,
        amount: u64,
    ) -> Step {
        let can_page = self.session.transaction.is_none() && !self.session.pinned;
        let pager = pager.filter(|_| can_page && allowance.measure() == Measure::Touched);
        let refusal = |amount| allowance.refusal(rules, call.command, amount).reply();
        let step = if let Some(rule) = pager {
            self.read_in_pages(hub, rule, call, amount)
        } else if self.sizing(hub).batch.asker == Asker::Client {
            self.refuse(hub, call.kind, &refusal(Some(amount)))
        } else {
            // The proxy's own user found the size, which this one may have no right to.
            let (full, vague, kind) = (refusal(Some(amount)), refusal(None), call.kind);
            self.check_right(hub, call, move |client, hub, right| {
                let _ = match right {
                    Right::Granted => client.refuse(hub, kind, &full),
                    Right::Denied(error) => client.refuse(hub, kind, error),
                    Right::Unknown => client.refuse(hub, kind, &vague),
                };
            })
        };
        if step == Step::Taken {
            let outcome = if pager.is_some() { Action::Rewrite } else { Action::Deny };
            hub.hits.extend(allowance.hits(amount, outcome));
            self.record_hits(hub, rules, call);
        }
        step
    }
}
