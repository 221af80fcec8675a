//! The cluster as clients see it: one node, the proxy, that owns every slot and has no replica.

use super::SLOTS;
use crate::resp::{encode, frame};

/// The same on every proxy, so that a client behind a load balancer sees one node.
const NODE_ID: &str = "00000000000000000000000072656466656e6365";

pub const ROLE: &[u8] = b"*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n";

/// The proxy's own answer to `command`, if it is one that would list nodes.
pub fn answer(command: &str, host: &str, port: u16, resp3: bool) -> Option<Vec<u8>> {
    let text = |text: &str| encode::text_like(b"$", text.as_bytes());
    let list = |items: &[Vec<u8>]| encode::array(items.iter().map(Vec::as_slice));
    let map = |pairs: &[(&str, Vec<u8>)]| {
        let mut out = Vec::new();
        encode::header(
            &mut out,
            if resp3 { b'%' } else { b'*' },
            pairs.len() * if resp3 { 1 } else { 2 },
        );
        pairs.iter().for_each(|(name, value)| out.extend([&text(name)[..], value].concat()));
        out
    };
    let (first, last) = (encode::integer(0), encode::integer(SLOTS - 1));
    Some(match command {
        "cluster|slots" => {
            list(&[list(&[first, last, list(&[text(host), encode::integer(port), text(NODE_ID)])])])
        }
        "cluster|shards" => {
            let node = map(&[
                ("id", text(NODE_ID)),
                ("port", encode::integer(port)),
                ("ip", text(host)),
                ("endpoint", text(host)),
                ("role", text("master")),
                ("replication-offset", encode::integer(0)),
                ("health", text("online")),
            ]);
            list(&[map(&[("slots", list(&[first, last])), ("nodes", list(&[node]))])])
        }
        "cluster|nodes" => {
            let line = format!(
                "{NODE_ID} {host}:{port}@{port} myself,master - 0 0 1 connected 0-{}\n",
                SLOTS - 1
            );
            encode::text_like(if resp3 { b"=" } else { b"$" }, line.as_bytes())
        }
        "cluster|myid" | "cluster|myshardid" => text(NODE_ID),
        "cluster|replicas" | "cluster|slaves" | "cluster|links" => list(&[]),
        // A client in cluster mode sends these by itself. The proxy does the routing.
        "readonly" | "readwrite" | "asking" => frame::OK.to_vec(),
        _ => return None,
    })
}

/// One node's INFO, without the lines that tell where nodes are.
pub(super) fn info(reply: &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    for line in frame::text(reply)?.split_inclusive(|&byte| byte == b'\n') {
        let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
        let stem =
            &name[..name.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1)];
        match stem {
            b"slave" | b"listener" | b"master_host" | b"master_port" | b"tcp_port" => {}
            b"connected_slaves" => text.extend(b"connected_slaves:0\r\n"),
            _ => text.extend(line),
        }
    }
    Some(encode::text_like(reply, &text))
}
