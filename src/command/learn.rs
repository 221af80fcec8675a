//! Reads a server's reply to COMMAND. An entry that makes no sense is left out.

use std::collections::BTreeMap;

use redis_protocol::resp2::types::OwnedFrame;

use super::cost::{Cost, Start};
use super::entry::Traits;
use super::keys::{Begin, KeySpec};
use super::{Change, Command, Groups, Kind, Write};

/// Names go into metrics and error replies.
const MAX_NAME_LEN: usize = 128;

/// By name, which puts each container before its subcommands.
pub(super) fn commands(reply: &OwnedFrame) -> BTreeMap<Box<str>, Command> {
    let mut commands = BTreeMap::new();
    for entry in items(reply).iter().map(items) {
        let Some(container) = command(entry).filter(|it| it.container().is_none()) else {
            continue;
        };
        let subcommands = entry.get(9).map_or(&[][..], items).iter().map(items).filter_map(command);
        for subcommand in subcommands.filter(|it| it.container() == Some(container.name())) {
            commands.insert(subcommand.name.clone(), subcommand);
        }
        commands.insert(container.name.clone(), container);
    }
    commands
}

/// A command of which we must assume that it writes, and that its arguments are elements.
pub(super) fn opaque(name: &str, arity: i32) -> Command {
    let start = Start::At(arity.unsigned_abs().max(2) as usize - 1);
    let costs = vec![Cost::List { start, step: 1 }];
    Command {
        traits: Traits::EFFECTS,
        costs,
        change: Some(Change::Anything),
        ..Command::new(name, arity)
    }
}

fn command(entry: &[OwnedFrame]) -> Option<Command> {
    let [name, arity, flags, first, last, step, rest @ ..] = entry else { return None };
    let name = text(name)?.to_ascii_lowercase();
    let is_printable = name.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_printable || name.len() > MAX_NAME_LEN || name.matches('|').count() > 1 {
        return None;
    }
    let mut command = opaque(&name, number(arity)?);

    let categories = rest.first().map_or(&[][..], items).iter().filter_map(text);
    command.groups = categories.filter_map(Groups::named).collect();
    let flags: Vec<_> = items(flags).iter().filter_map(text).collect();
    for flag in &flags {
        command.groups |= match *flag {
            "readonly" => Groups::READ,
            "write" => Groups::WRITE,
            "admin" => Groups::ADMIN,
            "blocking" => Groups::BLOCKING,
            _ => Groups::empty(),
        };
    }
    if flags.contains(&"readonly") && !flags.contains(&"may_replicate") {
        command.traits -= Traits::EFFECTS;
        command.change = None;
    }
    // No flag tells that HIMPORT keeps its field names on the connection.
    if command.container() == Some("client") || name == "himport|prepare" {
        command.kind = Kind::Sticky;
    } else if command.groups.contains(Groups::BLOCKING) {
        command.kind = Kind::Blocking;
    }

    command.key_specs = match rest.get(2).map(items) {
        Some(specs @ [_, ..]) => specs.iter().filter_map(key_spec).collect(),
        _ => Vec::from_iter(KeySpec::between(number(first)?, number(last)?, number(step)?)),
    };
    command.write = (flags.contains(&"denyoom") && command.takes_keys()).then_some(Write::Edit);
    Some(command)
}

fn key_spec(spec: &OwnedFrame) -> Option<KeySpec> {
    if items(field(spec, "flags")?).iter().any(|flag| text(flag) == Some("not_key")) {
        return None;
    }
    let begin = field(field(spec, "begin_search")?, "spec")?;
    let begin = match field(begin, "keyword") {
        Some(word) => {
            Begin::After { word: text(word)?.into(), from: number(field(begin, "startfrom")?)? }
        }
        None => Begin::At(number(field(begin, "index")?)?),
    };
    let find = field(field(spec, "find_keys")?, "spec")?;
    let index = |name| number::<usize>(field(find, name)?);
    let step = index("keystep").filter(|&step| step > 0)?;
    Some(match field(find, "lastkey") {
        Some(last) => {
            KeySpec::Range { begin, last: number(last)?, step, share: index("limit")?.max(1) }
        }
        None => {
            KeySpec::Counted { begin, count: index("keynumidx")?, first: index("firstkey")?, step }
        }
    })
}

fn items(frame: &OwnedFrame) -> &[OwnedFrame] {
    match frame {
        OwnedFrame::Array(items) => items,
        _ => &[],
    }
}

/// A value of a map, which RESP2 sends as names and values in turn.
fn field<'a>(map: &'a OwnedFrame, name: &str) -> Option<&'a OwnedFrame> {
    let (pairs, _) = items(map).as_chunks();
    pairs.iter().find(|[key, _]| text(key) == Some(name)).map(|[_, value]| value)
}

fn text(frame: &OwnedFrame) -> Option<&str> {
    match frame {
        OwnedFrame::SimpleString(text) | OwnedFrame::BulkString(text) => str::from_utf8(text).ok(),
        _ => None,
    }
}

/// Only small numbers, so that no sum of positions can overflow.
fn number<T: TryFrom<i16>>(frame: &OwnedFrame) -> Option<T> {
    match frame {
        OwnedFrame::Integer(number) => i16::try_from(*number).ok()?.try_into().ok(),
        _ => None,
    }
}
