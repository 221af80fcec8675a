//! Searches around a place. Only a search tells how many members an area has.

use smallvec::SmallVec;

use super::touch::ANY;
use super::{Collection, Probe, Scale};
use crate::command::options::{Grammar, has_word, last_operand, natural, options};
use crate::resp::Request;

const OPTIONS: Grammar = &[
    ("FROMMEMBER", 1),
    ("FROMLONLAT", 2),
    ("BYRADIUS", 2),
    ("BYBOX", 3),
    ("COUNT", 1),
    ("STORE", 1),
];
/// Those that say where the area is. Valkey's BYPOLYGON is followed by numbers only.
const SHAPES: Grammar = OPTIONS.split_at(4).0;

/// The most members that a search gives, whose options start at `first`.
pub(super) fn most_found(request: Request, first: usize) -> u64 {
    last_operand(request, first, OPTIONS, "COUNT")
        .map_or(ANY, |at| natural(request, at).unwrap_or(0))
}

/// The most that it goes through. Without ANY, it finds all and then keeps the nearest.
pub(super) fn most_touched(request: Request, first: usize) -> u64 {
    let stops = options(request, first, OPTIONS).any(|at| has_word(request, at, "ANY"));
    if stops { most_found(request, first) } else { ANY }
}

/// Counts by a search that stops just past the limit.
pub(super) fn members(
    request: Request,
    key: usize,
    first: usize,
    scale: &mut Scale,
) -> Option<u64> {
    let arg = |at| request.arg(at).unwrap_or_default();
    if scale.size(arg(key), Some(Collection::SortedSet))? <= scale.limit {
        return Some(0);
    }
    let count = (scale.limit + 1).to_string();
    let mut args: SmallVec<[&[u8]; 12]> = match first - key {
        5 => [&b"FROMLONLAT"[..], arg(2), arg(3), b"BYRADIUS", arg(4), arg(5)][..].into(),
        4 => [&b"FROMMEMBER"[..], arg(2), b"BYRADIUS", arg(3), arg(4)][..].into(),
        _ => SmallVec::new(),
    };
    for (word, operands) in SHAPES {
        let found = last_operand(request, first, OPTIONS, word);
        args.extend(found.into_iter().flat_map(|at| at - 1..at + operands).map(arg));
    }
    if let Some(at) = last_operand(request, first, OPTIONS, "BYPOLYGON") {
        let corners = natural(request, at).unwrap_or(0).min(request.argc() as u64) as usize;
        args.extend(request.args().skip(at - 1).take(2 + 2 * corners));
    }
    args.extend([&b"COUNT"[..], count.as_bytes(), b"ANY"]);
    scale.part(Probe { name: "GEOSEARCH", key: arg(key), args: &args }, Collection::SortedSet)
}
