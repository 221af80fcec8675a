//! How many stored elements a request goes through.

use super::scale::gather;
use super::{Change, Collection, Probe, Scale, area, streams, strings};
use crate::command::Command;
use crate::command::entry::Traits;
use crate::command::options::{Grammar, has_word, last_operand, natural, options, span};
use crate::resp::{Request, parse_integer};

pub(super) const ANY: u64 = u64::MAX;
const RANGE: Grammar = &[("LIMIT", 2)];
const POSITION: Grammar = &[("RANK", 1), ("COUNT", 1), ("MAXLEN", 1)];

/// The shape of a command's arguments, as `touches=` in the table names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::command) enum Touch {
    /// Every element of every key that it reads.
    All,
    /// Every element of the smallest key, as an intersection does.
    Smallest,
    /// Every element of the first key, as a difference does.
    First,
    /// Two ends follow the key. ZRANGE's options change what they mean.
    Range { by: By, reversed: bool },
    /// All but a range of ranks.
    Outside,
    /// A list up to an index.
    Index,
    /// A list, as far as MAXLEN lets LPOS go.
    Position,
    /// MEMORY USAGE, with its SAMPLES.
    Samples,
    /// A search around a place. Its options start this many arguments after the key.
    Area(usize),
    /// XRANGE or XREVRANGE.
    Entries { reversed: bool },
    /// XREAD or XREADGROUP.
    Unread,
    /// XINFO STREAM, if FULL.
    Full,
    /// What MAXLEN or MINID drops.
    Trim,
    /// A string, or the range that starts this many arguments after the key.
    Bytes(usize),
    /// All of every string that it reads.
    Strings,
    /// Each byte of one string against each of another.
    Pairs,
    /// An array between two indexes, as far as ARSCAN's LIMIT.
    Slots,
    /// As many as the argument after the key says.
    Counted,
    /// VRANGE, up to its count.
    Members,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::command) enum By {
    Rank,
    Score,
    Name,
}

/// A part of one key.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    Whole,
    Ranks(i64, i64),
    Outside(i64, i64),
    /// All but this many.
    Surplus(u64),
    /// What this command counts between two bounds.
    Between(&'static str, [&'a [u8]; 2]),
    Entries(&'a [u8], &'a [u8]),
}

impl Touch {
    pub(in crate::command) fn named(name: &str) -> Option<Self> {
        let (name, reversed) =
            name.strip_suffix("-reversed").map_or((name, false), |it| (it, true));
        Some(match name {
            "all" => Self::All,
            "smallest" => Self::Smallest,
            "first" => Self::First,
            "ranks" => Self::Range { by: By::Rank, reversed },
            "scores" => Self::Range { by: By::Score, reversed },
            "names" => Self::Range { by: By::Name, reversed },
            "outside" => Self::Outside,
            "index" => Self::Index,
            "position" => Self::Position,
            "samples" => Self::Samples,
            "entries" => Self::Entries { reversed },
            "unread" => Self::Unread,
            "full" => Self::Full,
            "trim" => Self::Trim,
            "strings" => Self::Strings,
            "pairs" => Self::Pairs,
            "slots" => Self::Slots,
            "counted" => Self::Counted,
            "members" => Self::Members,
            _ if let Some(first) = name.strip_prefix("bytes+") => Self::Bytes(first.parse().ok()?),
            _ => Self::Area(name.strip_prefix("area+")?.parse().ok()?),
        })
    }

    /// The part of the key at `key` that it touches, and the most elements that this can be.
    /// A number that does not parse touches nothing, since Redis rejects the command.
    #[inline]
    pub(super) fn extent(self, request: Request<'_>, key: usize) -> (Extent<'_>, u64) {
        let number = |at| parse_integer(request.arg(at)?);
        let operand = |first, grammar, word| {
            last_operand(request, first, grammar, word).map(|at| natural(request, at).unwrap_or(0))
        };
        let unless_zero = |count: u64| if count == 0 { ANY } else { count };
        let most = match self {
            Self::All | Self::Smallest | Self::First | Self::Strings | Self::Pairs => ANY,
            Self::Range { by, reversed } => return range(request, key, by, reversed),
            Self::Outside => match number(key + 1).zip(number(key + 2)) {
                Some((start, stop)) => return (Extent::Outside(start, stop), ANY),
                None => 0,
            },
            Self::Index => number(key + 1).map_or(0, |index| index.unsigned_abs()),
            Self::Position => operand(key + 2, POSITION, "MAXLEN").map_or(ANY, unless_zero),
            Self::Samples => operand(key + 1, &[("SAMPLES", 1)], "SAMPLES").map_or(0, unless_zero),
            Self::Area(first) => area::most_touched(request, key + first),
            Self::Bytes(first) => {
                let (start, stop, most) = strings::range(request, key + first);
                return (Extent::Ranks(start, stop), most);
            }
            Self::Slots => {
                let stops = request.argc() == key + 5 && has_word(request, key + 3, "LIMIT");
                let limit = natural(request, key + 4).filter(|_| stops);
                span(request, key + 1).unwrap_or(ANY).min(limit.unwrap_or(ANY))
            }
            Self::Counted => natural(request, key + 1).unwrap_or(0),
            Self::Members => natural(request, key + 3).unwrap_or(ANY),
            Self::Entries { reversed } => {
                let [from, to] = ends(request, key, reversed);
                let count = operand(key + 3, &[("COUNT", 1)], "COUNT");
                return (Extent::Entries(from, to), count.unwrap_or(ANY));
            }
            Self::Unread => streams::most_unread(request),
            // A negative COUNT means the default, so it is taken for all only to be safe.
            Self::Full => operand(key + 2, &[("COUNT", 1)], "COUNT").map_or(0, unless_zero),
            Self::Trim => return streams::trim(request).unwrap_or((Extent::Whole, 0)),
        };
        (Extent::Whole, most)
    }
}

