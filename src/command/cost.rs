//! What a request costs, as far as the request alone shows.
//!
//! A number that does not parse counts for nothing: Redis reads these as strictly as we do, and
//! rejects the command in its own words.

use std::iter::StepBy;
use std::ops::Range;

use super::Command;
use super::options::{
    Grammar, STRALGO, has_any, has_word, last_operand, leading_options, natural, options, span,
};
use super::stored::compared;
use crate::resp::{PartialRequest, Request, parse_integer};

const SCAN: Grammar = &[("MATCH", 1), ("COUNT", 1), ("TYPE", 1), ("SLOT", 1)];
const BITFIELD: Grammar = &[("GET", 2), ("SET", 3), ("INCRBY", 3), ("OVERFLOW", 1)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cost {
    /// One element for every `step` arguments, to the end.
    List {
        start: Start,
        step: usize,
    },
    /// This argument says how many elements.
    Count(usize),
    /// The same, where a negative count draws that many with repeats.
    Draws(usize),
    /// The operand of this option says how many are taken or skipped. It is sought from `first`
    /// on, and after the keys.
    CountOption {
        word: &'static str,
        first: usize,
    },
    /// The places of an array from this index to the next, which are answered even if empty.
    Span(usize),
    /// STRALGO, on two strings of the request's own.
    Comparison,
    /// XPENDING's count, whose place depends on IDLE.
    Pending,
    /// The options of the SCAN family start here.
    Scan(usize),
    /// The arguments from here on are globs.
    Patterns(usize),
    /// This argument is code, and not a value.
    Body(usize),
    /// Writes at an offset, and Redis fills the string up to it.
    ByteOffset,
    BitOffset,
    FieldOffsets,
}

/// Where a list of elements starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Start {
    At(usize),
    AfterOptions,
    /// After this word and the number that follows it.
    AfterCount(&'static str),
}

impl Command {
    /// How many elements or keys the request names or asks for.
    pub fn elements(&self, request: Request) -> u64 {
        let asked = self.costs.iter().filter_map(|cost| match *cost {
            Cost::Count(at) => natural(request, at),
            Cost::Draws(at) => Some(parse_integer(request.arg(at)?)?.unsigned_abs()),
            Cost::Span(at) => span(request, at),
            Cost::Comparison => last_operand(request, 2, STRALGO, "STRINGS")
                .map(|at| compared(length(request, at), length(request, at + 1))),
            Cost::Pending => natural(request, if has_word(request, 3, "IDLE") { 7 } else { 5 }),
            Cost::CountOption { word, first } => {
                let first = first.max(self.keys(request).last().map_or(0, |key| key + 1));
                let found = (first..request.argc()).filter(|&at| has_word(request, at, word));
                found.filter_map(|at| natural(request, at + 1)).max()
            }
            _ => None,
        });
        asked.fold(self.listed(request, request.argc()), u64::max)
    }

    /// How many elements or keys a request of `argc` arguments names, given its start.
    pub fn listed(&self, start_of_request: Request, argc: usize) -> u64 {
        let keys = self.key_specs.iter().map(|spec| spec.locate(start_of_request, argc).len());
        let lists = self.costs.iter().filter_map(|cost| match cost {
            Cost::List { start, step } => {
                Some(argc.checked_sub(start.find(start_of_request)?)? / step)
            }
            _ => None,
        });
        lists.fold(keys.sum(), usize::max) as u64
    }

    /// Where each element that the request lists begins, if the command lists any.
    #[inline]
    pub(super) fn element_list(&self, request: Request) -> Option<StepBy<Range<usize>>> {
        let (start, step) = self.list()?;
        Some((start.find(request).unwrap_or(request.argc())..request.argc()).step_by(step))
    }

    /// How many arguments each of those takes.
    pub(super) fn element_width(&self) -> usize {
        self.list().map_or(1, |(_, step)| step)
    }

    #[inline]
    fn list(&self) -> Option<(&Start, usize)> {
        self.costs.iter().find_map(|cost| match cost {
            Cost::List { start, step } => Some((start, *step)),
            _ => None,
        })
    }

    /// The length of the longest glob.
    pub fn pattern_size(&self, request: Request) -> u64 {
        let plain = self.costs.iter().flat_map(|cost| match *cost {
            Cost::Patterns(first) => first..request.argc(),
            _ => 0..0,
        });
        let globs = plain.chain(self.scan_operands(request, "MATCH"));
        globs.map(|at| length(request, at)).max().unwrap_or(0)
    }

    /// The index of each COUNT's operand, for the SCAN family.
    pub fn scan_counts(&self, request: Request) -> impl Iterator<Item = usize> {
        self.scan_operands(request, "COUNT")
    }

    pub fn takes_patterns(&self) -> bool {
        self.costs.iter().any(|cost| matches!(cost, Cost::Scan(_) | Cost::Patterns(_)))
    }

    pub fn is_scan(&self) -> bool {
        self.costs.iter().any(|cost| matches!(cost, Cost::Scan(_)))
    }

    /// The most arguments that a request can have while its length still bounds its cost. With
    /// more, a number in it may ask for any amount.
    pub fn self_evident_argc(&self) -> usize {
        let bounds = self.costs.iter().filter_map(|cost| match *cost {
            Cost::Count(at) | Cost::Draws(at) | Cost::Span(at) => Some(at),
            Cost::CountOption { first, .. } => Some(first + 1),
            Cost::Pending
            | Cost::Comparison
            | Cost::ByteOffset
            | Cost::BitOffset
            | Cost::FieldOffsets => Some(3),
            _ => None,
        });
        bounds.min().unwrap_or(usize::MAX)
    }

    /// The size of the largest value that is no single key's own, so counts for each of them.
    pub fn shared_value_size(&self, request: Request) -> u64 {
        // Keys come in ascending order, but for learned commands. One that is missed is measured.
        let width = self.key_width();
        let mut owned = self.keys(request).flat_map(|key| key..key + width).peekable();
        let shared = (1..request.argc())
            .filter(|at| owned.next_if_eq(at).is_none() && !self.is_body(*at))
            .map(|at| length(request, at));
        shared.fold(self.extent(request).unwrap_or(0), u64::max)
    }

    /// The size of the key at `key`, or of the value paired with it if that is larger.
    pub fn own_value_size(&self, request: Request, key: usize) -> u64 {
        (key..key + self.key_width()).map(|at| length(request, at)).max().unwrap_or(0)
    }

    pub fn is_body(&self, index: usize) -> bool {
        self.costs.contains(&Cost::Body(index))
    }

    /// A key that has arrived, and that the argument now arriving counts for.
    pub fn owner_of_next(&self, partial: PartialRequest) -> Option<usize> {
        let next = partial.received.argc();
        let runs = || self.key_specs.iter().map(|spec| spec.locate(partial.received, partial.argc));
        for (mut run, spec) in runs().zip(&self.key_specs) {
            let Some(offset) = run.clone().next().and_then(|first| next.checked_sub(first)) else {
                continue;
            };
            if let Some(key) = run.nth(offset / spec.step()) {
                return (key < next).then_some(key);
            }
        }
        runs().flatten().next().filter(|&key| key < next)
    }

    /// Whether it is a BITFIELD that changes nothing.
    pub(super) fn only_gets_fields(&self, request: Request) -> bool {
        self.costs.contains(&Cost::FieldOffsets) && field_writes(request).next().is_none()
    }

    fn key_width(&self) -> usize {
        self.key_specs.first().map_or(1, |spec| spec.step())
    }

    fn scan_operands(&self, request: Request, word: &'static str) -> impl Iterator<Item = usize> {
        let first = self.costs.iter().find_map(|cost| match cost {
            Cost::Scan(first) => Some(*first),
            _ => None,
        });
        options(request, first.unwrap_or(request.argc()), SCAN)
            .filter(move |&at| has_word(request, at, word))
            .map(|at| at + 1)
    }

    /// The length that a write at an offset gives its string, at the least.
    fn extent(&self, request: Request) -> Option<u64> {
        self.costs.iter().find_map(|cost| match cost {
            Cost::ByteOffset if length(request, 3) > 0 => {
                Some(natural(request, 2)? + length(request, 3))
            }
            Cost::BitOffset => Some(natural(request, 2)? / 8 + 1),
            Cost::FieldOffsets => field_writes(request)
                .filter_map(|at| field_end(request.arg(at + 1)?, request.arg(at + 2)?))
                .max(),
            _ => None,
        })
    }
}

impl Start {
    fn find(&self, request: Request) -> Option<usize> {
        match self {
            Self::At(index) => Some(*index),
            Self::AfterCount(word) => {
                // These words come within the first few options, and the list behind may be long.
                (2..12).find(|&at| has_word(request, at, word)).map(|at| at + 2)
            }
            Self::AfterOptions => leading_options(request).last().filter(|&at| at < request.argc()),
        }
    }
}

fn length(request: Request, at: usize) -> u64 {
    request.arg(at).map_or(0, |arg| arg.len() as u64)
}

fn field_writes(request: Request<'_>) -> impl Iterator<Item = usize> {
    options(request, 2, BITFIELD).filter(move |&at| has_any(request, at, &["SET", "INCRBY"]))
}

/// The byte after a BITFIELD field such as `u8` at `#100`.
fn field_end(encoding: &[u8], offset: &[u8]) -> Option<u64> {
    let width = encoding.get(1..)?.split(|&byte| byte == 0).next()?;
    let width = u64::try_from(parse_integer(width)?).ok().filter(|&bits| bits <= 64)?;
    let first_bit = match offset.strip_prefix(b"#") {
        // Redis multiplies before it checks the sign, so a negative index can wrap round.
        Some(index) => parse_integer(index)?.unsigned_abs().saturating_mul(width),
        None => parse_integer(offset)?.try_into().ok()?,
    };
    Some(first_bit.saturating_add(width).div_ceil(8))
}
