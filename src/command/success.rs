//! Telling from a write's reply whether it changed its key.

use super::Command;
use super::entry::Traits;
use super::options::{has_any, has_word, leading_options, options};
use super::write::SET;
use crate::resp::{Request, frame};

/// The replies of a write that has taken effect. No error is one.
#[derive(Clone)]
pub enum Success {
    Any,
    Nil,
    NotNil,
    /// A count of what has changed.
    Positive,
    /// The old value, if it is or is not this one.
    Comparison {
        value: Box<[u8]>,
        is_equal: bool,
    },
}

impl Command {
    pub fn success(&self, request: Request) -> Success {
        let counts_changes = || {
            let has = |words| leading_options(request).any(|at| has_any(request, at, words));
            has(&["NX", "CH"]) && !has(&["INCR"])
        };
        match self.name() {
            "set" => success_of_set(request),
            // Its nil is the old value of a key that it has made.
            "getset" => Success::Any,
            "geoadd" | "zadd" if counts_changes() => Success::Positive,
            _ if self.traits.contains(Traits::TALLY) => Success::Positive,
            _ => Success::NotNil,
        }
    }
}

/// With GET, SET answers with the old value whether or not its condition held.
fn success_of_set(request: Request) -> Success {
    let find = |words| options(request, 3, SET).find(|&at| has_any(request, at, words));
    match find(&["IFEQ", "IFNE"]) {
        _ if find(&["GET"]).is_none() || find(&["XX"]).is_some() => Success::NotNil,
        Some(at) => Success::Comparison {
            value: request.arg(at + 1).unwrap_or_default().into(),
            is_equal: has_word(request, at, "IFEQ"),
        },
        // Only Redis knows a value's digest, so the most that is sure is that a new key was made.
        None if find(&["NX", "IFDEQ", "IFDNE"]).is_some() => Success::Nil,
        None => Success::Any,
    }
}

impl Success {
    pub fn is_shown_by(&self, reply: &[u8]) -> bool {
        let is_nil = matches!(reply, b"$-1\r\n" | b"*-1\r\n" | b"_\r\n");
        match self {
            _ if frame::is_error(reply) => false,
            Self::Any => true,
            Self::Nil => is_nil,
            Self::NotNil => !is_nil,
            Self::Positive => frame::integer(reply) > Some(0),
            Self::Comparison { value, is_equal } => {
                (!is_nil && frame::text(reply) == Some(value)) == *is_equal
            }
        }
    }
}
