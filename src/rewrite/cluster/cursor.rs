//! One SCAN cursor for all primaries.
//!
//! From the low bits up: its layout, a stamp of the slot map, and the position, which is a primary's
//! place and that primary's own cursor. When the map has changed, keys may have moved behind the
//! cursor, so the scan starts over: SCAN may repeat a key, but must not miss one.

const LAYOUT_BITS: u32 = 2;
/// The bits of the position and of the stamp, which gets all that the position leaves. Some clients
/// keep a cursor in a double, so all but the last fit 53 bits. The last fits a signed integer.
const LAYOUTS: [(u32, u32); 1 << LAYOUT_BITS] = [(19, 32), (27, 24), (37, 14), (45, 16)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    pub place: usize,
    pub inner: u64,
    fingerprint: u64,
    primaries: u64,
}

impl Cursor {
    /// `fingerprint` must be the same on every proxy that sees the same slot map.
    pub fn read(cursor: u64, fingerprint: u64, primaries: usize) -> Self {
        let (_, stamp_bits) = LAYOUTS[cursor as usize % LAYOUTS.len()];
        let (rest, primaries) = (cursor >> LAYOUT_BITS, primaries as u64);
        let is_current = (rest ^ fingerprint).trailing_zeros() >= stamp_bits;
        let position = if is_current { rest >> stamp_bits } else { 0 };
        let (place, inner) = ((position % primaries) as usize, position / primaries);
        Self { place, inner, fingerprint, primaries }
    }

    /// The cursor for the client, after the primary has returned `inner`. `None` if it does not fit.
    pub fn next(self, inner: u64) -> Option<u64> {
        let place = self.place as u64 + u64::from(inner == 0);
        if place == self.primaries {
            return Some(0);
        }
        // Never zero, so only a finished scan has the cursor 0.
        let position = inner.checked_mul(self.primaries)?.checked_add(place)?;
        let layout = LAYOUTS.iter().position(|(bits, _)| position >> bits == 0)?;
        let (_, stamp_bits) = LAYOUTS[layout];
        let stamp = self.fingerprint % (1 << stamp_bits);
        Some((position << stamp_bits | stamp) << LAYOUT_BITS | layout as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(cursor: u64, fingerprint: u64) -> (usize, u64) {
        let cursor = Cursor::read(cursor, fingerprint, 2);
        (cursor.place, cursor.inner)
    }

    #[test]
    fn a_scan_visits_each_primary_and_then_ends() {
        let within_first = Cursor::read(0, 7, 2).next(1 << 43).unwrap();
        assert_eq!(position(within_first, 7), (0, 1 << 43));
        let at_second = Cursor::read(within_first, 7, 2).next(0).unwrap();
        assert_eq!(position(at_second, 7), (1, 0));
        assert_eq!(Cursor::read(at_second, 7, 2).next(0), Some(0));
        assert_eq!(Cursor::read(0, 7, 2).next(1 << 44), None);
    }

    #[test]
    fn a_scan_starts_over_under_any_other_map() {
        let mut random = fastrand::Rng::with_seed(1);
        for inner in (0..100_000).map(|round| 1 << (round % 26)) {
            let (before, after) = (random.u64(..), random.u64(..));
            let cursor = Cursor::read(0, before, 2).next(inner).unwrap();
            assert_eq!((position(cursor, before), position(cursor, after)), ((0, inner), (0, 0)));
        }
    }

    #[test]
    fn a_cursor_survives_the_number_types_of_clients() {
        let cursor = |bits: u32| Cursor::read(0, u64::MAX, 2).next((1 << bits) - 1).unwrap();
        assert!((1..=36).all(|bits| cursor(bits) < 1 << f64::MANTISSA_DIGITS));
        assert!(i64::try_from(cursor(44)).is_ok());
    }
}
