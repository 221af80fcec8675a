//! Clients that are too many, too slow or misbehave: what they may cost, and naming them.

pub(super) mod backlog;
pub(super) mod findings;
pub(super) mod seat;
pub(super) mod slow;
pub(super) mod stall;
pub(super) mod sweep;
