//! What a Lua script calls, and a guard for those where only running them can tell.
//!
//! Scripts come from the network and are read on a worker's thread. So this is one pass over the
//! tokens, with no recursion, and not a parser: those recurse on nesting, want UTF-8, and would
//! have to agree with Lua 5.1 on every corner of its grammar and not only of its lexer.

mod calls;
pub mod guard;
mod lexer;
mod sha;
mod store;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub use calls::{Call, Reach};
pub use sha::Sha;
pub use store::{Store, byte_cache};

/// A hundred times BullMQ's longest. A longer script is not read.
pub const MAX_LEN: usize = 4 << 20;

/// A script or a function library, as a client sent it.
pub struct Script {
    body: Box<[u8]>,
    sha: Sha,
    calls: Vec<Call>,
    reach: Reach,
    edition: AtomicU64,
    was_guarded: AtomicBool,
}

impl Script {
    /// `None` if it is longer than [`MAX_LEN`].
    pub fn read(body: &[u8]) -> Option<Self> {
        if body.len() > MAX_LEN {
            return None;
        }
        let (shebang, code) = split_shebang(body);
        let (calls, reach) =
            if is_lua(shebang) { calls::find(code) } else { (Vec::new(), Reach::Unguardable) };
        let (edition, was_guarded) = Default::default();
        Some(Self { body: body.into(), sha: Sha::of(body), calls, reach, edition, was_guarded })
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    pub fn sha(&self) -> Sha {
        self.sha
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    /// Changes each time that a client loads it, which may be because Redis has lost it.
    pub fn edition(&self) -> u64 {
        self.edition.load(Relaxed)
    }

    /// Whether Redis may have been sent a guarded form of it, and never the script itself.
    pub fn was_guarded(&self) -> bool {
        self.was_guarded.load(Relaxed)
    }
}

/// The `#!` line with its line feed, if there is one, and the code.
fn split_shebang(body: &[u8]) -> (&[u8], &[u8]) {
    let line_end = body.starts_with(b"#!").then(|| memchr::memchr(b'\n', body)).flatten();
    body.split_at(line_end.map_or(0, |end| end + 1))
}

/// Valkey can load engines for other languages.
fn is_lua(shebang: &[u8]) -> bool {
    let engine = shebang.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    engine.is_empty() || engine.eq_ignore_ascii_case(b"#!lua")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shebang_is_not_code_and_names_the_language() {
        let script = Script::read(b"#!lua name=[[\r\nredis.call('keys', '*') --]]").unwrap();
        assert_eq!((script.calls().len(), script.reach()), (1, Reach::Known));
        assert_eq!(Script::read(b"#!js\nflush()").unwrap().reach(), Reach::Unguardable);
    }
}
