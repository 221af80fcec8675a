//! Globs as Lua patterns.

use crate::rules::glob::{Token, token};
use crate::script::guard::quote;

/// Lua for what `like` in `checks.lua` takes: a pattern, or a list of them to match in turn.
pub(super) fn from_glob(glob: &[u8]) -> String {
    match &pieces(glob)[..] {
        [only] => quote(only),
        pieces => format!("{{{}}}", pieces.iter().map(quote).collect::<Vec<_>>().join(", ")),
    }
}

/// No piece has two stars, because Lua would try every way to share the text between them.
fn pieces(mut glob: &[u8]) -> Vec<Vec<u8>> {
    let (mut pieces, mut pattern, mut has_star) = (Vec::new(), b"^".to_vec(), false);
    while let Some((first, rest)) = token(glob, 0) {
        match first {
            Token::Star if rest.is_empty() => break,
            Token::Star if rest.starts_with(b"*") => {}
            Token::Star if has_star => pieces.push(std::mem::replace(&mut pattern, b"^.-".into())),
            Token::Star => {
                has_star = true;
                pattern.extend(b".-");
            }
            Token::Byte(byte) => pattern.extend(escape(byte)),
            Token::Set(_) => {
                let takes = |&byte: &u8| matches!(token(glob, byte), Some((Token::Set(true), _)));
                pattern.extend(class((0..=u8::MAX).partition(takes)));
            }
        }
        glob = rest;
    }
    pattern.extend(glob.is_empty().then_some(b'$'));
    pieces.push(pattern);
    pieces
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
