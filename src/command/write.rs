//! The commands that store something or change a key's TTL, and how each does it.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::Command;
use super::entry::Traits;
use super::options::{Grammar, has_word, options};
use crate::resp::{Request, parse_integer};

pub(super) const SET: Grammar = &[
    ("EX", 1),
    ("PX", 1),
    ("EXAT", 1),
    ("PXAT", 1),
    ("IFEQ", 1),
    ("IFNE", 1),
    ("IFDEQ", 1),
    ("IFDNE", 1),
];
const TIME_OPTIONS: [(&str, TimeUnit); 4] =
    [("EX", SECONDS), ("PX", MILLIS), ("EXAT", AT_SECONDS), ("PXAT", AT_MILLIS)];

const SECONDS: TimeUnit = TimeUnit { millis: 1000, is_absolute: false };
const MILLIS: TimeUnit = TimeUnit { millis: 1, is_absolute: false };
const AT_SECONDS: TimeUnit = TimeUnit { millis: 1000, is_absolute: true };
const AT_MILLIS: TimeUnit = TimeUnit { millis: 1, is_absolute: true };

/// As `writes=` in the table names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Changes its first key in place, and may create it.
    Edit,
    /// The same, with what other keys hold.
    Merge,
    /// Takes an element from its first key, and adds it to its second.
    Move,
    Set,
    SetEx(TimeUnit),
    /// Gives each key a new value, and no TTL.
    Overwrite,
    /// MSETEX and INCREX, whose TTL options start here or after the keys.
    SetWithOptions,
    Restore,
    /// Replaces the key with this place among its keys by a result.
    Store(usize),
    Rename,
    /// Takes its key to another database.
    Relocate,
    Copy,
    Expire(TimeUnit),
    GetEx,
    Persist,
}

/// How an argument gives a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeUnit {
    millis: i64,
    is_absolute: bool,
}

/// What a request does to the TTL of the keys that it writes.
pub enum Lifetime {
    /// These arguments give it. Redis takes the last.
    Given(SmallVec<[(usize, TimeUnit); 1]>),
    /// There is none, but one could stand in place of these arguments: after a word, or alone.
    Omitted { place: Range<usize>, word: Option<&'static str>, unit: TimeUnit },
    /// There is none, and the command cannot take one.
    Cleared,
    /// A key that exists keeps its own.
    Kept,
    /// It is that of the key at this argument.
    Copied(usize),
    /// Options that cannot be rewritten give it.
    Fixed,
}

impl Command {
    /// `None` if it neither stores anything nor changes a key's TTL.
    #[inline]
    pub fn write(&self) -> Option<Write> {
        self.write
    }

    /// The index of the first key that it stores something in, or else of its first key.
    pub fn main_key(&self, request: Request) -> Option<usize> {
        let place = usize::from(self.write.is_some_and(|write| !write.writes(0)));
        self.keys(request).take(place + 1).last()
    }

    /// Whether it can make a key larger.
    pub fn may_grow(&self) -> bool {
        self.write().is_some_and(Write::may_grow)
    }

    /// Whether a write that Redis accepts always takes effect.
    pub fn cannot_fail(&self, request: Request) -> bool {
        self.name() == "persist" || self.name() == "mset" && request.argc() % 2 == 1
    }

