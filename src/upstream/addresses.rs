//! Where sentinels and cluster nodes say that servers are. Nothing here looks a name up or connects.

use std::ops::RangeInclusive;

use crate::config::Endpoint;
use crate::resp::{frame, parse_integer};

/// A range in the reply to CLUSTER SLOTS.
#[derive(PartialEq)]
pub struct SlotRange {
    pub slots: RangeInclusive<u16>,
    pub primary: Endpoint,
    pub replicas: Vec<Endpoint>,
}

/// A line of CLUSTER NODES.
#[derive(Debug, PartialEq)]
pub struct Member<'a> {
    pub ip: &'a str,
    pub name: Option<&'a str>,
    pub port: u16,
}

/// From the reply to SENTINEL MASTER.
pub fn epoch(reply: &[u8]) -> Option<i64> {
    parse_integer(frame::field_text(reply, "config-epoch")?)
}

/// From the reply to SENTINEL GET-MASTER-ADDR-BY-NAME.
pub fn primary(reply: &[u8]) -> Option<Endpoint> {
    let mut parts = frame::aggregate(reply)?.1.map(|part| str::from_utf8(frame::text(part)?).ok());
    Some(Endpoint { host: parts.next()??.into(), port: parts.next()??.parse().ok()? })
}

/// From the reply to CLUSTER SLOTS, which came from the host `source`.
pub fn slot_ranges(reply: &[u8], source: &str) -> Option<Vec<SlotRange>> {
    let number = |frame: Option<&[u8]>| u16::try_from(frame::integer(frame?)?).ok();
    let endpoint = |frame: &[u8]| {
        let mut fields = frame::aggregate(frame)?.1;
        // A node that does not know its own address, or hides it, is reached as the source is.
        let host = frame::text(fields.next()?).and_then(|host| str::from_utf8(host).ok());
        let host = host.filter(|host| !["", "?"].contains(host)).unwrap_or(source);
        Some(Endpoint { host: host.into(), port: number(fields.next())? })
    };
    let ranges = frame::aggregate(reply)?.1.map(|range| {
        let mut fields = frame::aggregate(range)?.1;
        Some(SlotRange {
            slots: number(fields.next())?..=number(fields.next())?,
            primary: endpoint(fields.next()?)?,
            replicas: fields.filter_map(endpoint).collect(),
        })
    });
    ranges.collect()
}

/// From the text of CLUSTER NODES, whose lines begin `id ip:port@bus,name`.
pub fn members(listing: &str) -> impl Iterator<Item = Member<'_>> {
    listing.lines().filter_map(|line| {
        let (address, rest) = line.split(' ').nth(1)?.split_once('@')?;
        let (ip, port) = address.rsplit_once(':')?;
        let name = rest.split(',').nth(1).filter(|name| !name.is_empty());
        Some(Member { ip, name, port: port.parse().ok()? })
    })
}
