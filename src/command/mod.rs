//! What the proxy knows about each command.

mod builtin;
mod cost;
mod entry;
mod groups;
mod keys;
mod kind;
mod learn;
mod names;
mod options;
mod stored;
mod subjects;
mod success;
mod table;
#[cfg(test)]
mod tests;
mod write;

pub use entry::{Command, CommandId};
pub use groups::Groups;
pub use keys::KeyRun;
pub use kind::{Channels, Kind};
pub use stored::{Change, Collection, Decoder, Probe, Queued, Reading, Scale};
pub use subjects::Subject;
pub use success::Success;
pub use table::Table;
pub use write::{Lifetime, TimeUnit, Write};
