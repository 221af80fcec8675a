//! `doctor`, `scan` and `acl` before a server that says anything.
//!
//! The first byte of input chooses the command line, and the rest is the server's script.

#![no_main]

mod console;
mod server;

use std::ffi::OsString;
use std::sync::LazyLock;

use server::Server;

const COMMAND_LINES: [&str; 5] = [
    "doctor",
    "scan --pace=full",
    "scan --pace=full --format=json --top=1",
    "scan --pace=full --format=csv",
    "acl",
];

/// The tools promise to change nothing.
const HARMLESS: &str = "HELLO|PING|RESET|SELECT|COMMAND|INFO|CLUSTER INFO|CLUSTER SLOTS|CONFIG GET|\
    SLOWLOG GET|ACL LIST|SCAN|MEMORY USAGE|TYPE|PTTL|STRLEN|LLEN|HLEN|SCARD|ZCARD|XLEN";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static SERVER: LazyLock<Server> = LazyLock::new(Server::start);
    let [choice, script @ ..] = input else { return };
    let line = COMMAND_LINES[usize::from(*choice) % COMMAND_LINES.len()];
    let upstream = format!("--upstream={}", SERVER.url());
    let args = ["redfence"].into_iter().chain(line.split(' ')).chain([&*upstream]);

    SERVER.follow(script);
    let output = console::capture(|| {
        redfence::cli::main(args.map(OsString::from));
    });

    for request in SERVER.requests() {
        assert!(HARMLESS.split('|').any(|it| request.starts_with(it)), "{line} sent {request}");
    }
    let output = String::from_utf8(output).expect("text");
    assert!(!output.contains(|it: char| it.is_control() && it != '\n'), "{output:?}");
    if line.contains("json") && !output.is_empty() {
        serde_json::from_str::<serde_json::Value>(&output).expect("JSON");
    }
});
