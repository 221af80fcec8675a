//! Reads `commands.txt`, whose head describes the format.

use super::cost::{Cost, Start};
use super::entry::Traits;
use super::keys::{Begin, KeySpec};
use super::stored::Touch;
use super::{Change, Channels, Command, Groups, Kind, Write};

pub(super) fn commands() -> impl Iterator<Item = Command> {
    include_str!("commands.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| command(line).unwrap_or_else(|| panic!("bad line in commands.txt: {line}")))
}

fn command(line: &'static str) -> Option<Command> {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next()?, words.next()?.parse().ok()?);
    let keys = words.next()?.split(',').filter(|&keys| keys != "-");
    command.key_specs = keys.map(key_spec).collect::<Option<_>>()?;
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("session", _) => command.traits |= Traits::SESSION,
            ("script", _) => command.traits |= Traits::SCRIPT,
            ("effects", _) => command.traits |= Traits::EFFECTS,
            ("chore", _) => command.traits |= Traits::CHORE,
            ("frugal", _) => command.traits |= Traits::FRUGAL,
            ("tally", _) => command.traits |= Traits::TALLY,
            ("pure", _) => command.traits |= Traits::PURE,
            ("writes", name) => command.write = Some(Write::named(name)?),
            ("touches", name) => command.touch = Some(Touch::named(name)?),
            ("changes", name) => command.change = Some(Change::named(name)?),
            ("kind", name) => command.kind = kind(name)?,
            ("of", name) => command.form_of.push(name),
            _ if word.starts_with('@') => command.groups |= Groups::named(word)?,
            (name, value) => command.costs.push(cost(name, value)?),
        }
    }
    Some(command)
}

fn stepped(text: &str) -> Option<(&str, usize)> {
    let (text, step) = text.split_once('/').unwrap_or((text, "1"));
    Some((text, step.parse().ok()?))
}

fn key_spec(text: &str) -> Option<KeySpec> {
    let (text, step) = stepped(text)?;
    Some(match text {
        "streams" => KeySpec::Streams,
        "sort" => KeySpec::SortStore,
        "migrate" => KeySpec::Migrate,
        "stralgo" => KeySpec::Stralgo,
        _ if let Some(first) = text.strip_prefix("store@") => {
            KeySpec::GeoStore(first.parse().ok()?)
        }
        _ if let Some(at) = text.strip_prefix('#') => {
            KeySpec::Counted { begin: Begin::At(at.parse().ok()?), count: 0, first: 1, step }
        }
        _ => {
            let (first, last) = text.split_once("..").unwrap_or((text, text));
            KeySpec::between(first.parse().ok()?, last.parse().ok()?, step)?
        }
    })
}

fn cost(name: &str, value: &'static str) -> Option<Cost> {
    let index = value.parse().ok();
    Some(match (name, value) {
        ("list", _) => {
            let (start, step) = stepped(value)?;
            let start = match start {
                "options" => Start::AfterOptions,
                _ => start.parse().map_or(Start::AfterCount(start), Start::At),
            };
            Cost::List { start, step }
        }
        ("count", _) => match value.split_once('@') {
            Some((word, first)) => Cost::CountOption { word, first: first.parse().ok()? },
            None => Cost::Count(index?),
        },
        ("draws", _) => Cost::Draws(index?),
        ("span", _) => Cost::Span(index?),
        ("compares", _) => Cost::Comparison,
        ("pending", _) => Cost::Pending,
        ("scan", _) => Cost::Scan(index?),
        ("patterns", _) => Cost::Patterns(index?),
        ("body", _) => Cost::Body(index?),
        ("offset", "byte") => Cost::ByteOffset,
        ("offset", "bit") => Cost::BitOffset,
        ("offset", "field") => Cost::FieldOffsets,
        _ => return None,
    })
}

fn kind(name: &str) -> Option<Kind> {
    Some(match name {
        "blocking" => Kind::Blocking,
        "topology" => Kind::Topology,
        "aside" => Kind::Aside,
        "revealing" => Kind::Revealing,
        "sticky" => Kind::Sticky,
        "hijack" => Kind::Hijack,
        "http" => Kind::Http,
        "auth" => Kind::Auth,
        "hello" => Kind::Hello,
        "select" => Kind::Select,
        "reset" => Kind::Reset,
        "quit" => Kind::Quit,
        "multi" => Kind::Multi,
        "exec" => Kind::Exec,
        "discard" => Kind::Discard,
        "watch" => Kind::Watch,
        "unwatch" => Kind::Unwatch,
        "subscribe" => Kind::Subscribe(Channels::Named),
        "psubscribe" => Kind::Subscribe(Channels::Pattern),
        "ssubscribe" => Kind::Subscribe(Channels::Shard),
        "unsubscribe" => Kind::Unsubscribe(Channels::Named),
        "punsubscribe" => Kind::Unsubscribe(Channels::Pattern),
        "sunsubscribe" => Kind::Unsubscribe(Channels::Shard),
        "monitor" => Kind::Monitor,
        "wait" => Kind::Wait,
        "client-id" => Kind::ClientId,
        "client-getname" => Kind::ClientGetName,
        "client-setname" => Kind::ClientSetName,
        "client-setinfo" => Kind::ClientSetInfo,
        "client-info" => Kind::ClientInfo,
        "client-list" => Kind::ClientList,
        "client-kill" => Kind::ClientKill,
        "client-unblock" => Kind::ClientUnblock,
        "client-reply" => Kind::ClientReply,
        "client-tracking" => Kind::ClientTracking,
        "client-trackinginfo" => Kind::ClientTrackingInfo,
        _ => return None,
    })
}
