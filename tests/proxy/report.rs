//! A rollout: observe, read the report, paste the exceptions, enforce.

use std::fs;

use crate::refusing;
use crate::support::{Client, Port, Proxy, Redis, Reply, eventually, redfence};

const RULES: &str = "extends: strict
rules:
  - { name: no-secrets, match: { keys: ['*secret*'] }, action: deny }
  - { name: slow, match: { commands: [INCR] }, rate: { limit: 1/h } }
  - { name: keep-indexes, match: { commands: [FT.DROPINDEX] }, action: deny }
";

fn report(proxy: &Proxy, args: &[&str]) -> String {
    let mut command = redfence();
    command.arg("report").args(args).env("REDFENCE_ADMIN", proxy.admin.to_string());
    let output =
        command.env("http_proxy", format!("http://{}", Port::reserve().addr())).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn start(redis: &Redis, rules: &str, args: &[&str]) -> Proxy {
    let builder = refusing(redis).file("rules.d/rules.yaml", rules).args(&["--rules", "rules.d"]);
    builder.args(args).allow_log("would refuse").allow_log("warned").start()
}

/// Checks the exceptions on their own and in their folder, and waits until they are in force.
#[track_caller]
fn paste(proxy: &Proxy, name: &str, exceptions: &str) {
    let since = || proxy.json("/api/rules")["since"].clone();
    let (before, path) = (since(), proxy.path("rules.d").join(name));
    fs::write(&path, exceptions).unwrap();
    let output = redfence().arg("check").arg(path).arg(proxy.path("rules.d")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{exceptions}\n{output:?}");
    proxy.process.signal("HUP");
    eventually("the exceptions are in force", || since() != before);
}

fn is_refusal(reply: &Reply) -> bool {
    reply.starts_with("-NOPERM redfence")
}

/// The shop's ordinary day, and the replies.
fn shop_traffic(proxy: &Proxy) -> Vec<Reply> {
    let (mut client, page) = (proxy.client(), "x".repeat(20_000));
    client.pipeline(&["AUTH shop pw", "SELECT 3", "CLIENT SETNAME web-17"]);
    let fields: String = (0..6000).map(|n| format!(" {n}")).collect();
    let mut requests = vec![
        format!("SET page:1:html {page}"),
        format!("MSET small:1 x list:1 {page} menu:1 {page}{page}"),
        format!("SADD tags:9{fields}"),
        "MGET secret:1 public:1".into(),
        "INCR visits:1".into(),
        "INCR visits:1".into(),
        "ft.dropindex products".into(),
        "FLUSHDB".into(),
    ];
    requests.extend(('a'..='z').map(|name| format!("GET secrets:{name}{name}x:token")));
    client.pipeline(&requests)
}

#[test]
fn the_pasted_report_lets_the_observed_traffic_pass_and_little_else() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER shop on >pw ~* +@all");
    let observing = start(&redis, RULES, &["--observe", "--workers", "2"]);
    assert!(report(&observing, &[]).ends_with("\nrules: []\n"));
    assert!(!shop_traffic(&observing).iter().any(is_refusal));
    let exceptions = report(&observing, &[]);
    assert!(exceptions.contains("# no-flush would refuse 1 x FLUSHDB"), "{exceptions}");
    paste(&observing, "00-exceptions.yaml", &exceptions);
    shop_traffic(&observing);
    assert!(report(&observing, &["--since-reload"]).starts_with("# Nothing was refused"));
    assert_eq!(report(&observing, &[]), exceptions);

    let enforcing = start(&redis, RULES, &[]);
    assert_eq!(shop_traffic(&enforcing).iter().filter(|reply| !is_refusal(reply)).count(), 1);
    paste(&enforcing, "00-exceptions.yaml", &exceptions);
    assert!(!shop_traffic(&enforcing).iter().any(is_refusal), "{exceptions}");

    let (mut client, page) = (enforcing.client(), "x".repeat(20_000));
    client.pipeline(&["AUTH shop pw", "SELECT 3", "CLIENT SETNAME web-99"]);
    client.ok(format!("SET page:2:html {page}"));
    for request in [
        format!("SET page:2:html {page}{page}"),
        format!("SET page:2:json {page}"),
        format!("MSET list:1 {page}{page}"),
        format!("MSET small:1 {page}"),
        "GET secret:1".into(),
        "FLUSHALL".into(),
    ] {
        client.call(request).assert_refused();
    }
    for change in ["SELECT 4", "CLIENT SETNAME cron", "AUTH default x"] {
        let setup = ["AUTH shop pw", "SELECT 3", "CLIENT SETNAME web-1", change, "FLUSHDB"];
        enforcing.client().pipeline(&setup)[4].assert_refused();
    }
}

#[test]
fn hostile_names_and_keys_stay_text_and_match_only_themselves() {
    let redis = Redis::start();
    let proxy =
        start(&redis, "rules: [{ name: '\"#', match: { commands: [GET] }, action: deny }]", &[]);
    let long = [b'z'; 5000];
    let words: [&[u8]; 12] = [
        b"*",
        b"[a-z]?\\",
        b"\"],action:deny}#",
        b"'{{x}}'&a!b",
        b"null",
        b"~",
        b"007",
        b"\x1b[2J\x7f",
        b"\xff\xfe",
        "é\u{2028}\u{85}\u{feff}".as_bytes(),
        b"<<",
        &long,
    ];
    let mut clients: Vec<(Client, Vec<u8>)> = Vec::new();
    for word in words.into_iter().chain([&b"plain"[..]]) {
        redis.ok([&b"ACL"[..], b"SETUSER", word, b"on", b">pw", b"~*", b"+@all"]);
        let mut client = proxy.client();
        client.ok([&b"AUTH"[..], word, b"pw"]);
        client.call([&b"CLIENT"[..], b"SETNAME", word]);
        clients.push((client, [word, b":\n  - name: x"].concat()));
    }
    let (mut bystander, _) = clients.pop().unwrap();
    for (client, key) in &mut clients {
        client.call([&b"GET"[..], key]).assert_refused();
        client.call(["GET", ""]).assert_refused();
    }
    let exceptions = report(&proxy, &[]);
    assert!(exceptions.chars().all(|c| c == '\n' || c == 'é' || matches!(c, ' '..='~')));
    paste(&proxy, "00-exceptions.yaml", &exceptions);
    for (client, key) in &mut clients {
        assert!(client.call([&b"GET"[..], key]).is_nil(), "{}\n{exceptions}", key.escape_ascii());
        assert!(client.call(["GET", ""]).is_nil());
        bystander.call([&b"GET"[..], key]).assert_refused();
    }
}

#[test]
fn a_client_without_a_name_or_user_is_told_by_its_address() {
    let redis = Redis::start();
    let proxy = start(&redis, "extends: default", &["--protected-mode", "false"]);
    proxy.client().call("FLUSHDB").assert_refused();
    paste(&proxy, "00.yaml", &report(&proxy, &[]));
    proxy.client().ok("FLUSHDB");

    let mut other = Client::connect_from([127, 0, 0, 2], proxy.addr);
    other.call("FLUSHDB").assert_refused();
    paste(&proxy, "01.yaml", &report(&proxy, &["--since-reload"]));
    other.ok("FLUSHDB");
}

#[test]
fn no_exception_is_offered_that_would_do_more_than_was_asked() {
    let redis = Redis::start();
    let rules =
        "rules: [{ name: own, match: { commands: [FLUSHDB] }, action: rewrite, scope: 'a:*' }]";
    let proxy = start(&redis, rules, &[]);
    proxy.client().pipeline(&["MULTI", "FLUSHDB", "EXEC", "CONFIG SOMETHING"]);
    let text = report(&proxy, &[]);
    assert!(text.contains("own refused 1 x FLUSHDB") && text.contains("1 x CONFIG"), "{text}");
    assert!(text.ends_with("\nrules: []\n"), "{text}");
}

#[test]
fn an_exception_covers_only_the_kind_of_id_and_the_settings_that_were_seen() {
    let redis = Redis::start();
    let rules = "rules: [{ name: no-reads, match: { commands: [GET, MGET] }, action: deny }]";
    let proxy = start(&redis, rules, &[]);
    let seen = [
        "GET 42",
        "MGET 7 0b5e7c1a-dead-4bee-face-0123456789ab",
        "CONFIG SET Masterauth hunter2",
        "ACL SETUSER app on >hunter2",
    ];
    assert!(proxy.client().pipeline(&seen).iter().all(is_refusal));
    let exceptions = report(&proxy, &[]);
    assert!(!exceptions.contains("hunter2"), "{exceptions}");
    paste(&proxy, "00.yaml", &exceptions);

    let mut client = proxy.client();
    for request in seen.into_iter().chain(["GET 123456", "CONFIG SET masterauth other"]) {
        assert!(!client.call(request).is_error(), "{request}\n{exceptions}");
    }
    for request in [
        "GET secret",
        "GET 2fa:seed",
        "MGET 7 face:1",
        "CONFIG SET maxmemory 1",
        "CONFIG SET masterauth x maxmemory 1",
        "ACL SETUSER default off",
    ] {
        client.call(request).assert_refused();
    }
}

#[test]
fn a_required_ttl_and_a_full_quota_get_exceptions() {
    let redis = Redis::start();
    redis.call("SETRANGE q:big 300000 x");
    redis.call("SET source v");
    let rules = "rules:
  - { name: mortal, match: { keys: 't:*' }, ttl: { require: true } }
  - { name: small, match: { keys: 'q:*' }, memory: { quota: 100kb } }";
    let proxy = start(&redis, rules, &[]);
    eventually("the quota is full", || is_refusal(&proxy.client().call("SET q:1 v")));
    let seen = ["SET t:1 v", "INCR t:count", "COPY source t:copy", "SET q:1 v"];
    assert!(proxy.client().pipeline(&seen).iter().all(is_refusal));
    let exceptions = report(&proxy, &[]);
    assert!(exceptions.contains("quota: 2mb"), "{exceptions}");
    paste(&proxy, "00.yaml", &exceptions);
    assert!(!proxy.client().pipeline(&seen).iter().any(Reply::is_error), "{exceptions}");
    proxy.client().call("HSET t:other f v").assert_refused();
}

#[test]
fn a_missing_proxy_is_an_error_and_prints_no_rules() {
    let port = Port::reserve();
    let output = redfence().args(["report", "--admin", &port.addr().to_string()]).output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains(&port.addr().to_string()));
}
