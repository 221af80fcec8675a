//! Looking into one complete reply without decoding it, so that what is not changed stays exact.

use super::{Scanner, parse_integer};

pub const OK: &[u8] = b"+OK\r\n";

pub fn is_error(frame: &[u8]) -> bool {
    matches!(frame.first(), Some(b'-' | b'!'))
}

pub fn is_push(frame: &[u8]) -> bool {
    frame.starts_with(b">")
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

/// The same for showing, and empty if it is no string.
pub fn lossy_text(frame: &[u8]) -> String {
    String::from_utf8_lossy(text(frame).unwrap_or_default()).into_owned()
}

/// An aggregate's header line, and each frame after it. A map gives keys and values in turn.
pub fn aggregate(frame: &[u8]) -> Option<(&[u8], impl Iterator<Item = &[u8]>)> {
    let (header, rest) = split_header(frame).filter(|_| b"*%~>".contains(&frame[0]))?;
    Some((header, split(rest)))
}

/// Nothing, if it is no aggregate.
pub fn elements(frame: &[u8]) -> impl Iterator<Item = &[u8]> {
    aggregate(frame).into_iter().flat_map(|(_, elements)| elements)
}

/// The place and frame of the value that follows `name`, in a map or its RESP2 form.
pub fn field<'a>(frame: &'a [u8], name: &str) -> Option<(usize, &'a [u8])> {
    let mut elements = elements(frame).enumerate();
    elements.find(|(place, element)| place % 2 == 0 && text(element) == Some(name.as_bytes()))?;
    elements.next()
}

pub fn field_text<'a>(frame: &'a [u8], name: &str) -> Option<&'a [u8]> {
    text(field(frame, name)?.1)
}

/// The next cursor and the array in a reply of the SCAN family.
pub fn page(frame: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = elements(frame);
    Some((text(parts.next()?)?, parts.next().filter(|found| aggregate(found).is_some())?))
}

/// A copy with the elements that `replace` has a replacement for replaced. Pushes are not counted.
pub fn map_elements(
    frame: &[u8],
    mut replace: impl FnMut(usize, &[u8]) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let Some((header, elements)) = aggregate(frame) else { return frame.to_vec() };
    let (mut out, mut index) = (header.to_vec(), 0);
    for element in elements {
        let replacement = if is_push(element) { None } else { replace(index, element) };
        out.extend_from_slice(replacement.as_deref().unwrap_or(element));
        index += usize::from(!is_push(element));
    }
    out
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
    fn a_value_is_not_taken_for_a_name() {
        let reply = b"*4\r\n+name\r\n+epoch\r\n+epoch\r\n+7\r\n";
        assert_eq!(field_text(reply, "epoch"), Some(&b"7"[..]));
    }

    #[test]
    fn text_is_the_payload_of_any_string() {
        for frame in [&b"+a\r\n"[..], b"$1\r\na\r\n", b"=5\r\ntxt:a\r\n"] {
            assert_eq!(text(frame), Some(&b"a"[..]));
        }
        assert_eq!(text(b"$-1\r\n"), None);
    }
}
