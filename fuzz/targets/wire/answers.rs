//! All that reads Redis's answers takes any reply, and makes only whole replies of it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use redfence::command::{Channels, Decoder, Table};
use redfence::resp::{Scanner, frame};
use redfence::rewrite::cluster::{Cursor, Merge, Redirect};
use redfence::rewrite::{Dialect, Pages, first_element, hide_elements};
use redfence::rules::Rules;
use redfence::session::listing::{Row, line_id};
use redfence::session::{self, Confirmations, Protocol, Session, Subscriptions};
use redfence_fuzz::{CALLER, now, requests};

use crate::framing::decode_if_bounded;

pub fn read(input: &[u8]) {
    let replies: Vec<_> = frame::split(input).take(8).map(<[u8]>::to_vec).collect();
    // A push or an attribute is not one of a reply's elements, and is never in these answers.
    let is_plain = !input.iter().any(|byte| b">|".contains(byte));
    let check = |made: &[u8]| assert!(!is_plain || is_one_reply(made), "{}", made.escape_ascii());

    let mut subscriptions = Subscriptions::default();
    for reply in &replies {
        Redirect::parse(reply);
        Dialect::from_answer(reply);
        Decoder::Count.read(reply);
        Decoder::Group(b"g"[..].into()).read(reply);
        session::hello_id(reply);
        session::is_cluster_hello(reply);
        first_element(reply).inspect(|first| check(first));
        check(&hide_elements(reply.clone(), &[0, 2]));
        check(&frame::map_elements(reply, |at, _| (at == 1).then(|| frame::OK.to_vec())));
        let mut expected = Confirmations { channels: Channels::Named, frames: 0, muted: false };
        subscriptions.sense(reply, Protocol::Resp2, true, Some(&mut expected));
        frame::text(reply).inspect(|text| client_list(text));
        frame::integer(reply).inspect(|&number| cursor(number as u64));
    }
    for name in ["hgetall", "hkeys", "hvals", "smembers"] {
        let mut pages = Pages::new(name);
        if replies.iter().all(|page| pages.absorb(page).is_some()) {
            pages.take_reply(1, 1, false).inspect(|reply| check(reply));
        }
    }
    let (values, page) = (Merge::Values(vec![0, 1, 0]), Merge::Page(Cursor::read(0, 7, 3)));
    for merge in [Merge::Sum, Merge::Min, Merge::Union, Merge::Any, Merge::Info, values, page] {
        check(&merge.apply(&replies));
    }
}

fn is_one_reply(bytes: &[u8]) -> bool {
    Scanner::default().scan(bytes, 1).is_ok_and(|it| (it.replies, it.bytes) == (1, bytes.len()))
}

fn client_list(text: &[u8]) {
    let (address, now) = (SocketAddr::new(CALLER.address, 1), Instant::now());
    let row = Row::of(&Session::new(7, address, address, now), now);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let shown = row.over(line);
        assert!(line_id(line).is_none() || line_id(&shown) == Some(7));
    }
}

/// A client may send any cursor, and the next one leads to where the node said.
fn cursor(number: u64) {
    let (fingerprint, primaries) = (number.swap_bytes(), (number >> 40) as usize % 2000 + 1);
    let (at, inner) = (Cursor::read(number, fingerprint, primaries), number.rotate_right(20));
    assert!(at.place < primaries);
    if let Some(next @ 1..) = at.next(inner) {
        let next = Cursor::read(next, fingerprint, primaries);
        assert_eq!((next.place, next.inner), (at.place + usize::from(inner == 0), inner));
    }
}

/// A reply to COMMAND, and then requests for the commands that it tells of.
pub fn command_table(input: &[u8]) {
    let Some((reply, len)) = decode_if_bounded(input) else { return };
    if Table::reported(&reply).is_empty() {
        return;
    }
    let rules = Rules::compile(&[], Arc::new(Table::learn(&reply)), false).unwrap();
    for request in requests(&input[len..]) {
        let request = request.as_request();
        assert!(rules.table().lookup(request).keys(request).all(|at| at < request.argc()));
        rules.explain(request, &CALLER, now());
    }
}
