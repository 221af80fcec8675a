//! Request framing: strict, in place, and resumable at any byte.
//!
//! Whatever this parser accepts, every Redis frames the same way. Where Redis is lenient (it does
//! not look at the two bytes after a bulk string), this is not.

use super::inline::Inline;
use super::number::short_header;
use super::request::Span;
use super::{PartialRequest, Request, encode, parse_integer};

/// Redis's limit on an inline request, and on a header with no end.
const MAX_LINE: usize = 64 * 1024;
/// Redis's default `proto-max-bulk-len`.
const MAX_BULK: i64 = 512 * 1024 * 1024;
/// Redis's default `client-query-buffer-limit`.
const MAX_REQUEST: usize = 1024 * 1024 * 1024;
/// Room for this many arguments is kept while a client is idle.
const KEPT_SPANS: usize = 16;

/// How large a request may be. Redis allows less to a client that has yet to authenticate.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    args: usize,
    bulk: usize,
}

impl Limits {
    pub const AUTHENTICATED: Self = Self { args: usize::MAX, bulk: usize::MAX };
    pub const UNAUTHENTICATED: Self = Self { args: 10, bulk: 16 * 1024 };

    pub fn allow(self, request: Request<'_>) -> bool {
        request.argc() <= self.args && request.args().all(|arg| arg.len() <= self.bulk)
    }
}

/// Input that is not a request, in Redis's words. The connection cannot go on after one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountTooLong,
    #[error("too big bulk count string")]
    LengthTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("expected '$'")]
    NotBulk(u8),
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("invalid CRLF in request")]
    InvalidCrlf,
    #[error("too big request")]
    RequestTooBig,
}

impl ProtocolError {
    pub fn reply(self) -> Vec<u8> {
        let mut text = format!("ERR Protocol error: {self}").into_bytes();
        if let Self::NotBulk(byte) = self {
            text.extend([&b", got '"[..], &[byte], b"'"].concat());
        }
        encode::error(text)
    }
}

/// What is at the front of the input. A `usize` is the number of bytes to drop before the next call.
pub enum Parsed<'a> {
    Request(Request<'a>, usize),
    /// A blank line or an empty array, which gets no reply.
    Blank(usize),
    /// More is needed. Call again with the same bytes and those that follow.
    Incomplete(Option<PartialRequest<'a>>),
    /// More is needed of a request that is being discarded.
    Discarding(usize),
    /// A discarded request has ended.
    Discarded(usize),
}

#[derive(Default)]
pub struct Parser {
    spans: Vec<Span>,
    /// Arguments of the current request that are not complete. Zero between requests.
    missing: usize,
    /// Where the next argument's header starts.
    position: usize,
    /// While discarding: how much of a payload is still to come.
    skip: Option<usize>,
    discarding: bool,
    inline: Option<Box<Inline>>,
}

impl Parser {
    /// Frames the request at the front of `input`. After an error, a call with wider limits may follow.
    #[inline(always)]
    pub fn parse<'a>(
        &'a mut self,
        input: &'a [u8],
        limits: Limits,
    ) -> Result<Parsed<'a>, ProtocolError> {
        if self.discarding {
            return self.skip_arguments(input);
        }
        if self.missing == 0 {
            match input.first() {
                Some(b'*') => {}
                Some(_) => return self.parse_inline(input),
                None => return Ok(Parsed::Incomplete(None)),
            }
            let Some((count, used)) = count_header(input)? else {
                return Ok(Parsed::Incomplete(None));
            };
            if count == 0 {
                return Ok(Parsed::Blank(used));
            }
            if count > limits.args {
                return Err(ProtocolError::UnauthenticatedCount);
            }
            self.spans.clear();
            (self.missing, self.position) = (count, used);
        }
        while self.missing > 0 {
            let Some((len, used)) = length_header(&input[self.position..])? else {
                return Ok(self.incomplete(input, None));
            };
            let start = self.position + used;
            let end = start + len + 2;
            if len > limits.bulk {
                return Err(ProtocolError::UnauthenticatedLength);
            }
            if end > MAX_REQUEST {
                return Err(ProtocolError::RequestTooBig);
            }
            match input.get(end - 2..end) {
                Some(b"\r\n") => self.spans.push(Span::new(start, len)),
                Some(_) => return Err(ProtocolError::InvalidCrlf),
                None => return Ok(self.incomplete(input, Some(len))),
            }
            self.missing -= 1;
            self.position = end;
        }
        let request = Request { bytes: &input[..self.position], spans: &self.spans };
        Ok(Parsed::Request(request, self.position))
    }

    /// From here on, the incomplete request is framed but not kept.
    pub fn discard(&mut self) {
        self.discarding = true;
    }

    /// Whether the input so far ended with a whole request.
    pub fn is_between_requests(&self) -> bool {
        self.missing == 0
    }

    /// Gives back what an idle client does not need.
    pub fn shrink(&mut self) {
        self.inline = None;
        if self.is_between_requests() && self.spans.capacity() > KEPT_SPANS {
            self.spans = Vec::new();
        }
    }

    fn incomplete<'a>(&'a self, input: &'a [u8], next_len: Option<usize>) -> Parsed<'a> {
        let received = Request { bytes: &input[..self.position], spans: &self.spans };
        let partial = PartialRequest { received, argc: self.spans.len() + self.missing, next_len };
        Parsed::Incomplete((!self.spans.is_empty()).then_some(partial))
    }

    fn parse_inline<'a>(&'a mut self, input: &[u8]) -> Result<Parsed<'a>, ProtocolError> {
        match find_line_end(input, b'\n', ProtocolError::InlineTooBig)? {
            None => Ok(Parsed::Incomplete(None)),
            Some(end) => Ok(match self.inline.get_or_insert_default().parse(&input[..end])? {
                Some(request) => Parsed::Request(request, end + 1),
                None => Parsed::Blank(end + 1),
            }),
        }
    }

    #[cold]
    fn skip_arguments(&mut self, input: &[u8]) -> Result<Parsed<'static>, ProtocolError> {
        let mut at = std::mem::take(&mut self.position);
        while self.missing > 0 {
            if self.skip.is_none() {
                let Some((len, used)) = length_header(&input[at..])? else {
                    return Ok(Parsed::Discarding(at));
                };
                self.skip = Some(len);
                at += used;
            }
            let wanted = self.skip.unwrap_or_default();
            let skipped = wanted.min(input.len() - at);
            at += skipped;
            self.skip = Some(wanted - skipped);
            match input.get(at..at + 2) {
                Some(b"\r\n") => at += 2,
                Some(_) => return Err(ProtocolError::InvalidCrlf),
                None => return Ok(Parsed::Discarding(at)),
            }
            self.skip = None;
            self.missing -= 1;
        }
        self.discarding = false;
        Ok(Parsed::Discarded(at))
    }
}

