//! `stale_if_down`: the last value that Redis gave, while its node cannot be reached.

use std::time::{Duration, Instant};

use super::ReadCache;
use super::greetings::is_greeting;
use super::read::Read;
use super::tracker::Health;
use crate::command::Kind;
use crate::keyspace::cache::Query;
use crate::proxy::client::{Client, Gait};
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::failure::unreachable_error;
use crate::proxy::hub::Hub;
use crate::proxy::worker::Worker;
use crate::rules::{Rules, Verdict};
use crate::session::{Admission, Profile};

/// A login that Redis accepted counts if the ACL has been in view from this long after it.
const UNGUARDED: Duration = Duration::from_secs(60);
/// More than a turn lasts. Each worker reads the clock at the start of its own.
const TURN_SKEW: Duration = Duration::from_millis(250);

/// What an entry must meet to be served as stale.
#[derive(Clone, Copy)]
struct Terms {
    oldest: Duration,
    /// The client has written something that an entry from before this may lack.
    wrote_at: Option<Instant>,
    vouched_at: Option<Instant>,
}

impl ReadCache {
    fn stale(&self, query: Query<'_>, terms: Terms, now: Instant) -> Option<Vec<u8>> {
        let entry = self.entries.get(query, now)?;
        let is_fit = now - entry.current_at() <= terms.oldest
            && terms.wrote_at.is_none_or(|at| at <= entry.current_at())
            && terms.vouched_at.is_none_or(|at| at + UNGUARDED >= entry.guarded_since());
        entry.reply().filter(|_| is_fit).map(<[u8]>::to_vec)
    }
}

impl Client {
    /// For a client whose pipeline is failing, or that was let in while Redis was down.
    pub(super) fn serve_in_outage(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
    ) -> Option<Step> {
        let is_on_trust = self.reader.as_ref()?.vouched_at.is_some();
        if is_on_trust && self.failing.is_none() && hub.services.monitor.is_up() {
            // Only Redis can say whether it may do more. It has sent nothing, so it can come again.
            self.gait = Gait::Closing;
            return Some(Step::Taken);
        }
        if let Some(step) = self.read_in_outage(hub, rules, call) {
            return Some(step);
        }
        if is_on_trust && self.failing.is_none() && !is_greeting(call) && call.kind != Kind::Quit {
            self.start_failing(hub, unreachable_error());
        }
        None
    }

    fn read_in_outage(&mut self, hub: &mut Hub, rules: &Rules, call: Call<'_>) -> Option<Step> {
        let is_clear = self.session.admission == Admission::Admitted
            && self.failing.as_ref().is_none_or(|failing| failing.is_outage())
            && !self.reader.as_ref()?.is_framed;
        is_clear.then_some(())?;
        let read =
            self.as_read(hub, rules, call).filter(|it| !it.caching.stale_if_down.is_zero())?;
        let reader = self.reader.as_mut()?;
        let is_first_try = reader.wait.since.is_none();
        reader.wait.since.get_or_insert(hub.now());
        let is_overlong = reader.wait.is_overlong(hub.now());
        let verdict = is_first_try.then(|| self.judge(hub, rules, call));
        self.forget_verdict();
        if let Some(Verdict::Refuse(refusal)) = verdict {
            return Some(self.answer_from_cache(hub, call, &refusal.reply()));
        }
        match hub.health(self.reader.as_ref()?, call) {
            Health::Opening | Health::Lagging if !is_overlong => Some(self.await_cache(hub)),
            Health::Down => self.serve_stale(hub, read),
            _ => None,
        }
    }

    /// `None` if no worker has anything to offer.
    pub(super) fn serve_stale(&mut self, hub: &mut Hub, read: Read<'_>) -> Option<Step> {
        // If what is in flight fails, it takes the answers that wait behind it along.
        if !self.drain() {
            return Some(Step::Waits);
        }
        let reader = self.reader.as_mut()?;
        let terms = Terms {
            oldest: read.caching.stale_if_down,
            // Its other writes have voided what they changed.
            wrote_at: reader.writes.last_open_at,
            vouched_at: reader.vouched_at,
        };
        let reply = match (hub.cache.stale(read.query, terms, hub.now()), &reader.wait.borrowed) {
            (Some(reply), _) => reply,
            (None, Some(borrowed)) => borrowed.clone()?,
            (None, None) if hub.workers.count() == 1 => return None,
            (None, None) => {
                let wrote_at = reader.writes.last_at.map(|at| at + TURN_SKEW);
                let readership = (*reader.readership).clone();
                return Some(self.borrow(hub, readership, read, Terms { wrote_at, ..terms }));
            }
        };
        hub.counts.cache.stale += 1;
        Some(self.answer_from_cache(hub, read.call, &reply))
    }

    /// Asks the other workers, since it is chance which of them a client lands on.
    fn borrow(&mut self, hub: &mut Hub, readership: Profile, read: Read<'_>, terms: Terms) -> Step {
        let protocol = self.session.profile.protocol;
        let request = read.query.request.to_vec();
        let look = move |worker: &mut Worker| {
            let cache = &worker.hub.cache;
            let query = Query {
                scope: cache.readerships.get(&readership)?.scope(protocol),
                request: &request,
            };
            let current_at = cache.entries.get(query, worker.hub.now())?.current_at();
            Some((current_at, cache.stale(query, terms, worker.hub.now())?))
        };
        self.survey(hub, look, |client, _, offers| {
            // A reload ends the wait, and the request starts over.
            if let Some(reader) = client.reader.as_mut().filter(|it| it.wait.since.is_some()) {
                let newest = offers.into_iter().flatten().max_by_key(|(current_at, _)| *current_at);
                reader.wait.borrowed = Some(newest.map(|(_, reply)| reply));
            }
        });
        Step::Waits
    }
}
