//! A few key patterns that cover every key seen, however many there were.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

const MOST_PATTERNS: usize = 24;

/// Sorted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Patterns(Vec<Usage>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Usage {
    pub pattern: String,
    /// Of keys, of which a request may have many.
    pub count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest: Option<u64>,
    /// It is a prefix and a star, and stands for all patterns that start so.
    #[serde(skip)]
    is_widened: bool,
}

impl Patterns {
    pub fn iter(&self) -> impl Iterator<Item = &Usage> {
        self.0.iter()
    }

    /// Allocates only for a pattern that none covers yet.
    pub fn add(&mut self, pattern: &str, largest: Option<u64>) {
        match self.0.iter_mut().find(|usage| usage.covers(pattern)) {
            Some(usage) => usage.count_in(1, largest),
            None => {
                self.insert(Usage { pattern: pattern.into(), count: 1, largest, is_widened: false })
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for more in other.iter() {
            match self.0.iter_mut().find(|usage| usage.covers(&more.pattern)) {
                Some(usage) => usage.count_in(more.count, more.largest),
                None => self.insert(more.clone()),
            }
        }
    }

    fn insert(&mut self, mut new: Usage) {
        self.0.retain(|old| {
            let is_covered = new.covers(&old.pattern);
            if is_covered {
                new.count_in(old.count, old.largest);
            }
            !is_covered
        });
        self.0.insert(self.0.partition_point(|old| old.pattern < new.pattern), new);
        if self.0.len() > MOST_PATTERNS {
            let pattern = format!("{}*", self.most_common_prefix());
            self.insert(Usage { pattern, count: 0, largest: None, is_widened: true });
        }
    }

    /// Too many patterns mean ids that look like words, as in `profile:alice`.
    fn most_common_prefix(&self) -> &str {
        let shared = self.0.windows(2).map(|two| shared_prefix(&two[0].pattern, &two[1].pattern));
        let sharers =
            |prefix: &str| self.iter().filter(|it| it.pattern.starts_with(prefix)).count();
        let prefixes = shared.filter(|prefix| !prefix.is_empty());
        prefixes.min_by_key(|prefix| Reverse((sharers(prefix), prefix.len()))).unwrap_or_default()
    }
}

/// Up to a separator, and so never into an escape or a character.
fn shared_prefix<'a>(one: &'a str, other: &str) -> &'a str {
    let len = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let is_separator = |byte: &u8| byte.is_ascii_punctuation() && !b"\\*?[]".contains(byte);
    &one[..one.as_bytes()[..len].iter().rposition(is_separator).map_or(0, |at| at + 1)]
}

impl Usage {
    fn covers(&self, pattern: &str) -> bool {
        match self.pattern.strip_suffix('*').filter(|_| self.is_widened) {
            Some(prefix) => pattern.starts_with(prefix),
            None => self.pattern == pattern,
        }
    }

    fn count_in(&mut self, count: u64, largest: Option<u64>) {
        self.count += count;
        self.largest = self.largest.max(largest);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::keyspace::pattern;
    use crate::rules::glob;

    #[test]
    fn only_the_crowded_prefix_is_widened() {
        let mut patterns = Patterns::default();
        ["cart:*:items", "cart:*:total"].into_iter().for_each(|it| patterns.add(it, None));
        ('a'..='z').for_each(|name| patterns.add(&format!("profile:{name}"), None));
        let found: Vec<_> = patterns.iter().map(|it| (&*it.pattern, it.count)).collect();
        assert_eq!(found, [("cart:*:items", 1), ("cart:*:total", 1), ("profile:*", 26)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_key_stays_covered(keys in prop::collection::vec(r"[xy]:[xyé1:*\\]{0,5}", 0..120)) {
            let mut total = Patterns::default();
            for chunk in keys.chunks(50) {
                let mut part = Patterns::default();
                chunk.iter().for_each(|key| part.add(&pattern(key.as_bytes()), Some(key.len() as u64)));
                total.merge(&part);
            }
            prop_assert!(total.0.len() <= MOST_PATTERNS);
            prop_assert_eq!(total.iter().map(|it| it.count).sum::<u64>(), keys.len() as u64);
            for key in keys.iter().map(String::as_bytes) {
                let mut matching = total.iter().filter(|it| glob::matches(it.pattern.as_bytes(), key));
                prop_assert!(matching.any(|it| it.largest >= Some(key.len() as u64)));
            }
        }
    }
}
