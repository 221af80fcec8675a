use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::resp::OwnedRequest;

/// Feeds `input` in pieces of `step` bytes, discarding any request with an argument over `keep`.
fn requests(input: &[u8], step: usize, keep: usize) -> (Vec<Vec<u8>>, Option<ProtocolError>) {
    let (mut parser, mut buffer, mut found) = (Parser::default(), Vec::new(), Vec::new());
    for piece in input.chunks(step) {
        buffer.extend_from_slice(piece);
        loop {
            let used = match parser.parse(&buffer, Limits::AUTHENTICATED) {
                Ok(Parsed::Request(request, used)) => {
                    found.push(request.bytes().to_vec());
                    used
                }
                Ok(Parsed::Blank(used) | Parsed::Discarded(used)) => used,
                Ok(Parsed::Incomplete(Some(partial))) if partial.next_len > Some(keep) => {
                    parser.discard();
                    0
                }
                Ok(Parsed::Incomplete(_)) => break,
                Ok(Parsed::Discarding(used)) => {
                    buffer.drain(..used);
                    assert!(buffer.len() < 16, "a discarded request is not held");
                    break;
                }
                Err(error) => return (found, Some(error)),
            };
            buffer.drain(..used);
        }
    }
    (found, None)
}

fn error(input: &[u8]) -> Option<ProtocolError> {
    requests(input, input.len(), usize::MAX).1
}

#[test]
fn malformed_input_gets_the_error_that_redis_gives() {
    use ProtocolError::*;
    let endless = |prefix: &str| format!("{prefix}{}", "1".repeat(MAX_LINE + 1)).into_bytes();
    assert_eq!(error(b"*+1\r\n"), Some(InvalidCount));
    assert_eq!(error(b"*01\r\n"), Some(InvalidCount));
    assert_eq!(error(b"*2147483648\r\n"), Some(InvalidCount));
    assert_eq!(error(b"*1\r\n$-1\r\n"), Some(InvalidLength));
    assert_eq!(error(b"*1\r\n$536870913\r\n"), Some(InvalidLength));
    assert_eq!(error(b"*1\r\n+PING\r\n"), Some(NotBulk(b'+')));
    assert_eq!(error(b"*1\r\n\r\n"), Some(NotBulk(b'\r')));
    assert_eq!(error(b"*1\rX$4\r\nPING\r\n"), Some(InvalidCrlf));
    assert_eq!(error(b"*1\r\n$4\r\nPINGXX"), Some(InvalidCrlf));
    assert_eq!(error(&endless("")), Some(InlineTooBig));
    assert_eq!(error(&endless("*")), Some(CountTooLong));
    assert_eq!(error(&endless("*1\r\n$")), Some(LengthTooLong));
}

#[test]
fn blank_requests_vanish_and_inline_ones_are_encoded() {
    let (found, error) = requests(b"*0\r\n*-5\r\n \r\n\nPING\r\n", 1, usize::MAX);
    assert_eq!((found, error), (vec![b"*1\r\n$4\r\nPING\r\n".to_vec()], None));
}

#[test]
fn parsing_resumes_once_the_client_is_authenticated() {
    let request = OwnedRequest::new(["ECHO", &"x".repeat(20_000)]);
    let mut parser = Parser::default();
    let early = parser.parse(request.bytes(), Limits::UNAUTHENTICATED).err();
    assert_eq!(early, Some(ProtocolError::UnauthenticatedLength));
    let late = parser.parse(request.bytes(), Limits::AUTHENTICATED);
    assert!(matches!(late, Ok(Parsed::Request(whole, _)) if whole.bytes() == request.bytes()));
}

#[test]
fn the_request_after_a_discarded_one_is_intact() {
    let ping = OwnedRequest::new(["PING"]);
    let big = OwnedRequest::new([
        "SET",
        "k",
        &ping.bytes().escape_ascii().to_string().repeat(99),
        "EX",
        "1",
    ]);
    for step in [1, 2, 7, 100] {
        let found = requests(&[big.bytes(), ping.bytes()].concat(), step, 100);
        assert_eq!(found, (vec![ping.bytes().to_vec()], None));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_split_gives_back_what_was_encoded(
        sent in prop::collection::vec(prop::collection::vec(any::<Vec<u8>>(), 1..12), 1..5),
        step in 1..50usize,
    ) {
        let encoded: Vec<_> = sent.iter().map(|args| OwnedRequest::new(args).bytes().to_vec()).collect();
        prop_assert_eq!(requests(&encoded.concat(), step, usize::MAX), (encoded, None));
    }

    #[test]
    fn noise_reads_the_same_however_it_is_split(noise in r#"(\*[0-2]\r\n|\$[0-2]\r\n|\r\n|[-a1*$"' \\\r\n\x00]){1,30}"#) {
        let noise = noise.as_bytes();
        prop_assert_eq!(requests(noise, 1, usize::MAX), requests(noise, noise.len(), usize::MAX));
    }
}