fn ends(request: Request<'_>, key: usize, reversed: bool) -> [&[u8]; 2] {
    let places = if reversed { [key + 2, key + 1] } else { [key + 1, key + 2] };
    places.map(|at| request.arg(at).unwrap_or_default())
}

fn range(request: Request<'_>, key: usize, mut by: By, mut reversed: bool) -> (Extent<'_>, u64) {
    let mut most = ANY;
    for at in options(request, key + 3, RANGE) {
        let is = |word| has_word(request, at, word);
        if is("LIMIT") {
            most = natural(request, at + 2).unwrap_or(ANY);
        } else if is("BYSCORE") {
            by = By::Score;
        } else if is("BYLEX") {
            by = By::Name;
        } else {
            reversed |= is("REV");
        }
    }
    match by {
        By::Score => (Extent::Between("ZCOUNT", ends(request, key, reversed)), most),
        By::Name => (Extent::Between("ZLEXCOUNT", ends(request, key, reversed)), most),
        By::Rank => {
            let [Some(start), Some(stop)] = ends(request, key, false).map(parse_integer) else {
                return (Extent::Whole, 0);
            };
            (Extent::Ranks(start, stop), most_ranks(start, stop))
        }
    }
}

/// The most that a range of ranks can hold.
pub(super) fn most_ranks(start: i64, stop: i64) -> u64 {
    match (start < 0, stop < 0) {
        (false, true) => ANY,
        (true, false) => start.unsigned_abs().min(stop.unsigned_abs() + 1),
        _ if stop < start => 0,
        _ => stop.abs_diff(start) + 1,
    }
}

impl Extent<'_> {
    /// How many of a key's `size` elements it can be. It never falls as the key grows.
    pub(super) fn of(self, size: u64) -> u64 {
        let rank = |index: i64| i128::from(index) + if index < 0 { size.into() } else { 0 };
        let span = |start, stop| {
            let (first, end) = (rank(start).max(0), (rank(stop) + 1).min(size.into()));
            u64::try_from(end - first).unwrap_or(0)
        };
        match self {
            Self::Ranks(..0, 0..) | Self::Whole | Self::Between(..) | Self::Entries(..) => size,
            Self::Ranks(start, stop) => span(start, stop),
            Self::Outside(start, stop) => size - span(start, stop),
            Self::Surplus(kept) => size.saturating_sub(kept),
        }
    }
}

impl Command {
    pub fn touches_stored(&self) -> bool {
        self.touch.is_some()
    }

    /// Whether it is a clean-up or a walk along a list, which has no cheaper form to turn to.
    pub fn is_chore(&self) -> bool {
        self.traits.contains(Traits::CHORE)
    }

    /// The most stored elements that the request touches, whatever its keys hold.
    #[inline]
    pub fn most_touched(&self, request: Request) -> u64 {
        match self.touch {
            Some(Touch::All) => ANY,
            Some(touch) => {
                self.sources(request).next().map_or(0, |key| touch.extent(request, key).1)
            }
            None => 0,
        }
    }

    /// How many stored elements the request touches.
    pub fn touched(&self, request: Request, scale: &mut Scale) -> Option<u64> {
        if self.touch == Some(Touch::All) && self.arity == 2 {
            // HGETALL and its like, which are most of all that is weighed.
            return scale.size(request.arg(1).unwrap_or_default(), self.collection());
        }
        let (Some(touch), Some(at)) = (self.touch, self.sources(request).next()) else {
            return Some(0);
        };
        let name = |at| request.arg(at).unwrap_or_default();
        let (key, (extent, most)) = (name(at), touch.extent(request, at));
        let mut collection = self.collection();
        if matches!(touch, Touch::All | Touch::Smallest | Touch::First) {
            // The algebra of sorted sets takes plain sets too.
            collection = collection.filter(|&it| it != Collection::SortedSet);
        }
        let sizes = self.sources(request).map(|at| scale.size(name(at), collection));
        let touched = match (touch, extent) {
            (Touch::All, _) => gather(sizes, u64::saturating_add),
            (Touch::Smallest, _) => gather(sizes, u64::min),
            (Touch::Unread, _) => scale.unread(self, request),
            (Touch::Area(first), _) => area::members(request, at, at + first, scale),
            (Touch::Strings, _) => gather(sizes, u64::saturating_add).map(strings::read),
            (Touch::Pairs, _) => gather(sizes, strings::compared),
            (Touch::Bytes(_), _) => {
                scale.size(key, collection).map(|size| strings::read(extent.of(size)))
            }
            (_, Extent::Between(name, args)) => {
                scale.part(Probe { name, key, args: &args }, Collection::SortedSet)
            }
            (_, Extent::Entries(from, to)) => scale.entries(key, from, to, most),
            _ => scale.size(key, collection).map(|size| extent.of(size)),
        };
        Some(touched?.min(most))
    }

    /// The keys that it reads, without the one that it stores its result in.
    #[inline]
    pub(super) fn sources(&self, request: Request) -> impl Iterator<Item = usize> {
        let (skipped, taken) = match self.change {
            Some(Change::Store) => (1, usize::MAX),
            Some(Change::StoreAside | Change::Copy) => (0, 1),
            _ => (0, usize::MAX),
        };
        self.keys(request).skip(skipped).take(taken)
    }
}
