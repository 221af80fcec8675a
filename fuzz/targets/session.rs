//! Two clients take turns, and get the same bytes through the proxy as from a Redis of their own.
//!
//! Each byte of input is a request, or ends a write. A rule stands for an ACL on the other side.

#![no_main]

use std::sync::{LazyLock, Mutex};

use redfence_fuzz::{Client, Proxy, Redis, Reply, requests};
use regex::bytes::Regex;

const RULES: &str = r#"
rules:
  - { name: refused, match: { commands: [GETDEL] }, action: deny }
  - { name: expiring, match: { keys: ["*:t"] }, ttl: { default: 1h } }
  - { name: weighed, match: { keys: ["*:l"] }, limits: { elements: { deny: 1000 } } }
"#;

/// `@` becomes a prefix that no other input has used.
const ANYWHERE: &str = "SET @k v|SET @k 1|GET @k|INCR @k|DEL @k @l|MGET @k @t|GETDEL @k|MOVE @k 1|\
    SET @t v|INCR @t|MSET @t 1 @k 2|RPUSH @l a b|LRANGE @l 0 -1|LPOP @l|HSET @h f v|HGETALL @h|\
    RPUSH @q a\nBLPOP @q 0|KEYS @k|PING|GET|NOPE|PUBLISH @a m|PUBLISH @b m|\
    EVAL return(redis.call(ARGV[1],KEYS[1])) 1 @k INCR|EVAL return(redis.setresp(3)) 0|\
    MULTI|EXEC|DISCARD|RESET|WATCH @k|UNWATCH|SELECT 0|SELECT 1|SELECT 99|HELLO 2|HELLO 3|\
    AUTH shop s|HELLO 3 AUTH shop s SETNAME n|CLIENT SETNAME m|CLIENT GETNAME|ACL WHOAMI|\
    CLIENT NO-EVICT on";

/// Inside MULTI these differ on purpose: see `docs/behaviour.md`.
const OUTSIDE_MULTI: &str = "SUBSCRIBE @a|SUBSCRIBE @a @b|PSUBSCRIBE @*|SSUBSCRIBE @a|UNSUBSCRIBE|\
    UNSUBSCRIBE @a|PUNSUBSCRIBE|SUNSUBSCRIBE|SUBSCRIBE|CLIENT REPLY ON|CLIENT REPLY OFF|\
    CLIENT REPLY SKIP|CLIENT REPLY NO|AUTH shop wrong|HELLO 9|WAIT 0 0";

const LONGEST_INPUT: usize = 64;

struct Servers {
    reference: Redis,
    upstream: Redis,
    proxy: Proxy,
    inputs: u64,
}

static SERVERS: LazyLock<Mutex<Servers>> = LazyLock::new(|| {
    let users = |denied| {
        format!(
            "user default on nopass ~* &* +@all {denied}\nuser shop on >s ~* &* +@all -lpop {denied}"
        )
    };
    let (reference, upstream) = (Redis::start(&users("-getdel")), Redis::start(&users("")));
    Mutex::new(Servers { proxy: Proxy::start(&upstream, RULES), reference, upstream, inputs: 0 })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let servers = &mut *SERVERS.lock().unwrap();
    servers.inputs += 1;
    let mut run = Run::new(servers);
    let mut rest = &input[..input.len().min(LONGEST_INPUT)];
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            0..0xe0 => run.request(byte.into()),
            0xe0..0xe4 => run.echo(rest.split_off(..rest.len().min(12)).unwrap()),
            0xe4..0xf8 => drop(run.exchange(byte.into())),
            0xf8.. => run.change_turn(),
        }
    }
    run.finish();
    for redis in [&mut servers.reference, &mut servers.upstream] {
        redis.operator.call(&["FLUSHALL"]);
    }
});

struct Twin {
    direct: Client,
    proxied: Client,
    may_be_in_multi: bool,
}

struct Run<'a> {
    servers: &'a mut Servers,
    /// The first has the turn.
    twins: [Twin; 2],
    unsent: Vec<u8>,
    history: String,
}

impl<'a> Run<'a> {
    fn new(servers: &'a mut Servers) -> Self {
        let twins = [(); 2].map(|()| Twin {
            direct: servers.reference.client(),
            proxied: servers.proxy.client(),
            may_be_in_multi: false,
        });
        Self { servers, twins, unsent: Vec::new(), history: String::new() }
    }

    fn request(&mut self, choice: usize) {
        let in_multi = &mut self.twins[0].may_be_in_multi;
        let (anywhere, outside) = (ANYWHERE.split('|'), OUTSIDE_MULTI.split('|'));
        let all = anywhere.map(Some).chain(outside.map(|line| (!*in_multi).then_some(line)));
        let Some(line) = all.cycle().nth(choice).flatten() else { return };
        *in_multi = line == "MULTI" || *in_multi && !["EXEC", "DISCARD", "RESET"].contains(&line);
        self.history += &format!("{line}\n");
        let line = line.replace('@', &format!("{}:", self.servers.inputs));
        requests(line.as_bytes()).for_each(|request| self.unsent.extend(request.bytes()));
    }

    /// An inline request, to see that both split and unquote it alike.
    fn echo(&mut self, text: &[u8]) {
        let mut line = [b"ECHO ", text].concat();
        line.retain(|byte| !b"\0\n".contains(byte));
        self.history += &format!("{}\n", line.escape_ascii());
        self.unsent.extend(line.iter().chain(b"\r\n"));
    }

    /// Sends what is unsent, and compares all that Redis says to it. True if it said anything.
    fn exchange(&mut self, cut: usize) -> bool {
        let bytes = std::mem::take(&mut self.unsent);
        self.history += "-- sent\n";
        self.twins[0].direct.send(&bytes);
        let (first, second) = bytes.split_at(cut * 7 % (bytes.len() + 1));
        [first, second].into_iter().for_each(|piece| self.twins[0].proxied.send(piece));
        // Redis has by then accepted the client, read the requests, and written their replies.
        (0..3).for_each(|_| drop(self.servers.reference.operator.call(&["PING"])));
        let [is_answered, _] = self.twins.each_mut().map(|twin| {
            let expected = twin.direct.read_arrived();
            for reply in &expected {
                let got = twin.proxied.read().map(|got| comparable(&got)).ok();
                assert_eq!(got, Some(comparable(reply)), "after:\n{}", self.history);
            }
            !expected.is_empty()
        });
        is_answered
    }

    /// Only a reply proves that the proxy has passed on all that came before it.
    fn change_turn(&mut self) {
        self.exchange(0);
        self.history += "PING\n";
        self.unsent.extend(b"PING\r\n");
        if self.exchange(0) {
            self.history += "-- the other client\n";
            self.twins.swap(0, 1);
        }
    }

    fn finish(mut self) {
        self.exchange(0);
        for Twin { direct, proxied, .. } in self.twins {
            let (got, expected) = (proxied.finish().ok(), direct.finish().ok());
            assert_eq!(got, expected, "at the end of:\n{}", self.history);
        }
    }
}

fn comparable(reply: &Reply) -> Reply {
    // A refusal has its own words, DEL is sent as UNLINK, a guarded script has another SHA, and a
    // bare UNSUBSCRIBE keeps no order.
    const MAY_DIFFER: &str =
        r"^(-NOPERM).*|'del'|'unlink'|[0-9a-f]{40}|(unsubscribe\r\n\$\d+\r\n\d+:)[ab]";
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(MAY_DIFFER).unwrap());
    Reply(PATTERN.replace_all(&reply.without_id().0, b"$1$2").into_owned())
}
