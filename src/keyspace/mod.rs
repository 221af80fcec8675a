//! What is known about keys.

pub mod cache;
mod census;
mod countdown;
mod forecast;
mod growth;
mod journal;
mod pattern;
mod printable;
mod sample;
mod sizes;
mod top;
mod traffic;

pub use census::{Census, Found, Group, Sum};
pub use forecast::Forecast;
pub use growth::{Growth, KeyId, Mark, REPLACED, Underway};
pub use journal::Journal;
pub use pattern::{MAX_PATTERN_LEN, pattern, write_pattern};
pub use printable::{kept, printable};
pub use sample::Sample;
pub use sizes::{LargeReplies, LargeReply, Size, Sizes, TRUSTED_FOR};
pub use top::{Row, Rows};
pub use traffic::{CALL_BYTES, Rankings, Traffic};
