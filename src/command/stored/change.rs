//! What a write does to the size of its keys.

use super::scale::gather;
use super::touch::Extent;
use super::{Collection, Probe, Scale, streams};
use crate::command::Command;
use crate::command::options::has_word;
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
            Change::Store | Change::Restore => Some(1),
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

    /// The size that a request which adds leaves its key with. Zero if it does not enlarge it.
    pub fn grown(&self, request: Request, scale: &mut Scale) -> Option<u64> {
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

    /// The size that a request which adds has left its key with, now that it has run.
    pub fn size_after(&self, request: Request, scale: &mut Scale) -> Option<u64> {
        let key = self.enlarged_key(request).and_then(|at| request.arg(at));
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
