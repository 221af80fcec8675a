//! The logic of commands that become several: what to send next, and what to answer in the end.

pub mod cluster;
mod keys;
mod pace;

pub use keys::{KeySet, KeysBudget, OverBudget};
pub use pace::Pace;
