//! What one worker has lately found out about sizes, in a bounded number of entries.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Mark;

/// How long a size stands in for a probe, and so how long a write around the proxy can go unseen.
pub const TRUSTED_FOR: Duration = Duration::from_millis(50);
/// Only a key that has been probed this often, with no gap of `TRUSTED_FOR`, is worth that risk.
const HOT: u8 = 32;
/// How often a key that is written to is looked at, when no rule would refuse the writes.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// More keys than one worker can keep hot, in a table that stays in the processor's cache.
const MAX_SIZES: usize = 3500;
const LARGE_FOR: Duration = Duration::from_secs(60);
const MAX_LARGE: usize = 1024;

/// A key's length, when the probe for it was sent.
#[derive(Clone, Copy)]
pub struct Size {
    pub length: u64,
    pub mark: Mark,
    pub at: Instant,
}

struct Entry {
    size: Size,
    streak: u8,
    /// A newer size is on its way.
    is_asked: bool,
}

/// By the digest of the probe.
#[derive(Default)]
pub struct Sizes(HashMap<u64, Entry>);

impl Sizes {
    pub fn insert(&mut self, id: u64, size: Size) {
        let has_room = self.0.len() < MAX_SIZES;
        if let Some(entry) = self.0.get_mut(&id) {
            let follows = size.at.saturating_duration_since(entry.size.at) < TRUSTED_FOR;
            let streak = if follows { entry.streak.saturating_add(1) } else { 0 };
            *entry = Entry { size, streak, is_asked: false };
        } else if has_room {
            self.0.insert(id, Entry { size, streak: 0, is_asked: false });
        }
    }

    /// A hot key's size, and whether it is time to ask again, so that no request has to wait for that.
    #[inline]
    pub fn trusted(&self, id: u64, now: Instant) -> Option<(Size, bool)> {
        let entry = self.0.get(&id).filter(|entry| entry.streak >= HOT)?;
        let age = now - entry.size.at;
        (age < TRUSTED_FOR).then_some((entry.size, !entry.is_asked && age > TRUSTED_FOR / 2))
    }

    pub fn note_asked(&mut self, id: u64) {
        self.0.entry(id).and_modify(|entry| entry.is_asked = true);
    }

    /// Whether to look at a key that is being written to: once in a while, and as soon as it may
    /// have passed `floor`. `growth` says how much it can have grown since a mark.
    #[inline]
    pub fn takes_sample(
        &mut self,
        id: u64,
        floor: u64,
        now: Instant,
        growth: impl FnOnce(Mark) -> u64,
    ) -> bool {
        let has_room = self.0.len() < MAX_SIZES;
        let is_due = match self.0.get_mut(&id) {
            Some(Entry { size, is_asked, .. }) if now - size.at < SAMPLE_INTERVAL => {
                let headroom = floor.checked_sub(size.length).filter(|_| !*is_asked);
                let may_cross = headroom.is_some_and(|headroom| growth(size.mark) > headroom);
                *is_asked |= may_cross;
                return may_cross;
            }
            entry => entry.is_some() || has_room,
        };
        if is_due {
            let size = Size { length: 0, mark: Mark::default(), at: now };
            self.0.insert(id, Entry { size, streak: 0, is_asked: true });
        }
        is_due
    }

    /// Keys that are read once each must not keep out one that becomes hot.
    pub fn tidy(&mut self, now: Instant) {
        let is_crowded = self.0.len() > MAX_SIZES / 2;
        self.0.retain(|_, entry| match now - entry.size.at {
            age if is_crowded => entry.streak > 0 && age < TRUSTED_FOR,
            age => age < SAMPLE_INTERVAL,
        });
    }
}

/// A reply that was over its limit.
#[derive(Clone, Copy)]
pub struct LargeReply {
    pub bytes: u64,
    /// What its keys took up just afterwards, once that is known.
    pub memory: Option<u64>,
    pub at: Instant,
}

