//! The latest requests of all clients, so that a reply can be traced to its key after the fact.
//!
//! Remembering each request's key would slow every one. A copy of each batch costs next to nothing.

use std::ops::Range;

/// For each of two generations. The older is dropped when the newer is full.
const BYTES: usize = 512 * 1024;
const PIECES: usize = 8192;

struct Piece<C> {
    client: C,
    requests: usize,
    /// Empty if the requests were not kept.
    bytes: Range<usize>,
}

#[derive(Default)]
struct Generation<C> {
    bytes: Vec<u8>,
    pieces: Vec<Piece<C>>,
}

#[derive(Default)]
pub struct Journal<C> {
    newer: Generation<C>,
    older: Generation<C>,
}

impl<C: PartialEq> Journal<C> {
    /// Adds a client's next `requests`. `bytes` are all of them, or nothing.
    #[inline]
    pub fn append(&mut self, client: C, requests: usize, bytes: &[u8]) {
        if self.newer.bytes.len() + bytes.len() > BYTES || self.newer.pieces.len() == PIECES {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.bytes.clear();
            self.newer.pieces.clear();
        }
        let start = self.newer.bytes.len();
        self.newer.bytes.extend_from_slice(if bytes.len() <= BYTES { bytes } else { &[] });
        self.newer.pieces.push(Piece { client, requests, bytes: start..self.newer.bytes.len() });
    }

    /// For the client's request that has `later` behind it: some requests, and its place among them.
    pub fn find(&self, client: C, mut later: usize) -> Option<(&[u8], usize)> {
        for generation in [&self.newer, &self.older] {
            for piece in generation.pieces.iter().rev().filter(|piece| piece.client == client) {
                if later < piece.requests {
                    return Some((
                        &generation.bytes[piece.bytes.clone()],
                        piece.requests - 1 - later,
                    ));
                }
                later -= piece.requests;
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_back_through_one_clients_requests_until_they_are_dropped() {
        let mut journal = Journal::default();
        journal.append(1, 3, b"abc");
        journal.append(2, 1, b"x");
        journal.append(1, 1, b"");
        assert_eq!(journal.find(1, 1), Some((&b"abc"[..], 2)));
        assert_eq!(journal.find(1, 4), None);
        (0..2).for_each(|_| journal.append(2, 1, &vec![0; BYTES]));
        assert_eq!(journal.find(1, 1), None);
    }
}
