//! The audit log, and the refusals on standard error.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::refusing;
use crate::support::{Client, Proxy, Redis, eventually};

const NO_GET: &str = "rules: [{ name: no-get, match: { commands: [GET] }, action: deny }]";

fn auditing(redis: &Redis, rules: &str) -> Proxy {
    refusing(redis).rules(rules).args(&["--audit-log", "audit.log"]).allow_log("warned").start()
}

fn lines(proxy: &Proxy, file: &str) -> Vec<Value> {
    let text = fs::read_to_string(proxy.path(file)).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn wait_for_line(proxy: &Proxy, command: &str) -> Value {
    let find = || lines(proxy, "audit.log").into_iter().find(|line| line["command"] == command);
    eventually(&format!("{command} is in the audit log"), || find().is_some());
    find().unwrap()
}

fn total(lines: &[Value]) -> u64 {
    lines.iter().map(|line| line["count"].as_u64().unwrap()).sum()
}

/// Has `kinds` differently named clients refused once each.
fn flood(client: &mut Client, kinds: std::ops::Range<usize>) {
    let padding = "n".repeat(150);
    let requests = kinds.flat_map(|n| [format!("CLIENT SETNAME {n}{padding}"), format!("GET {n}")]);
    client.pipeline(&requests.collect::<Vec<_>>()).last().unwrap().assert_refused();
}

#[test]
fn a_line_names_the_rule_and_the_client_but_no_value_or_password() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER shop on >hunter2 ~* +@all");
    let rules = "rules:
  - { name: carts, match: { keys: ['cart:*'] }, limits: { value_size: { deny: 10 } } }
  - { name: break-glass, match: { commands: [FLUSHDB] }, action: allow }
  - { name: watch-logins, match: { commands: [AUTH] }, action: warn }";
    let proxy = auditing(&redis, rules);
    let mut client = proxy.client();
    client.pipeline(&["AUTH shop hunter2", "SELECT 2", "CLIENT SETNAME web-7"]);
    let has_library = !client.call("CLIENT SETINFO LIB-NAME redis-py").is_error();
    client.call("SET cart:7 card-number").assert_refused();
    client.ok("FLUSHDB");

    let line = wait_for_line(&proxy, "SET");
    line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let expected = json!({
        "time": line["time"], "last": line["time"], "count": 1,
        "rule": "carts", "verdict": "deny", "mode": "enforce", "concern": "value_size",
        "command": "SET", "key": "cart:7", "largest": 11,
        "patterns": [{ "pattern": "cart:*", "count": 1, "largest": 11 }],
        "user": "shop", "name": "web-7", "db": 2, "address": client.local_addr(),
        "library": if has_library { "redis-py" } else { "" },
    });
    assert_eq!(line, expected);
    assert_eq!(wait_for_line(&proxy, "FLUSHDB")["verdict"], "allow");
    assert_eq!(wait_for_line(&proxy, "AUTH")["verdict"], "warn");
    assert_eq!(proxy.json("/api/refusals"), json!({ "refusals": [expected] }));

    let all = fs::read_to_string(proxy.path("audit.log")).unwrap() + &proxy.log();
    assert!(!all.contains("hunter2") && !all.contains("card-number"), "{all}");
    assert_eq!(fs::metadata(proxy.path("audit.log")).unwrap().permissions().mode() & 0o007, 0);
}

#[test]
fn any_key_stays_one_short_line_of_text() {
    let redis = Redis::start();
    let proxy = auditing(&redis, NO_GET);
    let key = [b"a\"\n\x1b[2J\xff", &[b'x'; 9000][..]].concat();
    proxy.client().call([&b"GET"[..], &key]).assert_refused();
    let line = wait_for_line(&proxy, "GET");
    assert_eq!(line["key"], format!(r#"a\"\n\x1b[2J\xff{}..."#, "x".repeat(248)));
    assert!(proxy.wait_for_log("no-get").len() < 300 && !proxy.log().contains('\x1b'));
}

#[test]
fn repeats_are_summed_up_and_none_is_lost_at_exit() {
    let redis = Redis::start();
    let mut proxy = auditing(&redis, NO_GET);
    for round in 0..50 {
        let requests: Vec<_> = (0..100).map(|n| format!("GET user:{round}:{n}")).collect();
        proxy.client().pipeline(&requests);
        // Each scrape makes the worker hand its events over.
        proxy.get("/metrics");
    }
    proxy.process.signal("TERM");
    assert!(proxy.process.wait_for_exit().success());
    let lines = lines(&proxy, "audit.log");
    assert_eq!(total(&lines), 5000);
    assert!(lines.len() <= 6 && proxy.log().matches("no-get").count() <= 6, "{}", proxy.log());
}

#[test]
fn the_log_follows_its_path_through_a_rotation() {
    let redis = Redis::start();
    let proxy = auditing(&redis, NO_GET);
    proxy.client().call("FLUSHALL");
    wait_for_line(&proxy, "FLUSHALL");
    fs::rename(proxy.path("audit.log"), proxy.path("audit.log.1")).unwrap();
    proxy.client().call("SAVE");
    wait_for_line(&proxy, "SAVE");
    File::create(proxy.path("audit.log")).unwrap();
    proxy.client().call("GET key");
    wait_for_line(&proxy, "GET");
    assert_eq!([lines(&proxy, "audit.log.1").len(), lines(&proxy, "audit.log").len()], [1, 1]);
}

#[test]
fn a_path_that_cannot_be_written_stops_the_start_or_is_counted() {
    let redis = Redis::start();
    let output = Proxy::before(&redis).args(&["--audit-log", "missing/audit.log"]).fail();
    assert!(output.contains("cannot write the audit log missing/audit.log"), "{output}");

    let proxy =
        refusing(&redis).file("logs/audit.log", "").config("audit_log: logs/audit.log").start();
    fs::remove_dir_all(proxy.path("logs")).unwrap();
    proxy.client().pipeline(&["SAVE", "SAVE"]);
    proxy.wait_for_log("cannot write the audit log");
    proxy.wait_for_metric("redfence_audit_dropped_total", &[("from", "file")], 2.0);
}

#[test]
fn a_flood_into_a_stuck_pipe_is_counted_and_crowds_no_rare_refusal_out() {
    let (redis, dir) = (Redis::start(), tempfile::tempdir().unwrap());
    let pipe = dir.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let builder = refusing(&redis).rules(NO_GET).args(&["--audit-log", pipe.to_str().unwrap()]);
    let mut proxy = builder.start();
    let mut client = proxy.client();
    let dropped = |from| proxy.metric("redfence_audit_dropped_total", &[("from", from)]) as u64;
    for round in 0..6 {
        flood(&mut client, round * 500..(round + 1) * 500);
        proxy.get("/metrics");
    }
    client.call("FLUSHALL").assert_refused();
    proxy.wait_for_log("no-flush");
    assert_eq!(proxy.json("/api/refusals")["refusals"][0]["rule"], "no-flush");
    let missing = dropped("all") + dropped("file");
    assert!(missing > 0 && dropped("stderr") > 0);

    let mut read = BufReader::new(File::open(&pipe).unwrap()).lines();
    let written = read.by_ref().take(3001 - missing as usize);
    let written: Vec<Value> =
        written.map(|it| serde_json::from_str(&it.unwrap()).unwrap()).collect();
    assert_eq!(total(&written) + missing, 3001);
    assert!(written.iter().any(|line| line["rule"] == "no-flush"));
    proxy.process.signal("TERM");
    assert!(proxy.process.wait_for_exit().success() && read.next().is_none());
}
