//! The commands that take more than passing on, whatever the rules say.

pub(super) mod client_ids;
pub(super) mod connection_state;
pub(super) mod roster;
pub(super) mod scripts;
pub(super) mod transaction;
pub(super) mod wait;
