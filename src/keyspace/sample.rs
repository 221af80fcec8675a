//! How much memory any number of keys take, from the sizes of a few thousand.
//!
//! This is threshold sampling. A key belongs to the sample if its size is at least the threshold
//! times its luck, and then stands for the threshold or its own size, whichever is more. So large
//! keys are counted exactly, and measuring the sample again follows deletes and expiry with no scan.

use std::sync::Arc;

use foldhash::HashMap;

use crate::rules::{Location, Quota, SAMPLE_SIZE};

/// With this many keys, the threshold doubles.
const MOST_KEYS: usize = 4 * SAMPLE_SIZE as usize;
/// A key that takes one part in so many of the quota is large.
const LARGE_PARTS: u64 = 20;

struct Member {
    bytes: u64,
    /// The highest threshold at which it belongs.
    rank: f64,
}

pub struct Sample {
    pub quota: Arc<Quota>,
    members: HashMap<Location, Member>,
    /// The sample is complete for this threshold.
    threshold: f64,
    /// It takes in keys for this one, which is lower during a walk that refines it.
    admission: f64,
}

impl Sample {
    pub fn new(quota: Arc<Quota>) -> Self {
        let threshold = quota.bytes as f64 / SAMPLE_SIZE as f64;
        Self { quota, members: HashMap::default(), threshold, admission: threshold }
    }

    /// Notes a key's size, which is 0 if it is gone.
    pub fn record(&mut self, location: &Location, bytes: u64) {
        let rank = bytes as f64 / self.quota.luck(location.0, &location.1);
        if rank < self.admission {
            self.members.remove(location);
            return;
        }
        self.members.insert(location.clone(), Member { bytes, rank });
        while self.members.len() > MOST_KEYS {
            self.admission *= 2.0;
            self.threshold = self.threshold.max(self.admission);
            self.members.retain(|_, member| member.rank >= self.admission);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Location> {
        self.members.keys()
    }

    pub fn used(&self) -> u64 {
        let counted = self.members.values().filter(|member| member.rank >= self.threshold);
        counted.map(|member| (member.bytes as f64).max(self.threshold)).sum::<f64>() as u64
    }

    /// Tells the quota what is in use, and returns that.
    pub fn report(&self) -> u64 {
        let large = self.members.iter().filter(|(_, it)| it.bytes > self.quota.bytes / LARGE_PARTS);
        let used = self.used();
        self.quota.report(used, large.map(|(key, it)| (key.clone(), it.bytes)).collect());
        used
    }

    /// Every key is about to be recorded, which is the chance to lower the threshold again.
    pub fn begin_walk(&mut self) {
        let finest = self.used().max(self.quota.bytes) as f64 / SAMPLE_SIZE as f64;
        self.admission = self.threshold.min(finest);
    }

    pub fn end_walk(&mut self) {
        self.threshold = self.admission;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUOTA: u64 = 10_000_000;

    fn walk(sample: &mut Sample, keys: std::ops::Range<u32>, bytes: u64) {
        sample.begin_walk();
        keys.for_each(|key| sample.record(&(0, key.to_be_bytes().to_vec()), bytes));
        sample.end_walk();
    }

    #[track_caller]
    fn assert_near(sample: &Sample, truth: u64) {
        assert!(sample.used().abs_diff(truth) < truth / 7, "{} for {truth}", sample.used());
    }

    #[test]
    fn large_keys_are_exact_and_small_ones_are_estimated() {
        let mut sample = Sample::new(Arc::new(Quota::new(QUOTA)));
        walk(&mut sample, 0..3, 1_000_001);
        assert_eq!(sample.used(), 3_000_003);
        walk(&mut sample, 0..100_000, 100);
        assert_near(&sample, QUOTA);
        assert!(sample.keys().count() < 3000);
    }

    #[test]
    fn it_stays_small_far_over_the_quota_and_is_refined_afterwards() {
        let mut sample = Sample::new(Arc::new(Quota::new(QUOTA)));
        walk(&mut sample, 0..50_000, 20_000);
        assert_near(&sample, 100 * QUOTA);
        assert!(sample.keys().count() <= MOST_KEYS);
        for _ in 0..2 {
            walk(&mut sample, 0..50_000, 200);
        }
        assert_near(&sample, QUOTA);
        assert!(sample.keys().count() > 1000);
    }
}
