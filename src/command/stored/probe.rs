//! The questions that the proxy puts to Redis about one key, and their answers.

use std::ops::Range;

use crate::command::{Command, Groups};
use crate::resp::{encode, frame};

/// What a key can hold. A string's elements are its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    Hash,
    List,
    Set,
    SortedSet,
    Stream,
    String,
    Array,
    VectorSet,
}

/// Each by the name that TYPE gives it.
const TYPES: [(&[u8], Collection); 7] = [
    (b"hash", Collection::Hash),
    (b"list", Collection::List),
    (b"set", Collection::Set),
    (b"zset", Collection::SortedSet),
    (b"stream", Collection::Stream),
    (b"array", Collection::Array),
    (b"vectorset", Collection::VectorSet),
];

/// A read-only command on one key, whose cost is bounded.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    /// With its subcommand, if it has one.
    pub name: &'static str,
    pub key: &'a [u8],
    /// What follows the key. For XINFO GROUPS, the group to pick from the reply.
    pub args: &'a [&'a [u8]],
}

/// A probe's answer. The default stands for a key that holds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub amount: u64,
    /// The most that can have been added to the key since.
    pub growth: u64,
    /// The last stream entry that the reply names.
    pub(super) last_id: (u64, u64),
}

/// What must be kept of a probe to read its reply.
pub enum Decoder {
    Count,
    Group(Box<[u8]>),
}

impl Collection {
    /// By the name that TYPE gives it.
    pub fn named(name: &[u8]) -> Option<Self> {
        let mut all = TYPES.into_iter().chain([(&b"string"[..], Self::String)]);
        all.find(|(known, _)| *known == name).map(|(_, collection)| collection)
    }

    pub fn length<'a>(self, key: &'a [u8]) -> Probe<'a> {
        let name = match self {
            Self::Hash => "HLEN",
            Self::List => "LLEN",
            Self::Set => "SCARD",
            Self::SortedSet => "ZCARD",
            Self::Stream => "XLEN",
            Self::String => "STRLEN",
            Self::Array => "ARCOUNT",
            Self::VectorSet => "VCARD",
        };
        Probe { name, key, args: &[] }
    }

    /// The command that tells whether it has a member, if adding one twice adds nothing.
    pub(super) fn membership(self) -> Option<&'static str> {
        match self {
            Self::Hash => Some("HEXISTS"),
            Self::Set => Some("SISMEMBER"),
            Self::SortedSet => Some("ZSCORE"),
            _ => None,
        }
    }
}

impl Command {
    /// What its keys hold, unless they may hold several things.
    #[inline]
    pub fn collection(&self) -> Option<Collection> {
        const NAMED: [(Groups, Collection); 9] = [
            (Groups::HASH, Collection::Hash),
            (Groups::LIST, Collection::List),
            (Groups::SET, Collection::Set),
            (Groups::SORTEDSET, Collection::SortedSet),
            (Groups::GEO, Collection::SortedSet),
            (Groups::STREAM, Collection::Stream),
            (Groups::STRING, Collection::String),
            (Groups::BITMAP, Collection::String),
            (Groups::ARRAY, Collection::Array),
        ];
        let types = self.groups - Groups::READ - Groups::WRITE - Groups::BLOCKING;
        NAMED.iter().find(|(group, _)| *group == types).map(|(_, collection)| *collection)
    }
}

impl<'a> Probe<'a> {
    pub(super) const TYPE: &'static str = "TYPE";
    pub(super) const GROUPS: &'static str = "XINFO GROUPS";

    /// Exact for a key with few elements, and for any other the same as long as it is unchanged.
    pub fn memory(key: &'a [u8]) -> Self {
        Self { name: "MEMORY USAGE", key, args: &[b"SAMPLES", b"256"] }
    }

    /// Whether only a command with a [`Change`](super::Change) can make its answer larger.
    #[inline]
    pub fn counts_elements(&self) -> bool {
        matches!(self.name, "HLEN" | "LLEN" | "SCARD" | "ZCARD" | "XLEN")
    }

