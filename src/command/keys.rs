//! Where a command's keys are.

use std::iter::StepBy;
use std::ops::Range;

use super::options::{Grammar, SORT, STRALGO, XREAD, has_any, has_word, natural, options};
use crate::resp::Request;

const GEORADIUS: Grammar = &[("COUNT", 1), ("STORE", 1), ("STOREDIST", 1)];
const MIGRATE: Grammar = &[("AUTH", 1), ("AUTH2", 2)];

/// One run of keys. The first two are the key specifications of Redis's COMMAND.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum KeySpec {
    /// Up to `last`, which counts from `begin` or, if negative, from the end. Of the arguments
    /// that remain, only one part in `share` are keys.
    Range { begin: Begin, last: isize, step: usize, share: usize },
    /// As many as the argument at `count` says. `count` and `first` are relative to `begin`.
    Counted { begin: Begin, count: usize, first: usize, step: usize },
    /// The first half of what follows STREAMS.
    Streams,
    /// The operand of SORT's last STORE.
    SortStore,
    /// The operand of the last STORE or STOREDIST among the options, which start here.
    GeoStore(usize),
    /// The one key, or if that is empty, all that follows KEYS.
    Migrate,
    /// The two after KEYS.
    Stralgo,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Begin {
    At(usize),
    /// After this word, sought from `from` on or, if that is negative, backwards from the end.
    After {
        word: Box<str>,
        from: isize,
    },
}

/// A run of keys by argument index, in terms that need no options read.
#[derive(Clone, Copy)]
pub enum KeyRun {
    Fixed {
        first: usize,
        last: usize,
        step: usize,
    },
    /// All but the last `but` arguments.
    Rest {
        first: usize,
        but: usize,
        step: usize,
    },
    /// As many as the argument at `count` says.
    Counted {
        count: usize,
        first: usize,
        step: usize,
    },
    /// Only the options tell.
    Anywhere,
}

/// The index of each key in a request. `flat_map` would do, at several times the cost.
#[derive(Clone)]
pub(super) struct Keys<'a, 'r> {
    specs: &'a [KeySpec],
    request: Request<'r>,
    run: Range<usize>,
    step: usize,
}

impl<'a, 'r> Keys<'a, 'r> {
    #[inline]
    pub(super) fn new(specs: &'a [KeySpec], request: Request<'r>) -> Self {
        let argc = request.argc();
        match *specs {
            [KeySpec::Range { begin: Begin::At(only), last: 0, .. }] => {
                Self { specs: &[], request, run: only..argc.min(only + 1), step: 1 }
            }
            _ => Self { specs, request, run: 0..0, step: 1 },
        }
    }
}

impl Iterator for Keys<'_, '_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.run.is_empty() {
            let spec = self.specs.split_off_first()?;
            (self.run, self.step) = (spec.span(self.request, self.request.argc()), spec.step());
        }
        let key = self.run.start;
        self.run.start = key.saturating_add(self.step);
        Some(key)
    }
}

impl KeySpec {
    pub(super) fn outline(&self) -> KeyRun {
        match *self {
            Self::Range { begin: Begin::At(first), last, step, share: 1 } => match last {
                0.. => KeyRun::Fixed { first, last: first + last.unsigned_abs(), step },
                _ => KeyRun::Rest { first, but: last.unsigned_abs() - 1, step },
            },
            Self::Counted { begin: Begin::At(at), count, first, step } => {
                KeyRun::Counted { count: at + count, first: at + first, step }
            }
            _ => KeyRun::Anywhere,
        }
    }

    /// From argument `first` to `last`, which counts from the end if negative.
    pub(super) fn between(first: usize, last: isize, step: usize) -> Option<Self> {
        let last = if last < 0 { last } else { last.checked_sub_unsigned(first)?.max(0) };
        (first > 0 && step > 0).then_some(Self::Range {
            begin: Begin::At(first),
            last,
            step,
            share: 1,
        })
    }

    /// The keys' indexes in a request of `argc` arguments, of which `request` may be only the start.
    #[inline]
    pub(super) fn locate(&self, request: Request, argc: usize) -> StepBy<Range<usize>> {
        self.span(request, argc).step_by(self.step())
    }

    fn span(&self, request: Request, argc: usize) -> Range<usize> {
        let run = self.run(request, argc).unwrap_or_default();
        run.start..run.end.min(argc)
    }

    /// Over one where each key is followed by its own value, as in MSET.
    pub(super) fn step(&self) -> usize {
        match self {
            Self::Range { step, .. } | Self::Counted { step, .. } => *step,
            _ => 1,
        }
    }

    fn run(&self, request: Request, argc: usize) -> Option<Range<usize>> {
        let after = |first, grammar, word| {
            options(request, first, grammar)
                .find(|&at| has_word(request, at, word))
                .map(|at| at + 1)
        };
        let destination = |first, grammar| {
            let stores = |&at: &usize| has_any(request, at, &["STORE", "STOREDIST"]);
            options(request, first, grammar).filter(stores).last().map(|at| at + 1..at + 2)
        };
        match self {
            Self::Range { begin, last, share, .. } => {
                let first = begin.find(request, argc)?;
                let base = if *last < 0 { first + argc.checked_sub(first)? / share } else { first };
                Some(first..base.checked_add_signed(last + 1)?)
            }
            Self::Counted { begin, count, first, step } => {
                let begin = begin.find(request, argc)?;
                let count = usize::try_from(natural(request, begin + count)?).ok()?;
                let first = begin + first;
                Some(first..first.saturating_add(count.saturating_mul(*step)))
            }
            Self::Streams => after(1, XREAD, "STREAMS").map(|at| at..at + (argc - at) / 2),
            Self::SortStore => destination(2, SORT),
            Self::GeoStore(first) => destination(*first, GEORADIUS),
            Self::Migrate => Some(after(6, MIGRATE, "KEYS").map_or(3..4, |at| at..argc)),
            Self::Stralgo => after(2, STRALGO, "KEYS").map(|at| at..at + 2),
        }
    }
}

impl Begin {
    #[inline]
    fn find(&self, request: Request, argc: usize) -> Option<usize> {
        let (word, from) = match self {
            Self::At(index) => return Some(*index),
            Self::After { word, from } => (word, *from),
        };
        let is_word = |&at: &usize| has_word(request, at, word);
        let found = match usize::try_from(from) {
            Ok(from) => (from..request.argc()).find(is_word),
            Err(_) => (1..request.argc().min(argc.checked_add_signed(from)? + 1)).rfind(is_word),
        };
        found.map(|at| at + 1)
    }
}
