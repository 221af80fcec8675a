use redis_protocol::resp2::types::OwnedFrame;

use super::*;
use crate::resp::{OwnedRequest, PartialRequest, Request};

fn with<T>(table: &Table, line: &str, read: impl Fn(&Command, Request) -> T) -> T {
    let request = OwnedRequest::new(line.split(' ').collect::<Vec<_>>());
    read(table.lookup(request.as_request()), request.as_request())
}

fn keys(command: &Command, request: Request) -> String {
    let keys = command.keys(request).map(|at| str::from_utf8(request.arg(at).unwrap()).unwrap());
    keys.collect::<Vec<_>>().join(" ")
}

#[test]
fn every_command_is_found_by_its_name_in_any_case() {
    let table = Table::builtin();
    for command in table.listed() {
        for line in [command.title(), command.title().to_lowercase()] {
            assert_eq!(with(&table, &line, |found, _| found.id), command.id, "{line}");
        }
        assert!(command.form_of.iter().all(|name| table.named(name).is_some()));
    }
}

#[test]
fn the_kind_follows_the_name_and_the_options() {
    let table = Table::builtin();
    for (line, name, kind) in [
        ("gEt k", "get", Kind::Plain),
        ("GETT k", "unknown", Kind::Unknown),
        ("", "unknown", Kind::Unknown),
        ("garbled", "unknown", Kind::Unknown),
        ("config|set a b", "unknown", Kind::Unknown),
        ("georadiuXXXXmember_ro", "unknown", Kind::Unknown),
        ("RESTORE\rASKING", "unknown", Kind::Unknown),
        ("PING\0x", "garbled", Kind::Garbled),
        ("CLIENT ID\0x", "garbled", Kind::Garbled),
        ("CLIENT NEW", "client", Kind::Sticky),
        ("CONFIG NEW", "config", Kind::Plain),
        ("CONFIG", "config", Kind::Plain),
        ("Host: x", "host:", Kind::Http),
        ("XREAD STREAMS BLOCK 0", "xread", Kind::Plain),
        ("XREAD COUNT 1 block\0x 0 STREAMS s 0", "xread", Kind::Blocking),
        ("XREADGROUP GROUP BLOCK BLOCK STREAMS s >", "xreadgroup", Kind::Plain),
        ("XREADGROUP GROUP STREAMS c BLOCK 0 STREAMS s >", "xreadgroup", Kind::Blocking),
        ("DEBUG SLEEP 1", "debug", Kind::Blocking),
        ("DEBUG PROTOCOL push", "debug", Kind::Sticky),
    ] {
        let found = with(&table, line, |it, request| (it.name().to_owned(), it.kind(request)));
        assert_eq!(found, (name.to_owned(), kind), "{line:?}");
    }
}

#[test]
fn keywords_can_be_data() {
    let table = Table::builtin();
    for (line, expected) in [
        ("XREADGROUP GROUP STREAMS STREAMS STREAMS a STREAMS 0 0", "a STREAMS"),
        ("SORT a BY STORE GET STORE STORE b STORE STORE", "a STORE"),
        ("GEORADIUSBYMEMBER a STORE 1 km STORE b STOREDIST c", "a c"),
        ("MIGRATE h 1  0 5 AUTH KEYS KEYS a KEYS", "a KEYS"),
        ("EVAL s 9223372036854775807 a", "a"),
        ("EVAL s -1 a", ""),
        ("BLPOP", ""),
    ] {
        assert_eq!(with(&table, line, keys), expected, "{line}");
    }
}

#[test]
fn elements_are_counted_exactly() {
    let table = Table::builtin();
    for (line, expected) in [
        ("SET k v EX 10 NX", 1),
        ("MSET a 1 b 2", 2),
        ("ZADD k NX CH GT 1 a 2 b", 2),
        ("XADD k NOMKSTREAM MAXLEN ~ 5 LIMIT 9 * a 1 b 2", 2),
        ("HEXPIRE k 5 NX FIELDS 3 FIELDS 99 c", 3),
        ("SRANDMEMBER k -9223372036854775808", 1 << 63),
        ("LPOP k -70", 1),
        ("LMPOP 2 COUNT 99 LEFT COUNT 7", 7),
        ("ZRANGE k LIMIT 99 BYLEX LIMIT 1 5 limit\0 70 5", 70),
        ("XPENDING k g IDLE 99 - + 7", 7),
        ("NEW.ADD a b c", 3),
    ] {
        assert_eq!(with(&table, line, Command::elements), expected, "{line}");
    }
}

