//! What a request costs given what its keys hold, and what it does to their size.
//!
//! Nothing here asks Redis. A measurement names the [`Probe`]s that it needs to a [`Scale`], and
//! comes to nothing until the scale has a reading for each. Some readings lead to further probes.

mod area;
mod change;
mod probe;
mod queued;
mod scale;
mod streams;
mod strings;
#[cfg(test)]
mod tests;
mod touch;

pub use change::Change;
pub use probe::{Collection, Decoder, Probe, Reading};
pub use queued::Queued;
pub use scale::Scale;
pub(super) use strings::compared;
pub(super) use touch::Touch;
