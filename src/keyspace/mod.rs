//! What is known about keys.

mod forecast;
mod pattern;
mod sample;

pub use forecast::Forecast;
pub use pattern::{MAX_PATTERN_LEN, pattern, write_pattern};
pub use sample::Sample;
