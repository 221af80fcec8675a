//! One reply, as the exact bytes that came.

use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Compares equal to its bytes: `assert_eq!(reply, "+OK\r\n")`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reply(pub Vec<u8>);

impl Reply {
    /// Reads one RESP2 or RESP3 reply or push, with the attribute before it if it has one.
    pub fn read(source: &mut impl BufRead) -> io::Result<Self> {
        let mut bytes = Vec::new();
        let mut missing = 1;
        while missing > 0 {
            let start = bytes.len();
            source.read_until(b'\n', &mut bytes)?;
            let Some([kind, rest @ ..]) = bytes[start..].strip_suffix(b"\r\n") else {
                return Err(cut_short(&bytes));
            };
            let count = || str::from_utf8(rest).unwrap().parse::<i64>().unwrap();
            missing -= 1;
            match kind {
                b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => {}
                b'*' | b'~' | b'>' => missing += count().max(0),
                b'%' => missing += 2 * count(),
                b'|' => missing += 2 * count() + 1,
                b'$' if count() < 0 => {}
                b'$' | b'=' | b'!' => {
                    let length = count() as u64 + 2;
                    if source.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
                        return Err(cut_short(&bytes));
                    }
                }
                _ => panic!("not a reply: {:?}", Self(bytes)),
            }
        }
        Ok(Self(bytes))
    }

    /// The payload of a string, status, error or number.
    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        let payload = match self.0[0] {
            b'$' | b'!' if !self.is_nil() => self.after_header(),
            b'=' => &self.after_header()["txt:".len()..],
            b'+' | b'-' | b':' | b',' | b'#' | b'(' => &self.0[1..],
            _ => panic!("not a scalar: {self:?}"),
        };
        &payload[..payload.len() - 2]
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        let Ok(number) = self.text().parse() else { panic!("not a number: {self:?}") };
        number
    }

    /// The elements of an aggregate. A map's keys and values alternate.
    #[track_caller]
    pub fn items(&self) -> Vec<Reply> {
        assert!(b"*~>%".contains(&self.0[0]) && !self.is_nil(), "not an aggregate: {self:?}");
        let mut rest = self.after_header();
        std::iter::from_fn(|| (!rest.is_empty()).then(|| Self::read(&mut rest).unwrap())).collect()
    }

    /// The elements as text, sorted, for replies whose order means nothing.
    #[track_caller]
    pub fn sorted(&self) -> Vec<String> {
        let mut texts: Vec<_> = self.items().iter().map(Self::text).collect();
        texts.sort();
        texts
    }

    /// The value under `name` in a map, or in the flat array that RESP2 sends for one.
    #[track_caller]
    pub fn field(&self, name: &str) -> Reply {
        let items = self.items();
        let Some(pair) = items.chunks(2).find(|pair| pair[0].text() == name) else {
            panic!("no {name} in {self:?}")
        };
        pair[1].clone()
    }

    /// The same bytes with any client id from `HELLO` set to 0: the proxy has ids of its own.
    pub fn without_id(&self) -> Reply {
        static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\$2\r\nid\r\n:)\d+").unwrap());
        Self(ID.replace_all(&self.0, b"${1}0").into_owned())
    }

    pub fn is_nil(&self) -> bool {
        matches!(&self.0[..], b"$-1\r\n" | b"*-1\r\n" | b"_\r\n")
    }

    pub fn is_error(&self) -> bool {
        matches!(self.0[0], b'-' | b'!')
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        self.0.starts_with(prefix.as_bytes())
    }

    /// Asserts that this is an error that begins with `prefix`, such as `NOAUTH`.
    #[track_caller]
    pub fn assert_error(&self, prefix: &str) {
        assert!(self.is_error() && self.text().starts_with(prefix), "not {prefix}: {self:?}");
    }

    /// Asserts that the proxy refused the request.
    #[track_caller]
    pub fn assert_refused(&self) {
        self.assert_error("NOPERM redfence:");
    }

    fn after_header(&self) -> &[u8] {
        &self.0[self.0.iter().position(|&byte| byte == b'\n').unwrap() + 1..]
    }
}

fn cut_short(bytes: &[u8]) -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, format!("closed after {:?}", Reply(bytes.to_vec())))
}

impl PartialEq<&str> for Reply {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 600;
        write!(f, "\"{}\"", self.0[..self.0.len().min(SHOWN)].escape_ascii())?;
        if self.0.len() > SHOWN {
            write!(f, "... ({} bytes)", self.0.len())?;
        }
        Ok(())
    }
}
