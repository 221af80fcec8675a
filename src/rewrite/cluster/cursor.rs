//! One SCAN cursor for all primaries.
//!
//! From the low bits up: a stamp of the slot map, the primary's place, and that primary's own
//! cursor. When the map has changed, keys may have moved behind the cursor, so the scan starts
//! over: SCAN may repeat a key, but must not miss one.

const STAMP_BITS: u32 = 8;
const PLACE_BITS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    pub place: usize,
    pub inner: u64,
    stamp: u64,
    primaries: usize,
}

impl Cursor {
    /// `fingerprint` must be the same on every proxy that sees the same slot map.
    pub fn read(cursor: u64, fingerprint: u16, primaries: usize) -> Self {
        // Never zero, so that only a finished scan has the cursor 0.
        let stamp = u64::from(fingerprint) % ((1 << STAMP_BITS) - 1) + 1;
        let place = (cursor >> STAMP_BITS) as usize % (1 << PLACE_BITS);
        let is_current = cursor % (1 << STAMP_BITS) == stamp && place < primaries;
        let (place, inner) =
            if is_current { (place, cursor >> (STAMP_BITS + PLACE_BITS)) } else { (0, 0) };
        Self { place, inner, stamp, primaries }
    }

    /// The cursor for the client, after the primary has returned `inner`. `None` if it does not fit.
    pub fn next(self, inner: u64) -> Option<u64> {
        let place = self.place + usize::from(inner == 0);
        if place == self.primaries {
            return Some(0);
        }
        let high = inner
            .checked_mul(1 << (STAMP_BITS + PLACE_BITS))
            .filter(|_| place < 1 << PLACE_BITS)?;
        Some(high | (place as u64) << STAMP_BITS | self.stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(cursor: u64, fingerprint: u16) -> (usize, u64) {
        let cursor = Cursor::read(cursor, fingerprint, 2);
        (cursor.place, cursor.inner)
    }

    #[test]
    fn a_scan_visits_each_primary_and_then_ends() {
        let within_first = Cursor::read(0, 7, 2).next(1 << 45).unwrap();
        assert_eq!(position(within_first, 7), (0, 1 << 45));
        let at_second = Cursor::read(within_first, 7, 2).next(0).unwrap();
        assert_eq!(position(at_second, 7), (1, 0));
        assert_eq!(Cursor::read(at_second, 7, 2).next(0), Some(0));
        assert_eq!(position(at_second, 8), (0, 0), "the slots moved");
        assert_eq!(Cursor::read(0, 7, 2).next(1 << 46), None);
    }
}
