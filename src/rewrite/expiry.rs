//! The commands that give a written key its TTL, and the reply that hides them.

use super::cluster::Redirect;
use crate::resp::{OwnedRequest, encode, frame};

/// PEXPIRE's NX and LT, for a server that lacks them.
const SCRIPT: &str = "local ttl = redis.call('PTTL', KEYS[1]) \
    if ttl == -1 or ARGV[2] == 'LT' and ttl > tonumber(ARGV[1]) then \
    return redis.call('PEXPIRE', KEYS[1], ARGV[1]) end return 0";

/// How a server is told to set a TTL only where there is none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Options,
    /// Redis 6.2.
    Script,
}

impl Dialect {
    /// A request that changes nothing, and whose reply tells the dialect. Its key falls under the
    /// same patterns of an ACL as `key`.
    pub fn question(key: &[u8]) -> OwnedRequest {
        OwnedRequest::new([&b"PEXPIRE"[..], &super::absent_key(key), b"1", b"NX"])
    }

    pub fn from_answer(reply: &[u8]) -> Option<Self> {
        if reply.starts_with(b"-ERR wrong number") {
            Some(Self::Script)
        } else {
            (!frame::is_error(reply) || Redirect::parse(reply).is_some()).then_some(Self::Options)
        }
    }

    /// Gives `key` a TTL of `millis` if it has none, and then cuts it to `cap`.
    pub fn expire(
        self,
        key: &[u8],
        millis: i64,
        cap: Option<i64>,
    ) -> impl Iterator<Item = OwnedRequest> {
        [(Some(millis), b"NX"), (cap, b"LT")].into_iter().filter_map(move |(millis, option)| {
            let millis = millis?.to_string();
            let start: &[&[u8]] = match self {
                Self::Options => &[b"PEXPIRE"],
                Self::Script => &[b"EVAL", SCRIPT.as_bytes(), b"1"],
            };
            Some(OwnedRequest::new([start, &[key, millis.as_bytes(), option]].concat()))
        })
    }
}

/// EXEC's reply without the elements at the `hidden` places, which are in order.
pub fn hide_elements(reply: Vec<u8>, hidden: &[usize]) -> Vec<u8> {
    let (mut body, mut shown, mut place) = (Vec::new(), 0, 0);
    for element in frame::elements(&reply) {
        let counts = usize::from(!frame::is_push(element));
        if counts == 0 || hidden.binary_search(&place).is_err() {
            body.extend_from_slice(element);
            shown += counts;
        }
        place += counts;
    }
    if place == shown {
        return reply;
    }
    let mut out = Vec::new();
    encode::header(&mut out, b'*', shown);
    out.append(&mut body);
    out
}

/// The first element of EXEC's reply, and the pushes that Redis 7.0 put among the elements.
pub fn first_element(reply: &[u8]) -> Option<Vec<u8>> {
    let mut is_first = true;
    let wanted = |element: &&[u8]| frame::is_push(element) || std::mem::take(&mut is_first);
    let kept = frame::aggregate(reply)?.1.filter(wanted).collect::<Vec<_>>().concat();
    (!is_first).then_some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &[u8] = b"*3\r\n*1\r\n:7\r\n>1\r\n+push\r\n:1\r\n-ERR\r\n";

    #[test]
    fn hiding_counts_no_push_and_spares_an_aborted_transaction() {
        assert_eq!(
            hide_elements(REPLY.to_vec(), &[1]),
            b"*2\r\n*1\r\n:7\r\n>1\r\n+push\r\n-ERR\r\n"
        );
        for reply in [&b"*-1\r\n"[..], b"_\r\n", b"-EXECABORT\r\n"] {
            assert_eq!(hide_elements(reply.to_vec(), &[0]), reply);
            assert_eq!(first_element(reply), None);
        }
    }

    #[test]
    fn unwrapping_loses_no_push() {
        assert_eq!(first_element(REPLY).unwrap(), b"*1\r\n:7\r\n>1\r\n+push\r\n");
    }
}