/// A header's number and its length in bytes, or `None` if it is not all there.
type Header = Result<Option<(usize, usize)>, ProtocolError>;

/// Reads `*N`. A negative count reads as zero, as in Redis.
#[inline]
fn count_header(input: &[u8]) -> Header {
    if let Some(header) = short_header(b'*', input) {
        return Ok(Some(header));
    }
    let Some(line) = header_line(input, ProtocolError::CountTooLong)? else { return Ok(None) };
    let count = parse_integer(&line[1..]).filter(|&count| count <= i32::MAX.into());
    end_header(input, line, count.ok_or(ProtocolError::InvalidCount)?.max(0))
}

/// Reads `$N`.
#[inline(always)]
fn length_header(input: &[u8]) -> Header {
    short_header(b'$', input).map_or_else(|| any_length_header(input), |header| Ok(Some(header)))
}

fn any_length_header(input: &[u8]) -> Header {
    let Some(line) = header_line(input, ProtocolError::LengthTooLong)? else { return Ok(None) };
    let digits = line.strip_prefix(b"$").ok_or(ProtocolError::NotBulk(input[0]))?;
    let len = parse_integer(digits).filter(|len| (0..=MAX_BULK).contains(len));
    end_header(input, line, len.ok_or(ProtocolError::InvalidLength)?)
}

/// The header up to its CR, once the byte after the CR is in too.
fn header_line(input: &[u8], too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
    let end = find_line_end(input, b'\r', too_long)?;
    Ok(end.filter(|end| end + 1 < input.len()).map(|end| &input[..end]))
}

fn end_header(input: &[u8], line: &[u8], number: i64) -> Header {
    match input[line.len() + 1] {
        b'\n' => Ok(Some((number as usize, line.len() + 2))),
        _ => Err(ProtocolError::InvalidCrlf),
    }
}

/// Redis searches a C string, so a NUL hides the end of the line until the limit is reached.
fn find_line_end(
    input: &[u8],
    end: u8,
    too_long: ProtocolError,
) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr2(end, 0, input) {
        Some(at) if input[at] == end && at <= MAX_LINE => Ok(Some(at)),
        _ if input.len() > MAX_LINE => Err(too_long),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests;
