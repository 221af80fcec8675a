//! Which gate takes a client's question.
//!
//! Redis closes a logged-out connection whose replies overflow its buffer, which may be as small as
//! 1 KiB. On a server with a password, each RESET logs the gate out. So a gate that has met a password
//! sends one client's question at a time, and further gates open while it is busy.

use std::io;
use std::rc::Rc;
use std::time::Instant;

use super::{LinkKey, Pool, Role};

/// For each worker. With a round trip of 1 ms, that is over 10,000 logins a second.
const MAX_GATES: usize = 16;

impl Pool {
    pub fn gate(&mut self, now: Instant) -> io::Result<LinkKey> {
        self.gates.retain(|&key| self.links.get(key).is_some_and(|gate| !gate.is_ending()));
        let queue = |key: LinkKey| {
            let gate = &self.links[key];
            if gate.met_password { gate.unanswered().len() } else { 0 }
        };
        match self.gates.iter().copied().min_by_key(|&key| queue(key)) {
            Some(key) if queue(key) == 0 || self.gates.len() == MAX_GATES => Ok(key),
            known => {
                let opened = self.open(&self.home(), Role::Gate, Rc::default(), now);
                opened.inspect(|&key| self.gates.push(key)).or_else(|error| known.ok_or(error))
            }
        }
    }
}
