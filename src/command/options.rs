//! Reading a command's options by position, since any keyword can also be data.

use crate::resp::{Request, is_keyword, parse_integer};

/// The options that take operands, and how many. Any other word stands alone.
pub(super) type Grammar = &'static [(&'static str, usize)];

pub(super) const XREAD: Grammar = &[("GROUP", 2), ("COUNT", 1), ("BLOCK", 1)];

/// The index of each option from `first` on, stepping over operands.
pub(super) fn options(
    request: Request<'_>,
    first: usize,
    grammar: Grammar,
) -> impl Iterator<Item = usize> {
    let mut next = first;
    std::iter::from_fn(move || {
        let (at, word) = (next, request.arg(next)?);
        let known = grammar.iter().find(|(option, _)| is_keyword(word, option));
        next += 1 + known.map_or(0, |(_, operands)| *operands);
        Some(at)
    })
}

pub(super) fn has_word(request: Request, at: usize, word: &str) -> bool {
    request.arg(at).is_some_and(|arg| is_keyword(arg, word))
}

pub(super) fn has_any(request: Request, at: usize, words: &[&str]) -> bool {
    words.iter().any(|word| has_word(request, at, word))
}

/// The argument as a number that is not negative. Redis rejects any other spelling.
pub(super) fn natural(request: Request, at: usize) -> Option<u64> {
    parse_integer(request.arg(at)?)?.try_into().ok()
}
