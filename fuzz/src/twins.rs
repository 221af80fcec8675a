//! Two clients that take turns, each with one connection to the proxy and one to a Redis of its own.

use std::mem::take;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::{Client, Proxy, Redis, Reply, requests};

/// The reference's ACL must deny GETDEL.
pub const RULES: &str = r#"
rules:
  - { name: refused, match: { commands: [GETDEL] }, action: deny }
  - { name: expiring, match: { keys: ["*:t"] }, ttl: { default: 1h } }
  - { name: weighed, match: { keys: ["*:l"] }, limits: { elements: { deny: 1000 } } }
"#;

/// Redis may not write more than this in one go.
const ONE_WRITE: usize = 16 * 1024;

pub struct Twins {
    /// The first has the turn.
    pair: [Twin; 2],
    unsent_direct: Vec<u8>,
    unsent_proxied: Vec<u8>,
    history: String,
}

struct Twin {
    direct: Client,
    proxied: Client,
    expected: Vec<Reply>,
}

/// What one client was told by the proxy, and by the reference.
pub struct Heard {
    /// It ends early if the proxy closed the client, or hung.
    pub got: Vec<Reply>,
    pub expected: Vec<Reply>,
}

impl Twins {
    pub fn new(reference: &Redis, proxy: &Proxy) -> Self {
        let twin =
            |()| Twin { direct: reference.client(), proxied: proxy.client(), expected: Vec::new() };
        Self {
            pair: [(); 2].map(twin),
            unsent_direct: Vec::new(),
            unsent_proxied: Vec::new(),
            history: String::new(),
        }
    }

    pub fn history(&self) -> &str {
        &self.history
    }

    pub fn note(&mut self, event: &str) {
        self.history += &format!("-- {event}\n");
    }

    /// Each is lines of words.
    pub fn queue(&mut self, proxied: &str, direct: &str) {
        self.history += &format!("{proxied}\n");
        requests(proxied.as_bytes()).for_each(|it| self.unsent_proxied.extend(it.bytes()));
        requests(direct.as_bytes()).for_each(|it| self.unsent_direct.extend(it.bytes()));
    }

    pub fn queue_inline(&mut self, line: &[u8]) {
        self.history += &format!("{}\n", line.escape_ascii());
        for unsent in [&mut self.unsent_proxied, &mut self.unsent_direct] {
            unsent.extend(line.iter().chain(b"\r\n"));
        }
    }

    /// Sends the proxy what is queued, in two writes.
    pub fn send(&mut self, cut: usize) {
        self.note("sent");
        let bytes = take(&mut self.unsent_proxied);
        let (first, second) = bytes.split_at(cut * 7 % (bytes.len() + 1));
        [first, second].into_iter().for_each(|piece| self.pair[0].proxied.send(piece));
    }

    /// Sends the reference what is queued, and expects all that it says. Gives its latest reply.
    pub fn consult(&mut self, reference: &mut Redis) -> Option<&Reply> {
        self.pair[0].direct.send(&take(&mut self.unsent_direct));
        loop {
            // Redis has by then accepted the client, read the requests, and written their replies.
            (0..3).for_each(|_| drop(reference.operator.call(&["PING"])));
            let mut bytes = 0;
            for twin in &mut self.pair {
                let arrived = twin.direct.read_arrived();
                bytes += arrived.iter().map(|reply| reply.0.len()).sum::<usize>();
                twin.expected.extend(arrived);
            }
            if bytes < ONE_WRITE {
                return self.pair[0].expected.iter().rfind(|reply| !reply.starts_with(">"));
            }
        }
    }

    /// Reads as many replies from the proxy as are expected, calling `meanwhile` while it is slow.
    pub fn hear(&mut self, mut meanwhile: impl FnMut()) -> [Heard; 2] {
        self.pair.each_mut().map(|twin| {
            let expected = take(&mut twin.expected);
            let got = expected.iter().map_while(|_| twin.proxied.read_while(&mut meanwhile).ok());
            Heard { got: got.collect(), expected }
        })
    }

    pub fn change_turn(&mut self) {
        self.note("the other client");
        self.pair.swap(0, 1);
    }

    /// Sees that the proxy has nothing more to say.
    pub fn finish(self) {
        for Twin { direct, proxied, .. } in self.pair {
            let (got, expected) = (proxied.finish().ok(), direct.finish().ok());
            assert_eq!(got, expected, "at the end of:\n{}", self.history);
        }
    }
}

/// Without what differs on purpose behind any proxy.
pub fn comparable(reply: &Reply) -> Reply {
    // A refusal has its own words, DEL is sent as UNLINK, a guarded script has another SHA, and a
    // bare UNSUBSCRIBE keeps no order.
    const MAY_DIFFER: &str =
        r"^(-NOPERM).*|'del'|'unlink'|[0-9a-f]{40}|(unsubscribe\r\n\$\d+\r\n\d+:)[ab]";
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(MAY_DIFFER).unwrap());
    Reply(PATTERN.replace_all(&reply.without_id().0, b"$1$2").into_owned())
}
