//! How many requests a client may have unanswered.
//!
//! Redis builds the reply to each request that it is sent, whether or not anyone reads it, and a
//! reply's size is unknown until it comes. So a deep pipeline starts with a few requests, and then
//! has as many in flight as the size of their replies allows and the distance to Redis calls for.

use std::time::Duration;

/// How many requests of a deep pipeline go first, to find out how large its replies are.
const PROBE: usize = 16;
/// A pipeline of up to this many requests goes out in one piece.
const WHOLE: usize = 128;
/// The window is never wider.
pub const WIDEST_WINDOW: usize = 1024;
/// The bytes of replies that a full window is meant to bring.
const WINDOW_BYTES: usize = 4 * 1024 * 1024;
/// A window is wide enough if it lets a request go out this often.
const PACE: Duration = Duration::from_micros(2);
/// Replies of this many bytes in one go would hold up those behind them on a shared link.
const BULK: usize = 256 * 1024;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Fewer than `PROBE` requests have been in flight since the client was last at rest.
    Starting,
    /// The pipeline is short enough to go out whole.
    Short,
    /// More is waiting for the first replies.
    Probing,
    Open,
}

pub struct Window {
    size: usize,
    phase: Phase,
    /// What the next reply is expected to weigh. It rises at once, and falls by halves.
    reply_bytes: usize,
    /// The bytes that have come since a request was last seen to be answered.
    received: usize,
    in_flight: usize,
    round_trip: Duration,
    bulky: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: PROBE,
            phase: Phase::Starting,
            reply_bytes: 0,
            received: 0,
            in_flight: 0,
            round_trip: Duration::ZERO,
            bulky: false,
        }
    }
}

impl Window {
    #[inline]
    pub fn has_room(&self, owed: usize) -> bool {
        owed < self.size
    }

    /// Whether a full window takes one more request after all. `is_within(n)` says whether at
    /// most `n` requests are waiting behind that one.
    pub fn stretch(&mut self, owed: usize, is_within: impl FnOnce(usize) -> bool) -> bool {
        if self.phase == Phase::Starting && owed < WHOLE && is_within(WHOLE - owed - 1) {
            self.phase = Phase::Short;
            self.size = self.at_most(WHOLE);
        } else if self.phase != Phase::Open {
            self.phase = Phase::Probing;
        }
        self.has_room(owed)
    }

    /// Notes bytes of replies from a link whose quickest answer so far took `round_trip`.
    #[inline]
    pub fn note_received(&mut self, bytes: usize, round_trip: Duration) {
        self.received += bytes;
        self.round_trip = self.round_trip.max(round_trip);
    }

    #[inline]
    pub fn note_in_flight(&mut self, owed: usize) {
        self.in_flight = owed;
    }

    /// Learns from the replies that have come since `note_in_flight`. `is_waiting` says whether
    /// the client has requests that are yet to be sent.
    #[inline]
    pub fn adjust(&mut self, owed: usize, is_waiting: bool) {
        let answered = self.in_flight.saturating_sub(owed);
        if let Some(mean) = self.received.checked_div(answered) {
            self.reply_bytes = mean.max(self.reply_bytes / 2);
            (self.received, self.bulky) = (0, mean * self.in_flight >= BULK);
            if self.phase == Phase::Probing {
                self.phase = Phase::Open;
            }
        }
        if owed == 0 && !is_waiting {
            (self.phase, self.round_trip) = (Phase::Starting, Duration::ZERO);
        }
        self.size = self.at_most(match self.phase {
            Phase::Starting | Phase::Probing => PROBE,
            Phase::Short => WHOLE,
            Phase::Open => ((self.round_trip.as_nanos() / PACE.as_nanos()) as usize)
                .clamp(WHOLE, WIDEST_WINDOW),
        });
    }

    /// The best guess at a reply's size, counting the one that is arriving.
    #[inline]
    pub fn reply_bytes(&self) -> usize {
        self.reply_bytes.max(self.received)
    }

    /// Whether the last replies were large enough to delay other clients.
    #[inline]
    pub fn is_bulky(&self) -> bool {
        self.bulky
    }

    #[inline]
    fn at_most(&self, requests: usize) -> usize {
        match self.reply_bytes() {
            bytes if bytes * requests <= WINDOW_BYTES => requests,
            bytes => (WINDOW_BYTES / bytes).max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAR: Duration = Duration::from_micros(100);

    /// How many requests go out in each round trip, for a pipeline with replies of these sizes.
    fn rounds(window: &mut Window, mut replies: &[usize], round_trip: Duration) -> Vec<usize> {
        let mut rounds = Vec::new();
        while !replies.is_empty() {
            let mut owed = 0;
            while owed < replies.len()
                && (window.has_room(owed)
                    || window.stretch(owed, |n| replies.len() - owed <= n + 1))
            {
                owed += 1;
            }
            window.note_in_flight(owed);
            window.note_received(replies.split_off(..owed).unwrap().iter().sum(), round_trip);
            window.adjust(0, !replies.is_empty());
            rounds.push(owed);
        }
        rounds
    }

    #[test]
    fn a_short_pipeline_goes_whole_and_a_deep_one_as_wide_as_the_distance_needs() {
        let window = &mut Window::default();
        assert_eq!(rounds(window, &[100; 128], NEAR), [128]);
        assert_eq!(rounds(window, &[100; 300], NEAR), [16, 128, 128, 28]);
        assert_eq!(rounds(window, &[100; 2000], Duration::from_millis(5)), [16, 1024, 960]);
        assert!(!window.is_bulky());
    }

    #[test]
    fn small_replies_in_the_past_earn_no_trust() {
        let window = &mut Window::default();
        rounds(window, &[5; 10_000], Duration::from_millis(5));
        assert_eq!(rounds(window, &[1 << 20; 3000], NEAR)[..3], [16, 4, 4]);
        assert!(window.is_bulky());
    }

    #[test]
    fn the_window_reopens_by_doubling_and_never_shuts() {
        let window = &mut Window::default();
        rounds(window, &[16 << 20], NEAR);
        assert_eq!(rounds(window, &[5; 129], NEAR), [1, 1, 1, 2, 4, 8, 16, 32, 64]);
    }
}
