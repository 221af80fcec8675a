//! Which nodes a request concerns.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::{Merge, SLOTS, slot_of};
use crate::command::Command;
use crate::resp::{Request, encode, parse_integer};

/// Room for the header that counts a request's arguments.
const COUNT_LEN: usize = 16;

/// The slots of a request's keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slots {
    None,
    /// With `several_keys`, a slot that is moving can have some of them on either node.
    One {
        slot: u16,
        several_keys: bool,
    },
    Many,
}

impl Slots {
    #[inline]
    pub fn of(command: &Command, request: Request<'_>) -> Self {
        let slots = command.keys(request).filter_map(|place| request.arg(place)).map(slot_of);
        slots.fold(Self::None, |slots, slot| slots.and(Self::One { slot, several_keys: false }))
    }

    /// The slots of two requests together.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, slots) | (slots, Self::None) => slots,
            (Self::One { slot, .. }, Self::One { slot: same, .. }) if slot == same => {
                Self::One { slot, several_keys: true }
            }
            _ => Self::Many,
        }
    }
}

/// Where a request without keys goes.
#[derive(Debug, PartialEq)]
pub enum Reach {
    AnyNode,
    /// To any node, with a reply that must be changed.
    Disguised(Merge),
    Slot(u16),
    AllPrimaries(Merge),
    Scan,
}

impl Reach {
    pub fn of(command: &Command, request: Request<'_>) -> Self {
        match command.name() {
            "spublish" => Self::Slot(slot_of(request.arg(1).unwrap_or_default())),
            "cluster|countkeysinslot" | "cluster|getkeysinslot" => {
                let slot = request
                    .arg(2)
                    .and_then(parse_integer)
                    .and_then(|slot| u16::try_from(slot).ok());
                slot.filter(|&slot| slot < SLOTS).map_or(Self::AnyNode, Self::Slot)
            }
            "scan" => Self::Scan,
            "info" => Self::Disguised(Merge::Info),
            "role" => Self::Disguised(Merge::Role),
            "dbsize" | "pubsub|numpat" | "pubsub|numsub" | "pubsub|shardnumsub" => {
                Self::AllPrimaries(Merge::Sum)
            }
            "script|exists" | "lastsave" => Self::AllPrimaries(Merge::Min),
            "keys" | "pubsub|channels" | "pubsub|shardchannels" => Self::AllPrimaries(Merge::Union),
            "randomkey" => Self::AllPrimaries(Merge::Any),
            "script|kill" | "function|kill" => Self::AllPrimaries(Merge::AnySuccess),
            "flushall" | "flushdb" | "script|load" | "script|flush" | "function|load"
            | "function|delete" | "function|flush" | "function|restore" | "config|set"
            | "config|resetstat" | "config|rewrite" | "acl|setuser" | "acl|deluser"
            | "acl|save" | "acl|load" | "slowlog|reset" | "memory|purge" | "save" | "bgsave"
            | "bgrewriteaof" | "client|pause" | "client|unpause" => {
                Self::AllPrimaries(Merge::First)
            }
            _ => Self::AnyNode,
        }
    }
}

/// An encoded request, and the slot of its keys.
type Piece = (Slots, Vec<u8>);

/// Splits a request into one for each slot. `None` if it must be atomic.
pub fn scatter(command: &Command, request: Request<'_>) -> Option<(Vec<Piece>, Merge)> {
    let (width, mut merge) = match command.name() {
        "mget" => (1, Merge::Values(Vec::new())),
        "mset" if request.argc() % 2 == 1 => (2, Merge::First),
        "del" | "unlink" | "exists" | "touch" => (1, Merge::Sum),
        _ => return None,
    };
    let keys = request.argc() / width;
    let mut by_slot = IndexMap::<u16, SmallVec<[usize; 2]>, _>::with_capacity_and_hasher(
        keys.min(SLOTS.into()),
        RandomState::default(),
    );
    for place in (1..request.argc()).step_by(width) {
        let entry = by_slot.entry(slot_of(request.arg(place)?));
        if let Merge::Values(sources) = &mut merge {
            sources.push(entry.index());
        }
        entry.or_default().push(place);
    }
    let pieces = by_slot.into_iter().map(|(slot, places)| {
        let runs = || places.iter().map(|&place| request.encoded(place..place + width));
        let name = request.encoded(0..1);
        let mut piece =
            Vec::with_capacity(COUNT_LEN + name.len() + runs().map(<[u8]>::len).sum::<usize>());
        encode::header(&mut piece, b'*', 1 + places.len() * width);
        piece.extend_from_slice(name);
        runs().for_each(|run| piece.extend_from_slice(run));
        (Slots::One { slot, several_keys: places.len() > 1 }, piece)
    });
    Some((pieces.collect(), merge))
}
