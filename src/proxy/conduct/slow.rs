//! Timing clients' requests for the slow log. A request costs one bit, and a batch one comparison.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::command::CommandId;
use crate::proxy::client::{Client, Gait};
use crate::proxy::hub::Hub;
use crate::telemetry::SlowEntry;

/// How many entries a worker keeps between two sweeps. When Redis stalls, all clients are slow,
/// and the one that caused it has waited longest.
const ENTRIES_PER_SWEEP: usize = 4;
/// A turn of the event loop that takes longer counts as time in the proxy.
const LONG_TURN: Duration = Duration::from_millis(1);
const LONG_TURNS_KEPT: usize = 64;

/// One client's part.
pub(in crate::proxy) struct Stopwatch {
    /// A bit for each command that it has sent since nothing was in flight.
    commands: [u64; 16],
    /// When it last had a reply. A request that waits for earlier ones does not wait for the proxy.
    answered_at: Instant,
    /// Until this, any wait was the client's own doing.
    excused_until: Instant,
}

impl Stopwatch {
    pub(in crate::proxy) fn new(now: Instant) -> Self {
        Self { commands: [0; 16], answered_at: now, excused_until: now }
    }

    #[inline(always)]
    pub(in crate::proxy) fn note_command(&mut self, id: CommandId) {
        if let Some(word) = self.commands.get_mut(id.index() / 64) {
            *word |= 1 << (id.index() % 64);
        }
    }

    #[inline]
    pub(in crate::proxy) fn forget_commands(&mut self) {
        self.commands = [0; 16];
    }

    pub(in crate::proxy) fn excuse(&mut self, now: Instant) {
        (self.answered_at, self.excused_until) = (now, now);
    }

    fn has_noted(&self, id: CommandId) -> bool {
        self.commands.get(id.index() / 64).is_some_and(|word| word >> (id.index() % 64) & 1 == 1)
    }
}

/// One worker's part.
#[derive(Default)]
pub(in crate::proxy) struct Timing {
    /// What began before this is slow by now.
    slow_before: Option<Instant>,
    slowest: Vec<SlowEntry>,
    slow_batches: u64,
    long_turns: VecDeque<Range<Instant>>,
    longest_turn: Duration,
}

impl Timing {
    #[inline]
    pub(in crate::proxy) fn start_turn(&mut self, now: Instant, threshold: Duration) {
        self.slow_before = now.checked_sub(threshold);
    }

    #[inline]
    pub(in crate::proxy) fn end_turn(&mut self, started_at: Instant) {
        let now = Instant::now();
        if now - started_at > LONG_TURN {
            self.longest_turn = self.longest_turn.max(now - started_at);
            if self.long_turns.len() == LONG_TURNS_KEPT {
                self.long_turns.pop_front();
            }
            self.long_turns.push_back(started_at..now);
        }
    }

    /// For how long since `start` the worker was too busy to send a request or to see a reply.
    fn busy_since(&self, start: Instant) -> Duration {
        self.long_turns.iter().map(|turn| turn.end - turn.start.max(start)).sum()
    }

    /// Makes room for an entry of this client's, unless those that are kept are slower.
    fn make_room(&mut self, client: u64, total: Duration) -> bool {
        let own = self.slowest.iter().position(|entry| entry.client.id == client);
        let rival = own.or_else(|| {
            let quickest = (0..self.slowest.len()).min_by_key(|&at| self.slowest[at].total());
            quickest.filter(|_| self.slowest.len() == ENTRIES_PER_SWEEP)
        });
        let Some(rival) = rival else { return true };
        let is_slower = total > self.slowest[rival].total();
        if is_slower {
            self.slowest.remove(rival);
        }
        is_slower
    }
}

impl Hub {
    /// `delay` is how long the worker took to get to the sweep.
    pub(in crate::proxy) fn hand_over_slow_log(&mut self, delay: Duration) {
        let (timing, clients) = (&mut self.timing, &self.services.clients);
        clients.observe_lag(delay.max(std::mem::take(&mut timing.longest_turn)));
        clients.add_slow(timing.slowest.drain(..), std::mem::take(&mut timing.slow_batches));
    }
}

impl Client {
    /// Notes that all that was put on a link at `queued_at` has been answered.
    #[inline]
    pub(in crate::proxy) fn time_batch(&mut self, hub: &mut Hub, queued_at: Instant) {
        let began_at = self.heard_at.max(self.stopwatch.answered_at).min(queued_at);
        if Some(began_at) < hub.timing.slow_before {
            self.log_slow(hub, began_at, queued_at);
        }
        if !self.is_held() {
            self.stopwatch.answered_at = hub.now();
        }
    }

    /// Notes that the proxy has answered a request in steps of its own.
    pub(in crate::proxy) fn time_own_answer(&mut self, hub: &mut Hub) {
        self.last_command.into_iter().for_each(|id| self.stopwatch.note_command(id));
        self.time_batch(hub, hub.now());
    }

    fn is_held(&self) -> bool {
        matches!(self.gait, Gait::Preparing | Gait::Answering)
    }

    #[cold]
    fn log_slow(&mut self, hub: &mut Hub, began_at: Instant, queued_at: Instant) {
        let (now, commands) = (hub.now(), hub.policy.rules.table().commands());
        let last = self.last_command(&hub.policy.rules);
        let means_to_wait = self.blocking || last.is_some_and(|it| it.name().starts_with("wait"));
        if means_to_wait || self.is_backlogged() || queued_at <= self.stopwatch.excused_until {
            return;
        }
        self.stopwatch.answered_at = now;
        hub.timing.slow_batches += 1;
        if !hub.timing.make_room(self.session.id, now - began_at) {
            return;
        }
        let in_hand = self.last_command.filter(|_| self.is_held());
        let sent =
            commands.iter().filter(|it| self.stopwatch.has_noted(it.id) || Some(it.id) == in_hand);
        let in_redis = (now - queued_at).saturating_sub(hub.timing.busy_since(queued_at));
        hub.timing.slowest.push(SlowEntry {
            time: hub.clock.wall,
            client: (&self.session).into(),
            commands: sent.map(|command| command.title()).collect(),
            redis_micros: in_redis.as_micros() as u64,
            proxy_micros: (now - began_at - in_redis).as_micros() as u64,
        });
    }
}
