//! The reply to a KEYS, gathered from the pages of a SCAN.

use std::hash::BuildHasher;
use std::ops::Range;
use std::time::Duration;

use hashbrown::hash_table::{Entry, HashTable};

use crate::resp::encode;

/// How much one KEYS may take. Past it the command is refused, never shortened.
#[derive(Clone, Copy, Debug)]
pub struct KeysBudget {
    pub keys: usize,
    pub bytes: usize,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum OverBudget {
    #[error("it matches more than {0} keys")]
    Keys(usize),
    #[error("its reply would be over {0} bytes")]
    Bytes(usize),
    #[error("it would take longer than {0:?}")]
    Time(Duration),
}

/// Distinct keys, kept only as the encoded reply. SCAN may return a key twice.
#[derive(Default)]
pub struct KeySet {
    encoded: Vec<u8>,
    places: HashTable<Range<usize>>,
    hasher: foldhash::fast::RandomState,
}

impl KeySet {
    /// False if it was there already.
    pub fn insert(&mut self, key: &[u8]) -> bool {
        let Self { encoded, places, hasher } = self;
        let stored = |place: &Range<usize>| &encoded[place.clone()];
        let entry = places.entry(
            hasher.hash_one(key),
            |place| stored(place) == key,
            |place| hasher.hash_one(stored(place)),
        );
        let Entry::Vacant(vacant) = entry else { return false };
        encode::bulk(encoded, key);
        let end = encoded.len() - 2;
        vacant.insert(end - key.len()..end);
        true
    }

    pub fn check(&self, budget: &KeysBudget, elapsed: Duration) -> Result<(), OverBudget> {
        if self.places.len() > budget.keys {
            Err(OverBudget::Keys(budget.keys))
        } else if self.encoded.len() > budget.bytes {
            Err(OverBudget::Bytes(budget.bytes))
        } else if elapsed > budget.time {
            Err(OverBudget::Time(budget.time))
        } else {
            Ok(())
        }
    }

    pub fn into_reply(mut self) -> Vec<u8> {
        let mut header = Vec::new();
        encode::header(&mut header, b'*', self.places.len());
        self.encoded.splice(..0, header);
        self.encoded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_set(keys: &[&str]) -> KeySet {
        let mut set = KeySet::default();
        for key in keys {
            set.insert(key.as_bytes());
        }
        set
    }

    #[test]
    fn a_key_that_comes_twice_is_listed_once() {
        assert_eq!(key_set(&["a", "", "a", ""]).into_reply(), b"*2\r\n$1\r\na\r\n$0\r\n\r\n");
    }

    #[test]
    fn a_budget_is_the_most_that_passes() {
        let (set, time) = (key_set(&["a", "b"]), Duration::from_secs(1));
        let budget = KeysBudget { keys: 2, bytes: 14, time };
        assert_eq!(set.check(&budget, time), Ok(()));
        assert_eq!(set.check(&KeysBudget { keys: 1, ..budget }, time), Err(OverBudget::Keys(1)));
        assert_eq!(
            set.check(&KeysBudget { bytes: 13, ..budget }, time),
            Err(OverBudget::Bytes(13))
        );
        assert_eq!(set.check(&budget, time * 2), Err(OverBudget::Time(time)));
    }
}
