//! The reply to HGETALL, HKEYS, HVALS or SMEMBERS, gathered from the pages of HSCAN or SSCAN.

use super::KeySet;
use crate::resp::{OwnedRequest, encode, frame};

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Pairs,
    Fields,
    Values,
    Members,
}

pub struct Pages {
    shape: Shape,
    /// `None` once the scan has come round.
    cursor: Option<Vec<u8>>,
    /// A scan may return a field twice.
    seen: KeySet,
    count: u64,
    encoded: Vec<u8>,
}

impl Pages {
    /// For the command with this name in the table.
    pub fn new(command: &str) -> Self {
        let shape = match command {
            "hgetall" => Shape::Pairs,
            "hkeys" => Shape::Fields,
            "hvals" => Shape::Values,
            _ => Shape::Members,
        };
        let cursor = Some(b"0".to_vec());
        Self { shape, cursor, seen: KeySet::default(), count: 0, encoded: Vec::new() }
    }

    pub fn scan_name(&self) -> &'static str {
        if self.shape == Shape::Members { "SSCAN" } else { "HSCAN" }
    }

    /// The request for the next page, unless the last has come.
    pub fn next(&self, key: &[u8], count: u64) -> Option<OwnedRequest> {
        let (name, count) = (self.scan_name().as_bytes(), count.to_string());
        Some(OwnedRequest::new([name, key, self.cursor.as_ref()?, b"COUNT", count.as_bytes()]))
    }

    /// `None` if `page` is not a page.
    pub fn absorb(&mut self, page: &[u8]) -> Option<()> {
        let (cursor, found) = frame::page(page)?;
        self.cursor = (cursor != b"0").then(|| cursor.to_vec());
        let mut elements = frame::elements(found);
        while let Some(field) = elements.next() {
            let value = if self.shape == Shape::Members { &[] } else { elements.next()? };
            if self.seen.insert(frame::text(field)?) {
                self.count += 1;
                if self.shape != Shape::Values {
                    self.encoded.extend_from_slice(field);
                }
                if self.shape != Shape::Fields {
                    self.encoded.extend_from_slice(value);
                }
            }
        }
        Some(())
    }

    pub fn bytes(&self) -> u64 {
        self.encoded.len() as u64
    }

    /// The reply, given the key's lengths before and after. A scan of a key that is deleted or
    /// replaced simply ends, so `None` if far too little has come.
    pub fn take_reply(&mut self, before: u64, after: u64, is_resp3: bool) -> Option<Vec<u8>> {
        let expected = before.min(after);
        if after == 0 || (after < self.count / 2 && after < before / 2) {
            // Most of what has come is gone, and what has replaced it may be missing.
            (self.count, self.encoded) = (0, Vec::new());
        }
        if self.count < expected - expected / 10 {
            return None;
        }
        let (kind, count) = match (self.shape, is_resp3) {
            (Shape::Pairs, true) => (b'%', self.count),
            (Shape::Pairs, false) => (b'*', 2 * self.count),
            (Shape::Members, true) => (b'~', self.count),
            _ => (b'*', self.count),
        };
        let mut header = Vec::new();
        encode::header(&mut header, kind, count);
        self.encoded.splice(..0, header);
        Some(std::mem::take(&mut self.encoded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two pages, with the field `a` in both.
    fn pages(command: &str) -> Pages {
        let mut pages = Pages::new(command);
        pages.absorb(b"*2\r\n$1\r\n7\r\n*2\r\n$1\r\na\r\n$1\r\n1\r\n").unwrap();
        assert_eq!(pages.next(b"k", 5).unwrap().as_request().arg(2), Some(&b"7"[..]));
        pages
            .absorb(b"*2\r\n$1\r\n0\r\n*4\r\n$1\r\na\r\n$1\r\n1\r\n$1\r\nb\r\n$1\r\n1\r\n")
            .unwrap();
        assert!(pages.next(b"k", 5).is_none());
        pages
    }

    #[test]
    fn a_field_that_comes_twice_is_listed_once() {
        let reply = |command, is_resp3| pages(command).take_reply(2, 2, is_resp3).unwrap();
        assert_eq!(reply("hgetall", true), b"%2\r\n$1\r\na\r\n$1\r\n1\r\n$1\r\nb\r\n$1\r\n1\r\n");
        assert_eq!(reply("hvals", false), b"*2\r\n$1\r\n1\r\n$1\r\n1\r\n");
    }

    #[test]
    fn a_scan_that_was_cut_short_is_never_the_answer() {
        assert_eq!(pages("hkeys").take_reply(100, 0, false).unwrap(), b"*0\r\n", "deleted");
        assert_eq!(pages("hkeys").take_reply(100, 100, false), None, "replaced");
    }
}
