//! How a cluster differs from one server, as `docs/cluster.md` states it.

use std::sync::LazyLock;

use redfence_fuzz::{Reply, comparable};
use regex::bytes::Regex;

use crate::moves::SlotSet;

/// What the reference gets for a request across slots. It too fails, and aborts a transaction.
pub const CROSSSLOT: &str = "CROSSSLOT";

const SPLIT: [&str; 7] = ["MGET", "MSET", "DEL", "EXISTS", "SSUBSCRIBE", "SUNSUBSCRIBE", "PUBSUB"];

/// The slots that one client is tied to.
#[derive(Default)]
pub struct Binding {
    transaction: Option<SlotSet>,
    watched: SlotSet,
    ever_watched: SlotSet,
    ever_subscribed: SlotSet,
}

impl Binding {
    pub fn is_in_multi(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn has_watched(&self, slots: SlotSet) -> bool {
        self.ever_watched & slots != 0
    }

    pub fn shard_slots(&self) -> SlotSet {
        self.ever_subscribed
    }

    /// Redis ends a subscriber's watches when it refuses its EXEC, and the proxy does not.
    pub fn may_keep_watch(&self, line: &str) -> bool {
        line == "EXEC" && !self.is_in_multi() && self.watched != 0
    }

    /// False if the request must get CROSSSLOT.
    pub fn admits(&mut self, line: &str, slots: SlotSet) -> bool {
        let is_one = |slots: SlotSet| slots.count_ones() <= 1;
        match (name(line), &mut self.transaction) {
            ("GETDEL", _) | ("WATCH", Some(_)) => true,
            ("WATCH", None) => is_one(slots | self.watched),
            ("SSUBSCRIBE", _) => {
                self.ever_subscribed |= slots;
                true
            }
            (name, None) => is_one(slots) || SPLIT.contains(&name),
            (_, Some(queued)) => {
                let fits = is_one(slots | *queued | self.watched);
                *queued |= if fits { slots } else { 0 };
                fits
            }
        }
    }

    pub fn depends_on(line: &str) -> bool {
        ["MULTI", "EXEC", "DISCARD", "RESET", "WATCH", "UNWATCH"].contains(&name(line))
    }

    /// `reply` is the reference's.
    pub fn update(&mut self, line: &str, slots: SlotSet, reply: &Reply) {
        match name(line) {
            _ if reply.starts_with("-ERR") || reply.starts_with("+QUEUED") => {}
            "MULTI" => self.transaction = Some(0),
            "WATCH" => (self.watched, self.ever_watched) = (slots, self.ever_watched | slots),
            _ => (self.transaction, self.watched) = (None, 0),
        }
    }
}

fn name(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

pub fn is_overtaken(reply: &Reply) -> bool {
    reply.starts_with("-CLUSTERDOWN redfence: the command was turned away")
}

/// Of two replies to EXEC.
pub fn only_first_aborted(first: &Reply, second: &Reply) -> bool {
    (*first == "*-1\r\n" || *first == "_\r\n") && second.starts_with("*")
}

/// The replies in order, and then the messages, which keep no order between nodes.
pub fn canonical(frames: &[Reply]) -> Vec<Reply> {
    static MESSAGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[*>]\d\r\n\$\d\r\n[ps]?message\r\n").unwrap());
    let (mut messages, mut replies): (Vec<_>, Vec<_>) =
        frames.iter().map(as_from_one_server).partition(|frame| MESSAGE.is_match(&frame.0));
    messages.sort();
    replies.append(&mut messages);
    replies
}

fn as_from_one_server(reply: &Reply) -> Reply {
    // HELLO's mode, and the order of a bare UNSUBSCRIBE.
    const MAY_DIFFER: &str = r"\$7\r\ncluster|\$10\r\nstandalone|(unsubscribe\r\n)\$\d+\r\n.*";
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(MAY_DIFFER).unwrap());
    static KEYS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\*\d+\r\n(\$\d+\r\n\{.*\r\n)+$").unwrap());
    // A subscriber's request across slots has two faults, and either may be named.
    let refusals = ["-CROSSSLOT", "-ERR unknown command 'CROSSSLOT'", "-ERR Can't execute"];
    if refusals.iter().any(|it| reply.starts_with(it)) {
        return Reply(b"-refused".to_vec());
    }
    if reply.starts_with("$") {
        return reply.clone();
    }
    if KEYS.is_match(&reply.0) {
        return Reply(reply.sorted().join(" ").into_bytes());
    }
    Reply(PATTERN.replace(&comparable(reply).0, b"$1").into_owned())
}
