//! The replies that a client is owed, in the order of its requests.

use std::collections::VecDeque;

use super::Confirmations;

const KEPT_ENTRIES: usize = 4;

/// What to do with the next replies from the client's link. `T` is what a capture resumes.
#[derive(Debug, PartialEq)]
pub enum Entry<T> {
    /// Pass this many on, as they come.
    Forward(usize),
    /// Drop this many, which CLIENT REPLY switched off.
    Muted(usize),
    /// Drop this many, which answer requests of the proxy's own.
    Ignore(usize),
    /// Hand the next one, whole, to `T`.
    Capture(T),
    /// Pass the next one on. If it may be an error, leave that to `T`.
    Watch(T),
    /// Hand the next one, whole, to `T`, which gives the client a reply in its place.
    Amend(T),
    /// Pass on the frames that answer one subscribe or unsubscribe command.
    Confirm(Confirmations),
    /// The proxy's own answer, waiting for its turn. Nothing comes from the link for it.
    Local(Vec<u8>),
}

impl<T> Entry<T> {
    fn replies(&self) -> usize {
        match self {
            Self::Forward(count) | Self::Muted(count) | Self::Ignore(count) => *count,
            Self::Capture(_)
            | Self::Watch(_)
            | Self::Amend(_)
            | Self::Confirm(_)
            | Self::Local(_) => 1,
        }
    }
}

pub struct Owed<T> {
    entries: VecDeque<Entry<T>>,
    replies: usize,
}

impl<T> Default for Owed<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), replies: 0 }
    }
}

impl<T> Owed<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.replies
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.replies == 0
    }

    /// How many of them answer the client's own requests, apart from one that it is held for.
    pub fn to_client(&self) -> usize {
        let is_own = |entry: &&Entry<T>| !matches!(entry, Entry::Ignore(_) | Entry::Capture(_));
        self.entries.iter().filter(is_own).map(Entry::replies).sum()
    }

    /// A whole pipeline of ordinary requests is one entry.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry<T>) {
        self.replies += entry.replies();
        match (self.entries.back_mut(), &entry) {
            (Some(Entry::Forward(count)), Entry::Forward(more))
            | (Some(Entry::Muted(count)), Entry::Muted(more))
            | (Some(Entry::Ignore(count)), Entry::Ignore(more)) => *count += more,
            _ => self.entries.push_back(entry),
        }
    }

    #[inline]
    pub fn front(&mut self) -> Option<&mut Entry<T>> {
        self.entries.front_mut()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter()
    }

    pub fn pop(&mut self) -> Option<Entry<T>> {
        self.entries.pop_front().inspect(|entry| self.replies -= entry.replies())
    }

    /// Notes that `replies` of the front entry's have come.
    #[inline]
    pub fn settle(&mut self, replies: usize) {
        match self.entries.front_mut() {
            Some(Entry::Forward(count) | Entry::Muted(count) | Entry::Ignore(count))
                if *count > replies =>
            {
                *count -= replies;
                self.replies -= replies;
            }
            _ if replies > 0 => drop(self.pop()),
            _ => {}
        }
    }

    /// The proxy's own answer, if it is next.
    #[inline]
    pub fn pop_local(&mut self) -> Option<Vec<u8>> {
        let Entry::Local(answer) = self.entries.front_mut()? else { return None };
        let answer = std::mem::take(answer);
        self.pop();
        Some(answer)
    }

    /// Gives back the room that a burst took.
    #[inline]
    pub fn shrink(&mut self) {
        if self.entries.capacity() > KEPT_ENTRIES {
            self.entries.shrink_to(KEPT_ENTRIES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_answer_waits_for_the_replies_before_it() {
        let mut owed = Owed::<()>::default();
        owed.push(Entry::Forward(1));
        owed.push(Entry::Forward(2));
        owed.push(Entry::Local(b"-no\r\n".to_vec()));
        owed.push(Entry::Forward(1));
        assert_eq!((owed.len(), owed.front()), (5, Some(&mut Entry::Forward(3))));

        owed.settle(0);
        owed.settle(2);
        assert_eq!(owed.pop_local(), None);
        owed.settle(1);
        assert_eq!(owed.pop_local(), Some(b"-no\r\n".to_vec()));
        owed.settle(1);
        assert!(owed.is_empty());
    }

    #[test]
    fn replies_to_drop_never_merge_with_replies_to_forward() {
        let mut owed = Owed::<()>::default();
        for entry in [Entry::Forward(1), Entry::Muted(1), Entry::Ignore(1), Entry::Forward(1)] {
            owed.push(entry);
        }
        assert_eq!(std::iter::from_fn(|| owed.pop()).count(), 4);
    }
}
