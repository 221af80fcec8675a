//! Reading a command's options by position, since any keyword can also be data.

use crate::resp::{Request, is_keyword, parse_integer};

/// The options that take operands, and how many. Any other word stands alone.
pub(super) type Grammar = &'static [(&'static str, usize)];

pub(super) const XREAD: Grammar = &[("GROUP", 2), ("COUNT", 1), ("BLOCK", 1), ("CLAIM", 1)];
pub(super) const SORT: Grammar = &[("LIMIT", 2), ("GET", 1), ("BY", 1), ("STORE", 1)];
pub(super) const STRALGO: Grammar = &[("STRINGS", 2), ("MINMATCHLEN", 1)];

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

/// The index of the operand of the last `word`, which is the one that Redis goes by.
pub(super) fn last_operand(
    request: Request,
    first: usize,
    grammar: Grammar,
    word: &str,
) -> Option<usize> {
    let found = options(request, first, grammar).filter(|&at| has_word(request, at, word));
    found.last().map(|at| at + 1)
}

/// The index of each option between the key and the elements of ZADD, GEOADD, XADD and XTRIM, and
/// last that of what follows them. They come in any order.
pub(super) fn leading_options(request: Request<'_>) -> impl Iterator<Item = usize> {
    const LONE: &[&str] =
        &["NX", "XX", "GT", "LT", "CH", "INCR", "NOMKSTREAM", "KEEPREF", "DELREF", "ACKED"];
    std::iter::successors(Some(2), move |&at| {
        let is = |words| has_any(request, at, words);
        let operands = match () {
            // A score or an entry's id, as in most requests.
            _ if !request.arg(at)?.first()?.is_ascii_alphabetic() => return None,
            _ if is(LONE) => 0,
            _ if is(&["MAXLEN", "MINID"]) => 1 + usize::from(has_any(request, at + 1, &["~", "="])),
            _ if is(&["LIMIT", "IDMPAUTO"]) => 1,
            _ if is(&["IDMP"]) => 2,
            _ => return None,
        };
        Some(at + 1 + operands)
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

/// How many places of an array lie between the index at `at` and the next, in either direction.
/// Unlike other numbers, these may have a `+` or leading zeroes.
pub(super) fn span(request: Request, at: usize) -> Option<u64> {
    let index = |at| str::from_utf8(request.arg(at)?).ok()?.trim_start().parse::<u64>().ok();
    Some(index(at)?.abs_diff(index(at + 1)?).saturating_add(1))
}
