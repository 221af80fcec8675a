//! Looking into one complete reply without decoding it, so that what is not changed stays exact.

use super::{Scanner, parse_integer};

pub const OK: &[u8] = b"+OK\r\n";

pub fn is_error(frame: &[u8]) -> bool {
    matches!(frame.first(), Some(b'-' | b'!'))
}

pub fn integer(frame: &[u8]) -> Option<i64> {
    parse_integer(frame.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
}

/// The payload of a string or an error, of any RESP kind.
pub fn text(frame: &[u8]) -> Option<&[u8]> {
    let payload = match frame.first()? {
        b'+' | b'-' => &frame[1..],
        b'$' => split_header(frame)?.1,
        b'=' => split_header(frame)?.1.get("txt:".len()..)?,
        _ => return None,
    };
    payload.strip_suffix(b"\r\n")
}

/// An aggregate's header line, and each frame after it. A map gives keys and values in turn.
pub fn aggregate(frame: &[u8]) -> Option<(&[u8], impl Iterator<Item = &[u8]>)> {
    let (header, rest) = split_header(frame).filter(|_| b"*%~>".contains(&frame[0]))?;
    Some((header, split(rest)))
}

/// Each whole frame in `frames`.
pub fn split(mut frames: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let scanned =
            Scanner::default().scan(frames, 1).ok().filter(|scanned| scanned.replies == 1)?;
        frames.split_off(..scanned.bytes)
    })
}

fn split_header(frame: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', frame).map(|end| frame.split_at(end + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aggregate_splits_into_whole_frames() {
        let (header, elements) = aggregate(b"%1\r\n$2\r\nid\r\n*1\r\n:7\r\n").unwrap();
        assert_eq!(header, b"%1\r\n");
        assert_eq!(elements.collect::<Vec<_>>(), [&b"$2\r\nid\r\n"[..], b"*1\r\n:7\r\n"]);
        assert!(aggregate(b"+OK\r\n").is_none());
    }

    #[test]
    fn text_is_the_payload_of_any_string() {
        for frame in [&b"+a\r\n"[..], b"$1\r\na\r\n", b"=5\r\ntxt:a\r\n"] {
            assert_eq!(text(frame), Some(&b"a"[..]));
        }
        assert_eq!(text(b"$-1\r\n"), None);
    }
}
