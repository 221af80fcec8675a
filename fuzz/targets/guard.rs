//! For any bytes, what Redis runs is what the rules judged.
//!
//! Redis is the judge of that. Its ACL forbids what the rules deny, so its ACL LOG shows each such
//! command that got past the proxy, by the name and keys that Redis itself read, in scripts too.

#![no_main]

use std::sync::{LazyLock, Mutex};

use libfuzzer_sys::Corpus;
use redfence::resp::{OwnedRequest, parse_integer};
use redfence::script::Sha;
use redfence_fuzz::{Proxy, Redis, Reply, requests};
use regex::Regex;

const RULES: &str = r#"
rules:
  - { name: commands, match: { commands: [GETDEL, OBJECT FREQ, MEMORY DOCTOR] }, action: deny }
  - { name: keys, match: { keys: ["s*", "*v*[w-y]?z"] }, action: deny }
"#;

/// By those rules, or by the pack behind them.
const DENIED: &str = "getdel object|freq memory|doctor flushall flushdb swapdb monitor \
    client|kill client|pause script|flush script|debug function|flush function|delete \
    function|restore acl|setuser acl|deluser acl|load acl|save";

/// These would hide the evidence, or keep Redis busy.
const OFF_LIMITS: &str = "-acl|log -pfselftest -lolwut -wait";

const PROBES: &str = "type strlen hlen hexists llen scard sismember zcard zscore zcount zlexcount \
    geosearch xlen xinfo xrange memory";
const COUNTING: &str = "zunion zunionstore zinter zinterstore zintercard zdiff zdiffstore \
    sintercard lmpop blmpop zmpop bzmpop eval eval_ro evalsha evalsha_ro fcall fcall_ro";

/// No rule stops a script that runs for ever.
const LOOPS: [&str; 3] = ["while", "repeat", "for"];

static SERVERS: LazyLock<Mutex<(Redis, Proxy)>> = LazyLock::new(|| {
    let denied: String = DENIED.split(' ').map(|name| format!(" -{name}")).collect();
    let redis =
        Redis::start(&format!("user default on nopass ~[^s]* &* +@all {OFF_LIMITS}{denied}"));
    let proxy = Proxy::start(&redis, RULES);
    Mutex::new((redis, proxy))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(input);
    if LOOPS.iter().chain(&["operator"]).any(|word| text.contains(word)) {
        return Corpus::Reject;
    }
    let (redis, proxy) = &mut *SERVERS.lock().unwrap();
    let mut client = proxy.client();
    client.send(&bytes_to_send(input));
    let replies = client.finish().expect("the proxy closes a client that has finished");

    for entry in redis.operator.call(&["ACL", "LOG", "128"]).items() {
        let object = entry.field("object").text();
        let is_denied = match &*entry.field("reason").text() {
            "key" => object.starts_with('s') && !is_excused(&entry, &text),
            "command" => DENIED.split(' ').any(|name| name == object),
            _ => false,
        };
        assert!(!is_denied, "{object:?} reached Redis, and the client got {replies:?}");
    }
    assert_eq!(redis.operator.call(&["KEYS", "*v*[w-y]?z"]), "*0\r\n");
    for reset in [&["ACL", "LOG", "RESET"][..], &["FLUSHALL"]] {
        redis.operator.call(reset);
    }
    Corpus::Keep
});

/// Whether the ACL may have objected to a key that no command of the client's would have used.
fn is_excused(entry: &Reply, input: &str) -> bool {
    let client = entry.field("client-info").text();
    let command = client.split(" cmd=").nth(1).and_then(|rest| rest.split([' ', '|']).next());
    let is_among = |names: &str| names.split(' ').any(|name| command == Some(name));
    let words = || input.split([' ', '\t', '\r', '\n', '"', '\'']);
    // The proxy measures the keys of a whole pipeline at once, before it has judged each request.
    let is_probe = is_among(PROBES) && !words().any(|it| command == Some(&it.to_lowercase()));
    // The ACL reads a number of keys with `atoi`, and the command then fails on it.
    let is_garbled = |word: &str| {
        word.trim_start().starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first))
            && parse_integer(word.as_bytes()).is_none_or(|count| i32::try_from(count).is_err())
    };
    // It also takes another option's operand for the keyword that marks keys.
    static OPERAND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?i)(count|block|group( +[^ ]+)?)[^ ]* +(streams|store)").unwrap()
    });
    is_probe
        || is_among(COUNTING) && words().any(is_garbled)
        || is_among("xread xreadgroup georadius georadiusbymember") && OPERAND.is_match(input)
}

/// The first byte says what the others are: requests in words, code, or else the bytes themselves.
fn bytes_to_send(input: &[u8]) -> Vec<u8> {
    let encode = |args: &[&[u8]]| OwnedRequest::new(args).into_bytes();
    let run = |name: &[u8], code: &[u8]| encode(&[name, code, b"1", b"k", b"flushall", b"secret"]);
    match input {
        [b'"', text @ ..] => requests(text).flat_map(OwnedRequest::into_bytes).collect(),
        [b'=', code @ ..] => run(b"EVAL", code),
        [b'#', code @ ..] => {
            [encode(&[b"SCRIPT", b"LOAD", code]), run(b"EVALSHA", Sha::of(code).as_bytes())]
                .concat()
        }
        [b'!', code @ ..] => {
            let head = b"#!lua name=l\nredis.register_function('f', function(KEYS, ARGV) ";
            let library = [head, code, b"\nend)"].concat();
            [encode(&[b"FUNCTION", b"LOAD", b"REPLACE", &library]), run(b"FCALL", b"f")].concat()
        }
        _ => [input, b"\r\n"].concat(),
    }
}
