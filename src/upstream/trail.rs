//! Where a client's writes to one server went, so that a WAIT can be asked there.

use std::cell::Cell;
use std::rc::Rc;

use super::LinkKey;

/// Held by each client whose last write went over a link. It outlives the link.
#[derive(Default)]
pub struct Trail {
    pub link: LinkKey,
    /// The link failed, so the server may no longer have those writes.
    pub lost: Cell<bool>,
}

#[derive(Default)]
pub struct Written {
    pub last: Option<Rc<Trail>>,
    pub doubt: Doubt,
}

/// What a WAIT on the link of the last write might miss.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Doubt {
    #[default]
    None,
    /// Only WAITAOF might, since a message that marked the stream is not in the AOF.
    Published,
    /// Earlier writes went over another link.
    Split,
}

impl Written {
    /// Notes a write over the link that has `trail`. A loss is remembered until a WAIT has heard of it.
    #[inline]
    pub fn note(&mut self, trail: &Rc<Trail>) {
        let has_moved = |last: &Rc<Trail>| !Rc::ptr_eq(last, trail) && !last.lost.get();
        if self.last.as_ref().is_none_or(has_moved) && self.last.replace(trail.clone()).is_some() {
            self.doubt = Doubt::Split;
        }
    }

    /// Notes a write that went over no link of this worker's.
    pub fn note_elsewhere(&mut self) {
        if self.last.as_ref().is_none_or(|last| !last.lost.get()) {
            self.last = Some(Rc::default());
        }
    }
}
