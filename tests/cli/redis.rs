//! The command table, the glob matcher and the measured sizes agree with a real server.

use std::collections::BTreeSet;

use redfence::command::{Command, Groups, Kind, Table};
use redfence::resp::OwnedRequest;
use redfence::rules::glob;

use crate::support::{Redis, Reply};

/// Requests whose keys do not lie at fixed places.
const MOVABLE: &[&str] = &[
    "EVAL s 2 a b c",
    "SORT a BY store LIMIT 0 1 GET store STORE b",
    "GEORADIUS a 0 0 1 km COUNT 1 STORE b",
    "GEORADIUSBYMEMBER a m 1 km STOREDIST b",
    "MIGRATE h 1 a 0 5 COPY",
    "MIGRATE h 1  0 5 REPLACE KEYS a b",
    "XREAD COUNT 1 BLOCK 1 STREAMS a b 0 0",
    "XREADGROUP GROUP STREAMS c NOACK STREAMS a b 0 0",
    "XREADGROUP GROUP g c CLAIM 5 STREAMS a b 0 0",
    "STRALGO LCS KEYS a b",
];

fn our_keys(table: &Table, args: &[&str]) -> BTreeSet<String> {
    let request = OwnedRequest::new(args);
    let request = request.as_request();
    table.lookup(request).keys(request).map(|at| args[at].into()).collect()
}

/// A request in which every argument differs, and one of those that could count keys is 2.
fn samples(command: &Command) -> Vec<Vec<String>> {
    let name: Vec<_> = command.name().split('|').map(String::from).collect();
    let shortest = (name.len()..).find(|&argc| command.accepts(argc)).unwrap();
    let sample = |(argc, count_at)| {
        let arg = |at| if at == count_at { "2".into() } else { format!("arg{at}") };
        name.iter().cloned().chain((name.len()..argc).map(arg)).collect()
    };
    let lengths = [shortest, shortest + 4].into_iter().filter(|&argc| command.accepts(argc));
    lengths.flat_map(|argc| [(argc, 1), (argc, 2)]).map(sample).collect()
}

fn entries(reply: &Reply) -> Vec<Vec<Reply>> {
    let containers = reply.items().into_iter().map(|entry| entry.items());
    containers
        .flat_map(|it| it.get(9).map(entries).unwrap_or_default().into_iter().chain([it]))
        .collect()
}

#[test]
fn the_table_agrees_with_the_server() {
    let redis = Redis::start();
    let (mut client, builtin) = (redis.client(), Table::builtin());
    let reply = client.call("COMMAND");
    let (frame, _) = redis_protocol::resp2::decode::decode(&reply.0).unwrap().unwrap();
    let learned = Table::learn(&frame);

    // A later server's further commands are learned from it.
    let is_known_version = !redis.at_least(8, 9) && redis.info("valkey_version").as_str() < "9.2";
    let mut compared = 0;
    for entry in entries(&reply) {
        let (name, arity) = (entry[0].text().to_lowercase(), entry[1].int());
        let flags = entry[2].sorted();
        let command = learned.named(&name).unwrap_or_else(|| panic!("{name} was not learned"));
        for argc in 1..12 {
            let is_accepted = argc == arity || arity < 0 && argc >= -arity;
            assert_eq!(command.accepts(argc as usize), is_accepted, "{name}");
            assert!(
                !is_accepted || builtin.named(&name).is_none_or(|it| it.accepts(argc as usize)),
                "{name}"
            );
        }
        let has = |flag: &str| flags.iter().any(|it| it == flag);
        assert!(command.may_write() || !has("write") && !has("may_replicate"), "{name}");
        if command.has_subcommands() {
            continue;
        }
        assert!(command.groups().contains(Groups::ADMIN) || !has("admin"), "{name}");
        assert_eq!(command.groups().contains(Groups::WRITE), has("write"), "{name}");

        assert!(builtin.named(&name).is_some() || !is_known_version, "{name} is not listed");
        let kind = command.kind(OwnedRequest::new([&name, "BLOCK"]).as_request());
        assert!(!has("blocking") || matches!(kind, Kind::Blocking | Kind::Wait), "{name}");
        if command.may_grow() || name == "persist" {
            assert_eq!(command.runs_when_full(), !has("denyoom"), "{name}");
        }

        let movable =
            MOVABLE.iter().filter(|line| line.starts_with(&format!("{} ", command.title())));
        let movable = movable.map(|line| line.split(' ').map(String::from).collect());
        let mut has_keys = false;
        for args in samples(command).into_iter().chain(movable) {
            let args: Vec<_> = args.iter().map(String::as_str).collect();
            let theirs = client.call([&["COMMAND", "GETKEYS"], &args[..]].concat());
            if !theirs.is_error() && !theirs.items().is_empty() {
                let theirs = theirs.items().iter().map(Reply::text).collect();
                assert_eq!(our_keys(&learned, &args), theirs, "{args:?}");
                (has_keys, compared) = (true, compared + 1);
            }
        }
        // Before 7.0.13, Redis overlooks this one's key (CVE-2023-41053).
        assert_eq!(command.takes_keys(), has_keys || name == "sort_ro", "{name}");
    }
    assert!(compared > 400, "{compared}");
}

#[test]
fn globs_match_what_keys_matches() {
    let redis = Redis::start();
    let mut client = redis.client();
    let mut random = fastrand::Rng::with_seed(3);
    let mut text = |alphabet: &[u8], longest| -> Vec<u8> {
        (0..random.usize(..=longest)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
    };
    let keys: BTreeSet<_> = (0..600).map(|_| text(b"aaabbbc-]^\\[*\0\xe9", 5)).collect();
    for key in &keys {
        client.ok([b"SET", &key[..], b"x"]);
    }

    let mut matched = 0;
    for _ in 0..4000 {
        let pattern = text(b"****??[[]]^-\\aabbc\0\xe9", 8);
        let found = client.call([b"KEYS", &pattern[..]]).items();
        let found: BTreeSet<_> = found.iter().map(Reply::bytes).collect();
        let ours =
            keys.iter().map(Vec::as_slice).filter(|key| glob::matches(&pattern, key)).collect();
        assert!(found == ours, "{}", pattern.escape_ascii());
        matched += usize::from(!found.is_empty());
    }
    assert!(matched > 1000, "{matched}");
}

#[test]
fn a_write_at_an_offset_is_as_large_as_the_string_that_redis_makes() {
    let (redis, table) = (Redis::start(), Table::builtin());
    for line in [
        "SETRANGE a 1000 abc",
        "SETBIT b 8007 1",
        "SETBIT c 8008 1",
        "BITFIELD d SET i13 #1000 1 GET u8 999999",
        "BITFIELD e OVERFLOW SAT incrby\0x u63 7999 1 SET u1 3 1",
    ] {
        let args: Vec<_> = line.split(' ').collect();
        assert!(!redis.call(&args).is_error(), "{line}");
        let request = OwnedRequest::new(&args);
        let size = table.lookup(request.as_request()).shared_value_size(request.as_request());
        assert_eq!(redis.call(["STRLEN", args[1]]).int(), size as i64, "{line}");
    }
}
