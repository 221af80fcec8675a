//! What a client was told about each of its writes, and whether Redis agrees.
//!
//! Every write appends its own number to one of the client's lists.

use std::collections::HashMap;

use super::servers::Servers;
use crate::support::{Reply, slot_of};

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
    pub writes: Vec<Write>,
}

/// The end of a list on a former primary, which its successor lacks.
pub struct Tail {
    pub start: usize,
    pub entries: Vec<Reply>,
}

/// For each database and key.
pub type Tails = HashMap<(usize, String), Vec<Tail>>;

#[derive(Debug, Default)]
pub struct Tally {
    pub acknowledged: usize,
    pub refused: usize,
    pub unanswered: usize,
    /// They ran on a primary that was then replaced.
    pub lost_by_redis: usize,
}

/// One of a client's keys. Those of one `list` share a slot.
pub fn key(client: usize, name: &str, list: usize) -> String {
    format!("{{{}}}{client}:{name}:{list}", (client + list) % TAGS)
}

impl Journal {
    /// Reads the lists past the proxy.
    pub fn check(&self, servers: &impl Servers, tally: &mut Tally) {
        let mut lengths = vec![None; self.writes.len()];
        for (db, list) in (0..servers.databases()).flat_map(|db| (0..LISTS).map(move |it| (db, it)))
        {
            let key = key(self.client, "journal", list);
            let mut owner = servers.nodes()[servers.owner(slot_of(key.as_bytes()))].client();
            let replies = owner.pipeline(&[format!("SELECT {db}"), format!("LRANGE {key} 0 -1")]);
            self.check_entries(
                db,
                list,
                &Tail { start: 0, entries: replies[1].items() },
                &mut lengths,
            );
            for tail in servers.lost_tails().and_then(|it| it.get(&(db, key))).into_iter().flatten()
            {
                self.check_entries(db, list, tail, &mut lengths);
                tally.lost_by_redis += tail.entries.len();
            }
        }
        for (number, write) in self.writes.iter().enumerate() {
            let (count, expected) = match write.fate {
                Fate::Ran(length) => (&mut tally.acknowledged, Some(length)),
                Fate::Refused => (&mut tally.refused, None),
                Fate::Unanswered if write.is_tied => {
                    (&mut tally.unanswered, lengths[number - 1].map(|it| it + 1))
                }
                Fate::Unanswered => (&mut tally.unanswered, lengths[number]),
            };
            assert_eq!(lengths[number], expected, "client {}: {number}, {write:?}", self.client);
            *count += 1;
        }
    }

    /// Notes in `lengths` how long each write that ran made its list.
    fn check_entries(&self, db: usize, list: usize, tail: &Tail, lengths: &mut [Option<usize>]) {
        let mut latest = HashMap::new();
        for (length, entry) in (tail.start + 1..).zip(&tail.entries) {
            let number = entry.int() as usize;
            let write = &self.writes[number];
            let it = || format!("client {}: write {number}, {write:?},", self.client);
            assert_eq!((write.db, write.list), (db, list), "{} went astray", it());
            assert_eq!(lengths[number].replace(length), None, "{} ran twice", it());
            let earlier = latest.insert(write.connection, number);
            assert!(earlier < Some(number), "{} ran after {earlier:?}", it());
        }
    }
}
