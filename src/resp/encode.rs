//! Writing the few frames that the proxy makes itself.

/// A type byte and a number: an aggregate's or a bulk string's header, or an integer reply.
pub fn header(out: &mut Vec<u8>, kind: u8, number: impl itoa::Integer) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.extend_from_slice(b"\r\n");
}

pub fn bulk(out: &mut Vec<u8>, payload: &[u8]) {
    header(out, b'$', payload.len());
    out.extend_from_slice(payload);
    out.extend_from_slice(b"\r\n");
}

pub fn integer(value: impl itoa::Integer) -> Vec<u8> {
    let mut out = Vec::new();
    header(&mut out, b':', value);
    out
}

/// An array of frames that are already encoded.
pub fn array<'a>(elements: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    header(&mut out, b'*', elements.len());
    elements.for_each(|element| out.extend_from_slice(element));
    out
}

/// `text` as the same kind of string as `reply`: verbatim in RESP3, and otherwise bulk.
pub fn text_like(reply: &[u8], text: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    if reply.starts_with(b"=") {
        bulk(&mut out, &[b"txt:", text].concat());
        out[0] = b'=';
    } else {
        bulk(&mut out, text);
    }
    out
}

/// An error reply. Line breaks become spaces, so no text can end the frame early.
pub fn error(text: impl AsRef<[u8]>) -> Vec<u8> {
    let text = text.as_ref();
    let mut out = [b"-", text, b"\r\n"].concat();
    memchr::memchr2_iter(b'\r', b'\n', text).for_each(|at| out[1 + at] = b' ');
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_stays_one_frame() {
        assert_eq!(super::error("ERR a\r\n+OK"), b"-ERR a  +OK\r\n");
    }
}
