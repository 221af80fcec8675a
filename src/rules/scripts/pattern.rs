//! Globs as Lua patterns.

use crate::rules::glob::{Token, token};

pub(super) fn from_glob(mut glob: &[u8]) -> Vec<u8> {
    let mut pattern = b"^".to_vec();
    while let Some((first, rest)) = token(glob, 0) {
        match first {
            Token::Star if rest.is_empty() => return pattern,
            // Lua would try every way to share the text between two stars.
            Token::Star if rest.starts_with(b"*") => {}
            Token::Star => pattern.extend(b".-"),
            Token::Byte(byte) => pattern.extend(escape(byte)),
            Token::Set(_) => {
                let takes = |&byte: &u8| matches!(token(glob, byte), Some((Token::Set(true), _)));
                pattern.extend(class((0..=u8::MAX).partition(takes)));
            }
        }
        glob = rest;
    }
    pattern.push(b'$');
    pattern
}

/// The bytes before the first wildcard or escape.
pub(super) fn prefix(glob: &[u8]) -> &[u8] {
    glob.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
}

fn class((taken, left): (Vec<u8>, Vec<u8>)) -> Vec<u8> {
    let (open, bytes): (&[u8], _) = match (taken.len(), left.len()) {
        (_, 0) => return b".".into(),
        (1..=128, _) => (b"[", taken),
        _ => (b"[^", left),
    };
    open.iter().copied().chain(bytes.into_iter().flat_map(escape)).chain([b']']).collect()
}

fn escape(byte: u8) -> Vec<u8> {
    match byte {
        0 => b"%z".into(),
        _ if byte.is_ascii_punctuation() => vec![b'%', byte],
        _ => vec![byte],
    }
}
