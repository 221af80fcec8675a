//! What the proxy knows about each command.

mod kind;

pub use kind::{Channels, Kind};
