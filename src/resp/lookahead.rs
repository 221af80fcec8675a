//! Reading requests that are not the one in hand: those behind it, or a copy that was kept.

use super::{Limits, Parsed, Parser, Request};

/// The whole requests at the front of some input. Each borrows from this, so it is no `Iterator`.
pub struct Lookahead<'a> {
    parser: Parser,
    rest: &'a [u8],
    left: usize,
}

impl<'a> Lookahead<'a> {
    pub fn new(input: &'a [u8], most: usize) -> Self {
        Self { parser: Parser::default(), rest: input, left: most }
    }

    /// `None` at the first that is incomplete or malformed.
    pub fn next_request(&mut self) -> Option<Request<'_>> {
        self.left = self.left.checked_sub(1)?;
        while !matches!(self.rest, [b'*', b'1'..=b'9', ..])
            && let Ok(Parsed::Blank(used)) = self.parser.parse(self.rest, Limits::AUTHENTICATED)
        {
            self.rest = &self.rest[used..];
        }
        let Ok(Parsed::Request(request, used)) =
            self.parser.parse(self.rest, Limits::AUTHENTICATED)
        else {
            return None;
        };
        self.rest = &self.rest[used..];
        Some(request)
    }

    /// The request that comes after `skipped` others.
    pub fn nth_request(&mut self, skipped: usize) -> Option<Request<'_>> {
        (0..skipped).try_for_each(|_| self.next_request().map(drop))?;
        self.next_request()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_are_passed_over_and_half_a_request_ends_it() {
        let input = b"\r\n*1\r\n$1\r\na\r\n*0\r\nb c\r\n*1\r\n$1\r\n";
        let name = |most, nth| Some(Lookahead::new(input, most).nth_request(nth)?.name().to_vec());
        assert_eq!([0, 1, 2].map(|nth| name(9, nth)), [Some(b"a".into()), Some(b"b".into()), None]);
        assert_eq!(name(1, 1), None);
    }
}
