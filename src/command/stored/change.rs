//! What a write does to the size of its keys.

use super::scale::gather;
use super::touch::{ANY, Extent};
use super::{Collection, Probe, Scale, Touch, area, streams};
use crate::command::Command;
use crate::command::options::{SORT, has_word, last_operand, natural, options};
use crate::resp::Request;

/// As `changes=` in the table names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Adds the elements that it lists, or else one, to its last key.
    Add,
    /// Takes the elements that it lists or asks for, or else one.
    Take,
    /// Removes all that it touches.
    Remove,
    Delete,
    /// Gives the second key what the first has.
    Copy,
    Rename,
    /// Takes its key to another database.
    Move,
    /// Puts a result in its first key.
    Store,
    /// Puts a result in its second key, if it has one.
    StoreAside,
    /// Gives its key contents from elsewhere.
    Restore,
    /// May do anything to any key.
    Anything,
}

impl Change {
    pub(in crate::command) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "add" => Self::Add,
            "take" => Self::Take,
            "remove" => Self::Remove,
            "delete" => Self::Delete,
            "copy" => Self::Copy,
            "rename" => Self::Rename,
            "move" => Self::Move,
            "store" => Self::Store,
            "store-aside" => Self::StoreAside,
            "restore" => Self::Restore,
            "anything" => Self::Anything,
            _ => return None,
        })
    }

    #[inline]
    pub fn may_enlarge(self) -> bool {
        !matches!(self, Self::Take | Self::Remove | Self::Delete)
    }

    /// Whether the same contents only come to be somewhere else.
    pub fn relocates(self) -> bool {
        matches!(self, Self::Rename | Self::Move)
    }
}

impl Command {
    #[inline]
    pub fn change(&self) -> Option<Change> {
        self.change
    }

    /// The index of the key that the request may enlarge.
    #[inline]
    pub fn enlarged_key(&self, request: Request) -> Option<usize> {
        match self.change? {
            Change::Add if self.key_specs.len() == 1 => Some(1),
            Change::Store | Change::Restore | Change::Move => self.keys(request).next(),
            Change::Add | Change::Copy | Change::Rename => Some(2),
            Change::StoreAside => self.keys(request).nth(1),
            Change::Take | Change::Remove | Change::Delete | Change::Anything => None,
        }
    }

    /// The most elements that a request which adds can add.
    #[inline]
    pub fn added(&self, request: Request) -> u64 {
        match self.collection() {
            Some(Collection::String) => request.arg(2).map_or(0, |value| value.len() as u64),
            Some(Collection::Stream) => 1,
            _ => self.element_list(request).map_or(1, |list| list.len() as u64),
        }
    }

    /// The database that MOVE or COPY names for what it writes.
    pub fn destination_db(&self, request: Request) -> Option<u32> {
        let at = match self.change? {
            Change::Move => 2,
            Change::Copy => last_operand(request, 3, &[("DB", 1)], "DB")?,
            _ => return None,
        };
        natural(request, at)?.try_into().ok()
    }

    pub fn may_cross_databases(&self) -> bool {
        matches!(self.change, Some(Change::Move | Change::Copy))
    }

    /// Whether [`grown`](Self::grown) can tell anything.
    pub fn has_measured_growth(&self) -> bool {
        match self.change {
            Some(Change::Store) => self.collection() != Some(Collection::String),
            Some(
                Change::Add | Change::StoreAside | Change::Copy | Change::Rename | Change::Move,
            ) => true,
            _ => false,
        }
    }

    /// The size that a request leaves its key with, or the most that a result which it stores can
    /// have. Zero if it enlarges no key.
    pub fn grown(&self, request: Request, scale: &mut Scale) -> Option<u64> {
        match self.change {
            Some(Change::Add) => self.size_with_additions(request, scale),
            _ if self.enlarged_key(request).is_none() => Some(0),
            Some(Change::Store | Change::StoreAside) => self.largest_result(request, scale),
            _ => scale.size(request.arg(1).unwrap_or_default(), None),
        }
    }

    /// To find out which members its sources share would cost as much as the command.
    fn largest_result(&self, request: Request, scale: &mut Scale) -> Option<u64> {
        let touched = self.touched(request, scale)?;
        Some(match (self.touch, self.sources(request).next()) {
            (Some(Touch::Area(first)), Some(key)) => {
                touched.min(area::most_found(request, key + first))
            }
            _ if self.name() == "sort" => {
                let limit = last_operand(request, 2, SORT, "LIMIT");
                let most = limit.and_then(|at| natural(request, at + 1)).unwrap_or(ANY);
                let gets = options(request, 2, SORT).filter(|&at| has_word(request, at, "GET"));
                touched.min(most).saturating_mul(gets.count().max(1) as u64)
            }
            _ => touched,
        })
    }

    fn size_with_additions(&self, request: Request, scale: &mut Scale) -> Option<u64> {
        let arg = |at| request.arg(at).unwrap_or_default();
        let (Some(at), Some(collection)) = (self.enlarged_key(request), self.collection()) else {
            return Some(0);
        };
        let (key, added) = (arg(at), self.added(request));
        let trim = if collection == Collection::Stream { streams::trim(request) } else { None };
        let is_capped = matches!(trim, Some((Extent::Surplus(kept), _)) if kept <= scale.limit);
        let only_updates = collection == Collection::SortedSet
            && self.element_list(request).is_some_and(|mut list| {
                (2..list.next().unwrap_or(0)).any(|at| has_word(request, at, "XX"))
            });
        if is_capped || only_updates || added == 0 || (at == 2 && key == arg(1)) {
            return Some(0);
        }

        let size = scale.size(key, Some(collection))?;
        if size.saturating_add(added) <= scale.limit {
            return Some(size.saturating_add(added));
        }
        let key = scale.origin(key);
        let new = match (collection.membership(), trim) {
            // An empty key has none of them, and one that they outnumber has too few to matter.
            (Some(name), _) if size > 0 && added <= size.max(scale.limit) => {
                let is_new = |member| {
                    let found = (scale.read)(Probe { name, key, args: &[arg(member)] })?;
                    Some(u64::from(found.amount == 0))
                };
                gather(self.members(request, at).map(is_new), u64::saturating_add)?
            }
            (_, Some((Extent::Surplus(kept), _))) => u64::from(size < kept),
            (_, Some((Extent::Entries(from, to), _))) => {
                let args = [from, to, b"COUNT", b"1"];
                u64::from((scale.read)(Probe { name: "XRANGE", key, args: &args })?.amount == 0)
            }
            _ => added,
        };
        Some(if new == 0 { 0 } else { size.saturating_add(new) })
    }

    /// The size that a request has left its key with, now that it has run.
    pub fn size_after(&self, request: Request, scale: &mut Scale) -> Option<u64> {
        let key = self.enlarged_key(request).and_then(|at| request.arg(at));
        let key = key.filter(|_| self.destination_db(request).is_none());
        key.map_or(Some(0), |key| scale.size(key, self.collection()))
    }

    /// The index of each field or member that a request adds to the key at `key`.
    fn members(&self, request: Request, key: usize) -> impl Iterator<Item = usize> {
        // In a sorted set, the member comes after its score or place.
        let is_last = self.collection() == Some(Collection::SortedSet);
        let offset = if is_last { self.element_width() - 1 } else { 0 };
        let lone = if is_last { key + 2 } else { key + 1 };
        let list = self.element_list(request);
        let lone = list.is_none().then_some(lone);
        list.into_iter().flatten().map(move |at| at + offset).chain(lone)
    }
}
