//! What the readings that a client has say about one request.

use std::time::Instant;

use super::probes::Wanted;
use super::{Sizing, Surveyor, Transaction};
use crate::command::{Probe, Reading, Scale};
use crate::keyspace::{Growth, KeyId, REPLACED, Size, Sizes};
use crate::proxy::client::Client;
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::rules::{Action, Allowance, Hit, Measure, RuleId, Rules};

/// What is to become of a request.
#[derive(Default)]
pub(super) struct Assessment {
    pub ruling: Ruling,
    /// The warnings that it draws if it runs.
    pub hits: Vec<Hit>,
    /// For a limit that cannot refuse it, and has no reading to go by.
    pub looks: [Option<Urgency>; 2],
    /// Nobody may ask what a limit needs to know.
    pub is_unguarded: bool,
}

#[derive(Default)]
pub(super) enum Ruling {
    #[default]
    Pass,
    /// The probes that it needs have been noted.
    Unknown,
    /// It was within the limit, but the writes of others that were under way may take it over.
    Unsure(Measure),
    Over(Box<Allowance>, u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    /// A rule that observes would refuse, and must count each time that it would.
    Always,
    /// Only a warning is at stake, above this amount.
    Sampled(u64),
}

/// Which readings count.
#[derive(Clone, Copy, PartialEq)]
enum Lens {
    /// Any, with all that may have been added since.
    AtMost,
    /// Any, as it was taken.
    Seen,
    /// Only one that a refusal can rest on.
    Exact,
}

struct Sight<'a> {
    call: Call<'a>,
    sizing: Option<&'a Sizing>,
    transaction: Option<&'a Transaction>,
    db: u32,
    growth: &'a Growth,
    /// `None` if the request may run only much later.
    known: Option<&'a Sizes>,
    now: Instant,
    wanted: &'a mut Wanted,
    /// Whether the client would wait for a reading that is missing.
    waits: bool,
    is_unguarded: bool,
}

impl Client {
    /// Whether a read is below every limit by its own range or by its keys being hot, and so needs no weighing.
    #[inline(never)]
    pub(in crate::proxy) fn is_known_small(
        &self,
        hub: &Hub,
        rules: &Rules,
        call: Call<'_>,
    ) -> bool {
        let Surveyor { growth, known, large, .. } = &hub.sizes;
        let is_simple = !call.command.may_write()
            && self.verdict.is_none()
            && !self.blocking
            && self.session.transaction.is_none()
            && self.sizing.as_ref().is_none_or(|sizing| sizing.batch.is_over())
            && large.is_empty();
        let Some((floor, _)) = rules.floor(Measure::Touched, call.command).filter(|_| is_simple)
        else {
            return false;
        };
        let read = &mut |probe: Probe| {
            let key = growth.id(probe.key);
            let id = super::probes::digest(growth, key, self.session.profile.db, probe);
            let (size, is_due) = trusted(known, growth, id, key, hub.now())?;
            (!is_due).then(|| Reading::of(size.length + growth.since(key, size.mark)))
        };
        let scale = &mut Scale { read, queued: None, limit: floor };
        call.command.most_touched(call.request) <= floor
            || call.command.touched(call.request, scale).is_some_and(|touched| touched <= floor)
    }

    /// Notes in `hub.sizes.wanted` the probes that it lacks, and those that are soon due.
    pub(super) fn assess(
        &self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
        pager: Option<RuleId>,
    ) -> Assessment {
        let (Call { command, request, .. }, caller) = (call, self.session.caller());
        let mut assessment = Assessment::default();
        if !command.accepts(request.argc()) {
            return assessment;
        }
        let Surveyor { growth, known, large, wanted, .. } = &mut hub.sizes;
        let sizing = self.sizing.as_deref();
        let transaction = sizing.map(|sizing| &sizing.transaction);
        let mut sight = Sight {
            call,
            sizing,
            transaction: transaction.filter(|it| caller.in_transaction && it.db == caller.db),
            db: caller.db,
            growth,
            known: (!self.blocking).then_some(known),
            now: hub.clock.monotonic,
            wanted,
            waits: true,
            is_unguarded: false,
        };
        let allowance = |measure| rules.allowance(measure, command, request, &caller, hub.clock);

        for measure in [Measure::Touched, Measure::Grown] {
            let Some((floor, true)) = rules.floor(measure, command) else { continue };
            let most =
                if measure == Measure::Touched { command.most_touched(request) } else { u64::MAX };
            if most <= floor && pager.is_none() {
                continue;
            }
            let Some(mut allowance) = allowance(measure) else { continue };
            if let Some(rule) = pager {
                allowance.page_by(rules, rule);
            }
            if most > allowance.floor() {
                sight.weigh(measure, allowance, most, &mut assessment);
            }
        }

        if let Some(reply) = large.get(|| growth.digest((caller.db, request.bytes())))
            && let Some(allowance) = allowance(Measure::Reply).filter(|it| reply.bytes > it.most())
        {
            sight.waits = true;
            match memory(call, &mut |probe| sight.read(probe, Lens::Exact)) {
                Some(memory) if reply.recurs(memory, command.most_touched(request) == u64::MAX) => {
                    assessment.rule(Ruling::Over(allowance.into(), reply.bytes))
                }
                None if !sight.is_unguarded => assessment.rule(Ruling::Unknown),
                _ => {}
            }
        }
        assessment.is_unguarded = sight.is_unguarded;
        assessment
    }
}

