//! Work on strings, counted in elements that take Redis about as long.

use super::touch::ANY;
use crate::command::options::has_word;
use crate::resp::{Request, parse_integer};

const BYTES_PER_ELEMENT: u64 = 1024;
/// LCS fills a table with a cell for each pair of bytes.
const CELLS_PER_ELEMENT: u64 = 100;

/// What going through this many bytes counts for.
pub(super) fn read(bytes: u64) -> u64 {
    bytes / BYTES_PER_ELEMENT
}

/// What LCS counts for, on strings of these lengths.
pub(in crate::command) fn compared(one: u64, other: u64) -> u64 {
    one.saturating_mul(other) / CELLS_PER_ELEMENT
}

/// The range of BITCOUNT or BITPOS that starts at argument `at`, in bytes, and the most that it
/// can count for.
pub(super) fn range(request: Request, at: usize) -> (i64, i64, u64) {
    let per_byte = if has_word(request, at + 2, "BIT") { 8 } else { 1 };
    let end = |at| Some(parse_integer(request.arg(at)?)?.div_euclid(per_byte));
    let (start, stop) = (end(at).unwrap_or(0), end(at + 1).unwrap_or(-1));
    let most = super::touch::most_ranks(start, stop);
    (start, stop, if most == ANY { ANY } else { read(most) })
}
