//! What sentinels and cluster nodes say of addresses. None of them is looked up or connected to.

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use redfence::config::{Endpoint, UpstreamArgs};
use redfence::resp::encode;
use redfence::rewrite::cluster::SLOTS;
use redfence::upstream::addresses::{self, Member, SlotRange};
use redfence::upstream::{Node, Shard, Topology, Upstream};

const SOURCE: &str = "s";
const IPS: [&str; 5] = ["", "10.0.0.1", "10.0.0.2", "::1", "fe80::1:7000"];
const NAMES: [&str; 4] = ["", "a", "redis-0.redis.test", "7000"];

/// Any bytes give no more than they hold, and only addresses that are in them.
pub fn read(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    addresses::epoch(input);
    let ranges = addresses::slot_ranges(input, SOURCE).unwrap_or_default();
    let primary = addresses::primary(input);
    let in_ranges = ranges.iter().flat_map(|it| it.replicas.iter().chain([&it.primary]));
    let mut size = 0;
    for Endpoint { host, port } in in_ranges.chain(&primary) {
        assert!((host == SOURCE || text.contains(host)) && text.contains(&port.to_string()));
        size += host.len() + 1;
    }
    assert!(size <= input.len());
    check_owners(&ranges);

    // No line changes how another is read.
    let by_line: Vec<_> = text.split_inclusive('\n').flat_map(addresses::members).collect();
    assert_eq!(addresses::members(&text).collect::<Vec<_>>(), by_line);
    assert!(by_line.iter().all(|it| text.contains(&format!(" {}:", it.ip))));
}

/// Answers as each version of Redis and Valkey words them are read as they were meant.
pub fn round_trip(input: &[u8]) {
    let choices = &mut Unstructured::new(input);
    let _ = sentinel(choices).and_then(|()| nodes(choices)).and_then(|()| slots(choices));
}

fn sentinel(choices: &mut Unstructured) -> Result<()> {
    // An operator may give the primary any name.
    let name = *choices.choose(&["main", "name", "config-epoch", "7"])?;
    let (epoch, port) = (choices.int_in_range(0..=i64::MAX)?, choices.arbitrary::<u16>()?);
    let (host, port_text) = (*choices.choose(&[IPS[1], IPS[4], NAMES[2]])?, port.to_string());
    let master = ["name", name, "ip", host, "port", &port_text, "config-epoch", &epoch.to_string()];
    assert_eq!(addresses::epoch(&list(master.map(text))), Some(epoch));
    let primary = addresses::primary(&list([host, &port_text].map(text)));
    assert!(primary == Some(Endpoint { host: host.into(), port }));
    Ok(())
}

fn nodes(choices: &mut Unstructured) -> Result<()> {
    let (mut listing, mut members) = (String::new(), Vec::new());
    for id in 0..choices.int_in_range(0..=8)? {
        let (ip, name) = (*choices.choose(&IPS)?, *choices.choose(&NAMES)?);
        let (port, bus) = choices.arbitrary::<(u16, u16)>()?;
        let extras = *choices.choose(&["", ",shard-id=0a", ",tls-port=0,client-ipv6=::2"])?;
        let comma = if name.is_empty() && extras.is_empty() { "" } else { "," };
        let flags = choices.choose(&["myself,master", "slave", "master,fail?", "handshake"])?;
        let slots = choices.choose(&["", " 0-99 200", " 7 [7->-0a]"])?;
        listing += &format!("{id:040} {ip}:{port}@{bus}{comma}{name}{extras} {flags} ");
        listing += &format!("- 0 0 1 connected{slots}\n");
        members.push(Member { ip, name: Some(name).filter(|it| !it.is_empty()), port });
    }
    assert_eq!(addresses::members(&listing).collect::<Vec<_>>(), members);
    Ok(())
}

fn slots(choices: &mut Unstructured) -> Result<()> {
    let (mut encoded, mut meant) = (Vec::new(), Vec::new());
    for _ in 0..choices.int_in_range(0..=8)? {
        let first = choices.int_in_range(0..=SLOTS - 1)?;
        let slots = first..=choices.int_in_range(first..=SLOTS - 1)?;
        let mut fields = vec![encode::integer(first), encode::integer(*slots.end())];
        let mut endpoints = Vec::new();
        for _ in 0..choices.int_in_range(1..=3)? {
            let host = *choices.choose(&[None, Some("?"), Some(""), Some("::1"), Some("a")])?;
            let port = choices.int_in_range(u16::MAX - 2..=u16::MAX)?;
            let shown = host.map_or(b"$-1\r\n".to_vec(), text);
            fields.push(list([shown, encode::integer(port), text("0a"), list([])]));
            let host = host.filter(|host| !"?".contains(host)).unwrap_or(SOURCE);
            endpoints.push(Endpoint { host: host.into(), port });
        }
        encoded.push(list(fields));
        meant.push(SlotRange { slots, primary: endpoints.remove(0), replicas: endpoints });
    }
    let ranges = addresses::slot_ranges(&list(encoded), SOURCE).unwrap();
    assert!(ranges == meant);
    check_owners(&ranges);
    Ok(())
}

/// A slot's owner is a primary that claims it, if any does.
fn check_owners(ranges: &[SlotRange]) {
    // Making a node opens no connection, and nor does starting with a socket's path.
    static UPSTREAM: LazyLock<Arc<Upstream>> = LazyLock::new(|| {
        let config = UpstreamArgs::default().with_url("unix:///nonexistent").unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(Upstream::start(config)).unwrap()
    });
    let is_at = |node: &Node, it: &Endpoint| node.host() == it.host && node.port() == it.port;
    let mut shards = Vec::<Shard>::new();
    for SlotRange { slots, primary, .. } in ranges {
        let known = shards.iter().map(|it| &it.primary).find(|node| is_at(node, primary)).cloned();
        let primary = known.unwrap_or_else(|| UPSTREAM.node(&primary.host, primary.port));
        shards.push(Shard { slots: slots.clone(), primary, replicas: Vec::new() });
    }
    if shards.is_empty() {
        return;
    }
    let topology = Topology::cluster(shards, UPSTREAM.topology().home(), Vec::new());
    let edges = ranges.iter().flat_map(|it| [*it.slots.start(), *it.slots.end()]);
    for slot in edges.flat_map(|edge| edge.saturating_sub(1)..SLOTS.min(edge.saturating_add(2))) {
        let mut claims = ranges.iter().filter(|it| it.slots.contains(&slot)).peekable();
        assert!(
            claims.peek().is_none() || claims.any(|it| is_at(topology.owner(slot), &it.primary))
        );
    }
}

fn text(text: &str) -> Vec<u8> {
    encode::text_like(b"$", text.as_bytes())
}

fn list(items: impl AsRef<[Vec<u8>]>) -> Vec<u8> {
    encode::array(items.as_ref().iter().map(Vec::as_slice))
}
