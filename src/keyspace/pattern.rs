//! The family of a key: `user:123:cart` is one of `user:*:cart`.

/// How much of a key is read. The rest counts as an id.
const READ_LEN: usize = 96;
/// In bytes. At worst, every byte read is escaped and a star follows.
pub const MAX_PATTERN_LEN: usize = 2 * READ_LEN + 1;
/// A longer word is a token or a digest, whatever it is made of.
const LONGEST_WORD: usize = 24;
/// No ordinary word this long is spelt with a to f alone.
const SHORTEST_DIGEST: usize = 8;

/// A Redis glob that matches `key`, with a star for each number, UUID, digest, token, e-mail
/// address and binary tail. It holds no control characters.
pub fn pattern(key: &[u8]) -> String {
    let mut glob = String::new();
    write_pattern(key, &mut glob);
    glob
}

/// Replaces `glob` by the [`pattern`] of `key`, so that a buffer can be used again.
pub fn write_pattern(key: &[u8], glob: &mut String) {
    glob.clear();
    let text = readable_start(key);
    let is_whole = text.len() == key.len();
    for piece in text.split_inclusive(ends_field) {
        match piece.strip_suffix(ends_field) {
            Some(field) => {
                push_field(field, glob);
                push_literal(&piece[field.len()..], glob);
            }
            None if is_whole => push_field(piece, glob),
            None => {}
        }
    }
    if !is_whole {
        glob.push('*');
    }
}

fn readable_start(key: &[u8]) -> &str {
    let start = &key[..key.len().min(READ_LEN)];
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_readable = |c: char| c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric();
    text.split(|c| !is_readable(c)).next().unwrap_or_default()
}

fn ends_field(c: char) -> bool {
    !(c.is_alphanumeric() || c == '@' || ends_word(c))
}

/// These join words, but also stand inside UUIDs, dates, addresses and tokens.
fn ends_word(c: char) -> bool {
    matches!(c, '-' | '_' | '.' | '+' | '%')
}

/// Everything from the field's first id to its last becomes one star.
fn push_field(field: &str, glob: &mut String) {
    if field.find('@').is_some_and(|at| at > 0) {
        return glob.push('*');
    }
    let mut ids = None;
    let mut start = 0;
    for word in field.split(ends_word) {
        let found = match classify(word) {
            Word::Name => None,
            Word::Id { after } => Some((start + after, start + word.len())),
            Word::Token => Some((start, field.len())),
        };
        if let Some((from, to)) = found {
            ids = Some(ids.map_or((from, to), |(first, last)| (first, to.max(last))));
        }
        start += word.len() + 1;
    }
    let Some((from, to)) = ids else { return push_literal(field, glob) };
    push_literal(&field[..from], glob);
    glob.push('*');
    push_literal(&field[to..], glob);
}

enum Word {
    Name,
    /// A number or a digest, which starts `after` so many bytes of name, as in `user42`.
    Id {
        after: usize,
    },
    /// Random text, which may go on over a `-` or a `_`.
    Token,
}

fn classify(word: &str) -> Word {
    let bytes = word.as_bytes();
    let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let has_digit = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit());
    let is_version = name == "v" && word.len() <= 3;
    // Camel case has a capital every few letters, and random text every other one.
    let humps =
        bytes.windows(2).filter(|w| w[0].is_ascii_lowercase() && w[1].is_ascii_uppercase()).count();
    if bytes.iter().all(u8::is_ascii_hexdigit) && (has_digit(word) || word.len() >= SHORTEST_DIGEST)
    {
        Word::Id { after: 0 }
    } else if has_digit(name) || name.len() > LONGEST_WORD || (humps > 2 && humps * 5 > word.len())
    {
        Word::Token
    } else if name.len() < word.len() && !is_version {
        Word::Id { after: name.len() }
    } else {
        Word::Name
    }
}

fn push_literal(text: &str, glob: &mut String) {
    for c in text.chars() {
        if matches!(c, '*' | '?' | '[' | ']' | '\\') {
            glob.push('\\');
        }
        glob.push(c);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::rules::glob;

    #[test]
    fn ids_become_stars() {
        for (key, expected) in [
            ("user:123:cart", "user:*:cart"),
            ("settings", "settings"),
            ("", ""),
            ("42", "*"),
            ("user42/cart", "user*/cart"),
            ("api:v2:feed", "api:v2:feed"),
            ("{user:7}.inbox", "{user:*}.inbox"),
            ("user_17_cart", "user_*_cart"),
            ("celery-task-meta-abcdefab-dead-4bee-face-0123456789ab", "celery-task-meta-*"),
            ("page|d41d8cd98f00b204e9800998ecf8427e|html", "page|*|html"),
            ("login:jo.doe+shop@example.com:tries", "login:*:tries"),
            ("visits:2027-03-01:10.0.0.7", "visits:*:*"),
            ("sess:Xk9fQ2-ab_Lm", "sess:*"),
            ("sess:aBcDeFgHiJkL", "sess:*"),
            ("cache:productDetailsById", "cache:productDetailsById"),
            ("用户:12", "用户:*"),
            ("tags[3]*?\\", "tags\\[*\\]\\*\\?\\\\"),
            ("log:a\r\nb", "log:*"),
        ] {
            assert_eq!(pattern(key.as_bytes()), expected, "{key}");
        }
        assert_eq!(pattern(b"blob:ab\xff\x00:x"), "blob:*");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_pattern_is_short_text_that_matches_its_key(
            text in r"[a-cX-Z0-2é:@._*?\[\]\\^ -]{0,120}",
            tail in prop::collection::vec(any::<u8>(), 0..3),
        ) {
            let key = [text.as_bytes(), &tail].concat();
            let found = pattern(&key);
            prop_assert!(glob::matches(found.as_bytes(), &key), "{found}");
            prop_assert!(found.len() <= MAX_PATTERN_LEN && !found.contains(char::is_control));
        }
    }
}
