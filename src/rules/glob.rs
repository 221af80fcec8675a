//! Globs, exactly as KEYS and SCAN read them.

use std::ffi::c_char;

pub fn matches(pattern: &[u8], key: &[u8]) -> bool {
    matches_with::<false>(pattern, key)
}

/// For a `pattern` in lower case.
pub(super) fn matches_any_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_with::<true>(pattern, text)
}

/// The runs of plain bytes, each of which every matching key contains.
pub(super) fn literals(mut pattern: &[u8]) -> Vec<Vec<u8>> {
    let mut runs = vec![Vec::new()];
    while let Some((token, rest)) = token(pattern, 0) {
        match (token, runs.last_mut()) {
            (Token::Byte(byte), Some(run)) => run.push(byte),
            _ => runs.push(Vec::new()),
        }
        pattern = rest;
    }
    runs.retain(|run| !run.is_empty());
    runs
}

pub(super) enum Token {
    Star,
    Byte(u8),
    /// `?` or a class, and whether it takes the byte at hand.
    Set(bool),
}

fn matches_with<const FOLD: bool>(mut pattern: &[u8], mut key: &[u8]) -> bool {
    if key.is_empty() {
        // Redis's matcher never matches the empty key with a wildcard, but skips a lone star.
        return matches!(pattern, b"" | b"*");
    }
    // Only the last star is ever retried: what follows it, and where in the key that was tried.
    let mut retry = None;
    while let [byte, key_rest @ ..] = key {
        let byte = if FOLD { byte.to_ascii_lowercase() } else { *byte };
        match token(pattern, byte) {
            Some((Token::Star, [])) => return true,
            Some((Token::Star, rest)) => (pattern, retry) = (rest, Some((rest, key_rest))),
            Some((Token::Byte(wanted), rest)) if wanted == byte => {
                (pattern, key) = (rest, key_rest)
            }
            Some((Token::Set(true), rest)) => (pattern, key) = (rest, key_rest),
            _ => {
                let Some((after_star, mut untried)) = retry else { return false };
                if let (false, Some((Token::Byte(wanted), _))) = (FOLD, token(after_star, 0)) {
                    let Some(skip) = memchr::memchr(wanted, untried) else { return false };
                    untried = &untried[skip..];
                }
                (pattern, key) = (after_star, untried);
                retry = untried.get(1..).map(|next| (after_star, next));
            }
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

#[inline]
pub(super) fn token(pattern: &[u8], byte: u8) -> Option<(Token, &[u8])> {
    Some(match pattern {
        [] => return None,
        [b'*', rest @ ..] => (Token::Star, rest),
        [b'?', rest @ ..] => (Token::Set(true), rest),
        [b'[', b'^', rest @ ..] => class(rest, byte, true),
        [b'[', rest @ ..] => class(rest, byte, false),
        [b'\\', plain, rest @ ..] | [plain, rest @ ..] => (Token::Byte(*plain), rest),
    })
}

fn class(mut pattern: &[u8], byte: u8, negated: bool) -> (Token, &[u8]) {
    let mut found = false;
    loop {
        let (first, last, rest) = match pattern {
            [b'\\', plain, rest @ ..] => (plain, plain, rest),
            [b']', rest @ ..] | rest @ [] => return (Token::Set(found != negated), rest),
            [first, b'-', last, rest @ ..] => (first, last, rest),
            [plain, rest @ ..] => (plain, plain, rest),
        };
        // Redis compares C chars, which are signed on some processors.
        let (first, last) = (*first as c_char, *last as c_char);
        found |= (first.min(last)..=first.max(last)).contains(&(byte as c_char));
        pattern = rest;
    }
}
