//! Names that clients choose, made fit to keep and to show.

/// How much of a key, a user or a client's name is kept.
const KEPT_LEN: usize = 256;

/// The start of a name, and whether there is more.
#[inline]
pub fn kept(name: &[u8]) -> (&[u8], bool) {
    (&name[..name.len().min(KEPT_LEN)], name.len() > KEPT_LEN)
}

/// Printable ASCII that redis-cli reads back inside double quotes. What is cut off ends in `...`.
pub fn printable(name: &[u8]) -> String {
    let (kept, is_cut) = kept(name);
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !b"\\\"'".contains(byte);
    match str::from_utf8(kept) {
        Ok(text) if !is_cut && kept.iter().all(is_plain) => text.to_owned(),
        _ => format!("{}{}", kept.escape_ascii(), if is_cut { "..." } else { "" }),
    }
}
