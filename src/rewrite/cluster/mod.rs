//! Making many nodes look like one server.

mod cursor;
pub mod disguise;
mod merge;
mod redirect;
mod scatter;

use crc::{CRC_16_XMODEM, Crc, Table};
pub use cursor::Cursor;
pub use merge::Merge;
pub use redirect::Redirect;
pub use scatter::{Reach, Slots, scatter};

pub const SLOTS: u16 = 16_384;

/// Sixteen bytes at a step. The byte-wise loop was the router's largest cost.
static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// A key's slot. If it has a tag, a non-empty `{...}`, only that counts.
#[inline]
pub fn slot_of(key: &[u8]) -> u16 {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        memchr::memchr(b'}', rest).filter(|&len| len > 0).map(|len| &rest[..len])
    });
    CRC16.checksum(tag.unwrap_or(key)) % SLOTS
}

#[cfg(test)]
mod tests {
    #[test]
    fn slots_agree_with_a_second_implementation() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in (0..10_000).map(|round| round % 40) {
            let key: Vec<_> = (0..len).map(|_| b"abcdefg{}\xff"[random.usize(..10)]).collect();
            assert_eq!(super::slot_of(&key), redis_protocol::redis_keyslot(&key), "{key:?}");
        }
    }
}
