//! Boundaries are the same however the bytes arrive, and are those that another decoder finds.

use redfence::resp::{Limits, OwnedRequest, Parsed, Parser, ProtocolError, Scanner};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

/// Where each request ends, with its encoding if it was kept, and the error that ended them.
type Framed = (Vec<(usize, Option<Vec<u8>>)>, Option<ProtocolError>);

pub fn requests(input: &[u8], step: usize) {
    for limits in [Limits::AUTHENTICATED, Limits::UNAUTHENTICATED] {
        assert_eq!(frame(input, step, limits, false), frame(input, input.len(), limits, false));
    }
    let ends = |discards| {
        let (requests, error) = frame(input, step, Limits::AUTHENTICATED, discards);
        (requests.into_iter().map(|(end, _)| end).collect::<Vec<_>>(), error)
    };
    assert_eq!(ends(true), ends(false), "discarding moved a boundary");
}

fn frame(input: &[u8], step: usize, limits: Limits, discards: bool) -> Framed {
    let (mut parser, mut requests) = (Parser::default(), Vec::new());
    let (mut start, mut arrived) = (0, 0);
    loop {
        match parser.parse(&input[start..arrived], limits) {
            Err(error) => return (requests, Some(error)),
            Ok(Parsed::Request(request, used)) => {
                let args = request.args().map(|arg| OwnedFrame::BulkString(arg.to_vec()));
                let expected = (OwnedFrame::Array(args.collect()), request.bytes().len());
                assert_eq!(decode(request.bytes()).unwrap(), Some(expected));
                assert_eq!(OwnedRequest::new(request.args()).bytes(), request.bytes());
                start += used;
                requests.push((start, Some(request.bytes().to_vec())));
                continue;
            }
            Ok(Parsed::Discarded(used)) => {
                start += used;
                requests.push((start, None));
                continue;
            }
            Ok(Parsed::Blank(used)) => {
                start += used;
                continue;
            }
            Ok(Parsed::Discarding(used)) => start += used,
            Ok(Parsed::Incomplete(Some(_))) if discards => parser.discard(),
            Ok(Parsed::Incomplete(_)) => parser.shrink(),
        }
        if arrived == input.len() {
            return (requests, None);
        }
        arrived = input.len().min(arrived + step);
    }
}

pub fn replies(input: &[u8], step: usize) {
    let ends = scan(input, input.len().max(1));
    assert_eq!(scan(input, step), ends);
    // The other decoder takes some spellings that no server sends, so it has to encode the same.
    let Some((reply, len)) = decode_if_bounded(input) else { return };
    let mut encoded = vec![0; 2 * len];
    let written = redis_protocol::resp2::encode::encode(&mut encoded, &reply, false);
    if written == Ok(len) && encoded[..len] == input[..len] && has_plain_lines(&reply) {
        assert_eq!(ends.0.first(), Some(&len));
    }
}

/// Where each reply ends, and whether what follows them is malformed.
fn scan(input: &[u8], step: usize) -> (Vec<usize>, bool) {
    let (mut scanner, mut ends, mut at) = (Scanner::default(), Vec::new(), 0);
    for mut piece in input.chunks(step) {
        while !piece.is_empty() {
            let Ok(scanned) = scanner.scan(piece, 1) else { return (ends, true) };
            (piece, at) = (&piece[scanned.bytes..], at + scanned.bytes);
            assert_eq!(scanner.is_between_replies(), scanned.replies == 1);
            ends.extend((scanned.replies == 1).then_some(at));
        }
    }
    (ends, false)
}

/// The other decoder recurses without a limit.
pub fn decode_if_bounded(input: &[u8]) -> Option<(OwnedFrame, usize)> {
    let arrays = input.iter().filter(|&&byte| byte == b'*').count();
    if arrays > 200 { None } else { decode(input).ok()? }
}

/// Redis puts no line feed in a status or an error.
fn has_plain_lines(reply: &OwnedFrame) -> bool {
    match reply {
        OwnedFrame::SimpleString(text) => !text.contains(&b'\n'),
        OwnedFrame::Error(text) => !text.contains('\n'),
        OwnedFrame::Array(items) => items.iter().all(has_plain_lines),
        _ => true,
    }
}
