//! The logic of commands that become several: what to send next, and what to answer in the end.

pub mod cluster;
mod expiry;
mod keys;
mod pace;
mod pages;

pub use expiry::{Dialect, first_element, hide_elements};
pub use keys::{KeySet, KeysBudget, OverBudget};
pub use pace::Pace;
pub use pages::Pages;

/// How much of a client's key an absent key starts with.
const SHARED_PREFIX_LEN: usize = 256;

/// A key that does not exist, but starts like `key`, to fall under the same patterns of an ACL.
pub fn absent_key(key: &[u8]) -> Vec<u8> {
    let suffix = format!(":redfence-probe-{:032x}", fastrand::u128(..));
    [&key[..key.len().min(SHARED_PREFIX_LEN)], suffix.as_bytes()].concat()
}