/// A hot key's size and whether it is due again, unless the key may have been replaced since.
#[inline]
fn trusted(
    known: &Sizes,
    growth: &Growth,
    id: u64,
    key: KeyId,
    now: Instant,
) -> Option<(Size, bool)> {
    known.trusted(id, now).filter(|(size, _)| {
        !growth.is_disturbed(size.mark) && growth.since(key, size.mark) < REPLACED
    })
}

/// What the keys of `call` take up together.
pub(super) fn memory(
    call: Call<'_>,
    read: &mut dyn FnMut(Probe) -> Option<Reading>,
) -> Option<u64> {
    let readings: Vec<_> = call.keys().map(|key| read(Probe::memory(key))).collect();
    readings.into_iter().map(|reading| Some(reading?.amount)).sum()
}

impl Assessment {
    /// A refusal stands, whatever else is still unknown.
    fn rule(&mut self, ruling: Ruling) {
        if !matches!(self.ruling, Ruling::Over(..)) {
            self.ruling = ruling;
        }
    }
}

impl Sight<'_> {
    /// `most` is what the request alone bounds the amount by.
    #[inline]
    fn weigh(&mut self, measure: Measure, allowance: Allowance, most: u64, out: &mut Assessment) {
        let (limit, floor) = (allowance.most(), allowance.floor());
        self.waits = most > limit;
        let upper = self.take(measure, limit, Lens::AtMost);
        let amount = match upper {
            Some(upper) if upper <= floor => return,
            _ if !self.waits => {
                let is_observed = most > allowance.most_observed();
                let urgency = if is_observed { Urgency::Always } else { Urgency::Sampled(floor) };
                return out.looks[measure as usize] = Some(urgency);
            }
            Some(upper) if upper <= limit => self.take(measure, limit, Lens::Seen),
            Some(_) => self.take(measure, limit, Lens::Exact),
            None => None,
        };
        match amount {
            None if self.is_unguarded => {}
            None => out.rule(Ruling::Unknown),
            Some(amount) if amount > limit => out.rule(Ruling::Over(allowance.into(), amount)),
            Some(amount) => {
                out.hits.extend(allowance.hits(amount, Action::Warn));
                if upper > Some(limit) {
                    out.rule(Ruling::Unsure(measure));
                }
            }
        }
    }

    #[inline]
    fn take(&mut self, measure: Measure, limit: u64, lens: Lens) -> Option<u64> {
        let (call, queued) = (self.call, self.transaction.map(|it| &it.queued));
        let read = &mut |probe: Probe| self.read(probe, lens);
        measure.take(call.command, call.request, &mut Scale { read, queued, limit })
    }

    #[inline]
    fn read(&mut self, probe: Probe, lens: Lens) -> Option<Reading> {
        let key = self.growth.id(probe.key);
        let id = super::probes::digest(self.growth, key, self.db, probe);
        let batch = self.sizing.map(|sizing| &sizing.batch);
        let (reading, mark) = match batch.and_then(|batch| batch.readings.get(&id)) {
            Some(None) => {
                self.is_unguarded |= self.waits;
                return None;
            }
            Some(&Some(taken)) => match batch.and_then(|batch| batch.written.get(&key)) {
                Some(&is_unmetered)
                    if lens == Lens::Exact || is_unmetered && probe.misses_writes() =>
                {
                    return self.want(id, key, probe);
                }
                _ => taken,
            },
            None => {
                let known = self.known.filter(|_| lens != Lens::Exact);
                let trusted = known.and_then(|it| trusted(it, self.growth, id, key, self.now));
                let Some((size, is_due)) = trusted else { return self.want(id, key, probe) };
                if is_due {
                    self.wanted.add(id, key, probe);
                }
                (Reading::of(size.length), size.mark)
            }
        };
        let mut reading = reading;
        if lens == Lens::AtMost {
            let own = self.transaction.and_then(|it| it.metered.get(&key)).copied();
            reading.growth = self.growth.since(key, mark).saturating_sub(own.unwrap_or(0));
        }
        Some(reading)
    }

    fn want(&mut self, id: u64, key: KeyId, probe: Probe) -> Option<Reading> {
        if self.waits {
            self.wanted.add(id, key, probe);
        }
        None
    }
}
