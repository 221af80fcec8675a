//! Trades a little latency for fewer wake-ups under load, as a network card moderates interrupts.
//!
//! Without pipelining, sleeping and waking for each request costs more than handling it. While
//! requests come thick and fast and are queueing for Redis anyway, a worker naps instead of
//! waiting for the next event, and then handles all that came in one turn.

use std::time::{Duration, Instant};

/// The kernel's timer slack makes it about 100 microseconds.
const NAP: Duration = Duration::from_micros(50);
/// With a longer gap between events, a nap would gather too few to pay for its timer.
const DENSE_GAP: Duration = Duration::from_micros(40);
/// A turn with this many events has spread its wake-up thinly enough.
const FULL_TURN: usize = 16;
/// The queue for Redis must be this long, and this old, so that a nap is small beside the wait.
const LONG_QUEUE: (usize, Duration) = (8, Duration::from_micros(200));

pub(super) struct Moderation {
    last_turn: Instant,
}

impl Moderation {
    pub(super) fn new(now: Instant) -> Self {
        Self { last_turn: now }
    }

    /// The nap to take after a turn that began at `now`. `queue` is the length and age of the queue for Redis.
    #[inline]
    pub(super) fn nap(
        &mut self,
        now: Instant,
        events: usize,
        queue: (usize, Duration),
    ) -> Option<Duration> {
        let interval = now - std::mem::replace(&mut self.last_turn, now);
        let is_queueing = queue.0 >= LONG_QUEUE.0 && queue.1 >= LONG_QUEUE.1;
        (is_queueing && events < FULL_TURN && interval < DENSE_GAP * events as u32).then_some(NAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn naps(gap_micros: u64, events: usize, queued: usize, waited_micros: u64) -> bool {
        let start = Instant::now();
        let queue = (queued, Duration::from_micros(waited_micros));
        Moderation::new(start)
            .nap(start + Duration::from_micros(gap_micros), events, queue)
            .is_some()
    }

    #[test]
    fn only_a_crowd_that_is_waiting_anyway_is_delayed() {
        assert!(naps(20, 1, 30, 400));
        assert!(!naps(20, 1, 1, 400), "one client");
        assert!(!naps(20, 1, 30, 50), "Redis keeps up");
        assert!(!naps(500, 2, 30, 400), "sparse requests");
        assert!(!naps(200, 40, 30, 400), "already batched");
    }
}
