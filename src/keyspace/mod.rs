//! What is known about keys.

mod pattern;

pub use pattern::{MAX_PATTERN_LEN, pattern, write_pattern};
