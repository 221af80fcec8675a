//! Limits that depend on what Redis holds. `docs/big-keys.md` describes them.
//!
//! ```text
//! request ──> weigh ── sizes known ──> pass, refuse or page
//!               ^ │ not known
//!               │ └──> look ahead in the pipeline, probe all its keys at once, hold the client
//!               └───── readings <─────────────────────────────────────────────────────┘
//! ```
//!
//! A request passes on an upper bound: a reading, plus all that the proxy has let anyone add to the
//! key since. It is refused only on a reading taken after it arrived, and after the client's last
//! write to the key. Where no rule can refuse it, it does not wait: a look is taken beside it.

mod access;
mod batch;
mod looks;
mod pages;
mod probes;
mod replies;
mod sight;
mod weigh;
mod writes;

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
pub(super) use weigh::Load;

use super::client::{Client, Gait};
use super::hub::Hub;
use crate::command::Queued;
use crate::keyspace::{Growth, KeyId, LargeReplies, Sizes, Underway};
use crate::rules::Rules;

/// How many probes a worker spends between two ticks on limits that only warn.
const SAMPLES_PER_TICK: usize = 100;
const MAX_SPARES: usize = 64;

/// What a worker knows of sizes.
pub(super) struct Surveyor {
    growth: Arc<Growth>,
    known: Sizes,
    large: LargeReplies,
    denials: access::Denials,
    samples_left: usize,
    /// The largest reply that no rule notices.
    pub(super) reply_floor: usize,
    /// Scratch space for weighing.
    wanted: probes::Wanted,
    #[expect(clippy::vec_box, reason = "they are lent to clients as they are")]
    spares: Vec<Box<Sizing>>,
}

/// What a client has while it probes, or has writes in flight that enlarge keys.
pub(super) struct Sizing {
    batch: batch::Batch,
    looks: Vec<looks::Look>,
    underway: Underway,
    transaction: Transaction,
    probes_out: usize,
    /// Its probes are on a link that its own requests must never take.
    is_aside: bool,
}

/// The writes that an open MULTI has queued, in the database that it is now in.
#[derive(Default)]
struct Transaction {
    db: u32,
    queued: Queued,
    /// What they have put on the meters, which must not count a second time.
    metered: HashMap<KeyId, u64>,
}

impl Surveyor {
    pub(super) fn new(growth: Arc<Growth>, rules: &Rules) -> Self {
        let mut surveyor = Self {
            growth,
            known: Sizes::default(),
            large: LargeReplies::default(),
            denials: access::Denials::default(),
            samples_left: SAMPLES_PER_TICK,
            reply_floor: 0,
            wanted: probes::Wanted::default(),
            spares: Vec::new(),
        };
        surveyor.follow(rules);
        surveyor
    }

    pub(super) fn follow(&mut self, rules: &Rules) {
        self.reply_floor = rules.reply_floor().try_into().unwrap_or(usize::MAX);
    }

    pub(super) fn tick(&mut self, now: Instant) {
        self.known.tidy(now);
        self.large.tidy(now);
        self.denials.tidy(now);
        self.samples_left = SAMPLES_PER_TICK;
        // With them goes the room that a burst took.
        (self.spares, self.wanted) = Default::default();
    }

    #[inline]
    fn lend(&mut self) -> Box<Sizing> {
        self.spares.pop().unwrap_or_else(|| {
            Box::new(Sizing {
                batch: batch::Batch::default(),
                looks: Vec::new(),
                underway: Underway::new(self.growth.clone()),
                transaction: Transaction::default(),
                probes_out: 0,
                is_aside: false,
            })
        })
    }
}

impl Client {
    #[inline]
    fn sizing(&mut self, hub: &mut Hub) -> &mut Sizing {
        self.sizing.get_or_insert_with(|| hub.sizes.lend())
    }

    /// Notes that all that the client has sent is answered.
    #[inline]
    pub(super) fn settle_sizes(&mut self) {
        self.is_writing = false;
        if let Some(sizing) = self.sizing.as_mut().filter(|_| self.session.transaction.is_none()) {
            sizing.underway.settle();
        }
    }

    /// Takes the looks that had to wait, and gives back what the client no longer needs.
    #[inline(never)]
    pub(super) fn rest_sizing(&mut self, hub: &mut Hub) {
        self.take_looks(hub);
        let is_idle = self.owed.is_empty()
            && self.gait == Gait::Running
            && self.session.transaction.is_none();
        if let Some(mut sizing) = self.sizing.take_if(|sizing| is_idle && sizing.looks.is_empty())
            && hub.sizes.spares.len() < MAX_SPARES
        {
            sizing.underway.settle();
            sizing.batch.end();
            (sizing.transaction, sizing.probes_out, sizing.is_aside) = Default::default();
            hub.sizes.spares.push(sizing);
        }
    }
}