/// By the digest of the request.
#[derive(Default)]
pub struct LargeReplies(HashMap<u64, LargeReply>);

impl LargeReplies {
    pub fn insert(&mut self, id: u64, reply: LargeReply) {
        if self.0.len() < MAX_LARGE || self.0.contains_key(&id) {
            self.0.insert(id, reply);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, id: impl FnOnce() -> u64) -> Option<LargeReply> {
        if self.is_empty() { None } else { self.0.get(&id()).copied() }
    }

    pub fn tidy(&mut self, now: Instant) {
        self.0.retain(|_, reply| now.saturating_duration_since(reply.at) < LARGE_FOR);
    }
}

impl LargeReply {
    /// Whether the same read would give as much again, now that its keys take up `memory`. Only a
    /// read of all of a key is sure to grow with it.
    pub fn recurs(&self, memory: u64, reads_all: bool) -> bool {
        // No encoding is that compact: the key had shrunk by the time that it was looked at.
        let is_credible = |then: u64| then >= self.bytes / 4;
        self.memory
            .is_some_and(|then| is_credible(then) && (memory == then || reads_all && memory > then))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(length: u64, at: Instant) -> Size {
        Size { length, mark: Mark::default(), at }
    }

    #[test]
    fn only_a_hot_key_is_trusted_and_not_for_long() {
        let (mut sizes, start) = (Sizes::default(), Instant::now());
        let refreshes = |sizes: &Sizes, age| sizes.trusted(1, start + age).map(|(_, it)| it);
        for _ in 0..=HOT {
            assert_eq!(refreshes(&sizes, Duration::ZERO), None);
            sizes.insert(1, size(10, start));
        }
        assert_eq!(refreshes(&sizes, Duration::ZERO), Some(false));
        assert_eq!(refreshes(&sizes, TRUSTED_FOR * 3 / 4), Some(true));
        sizes.note_asked(1);
        assert_eq!(refreshes(&sizes, TRUSTED_FOR * 3 / 4), Some(false));
        assert_eq!(refreshes(&sizes, TRUSTED_FOR), None);

        sizes.insert(1, size(10, start + TRUSTED_FOR));
        assert_eq!(refreshes(&sizes, TRUSTED_FOR), None, "it has cooled");
    }

    #[test]
    fn a_written_key_is_sampled_when_it_may_cross_the_floor() {
        let (mut sizes, start) = (Sizes::default(), Instant::now());
        assert!(sizes.takes_sample(1, 100, start, |_| 0));
        assert!(!sizes.takes_sample(1, 100, start, |_| 500), "the answer is on its way");
        sizes.insert(1, size(60, start));
        assert!(!sizes.takes_sample(1, 100, start, |_| 40));
        assert!(sizes.takes_sample(1, 100, start, |_| 41));
        sizes.insert(1, size(101, start));
        assert!(!sizes.takes_sample(1, 100, start, |_| 500));
        assert!(sizes.takes_sample(1, 100, start + SAMPLE_INTERVAL, |_| 0));
    }

    #[test]
    fn a_flood_of_keys_is_bounded_and_makes_way() {
        let (mut sizes, now) = (Sizes::default(), Instant::now());
        (0..100_000).chain([7]).for_each(|id| sizes.insert(id, size(1, now)));
        assert_eq!(sizes.0.len(), MAX_SIZES);
        sizes.tidy(now);
        assert_eq!(sizes.0.keys().collect::<Vec<_>>(), [&7]);
    }

    #[test]
    fn a_large_reply_is_expected_again_until_its_key_changes() {
        let reply = LargeReply { bytes: 1000, memory: Some(1100), at: Instant::now() };
        assert!(reply.recurs(1100, false) && reply.recurs(1200, true));
        assert!(!reply.recurs(1200, false) && !reply.recurs(1099, true));
        assert!(!LargeReply { memory: Some(50), ..reply }.recurs(50, true));
    }
}
