use crate::{folder_of, run};

const RULES: &str = "rules:
  - name: tonight
    match: { commands: FLUSHDB, users: ops, dbs: 3, addresses: 10.0.0.0/8, client_names: cron }
    action: allow
    until: 2030-01-01T00:00Z
";

fn explain(args: &[&str]) -> String {
    let dir = folder_of(&[("r.yaml", RULES)]);
    let run = run(&dir, &[&["explain", "--rules", "r.yaml"], args].concat());
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.stdout
}

#[test]
fn the_caller_decides_the_rule() {
    let at = |time| {
        let caller = "--user ops --db 3 --address 10.1.1.1 --client-name cron --at";
        explain(&caller.split(' ').chain([time, "--", "FLUSHDB"]).collect::<Vec<_>>())
    };
    let before = at("2029-12-31T23:59Z");
    assert!(
        before.starts_with("verdict  allow\nrule     tonight (r.yaml:2): allow by action\n"),
        "{before}"
    );
    assert!(before.ends_with("sent     FLUSHDB ASYNC\n"), "{before}");
    let after = at("2030-01-01T00:00Z");
    assert!(after.starts_with("verdict  deny\nrule     no-flush (packs/default.yaml:"), "{after}");
    assert!(
        after.contains("sent     nothing\nreply    NOPERM redfence: FLUSHDB refused"),
        "{after}"
    );
    assert!(after.contains("extends: flushable"), "{after}");
}

#[test]
fn it_shows_what_would_be_sent() {
    for (args, expected) in [
        (&["--", "LRANGE", "k", "0", "-1"][..], "rule     none applies\nsent     LRANGE k 0 -1\n"),
        (&["SCAN 0 COUNT 99999"], "sent     SCAN 0 COUNT 1000\n"),
        (&["DEL", "a b", "\x1b[2J"], "sent     UNLINK \"a b\" \"\\x1b[2J\"\n"),
        (&["KEYS", "user:*"], "sent     SCAN ... MATCH user:*"),
        (&["--in-transaction", "KEYS", "*"], "sent     KEYS *\nnote     inside MULTI"),
        (&["--observe", "FLUSHALL"], "observes, and would deny by action\nsent     FLUSHALL\n"),
        (&["SETBIT k 99999 1"], "warn by value_size, measuring 12500, key k\n"),
        (&["FLUSHAL"], "note     not a built-in command"),
    ] {
        let output = explain(args);
        assert!(output.contains(expected), "{args:?}: {output}");
    }
}
