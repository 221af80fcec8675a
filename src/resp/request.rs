//! A request, as its canonical bytes and the place of each argument in them.

use std::ops::Range;

use super::encode;

/// Where an argument lies. Requests are at most 1 GiB, so 32 bits are enough.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub(super) fn new(start: usize, len: usize) -> Self {
        Self { start: start as u32, end: (start + len) as u32 }
    }
}

/// A validated request with at least one argument, the command's name.
///
/// It has no `Debug`, so that values and passwords cannot reach a log by accident.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Request<'a> {
    /// The multibulk encoding: the only form that goes upstream.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The number of arguments, counting the name.
    #[inline]
    pub fn argc(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn name(&self) -> &'a [u8] {
        self.arg(0).unwrap_or_default()
    }

    #[inline]
    pub fn arg(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| &self.bytes[span.start as usize..span.end as usize])
    }

    /// A run of arguments as they are on the wire, each with its header.
    #[inline]
    pub fn encoded(&self, args: Range<usize>) -> &'a [u8] {
        let end_of = |count: usize| match count.checked_sub(1) {
            Some(last) => self.spans[last].end as usize + 2,
            None => self.bytes.iter().position(|&byte| byte == b'$').unwrap_or_default(),
        };
        &self.bytes[end_of(args.start)..end_of(args.end)]
    }

    /// Every argument, the name first.
    pub fn args(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a> {
        let request = *self;
        (0..self.argc()).map(move |index| request.arg(index).unwrap_or_default())
    }

    /// A copy with the argument at `index` replaced.
    pub fn with_arg(&self, index: usize, value: &[u8]) -> OwnedRequest {
        OwnedRequest::new(
            self.args().enumerate().map(|(at, arg)| if at == index { value } else { arg }),
        )
    }

    pub fn to_owned(self) -> OwnedRequest {
        OwnedRequest { bytes: self.bytes.to_vec(), spans: self.spans.to_vec() }
    }
}

/// What is known of a request that is still arriving.
#[derive(Clone, Copy)]
pub struct PartialRequest<'a> {
    /// The arguments that are complete. Its `bytes` are not a whole request.
    pub received: Request<'a>,
    /// How many arguments the whole request has.
    pub argc: usize,
    /// The length of the argument that follows `received`, once its header is in.
    pub next_len: Option<usize>,
}

/// A request that the proxy built, or keeps for later.
#[derive(Clone, Default)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn new<I>(args: I) -> Self
    where
        I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let mut request = Self::default();
        request.assign(args.into_iter());
        request
    }

    /// Replaces the contents, keeping the memory.
    pub(super) fn assign(&mut self, args: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
        self.bytes.clear();
        self.spans.clear();
        encode::header(&mut self.bytes, b'*', args.len());
        for arg in args {
            let arg = arg.as_ref();
            encode::bulk(&mut self.bytes, arg);
            self.spans.push(Span::new(self.bytes.len() - arg.len() - 2, arg.len()));
        }
    }

    pub fn as_request(&self) -> Request<'_> {
        Request { bytes: &self.bytes, spans: &self.spans }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// Whether Redis reads `arg` as the option `word`: in any case, and only up to a NUL.
pub fn is_keyword(arg: &[u8], word: &str) -> bool {
    arg.split_at_checked(word.len()).is_some_and(|(head, tail)| {
        head.eq_ignore_ascii_case(word.as_bytes()) && matches!(tail, [] | [0, ..])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_an_argument_encodes_anew() {
        let del = OwnedRequest::new(["DEL", "k"]);
        let unlink = del.as_request().with_arg(0, b"UNLINK");
        assert_eq!(unlink.bytes(), b"*2\r\n$6\r\nUNLINK\r\n$1\r\nk\r\n");
        assert_eq!(unlink.as_request().arg(1), Some(&b"k"[..]));
        assert_eq!(unlink.as_request().encoded(0..1), b"$6\r\nUNLINK\r\n");
        assert_eq!(unlink.as_request().encoded(1..2), b"$1\r\nk\r\n");
    }

    #[test]
    fn a_keyword_ends_at_a_nul() {
        assert!(is_keyword(b"count", "COUNT"));
        assert!(is_keyword(b"COUNT\0x", "COUNT"));
        assert!(!is_keyword(b"COUNTS", "COUNT"));
        assert!(!is_keyword(b"COUN", "COUNT"));
    }
}