    /// Whether Redis runs it at `maxmemory`. Up to 7.0 it then queues nothing in a transaction.
    pub fn runs_when_full(&self) -> bool {
        self.traits.contains(Traits::FRUGAL)
    }
}

impl Write {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "edit" => Self::Edit,
            "merge" => Self::Merge,
            "move" => Self::Move,
            "set" => Self::Set,
            "setex" => Self::SetEx(SECONDS),
            "psetex" => Self::SetEx(MILLIS),
            "overwrite" => Self::Overwrite,
            "with-options" => Self::SetWithOptions,
            "restore" => Self::Restore,
            "store" => Self::Store(0),
            "store-aside" => Self::Store(1),
            "rename" => Self::Rename,
            "relocate" => Self::Relocate,
            "copy" => Self::Copy,
            "expire" => Self::Expire(SECONDS),
            "pexpire" => Self::Expire(MILLIS),
            "expireat" => Self::Expire(AT_SECONDS),
            "pexpireat" => Self::Expire(AT_MILLIS),
            "getex" => Self::GetEx,
            "persist" => Self::Persist,
            _ => return None,
        })
    }

    pub fn may_grow(self) -> bool {
        !matches!(self, Self::Expire(_) | Self::GetEx | Self::Persist)
    }

    /// Whether it writes the key that has this place among its keys.
    pub fn writes(self, place: usize) -> bool {
        match self {
            Self::Overwrite | Self::SetWithOptions => true,
            Self::Store(destination) => place == destination,
            Self::Move | Self::Rename | Self::Copy => place == 1,
            _ => place == 0,
        }
    }

    /// `None` if it leaves the TTL of every key in this database as it is.
    pub fn lifetime(self, command: &Command, request: Request) -> Option<Lifetime> {
        let argc = request.argc();
        let find =
            |first, word| options(request, first, SET).find(|&at| has_word(request, at, word));
        let given = |first| {
            let time = |at| TIME_OPTIONS.iter().find(|(word, _)| has_word(request, at, word));
            let times = options(request, first, SET).filter_map(|at| Some((at + 1, time(at)?.1)));
            Some(times.collect::<SmallVec<_>>()).filter(|it| !it.is_empty()).map(Lifetime::Given)
        };
        let omitted = |place| Lifetime::Omitted { place, word: Some("PX"), unit: MILLIS };
        Some(match self {
            Self::Edit if command.only_gets_fields(request) => return None,
            Self::Edit | Self::Merge | Self::Move => Lifetime::Kept,
            Self::Set => given(3).unwrap_or_else(|| match find(3, "KEEPTTL") {
                Some(_) => Lifetime::Kept,
                None => omitted(3..3),
            }),
            Self::SetEx(unit) | Self::Expire(unit) => Lifetime::Given(smallvec![(2, unit)]),
            Self::Overwrite | Self::Store(_) | Self::Persist => Lifetime::Cleared,
            Self::SetWithOptions => {
                let is_increx = command.name() == "increx";
                let first = command.keys(request).last()? + if is_increx { 1 } else { 2 };
                let keeps = match is_increx {
                    true => find(first, "PERSIST").is_none(),
                    false => find(first, "KEEPTTL").is_some(),
                };
                match given(first) {
                    Some(_) => Lifetime::Fixed,
                    None if keeps => Lifetime::Kept,
                    None => Lifetime::Cleared,
                }
            }
            Self::Restore => {
                let unit = if find(4, "ABSTTL").is_some() { AT_MILLIS } else { MILLIS };
                match request.arg(2)? {
                    b"0" => Lifetime::Omitted { place: 2..3, word: None, unit },
                    _ => Lifetime::Given(smallvec![(2, unit)]),
                }
            }
            Self::Relocate => return None,
            Self::Copy if find(3, "DB").is_some() => return None,
            Self::Rename | Self::Copy => Lifetime::Copied(1),
            Self::GetEx if argc == 3 && has_word(request, 2, "PERSIST") => omitted(2..3),
            Self::GetEx => return given(2),
        })
    }
}

impl TimeUnit {
    /// The milliseconds from `now` until the time that `arg` gives. `None` if Redis rejects it.
    pub fn read(self, arg: &[u8], now: i64) -> Option<i64> {
        let millis = parse_integer(arg)?.checked_mul(self.millis)?;
        if self.is_absolute {
            millis.checked_sub(now)
        } else {
            millis.checked_add(now).and(Some(millis))
        }
    }

    /// The argument for the latest time that is at most `millis` from `now`.
    pub fn write(self, millis: i64, now: i64) -> String {
        ((millis + if self.is_absolute { now } else { 0 }) / self.millis).to_string()
    }
}
