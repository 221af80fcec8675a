//! Two clients take turns, and get the same bytes through the proxy as from a Redis of their own.
//!
//! Each byte of input is a request, or ends a write. A rule stands for an ACL on the other side.

#![no_main]

use std::sync::{LazyLock, Mutex};

use redfence_fuzz::{Heard, Proxy, RULES, Redis, Twins, comparable};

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

struct Run<'a> {
    servers: &'a mut Servers,
    twins: Twins,
    /// The first is for the client that has the turn.
    may_be_in_multi: [bool; 2],
}

impl<'a> Run<'a> {
    fn new(servers: &'a mut Servers) -> Self {
        let twins = Twins::new(&servers.reference, &servers.proxy);
        Self { servers, twins, may_be_in_multi: [false; 2] }
    }

    fn request(&mut self, choice: usize) {
        let in_multi = &mut self.may_be_in_multi[0];
        let (anywhere, outside) = (ANYWHERE.split('|'), OUTSIDE_MULTI.split('|'));
        let all = anywhere.map(Some).chain(outside.map(|line| (!*in_multi).then_some(line)));
        let Some(line) = all.cycle().nth(choice).flatten() else { return };
        *in_multi = line == "MULTI" || *in_multi && !["EXEC", "DISCARD", "RESET"].contains(&line);
        let line = line.replace('@', &format!("{}:", self.servers.inputs));
        self.twins.queue(&line, &line);
    }

    /// An inline request, to see that both split and unquote it alike.
    fn echo(&mut self, text: &[u8]) {
        let mut line = [b"ECHO ", text].concat();
        line.retain(|byte| !b"\0\n".contains(byte));
        self.twins.queue_inline(&line);
    }

    /// Sends what is unsent, and compares all that Redis says to it. True if it said anything.
    fn exchange(&mut self, cut: usize) -> bool {
        self.twins.send(cut);
        self.twins.consult(&mut self.servers.reference);
        let [is_answered, _] = self.twins.hear(|| {}).map(|Heard { got, expected }| {
            let [got, expected] =
                [got, expected].map(|it| it.iter().map(comparable).collect::<Vec<_>>());
            assert_eq!(got, expected, "after:\n{}", self.twins.history());
            !expected.is_empty()
        });
        is_answered
    }

    /// Only a reply proves that the proxy has passed on all that came before it.
    fn change_turn(&mut self) {
        self.exchange(0);
        self.twins.queue_inline(b"PING");
        if self.exchange(0) {
            self.twins.change_turn();
            self.may_be_in_multi.swap(0, 1);
        }
    }

    fn finish(mut self) {
        self.exchange(0);
        self.twins.finish();
    }
}
