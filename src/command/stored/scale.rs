//! How large a key will be when a request runs.

use super::queued::{Fate, Step};
use super::touch::Extent;
use super::{Collection, Probe, Queued, Reading};

pub struct Scale<'a> {
    /// `None` if Redis has yet to be asked.
    pub read: &'a mut dyn FnMut(Probe<'_>) -> Option<Reading>,
    /// What the client's open transaction does first.
    pub queued: Option<&'a Queued>,
    /// An amount that only a costly probe can tell is found out only if it may be over this.
    pub limit: u64,
}

impl<'a> Scale<'a> {
    /// How many elements `key` holds. Without `collection`, that is whatever it turns out to be.
    #[inline]
    pub(super) fn size(&mut self, key: &[u8], collection: Option<Collection>) -> Option<u64> {
        let Some(fate) = self.fate(key) else { return self.stored_size(key, collection) };
        let Some(origin) = fate.origin.as_deref() else {
            return self.after_steps(fate, 0);
        };
        let stored = self.stored_size(origin, collection)?;
        self.after_steps(fate, stored)
    }

    /// The answer to a probe that counts a part of a key.
    pub(super) fn part(&mut self, probe: Probe<'_>, collection: Collection) -> Option<u64> {
        let Some(fate) = self.fate(probe.key) else { return self.ask(probe) };
        let size = self.size(probe.key, Some(collection));
        let part = match fate.origin.as_deref() {
            Some(key) => self.ask(Probe { key, ..probe }),
            None => size,
        };
        Some(part?.min(size?))
    }

    /// The key that now has what `key` will start from.
    pub(super) fn origin<'k>(&self, key: &'k [u8]) -> &'k [u8]
    where
        'a: 'k,
    {
        self.fate(key).and_then(|fate| fate.origin.as_deref()).unwrap_or(key)
    }

    #[inline]
    pub(super) fn ask(&mut self, probe: Probe<'_>) -> Option<u64> {
        (self.read)(probe).map(Reading::at_most)
    }

    #[inline]
    fn fate(&self, key: &[u8]) -> Option<&'a Fate> {
        self.queued?.fate(key)
    }

    #[inline]
    fn stored_size(&mut self, key: &[u8], collection: Option<Collection>) -> Option<u64> {
        if let Some(collection) = collection {
            return self.ask(collection.length(key));
        }
        let kind = (self.read)(Probe { name: Probe::TYPE, key, args: &[] })?;
        kind.collection().map_or(Some(kind.growth), |it| self.ask(it.length(key)))
    }

    fn after_steps(&mut self, fate: &Fate, stored: u64) -> Option<u64> {
        fate.steps.iter().try_fold(stored, |size, step| match step {
            Step::Add(count) => Some(size.saturating_add(*count)),
            Step::Take(count) => Some(size.saturating_sub(*count)),
            Step::Remove(touch, request) => {
                let (request, origin) = (request.as_request(), fate.origin.as_deref());
                let removed = match (touch.extent(request, 1).0, origin) {
                    (Extent::Between(name, bounds), Some(key)) => {
                        (self.read)(Probe { name, key, args: &bounds })?.amount
                    }
                    (Extent::Entries(from, to), Some(key)) => {
                        self.count_entries(key, from, to, size.min(self.limit))?
                    }
                    (extent, _) => extent.of(size),
                };
                Some(size.saturating_sub(removed))
            }
        })
    }
}

/// Folds amounts that are all needed, so that one which is missing does not hide the others.
pub(super) fn gather(
    amounts: impl Iterator<Item = Option<u64>>,
    fold: impl Fn(u64, u64) -> u64,
) -> Option<u64> {
    amounts.reduce(|all, next| Some(fold(all?, next?))).unwrap_or(Some(0))
}
