//! A client sees its own writes, though their announcement comes on another link and may be late.
//!
//! | The write | While it is in flight | Once it is answered |
//! |---|---|---|
//! | names its keys | reads of those go to Redis | their watches are voided |
//! | may change any key | all reads go to Redis | a hit waits for a ping that was sent after it |
//! | is not announced at all | all reads go to Redis | every worker voids everything |

use std::time::Instant;

use super::Reader;
use super::tracker::Health;
use crate::proxy::client::{Client, Gait};
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::rules::{Bearing, Rules};

/// With more in flight, they count as any key.
const MOST_KEYS: usize = 64;

#[derive(Default)]
pub(super) struct Writes {
    pending: Option<Box<Pending>>,
    /// When its last write that may have changed a cached key was answered.
    pub(super) last_at: Option<Instant>,
    /// The same, for the writes that do not name their keys.
    pub(super) last_open_at: Option<Instant>,
}

/// The writes since nothing was last in flight.
#[derive(Default)]
struct Pending {
    /// The hashes of the keys that they name, and a rule caches.
    keys: Vec<u64>,
    is_open: bool,
    is_unannounced: bool,
    /// Redis has answered something since the first of them.
    has_heard: bool,
    /// They were answered with LOADING before that.
    is_unsent: bool,
}

impl Writes {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_none()
    }

    pub(super) fn may_change(&self, hub: &Hub, key: &[u8]) -> bool {
        self.pending.as_ref().is_some_and(|pending| {
            let is_named = || pending.keys.contains(&hub.cache.entries.watches.hash(key));
            pending.is_open || is_named()
        })
    }
}

impl Client {
    /// Before the request is judged, so that it does not matter in what form it is sent.
    pub(super) fn note_write(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        call: Call<'_>,
        bearing: Bearing,
    ) {
        let mut cached = call.keys().filter(|key| rules.may_cache(key)).peekable();
        if bearing == Bearing::Write && cached.peek().is_none() {
            return;
        }
        self.settle_writes(hub);
        let Some(reader) = &mut self.reader else { return };
        let pending = reader.writes.pending.get_or_insert_default();
        pending.is_unsent = false;
        pending.is_unannounced |= bearing == Bearing::Unannounced;
        pending.is_open |= bearing != Bearing::Write;
        for hash in cached.map(|key| hub.cache.entries.watches.hash(key)) {
            if pending.keys.len() == MOST_KEYS {
                pending.is_open = true;
                break;
            }
            if !pending.keys.contains(&hash) {
                pending.keys.push(hash);
            }
        }
    }

    /// The rules have changed, and the old ones may not have cared about what it wrote.
    pub(super) fn suspect_writes(&mut self, now: Instant) {
        let is_busy = !self.has_all_answers();
        if let Some(reader) = &mut self.reader {
            reader.horizon = now;
        }
        if is_busy {
            let reader = self.reader.get_or_insert_with(|| Box::new(Reader::new(now)));
            reader.writes.pending.get_or_insert_default().is_open = true;
        }
    }

    /// Redis has answered something.
    #[inline]
    pub(in crate::proxy) fn follow_writes(&mut self, hub: &mut Hub) {
        if let Some(pending) = self.reader.as_mut().and_then(|it| it.writes.pending.as_mut()) {
            pending.has_heard |= self.failing.is_none();
            self.settle_writes(hub);
        }
    }

    /// Its pipeline has begun to fail. A write that never ran must not cost the stale entries.
    pub(in crate::proxy) fn fail_writes(&mut self) {
        let is_outage = self.failing.as_ref().is_some_and(|failing| failing.is_outage());
        if let Some(pending) = self.reader.as_mut().and_then(|it| it.writes.pending.as_mut()) {
            pending.is_unsent = is_outage && !pending.has_heard;
        }
    }

    /// Acts on the client's writes, if they have all been answered.
    pub(super) fn settle_writes(&mut self, hub: &mut Hub) {
        let has_all_answers = self.has_all_answers();
        let Some(reader) = self.reader.as_mut().filter(|_| has_all_answers) else { return };
        let Some(pending) = reader.writes.pending.take() else { return };
        let (now, cache) = (hub.clock.monotonic, &mut hub.cache);
        let watches = &mut cache.entries.watches;
        if pending.is_open {
            reader.horizon = now;
        }
        if pending.is_unsent {
            // In a cluster, those for the other nodes have run.
            return pending.keys.iter().for_each(|&hash| watches.void_covered(hash));
        }
        pending.keys.iter().for_each(|&hash| watches.void(hash));
        reader.writes.last_at = Some(now);
        if pending.is_open {
            reader.writes.last_open_at = Some(now);
            // Its next read is likely to need the ping, and without it an outage would find it with nothing.
            let readership =
                reader.scope.as_ref().and(cache.readerships.get_mut(&reader.readership));
            let trackers = readership.into_iter().flat_map(|it| &mut it.trackers);
            for tracker in trackers.filter(|tracker| tracker.health(now) == Health::Live) {
                tracker.catch_up(&mut hub.pool, now, cache.may_swap, now);
            }
        }
        if pending.is_unannounced {
            watches.void_all();
            hub.services.greetings.forget();
            hub.workers.survey(|worker| worker.hub.cache.entries.watches.void_all(), drop);
        }
    }

    fn has_all_answers(&self) -> bool {
        self.owed.is_empty() && self.session.transaction.is_none() && self.gait != Gait::Answering
    }
}