    /// Whether it asks for a length that commands without a [`Change`](super::Change) add to.
    pub fn misses_writes(&self) -> bool {
        matches!(self.name, "STRLEN" | "ARCOUNT" | "VCARD")
    }

    /// Appends the request, and says where its key is.
    pub fn encode(&self, out: &mut Vec<u8>) -> Range<usize> {
        let args = if self.name == Self::GROUPS { &[] } else { self.args };
        let mut name = self.name.as_bytes();
        let space = name.iter().position(|&byte| byte == b' ');
        encode::header(out, b'*', 2 + usize::from(space.is_some()) + args.len());
        if let Some(space) = space {
            encode::bulk(out, &name[..space]);
            name = &name[space + 1..];
        }
        encode::bulk(out, name);
        encode::bulk(out, self.key);
        let key_end = out.len() - 2;
        args.iter().for_each(|arg| encode::bulk(out, arg));
        key_end - self.key.len()..key_end
    }

    pub fn decoder(&self) -> Decoder {
        match (self.name, self.args) {
            (Self::GROUPS, [group]) => Decoder::Group((*group).into()),
            _ => Decoder::Count,
        }
    }

    /// The answer from a key of `size` elements, all within any range and none named by a request.
    pub fn supposing(&self, size: u64) -> Reading {
        Reading::of(match self.name {
            Self::TYPE => 1,
            "HEXISTS" | "SISMEMBER" | "ZSCORE" => 0,
            _ => size,
        })
    }
}

impl Reading {
    pub fn of(amount: u64) -> Self {
        Self { amount, ..Self::default() }
    }

    pub fn at_most(self) -> u64 {
        self.amount.saturating_add(self.growth)
    }

    /// Of a reading of TYPE.
    pub(super) fn collection(self) -> Option<Collection> {
        Some(TYPES.get(usize::try_from(self.amount).ok()?.checked_sub(1)?)?.1)
    }
}

impl Decoder {
    /// `reply` is not an error.
    pub fn read(&self, reply: &[u8]) -> Reading {
        match self {
            Self::Count => count(reply),
            Self::Group(name) => group(reply, name).unwrap_or_default(),
        }
    }
}

fn count(reply: &[u8]) -> Reading {
    match reply {
        [b':', ..] => Reading::of(natural(reply).unwrap_or(0)),
        [b'+', ..] => {
            let place = TYPES.iter().position(|(name, _)| frame::text(reply) == Some(name));
            Reading::of(place.map_or(0, |place| place as u64 + 1))
        }
        [b'_', ..] | [b'$' | b'*', b'-', ..] => Reading::default(),
        _ => frame::aggregate(reply).map_or(Reading::of(1), |(_, elements)| {
            let (amount, last) = (1..).zip(elements).last().unwrap_or_default();
            let last_id = frame::aggregate(last).and_then(|(_, mut parts)| id(parts.next()?));
            Reading { amount, growth: 0, last_id: last_id.unwrap_or_default() }
        }),
    }
}

/// The last entry that a consumer group was given, and one more than it has pending.
fn group(reply: &[u8], name: &[u8]) -> Option<Reading> {
    let is_wanted = |group: &&[u8]| field(group, b"name").and_then(frame::text) == Some(name);
    let group = frame::aggregate(reply)?.1.find(is_wanted)?;
    let last_id = id(field(group, b"last-delivered-id")?)?;
    Some(Reading { amount: natural(field(group, b"pending")?)? + 1, growth: 0, last_id })
}

fn field<'a>(map: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let (_, mut parts) = frame::aggregate(map)?;
    let mut pairs = std::iter::from_fn(|| parts.next().zip(parts.next()));
    pairs.find(|(key, _)| frame::text(key) == Some(name)).map(|(_, value)| value)
}

fn natural(frame: &[u8]) -> Option<u64> {
    frame::integer(frame)?.try_into().ok()
}

fn id(frame: &[u8]) -> Option<(u64, u64)> {
    let (time, sequence) = str::from_utf8(frame::text(frame)?).ok()?.split_once('-')?;
    Some((time.parse().ok()?, sequence.parse().ok()?))
}
