//! Lua 5.1's tokens, cut from bytes exactly where Lua's own lexer cuts them.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A name or a keyword.
    Word(&'a [u8]),
    /// A string, with its escapes resolved.
    Text(Cow<'a, [u8]>),
    Number(&'a [u8]),
    /// An operator or punctuation, or a byte that is nothing in Lua.
    Symbol(&'a [u8]),
    /// A string that Lua rejects, and the whole script with it.
    Broken,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    rest: &'a [u8],
}

impl<'a> Lexer<'a> {
    pub(super) fn new(code: &'a [u8]) -> Self {
        Self { rest: code }
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(len.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Where the run of bytes that begins at `from` ends.
    fn run_end(&self, from: usize, belongs: impl Fn(u8) -> bool) -> usize {
        from + self.rest.iter().skip(from).take_while(|&&byte| belongs(byte)).count()
    }

    fn comment(&mut self) {
        self.take(2);
        if self.long_bracket().is_none() {
            self.take(self.run_end(0, |byte| !is_newline(byte)));
        }
    }

    /// Takes `[==[ ... ]==]`, if that comes next, and returns what it holds.
    fn long_bracket(&mut self) -> Option<&'a [u8]> {
        let level = self.rest.strip_prefix(b"[").map(|_| self.run_end(1, |byte| byte == b'='))?;
        if self.rest.get(level) != Some(&b'[') {
            return None;
        }
        self.take(level + 1);
        let close = memchr::memchr_iter(b']', self.rest).find(|&at| {
            self.run_end(at + 1, |byte| byte == b'=') == at + level
                && self.rest.get(at + level) == Some(&b']')
        });
        let inside = self.take(close.unwrap_or(usize::MAX));
        self.take(level + 1);
        Some(inside)
    }

    fn quoted(&mut self, quote: u8) -> Option<Cow<'a, [u8]>> {
        let is_plain = |byte| byte != quote && byte != b'\\' && !is_newline(byte);
        self.take(1);
        let mut text = Cow::Borrowed(self.take(self.run_end(0, is_plain)));
        loop {
            match *self.take(1).first()? {
                b'\\' => text.to_mut().push(self.escape()?),
                end => return (end == quote).then_some(text),
            }
            text.to_mut().extend(self.take(self.run_end(0, is_plain)));
        }
    }

    /// The byte that the escape after a backslash stands for. Lua 5.1 has no `\x` or `\z`.
    fn escape(&mut self) -> Option<u8> {
        if let len @ 1.. = newline_len(self.rest) {
            self.take(len);
            return Some(b'\n');
        }
        let digits = self.rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
        if digits > 0 {
            return str::from_utf8(self.take(digits)).ok()?.parse().ok();
        }
        Some(match *self.take(1).first()? {
            b'a' => 0x07,
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0b,
            itself => itself,
        })
    }

    fn number(&mut self) -> &'a [u8] {
        let mut end = self.run_end(0, |byte| byte.is_ascii_digit() || byte == b'.');
        if let [b'e' | b'E', b'+' | b'-', ..] = self.rest[end..] {
            end += 2;
        }
        self.take(self.run_end(end, is_word))
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            self.take(self.run_end(0, |byte| matches!(byte, b' ' | b'\t'..=b'\r')));
            if !self.rest.starts_with(b"--") {
                break;
            }
            self.comment();
        }
        if let Some(inside) = self.long_bracket() {
            return Some(Token::Text(long_text(inside).into()));
        }
        Some(match *self.rest {
            [] => return None,
            [quote @ (b'"' | b'\''), ..] => self.quoted(quote).map_or(Token::Broken, Token::Text),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Token::Number(self.number()),
            [first, ..] if is_word(first) => Token::Word(self.take(self.run_end(0, is_word))),
            [b'.', b'.', b'.', ..] => Token::Symbol(self.take(3)),
            [b'.', b'.', ..] | [b'=' | b'~' | b'<' | b'>', b'=', ..] => Token::Symbol(self.take(2)),
            _ => Token::Symbol(self.take(1)),
        })
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_newline(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn newline_len(bytes: &[u8]) -> usize {
    match bytes {
        [b'\r', b'\n', ..] | [b'\n', b'\r', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

/// A long string drops a newline at its start, and reads every other as LF.
fn long_text(inside: &[u8]) -> Vec<u8> {
    let mut rest = &inside[newline_len(inside)..];
    let mut text = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.first() {
        text.push(if is_newline(byte) { b'\n' } else { byte });
        rest = &rest[newline_len(rest).max(1)..];
    }
    text
}
