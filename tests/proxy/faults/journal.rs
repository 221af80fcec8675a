//! What a client was told about each of its writes, and whether Redis agrees.
//!
//! Every write appends its own number to one of the client's lists.

use std::collections::HashMap;

use crate::support::Reply;

/// How many hash tags, and so slots, all keys have between them.
pub const TAGS: usize = 8;
pub const LISTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The list then had this length.
    Ran(usize),
    /// It got an error, or was never sent whole.
    Refused,
    Unanswered,
}

#[derive(Debug)]
pub struct Write {
    pub db: usize,
    pub list: usize,
    /// Which of the client's connections it was sent on.
    pub connection: usize,
    /// It shares a transaction with the write before it.
    pub is_tied: bool,
    pub fate: Fate,
}

pub struct Journal {
    pub client: usize,
    pub databases: usize,
    pub writes: Vec<Write>,
}

impl Journal {
    /// One of the client's keys. Those of one `list` share a slot.
    pub fn key(&self, name: &str, list: usize) -> String {
        format!("{{{}}}{}:{name}:{list}", (self.client + list) % TAGS, self.client)
    }

    /// Returns how many writes ran, were refused and went unanswered.
    pub fn check(&self, read: &mut impl FnMut(usize, &str) -> Vec<Reply>) -> [usize; 3] {
        let mut lengths = vec![None; self.writes.len()];
        for (db, list) in (0..self.databases).flat_map(|db| (0..LISTS).map(move |it| (db, it))) {
            let (key, mut latest) = (self.key("journal", list), HashMap::new());
            for (place, entry) in read(db, &key).iter().enumerate() {
                let number = entry.int() as usize;
                let write = &self.writes[number];
                let it = || format!("{key}: write {number}, {write:?},");
                assert_eq!((write.db, write.list), (db, list), "{} went astray", it());
                assert_eq!(lengths[number].replace(place + 1), None, "{} ran twice", it());
                let earlier = latest.insert(write.connection, number);
                assert!(earlier < Some(number), "{} ran after {earlier:?}", it());
            }
        }
        let mut counts = [0; 3];
        for (number, write) in self.writes.iter().enumerate() {
            let (kind, expected) = match write.fate {
                Fate::Ran(length) => (0, Some(length)),
                Fate::Refused => (1, None),
                Fate::Unanswered if write.is_tied => (2, lengths[number - 1].map(|it| it + 1)),
                Fate::Unanswered => (2, lengths[number]),
            };
            assert_eq!(lengths[number], expected, "client {}: {number}, {write:?}", self.client);
            counts[kind] += 1;
        }
        counts
    }
}
