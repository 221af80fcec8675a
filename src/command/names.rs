//! From a name in any case to its command, in a few instructions.

use super::CommandId;

/// The longest name that a [`Folded`] holds whole.
pub(super) const EXACT_LEN: usize = 16;

/// A name's ends in lower case, its length, and whose subcommand it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Folded {
    head: u64,
    tail: u64,
    len: u32,
    container: u32,
}

impl Folded {
    #[inline]
    pub(super) fn new(container: Option<CommandId>, name: &[u8]) -> Self {
        let (head, tail) = if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk())
        {
            (u64::from_le_bytes(*head), lower_case(u64::from_le_bytes(*tail)))
        } else if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
            (u64::from(u32::from_le_bytes(*head)) | u64::from(u32::from_le_bytes(*tail)) << 32, 0)
        } else if let [a, b, c] = *name {
            (u32::from_le_bytes([a, b, c, 0]).into(), 0)
        } else {
            (name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0)
        };
        let container = container.map_or(u32::MAX, |id| id.0.into());
        Self { head: lower_case(head), tail, len: name.len() as u32, container }
    }

    #[inline]
    fn hash(self) -> usize {
        let mixed = self.head ^ self.tail.rotate_left(29) ^ u64::from(self.container);
        (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize
    }
}

/// Lowers the ASCII capitals among eight bytes at once, and leaves every other byte alone.
#[inline]
fn lower_case(word: u64) -> u64 {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let seven_bits = word & (0x7F * EACH);
    let from_a = seven_bits + (0x80 - u64::from(b'A')) * EACH;
    let past_z = seven_bits + (0x7F - u64::from(b'Z')) * EACH;
    word | (from_a & !past_z & !word & (0x80 * EACH)) >> 2
}

/// An open-addressed table, at most a quarter full so that most look-ups take one probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Names {
    slots: Box<[Option<(Folded, CommandId)>]>,
}

impl Names {
    pub(super) fn with_capacity(names: usize) -> Self {
        Self { slots: vec![None; (names * 4).next_power_of_two()].into() }
    }

    pub(super) fn insert(&mut self, name: Folded, id: CommandId) {
        let mask = self.slots.len() - 1;
        let mut at = name.hash();
        while self.slots[at & mask].is_some() {
            at += 1;
        }
        self.slots[at & mask] = Some((name, id));
    }

    /// The first entry under `name` that `confirm` accepts.
    #[inline]
    pub(super) fn find(
        &self,
        name: Folded,
        confirm: impl Fn(CommandId) -> bool,
    ) -> Option<CommandId> {
        let mask = self.slots.len() - 1;
        let mut at = name.hash();
        loop {
            match self.slots[at & mask]? {
                (found, id) if found == name && confirm(id) => return Some(id),
                _ => at += 1,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_capitals_are_lowered() {
        for byte in 0..=u8::MAX {
            let bytes = [byte, b'Q', 0xFF, byte, 0, b'_', b'z', byte];
            let lowered = super::lower_case(u64::from_le_bytes(bytes)).to_le_bytes();
            assert_eq!(lowered, bytes.map(|byte| byte.to_ascii_lowercase()));
        }
    }
}
