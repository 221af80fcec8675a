//! Making many nodes look like one server.

mod cursor;
pub mod disguise;
mod merge;
mod redirect;
mod scatter;

pub use cursor::Cursor;
pub use merge::Merge;
pub use redirect::Redirect;
pub use redis_protocol::redis_keyslot as slot_of;
pub use scatter::{Reach, Slots, scatter};

pub const SLOTS: u16 = 16_384;
