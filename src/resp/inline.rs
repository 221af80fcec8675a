//! Inline requests. They are split here and encoded anew, so Redis never reads the original line.

use std::ops::Range;

use super::{OwnedRequest, ProtocolError, Request};

/// Splits lines into words as Redis does, reusing its memory from one line to the next.
#[derive(Default)]
pub(super) struct Inline {
    text: Vec<u8>,
    words: Vec<Range<usize>>,
    encoded: OwnedRequest,
}

impl Inline {
    /// The request on `line`, or `None` for a blank one.
    pub(super) fn parse(&mut self, mut line: &[u8]) -> Result<Option<Request<'_>>, ProtocolError> {
        self.text.clear();
        self.words.clear();
        while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
            let word_start = self.text.len();
            line = read_word(&line[start..], &mut self.text)?;
            self.words.push(word_start..self.text.len());
        }
        if self.words.is_empty() {
            return Ok(None);
        }
        self.encoded.assign(self.words.iter().map(|word| &self.text[word.clone()]));
        Ok(Some(self.encoded.as_request()))
    }
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Appends one word and returns the rest. A quote may open in the middle of a word, and ends it.
fn read_word<'a>(line: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    let end = line.iter().position(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'"' | b'\''));
    let (bare, rest) = line.split_at(end.unwrap_or(line.len()));
    word.extend_from_slice(bare);
    match rest {
        [quote @ (b'"' | b'\''), quoted @ ..] => read_quoted(*quote, quoted, word),
        _ => Ok(rest),
    }
}

fn read_quoted<'a>(
    quote: u8,
    mut rest: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], ProtocolError> {
    loop {
        let (byte, used) = match (quote, rest) {
            (b'"', [b'\\', b'x', high, low, ..]) if let Some(byte) = hex_pair(*high, *low) => {
                (byte, 4)
            }
            (b'"', [b'\\', escaped, ..]) => (unescape(*escaped), 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, ..]) if *byte != quote => (*byte, 1),
            (_, [_, after @ ..]) if after.first().is_none_or(|&next| is_space(next)) => {
                return Ok(after);
            }
            _ => return Err(ProtocolError::UnbalancedQuotes),
        };
        word.push(byte);
        rest = &rest[used..];
    }
}

fn hex_pair(high: u8, low: u8) -> Option<u8> {
    let digit = |byte| char::from(byte).to_digit(16);
    Some((digit(high)? * 16 + digit(low)?) as u8)
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

impl OwnedRequest {
    /// Reads a command as someone would type it into `redis-cli`. A blank line gives `None`.
    pub fn from_line(line: &[u8]) -> Result<Option<Self>, ProtocolError> {
        Ok(Inline::default().parse(line)?.map(Request::to_owned))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &[u8]) -> Vec<Vec<u8>> {
        let request = OwnedRequest::from_line(line).unwrap().unwrap();
        request.as_request().args().map(<[u8]>::to_vec).collect()
    }

    #[test]
    fn quotes_and_escapes_read_as_in_redis() {
        assert_eq!(
            words(br#"P"ING" "\x50\n\q\xZ" 'a\'\n' """#),
            [&b"PING"[..], b"P\nqxZ", b"a'\\n", b""]
        );
    }

    #[test]
    fn a_vertical_tab_is_space_only_between_words() {
        assert_eq!(words(b"\x0ba\x0bb\rc"), [&b"a\x0bb"[..], b"c"]);
    }

    #[test]
    fn a_quote_must_close_and_end_its_word() {
        for line in [&b"\"a"[..], b"'a", b"\"a\"b", b"\"a\\"] {
            assert_eq!(OwnedRequest::from_line(line).err(), Some(ProtocolError::UnbalancedQuotes));
        }
    }
}
