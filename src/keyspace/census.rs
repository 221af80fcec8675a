//! The sums of a walk over all keys, in memory that does not grow with them.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use foldhash::HashMap;

use super::write_pattern;

/// With more patterns than this, the smaller half is folded into broader ones.
const MOST_PATTERNS: usize = 20_000;

/// One key, as a walk found it.
#[derive(Clone)]
pub struct Found {
    pub db: u32,
    pub key: Vec<u8>,
    /// As TYPE names it.
    pub kind: String,
    pub bytes: u64,
    pub has_ttl: bool,
    /// A collection's elements, or a string's bytes, if that was asked.
    pub length: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub keys: u64,
    pub bytes: u64,
    pub keys_without_ttl: u64,
    pub bytes_without_ttl: u64,
}

/// Some keys: their sum, and the biggest of them, the biggest first.
#[derive(Default)]
pub struct Group {
    pub sum: Sum,
    pub biggest: Vec<Found>,
}

pub struct Census {
    /// How many keys of each type are kept.
    top: usize,
    pub types: BTreeMap<String, Group>,
    patterns: HashMap<String, Sum>,
    glob: String,
}

impl Sum {
    fn of(found: &Found) -> Self {
        let endless = u64::from(!found.has_ttl);
        Self {
            keys: 1,
            bytes: found.bytes,
            keys_without_ttl: endless,
            bytes_without_ttl: endless * found.bytes,
        }
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        self.keys_without_ttl += other.keys_without_ttl;
        self.bytes_without_ttl += other.bytes_without_ttl;
    }
}

impl Group {
    fn has_room_for(&self, found: &Found, top: usize) -> bool {
        self.biggest.len() < top || self.biggest.last().is_some_and(|last| found.bytes > last.bytes)
    }

    /// Counts a key, and keeps it if it is among the `top` biggest.
    pub fn add(&mut self, found: &Found, top: usize) {
        self.sum += Sum::of(found);
        // SCAN may return a key twice.
        let is_same = |it: &Found| (it.db, &it.key) == (found.db, &found.key);
        if self.has_room_for(found, top) && !self.biggest.iter().any(is_same) {
            self.biggest
                .insert(self.biggest.partition_point(|it| it.bytes >= found.bytes), found.clone());
            self.biggest.truncate(top);
        }
    }
}

impl Census {
    pub fn new(top: usize) -> Self {
        Self { top, types: BTreeMap::new(), patterns: HashMap::default(), glob: String::new() }
    }

    /// Whether it is among the biggest of its type so far.
    pub fn would_keep(&self, found: &Found) -> bool {
        self.types.get(&found.kind).is_none_or(|group| group.has_room_for(found, self.top))
    }

    pub fn add(&mut self, found: &Found) {
        match self.types.get_mut(&found.kind) {
            Some(group) => group.add(found, self.top),
            None => self.types.entry(found.kind.clone()).or_default().add(found, self.top),
        }
        write_pattern(&found.key, &mut self.glob);
        match self.patterns.get_mut(&self.glob) {
            Some(sum) => *sum += Sum::of(found),
            None => drop(self.patterns.insert(self.glob.clone(), Sum::of(found))),
        }
        if self.patterns.len() > MOST_PATTERNS {
            self.fold_patterns();
        }
    }

    /// So many patterns come from ids that look like words. Their prefix is then what tells.
    fn fold_patterns(&mut self) {
        let mut patterns: Vec<_> = self.patterns.drain().collect();
        patterns.sort_unstable_by_key(|(_, sum)| std::cmp::Reverse(sum.bytes));
        let smaller = patterns.split_off(MOST_PATTERNS / 2);
        self.patterns.extend(patterns);
        for (pattern, sum) in smaller {
            let prefix =
                pattern.find([':', '/', '|', '.', '_', '-']).map_or("", |at| &pattern[..=at]);
            let broader = format!("{prefix}*");
            let has_room =
                self.patterns.len() < MOST_PATTERNS * 3 / 4 || self.patterns.contains_key(&broader);
            *self.patterns.entry(if has_room { broader } else { "*".into() }).or_default() += sum;
        }
    }

    pub fn total(&self) -> Sum {
        let mut total = Sum::default();
        self.types.values().for_each(|group| total += group.sum);
        total
    }

    /// The largest first.
    pub fn patterns(&self) -> Vec<(&str, Sum)> {
        let mut patterns: Vec<_> =
            self.patterns.iter().map(|(name, sum)| (name.as_str(), *sum)).collect();
        patterns.sort_unstable_by_key(|&(name, sum)| (std::cmp::Reverse(sum.bytes), name));
        patterns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_look_like_words_take_no_memory_and_lose_no_byte() {
        let mut census = Census::new(3);
        for number in 0..100_000_u32 {
            let word: String =
                number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect();
            let key = if number % 2 == 0 { format!("user:{word}") } else { format!("{word}:name") };
            census.add(&Found {
                db: 0,
                key: key.into(),
                kind: "string".into(),
                bytes: 50,
                has_ttl: false,
                length: None,
            });
        }
        let patterns = census.patterns();
        assert!(patterns.len() <= MOST_PATTERNS);
        assert_eq!(patterns.iter().map(|(_, sum)| sum.bytes).sum::<u64>(), census.total().bytes);
        assert!(patterns[..2].iter().any(|(name, sum)| *name == "user:*" && sum.keys > 35_000));
    }
}
