//! Reply boundaries, found without decoding, buffering or recursion.
//!
//! Nesting needs no stack: an aggregate adds its elements to one count of what is still to come,
//! and a reply ends when that count reaches zero.

use super::number::short_header;

/// The upstream sent something that is not RESP.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server sent a malformed reply")]
pub struct MalformedReply;

#[derive(Debug, PartialEq, Eq)]
pub struct Scanned {
    pub bytes: usize,
    /// How many replies ended in those bytes.
    pub replies: usize,
}

/// Where the last input ended.
#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    BetweenElements,
    Line,
    Header {
        kind: u8,
        number: u64,
        null: bool,
    },
    Payload {
        left: u64,
    },
}

#[derive(Clone, Default)]
pub struct Scanner {
    /// Elements that the current reply still lacks, counting the one being read.
    open: u64,
    state: State,
    met_error: bool,
}

impl Scanner {
    pub fn is_between_replies(&self) -> bool {
        self.open == 0
    }

    /// Whether an error has begun, at any depth, since this was last asked.
    #[inline]
    pub fn take_met_error(&mut self) -> bool {
        std::mem::take(&mut self.met_error)
    }

    /// Reads until `wanted` replies have ended, or `input` has.
    pub fn scan(&mut self, input: &[u8], wanted: usize) -> Result<Scanned, MalformedReply> {
        let (mut rest, mut replies) = (input, 0);
        while replies < wanted && self.read_element(&mut rest)? {
            self.state = State::BetweenElements;
            self.open -= 1;
            if self.open > 1 {
                self.skip_short_strings(&mut rest);
            }
            replies += usize::from(self.open == 0);
        }
        Ok(Scanned { bytes: input.len() - rest.len(), replies })
    }

    /// Most of a long reply is short strings. This passes over a run of them, but never the reply's last.
    #[inline(always)]
    fn skip_short_strings(&mut self, rest: &mut &[u8]) {
        let (mut open, mut input) = (self.open, *rest);
        while open > 1
            && let Some((len, used)) = short_header(b'$', input)
            && let Some(after) = input.get(used + len + 2..)
        {
            (open, input) = (open - 1, after);
        }
        (self.open, *rest) = (open, input);
    }

    /// Reads a scalar, or an aggregate's header. False if the input ran out first.
    #[inline(always)]
    fn read_element(&mut self, rest: &mut &[u8]) -> Result<bool, MalformedReply> {
        match self.state {
            State::BetweenElements => {}
            State::Line => return Ok(self.read_line(rest)),
            State::Header { kind, number, null } => {
                return self.read_header(rest, kind, number, null);
            }
            State::Payload { left } => return Ok(self.read_payload(rest, left)),
        }
        let Some(&kind) = rest.split_off_first() else { return Ok(false) };
        // An attribute, or a push that Redis 7.0 put inside an array, is not one of the elements.
        let is_extra = kind == b'|' || (kind == b'>' && self.open > 0);
        self.open = self.open.max(1).saturating_add(is_extra.into());
        match kind {
            b'-' => {
                self.met_error = true;
                Ok(self.read_line(rest))
            }
            b'+' | b':' | b'_' | b',' | b'#' | b'(' => Ok(self.read_line(rest)),
            b'$' | b'=' | b'!' | b'*' | b'~' | b'>' | b'%' | b'|' => {
                self.read_header(rest, kind, 0, false)
            }
            _ => Err(MalformedReply),
        }
    }

    #[inline(always)]
    fn read_line(&mut self, rest: &mut &[u8]) -> bool {
        // These lines are too short for `memchr` to pay.
        while let Some(&byte) = rest.split_off_first() {
            if byte == b'\n' {
                return true;
            }
        }
        self.state = State::Line;
        false
    }

    #[inline(always)]
    fn read_header(
        &mut self,
        rest: &mut &[u8],
        kind: u8,
        mut number: u64,
        mut null: bool,
    ) -> Result<bool, MalformedReply> {
        loop {
            match rest.split_off_first() {
                Some(digit @ b'0'..=b'9') if number < 1 << 48 => {
                    number = number * 10 + u64::from(digit - b'0')
                }
                Some(b'\r') => {}
                Some(b'\n') => break,
                Some(b'-') => null = true,
                Some(_) => return Err(MalformedReply),
                None => {
                    self.state = State::Header { kind, number, null };
                    return Ok(false);
                }
            }
        }
        let elements = match kind {
            _ if null => 0,
            b'$' | b'=' | b'!' => return Ok(self.read_payload(rest, number + 2)),
            b'%' | b'|' => number * 2,
            _ => number,
        };
        self.open = self.open.saturating_add(elements);
        Ok(true)
    }

    #[inline(always)]
    fn read_payload(&mut self, rest: &mut &[u8], len: u64) -> bool {
        let here = len.min(rest.len() as u64);
        *rest = &rest[here as usize..];
        if here < len {
            self.state = State::Payload { left: len - here };
        }
        here == len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: &[&[u8]] = &[
        b"+OK\r\n",
        b"-ERR \xff\r\n",
        b"$-1\r\n",
        b"*-1\r\n",
        b"*0\r\n",
        b"$0\r\n\r\n",
        b"$12\r\n*2\r\n+a\r\n+b\r\n\r\n",
        b"*3\r\n_\r\n,-nan\r\n*2\r\n#t\r\n(12\r\n",
        b"~1\r\n%1\r\n*1\r\n:1\r\n=5\r\ntxt:a\r\n",
        b"|1\r\n+ttl\r\n:3\r\n+value\r\n",
        b">2\r\n+message\r\n+hi\r\n",
        b"*2\r\n>1\r\n+inside\r\n:1\r\n:2\r\n",
    ];

    #[test]
    fn each_reply_ends_at_its_last_byte_however_it_is_split() {
        for reply in REPLIES {
            for split in 0..reply.len() {
                let mut scanner = Scanner::default();
                assert_eq!(
                    scanner.scan(&reply[..split], 1),
                    Ok(Scanned { bytes: split, replies: 0 })
                );
                let rest = [&reply[split..], b"+next\r\n"].concat();
                assert_eq!(
                    scanner.scan(&rest, 1),
                    Ok(Scanned { bytes: reply.len() - split, replies: 1 })
                );
                assert!(scanner.is_between_replies());
            }
        }
    }

    #[test]
    fn nesting_costs_no_stack() {
        let deep = [b"*1\r\n".repeat(1_000_000), b":1\r\n".to_vec()].concat();
        assert_eq!(
            Scanner::default().scan(&deep, 9),
            Ok(Scanned { bytes: deep.len(), replies: 1 })
        );
    }

    #[test]
    fn what_is_not_resp_is_an_error() {
        for input in [&b"HTTP/1.1 400"[..], b"$x\r\n", b"*99999999999999999999999\r\n"] {
            assert_eq!(Scanner::default().scan(input, 1), Err(MalformedReply));
        }
    }
}