#[test]
fn a_value_is_as_large_as_the_string_it_makes() {
    let table = Table::builtin();
    for (line, expected) in [
        ("SET longer-key abc", 3),
        ("MSET a 12345 b 1", 0),
        ("EVAL long-script 1 key ab", 2),
        ("SETRANGE k 100 abc", 103),
        ("SETRANGE k 100 ", 3),
        ("SETBIT k 800 1", 101),
        ("BITFIELD k GET u8 99999 SET u16\0x #100 1 INCRBY u8 8 1", 202),
    ] {
        assert_eq!(with(&table, line, Command::shared_value_size), expected, "{line}");
    }
}

#[test]
fn an_arriving_argument_belongs_to_a_key_that_has_arrived() {
    let table = Table::builtin();
    for (line, argc, owner) in [
        ("SET", 3, None),
        ("SET k", 3, Some(1)),
        ("MSET a 1 b", 9, Some(3)),
        ("MSET a 1", 9, None),
        ("EVAL s 2 a", 6, None),
        ("EVAL s 2 a b", 6, Some(3)),
    ] {
        let found = with(&table, line, |command, received| {
            command.owner_of_next(PartialRequest { received, argc, next_len: None })
        });
        assert_eq!(found, owner, "{line}");
    }
}

/// Reads `[a 1 [b]]` as nested arrays of strings and integers.
fn frame(text: &str) -> OwnedFrame {
    let mut open = vec![Vec::new()];
    for word in text.replace('[', " [ ").replace(']', " ] ").split_whitespace() {
        let item = match word {
            "[" => {
                open.push(Vec::new());
                continue;
            }
            "]" => OwnedFrame::Array(open.pop().unwrap()),
            _ => word.parse().map_or(OwnedFrame::BulkString(word.into()), OwnedFrame::Integer),
        };
        open.last_mut().unwrap().push(item);
    }
    OwnedFrame::Array(open.remove(0))
}

#[test]
fn a_server_adds_commands_and_corrects_arities() {
    let entries = [
        "[expire 3 [write] 1 1 1 [@write]]",
        "[OLD.MSET -3 [write] 1 -1 2 [@write]]",
        "[new.pop -3 [write blocking] 0 0 0 [] [] [[flags [RW]
            begin_search [type keyword spec [keyword FROM startfrom 1]]
            find_keys [type keynum spec [keynumidx 0 firstkey 1 keystep 1]]]] []]",
        "[client -2 [] 0 0 0 [] [] [] [[client|new 2 [] 0 0 0 [] [] [] []]]]",
        "[himport -2 [] 0 0 0 [] [] [] [[himport|prepare -4 [] 0 0 0] [himport|set -5 [write] 2 2 1]]]",
        "[zero.step 2 [readonly] 1 1 0] [short] 7",
    ];
    let table = Table::learn(&frame(&entries.join(" ")));
    assert!(!table.named("expire").unwrap().accepts(4));
    assert_eq!(table.named("get").unwrap().id, Table::builtin().named("get").unwrap().id);
    assert_eq!(with(&table, "old.mset a 1 b 2", keys), "a b");
    assert_eq!(with(&table, "NEW.POP 0 from 2 a b c", keys), "a b");
    assert_eq!(with(&table, "NEW.POP", Command::kind), Kind::Blocking);
    assert_eq!(with(&table, "CLIENT NEW", Command::kind), Kind::Sticky);
    assert_eq!(with(&table, "HIMPORT PREPARE user name", Command::kind), Kind::Sticky);
    assert_eq!(with(&table, "HIMPORT SET user:1 user Ada", Command::kind), Kind::Plain);
    assert_eq!(with(&table, "zero.step a", keys), "");
    assert!(!table.named("zero.step").unwrap().may_write());

    let reversed: Vec<_> = entries.into_iter().rev().collect();
    assert!(Table::learn(&frame(&reversed.join(" "))) == table);
    assert!(Table::learn(&OwnedFrame::Error("NOPERM".into())) == Table::builtin());
}
