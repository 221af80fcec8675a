//! Editing the rules of a running proxy.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Client, Proxy, Redis, eventually};
use crate::{losing, refusing};

const FAILURES: &[(&str, &str)] = &[("result", "failure")];
const SUCCESSES: &[(&str, &str)] = &[("result", "success")];

fn denying(command: &str) -> String {
    format!(
        "rules:\n  - name: no-{command}\n    match: {{ commands: [{command}] }}\n    action: deny\n"
    )
}

/// Waits until, of GET and TTL, just these are refused.
#[track_caller]
fn wait_for_refusal_of(client: &mut Client, expected: &[&str]) {
    eventually(&format!("{expected:?} are refused"), || {
        let is_refused = |command: &&str| client.call(format!("{command} key")).is_error();
        ["GET", "TTL"].into_iter().filter(is_refused).eq(expected.iter().copied())
    });
}

#[test]
fn an_edit_in_place_or_by_rename_reaches_connected_clients() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&denying("GET")).args(&["--workers", "2"]).start();
    let mut clients = [proxy.client(), proxy.client()];
    let mut blocked = proxy.client();
    blocked.send("BLPOP jobs 0");
    redis.wait_for_blocked(1);

    fs::write(proxy.path("rules.yaml"), denying("TTL")).unwrap();
    clients.iter_mut().for_each(|client| wait_for_refusal_of(client, &["TTL"]));
    fs::rename(proxy.path("rules.yaml"), proxy.path("rules.yaml~")).unwrap();
    fs::write(proxy.path("rules.yaml"), denying("GET")).unwrap();
    clients.iter_mut().for_each(|client| wait_for_refusal_of(client, &["GET"]));

    redis.call("RPUSH jobs one");
    assert_eq!(blocked.read().items()[1].text(), "one");
    proxy.wait_for_metric("redfence_rules_reloads_total", SUCCESSES, 2.0);
}

#[test]
fn a_config_map_swap_adds_changes_and_removes_files() {
    let redis = Redis::start();
    let proxy = refusing(&redis)
        .file("rules.d/..1/a.yaml", &denying("GET"))
        .file("rules.d/..1/b.yaml", &denying("TTL"))
        .file("rules.d/..2/a.yaml", &denying("TTL"))
        .file("rules.d/base.yaml", "extends: default")
        .args(&["--rules", "rules.d"])
        .start();
    let (mut client, folder) = (proxy.client(), proxy.path("rules.d"));
    symlink("..1", folder.join("..data")).unwrap();
    symlink("..data/a.yaml", folder.join("a.yaml")).unwrap();
    symlink("..data/b.yaml", folder.join("b.yaml")).unwrap();
    wait_for_refusal_of(&mut client, &["GET", "TTL"]);

    symlink("..2", folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    fs::remove_file(folder.join("b.yaml")).unwrap();
    wait_for_refusal_of(&mut client, &["TTL"]);
    fs::remove_file(folder.join("a.yaml")).unwrap();
    wait_for_refusal_of(&mut client, &[]);
}

#[test]
fn a_bad_file_leaves_the_old_rules_and_is_reported_once() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&denying("GET")).allow_log("old rules stay").start();
    let (path, whole) = (proxy.path("rules.yaml"), denying("TTL"));
    let cases = [
        (Some(denying("TLL")), "did you mean `TTL`"),
        (Some(String::new()), "is empty"),
        (Some(whole[..whole.find("    action").unwrap()].to_owned()), "needs an `action`"),
        (None, "cannot read"),
    ];
    for (failures, (text, complaint)) in (1..).zip(cases) {
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        proxy.wait_for_log(complaint);
        proxy.wait_for_metric("redfence_rules_reloads_total", FAILURES, failures.into());
        assert_eq!(proxy.metric("redfence_rules_reload_success", &[]), 0.0);
        let error = &proxy.json("/api/rules")["last_reload"]["error"];
        assert!(error.as_str().unwrap().contains(complaint), "{error}");
        proxy.client().call("GET key").assert_refused();
    }
    fs::write(&path, whole).unwrap();
    proxy.wait_for_metric("redfence_rules_reload_success", &[], 1.0);
    wait_for_refusal_of(&mut proxy.client(), &["TTL"]);
    assert_eq!(proxy.log().matches("old rules stay").count(), 4);
}

#[test]
fn sighup_reloads_and_what_a_rate_has_spent_stays_spent() {
    let redis = Redis::start();
    let rules = "rules:
  - { name: slow, match: { commands: [INCR] }, rate: { limit: 2/h } }
  - { name: idle, match: { commands: [INCR] }, rate: { limit: 9/h } }";
    let proxy = refusing(&redis).rules(rules).allow_log("do not do what they say").start();
    let mut client = proxy.client();
    assert_eq!(client.call("INCR n").int(), 1);

    proxy.process.signal("HUP");
    proxy.wait_for_metric("redfence_rules_reloads_total", SUCCESSES, 1.0);
    assert_eq!(client.call("INCR n").int(), 2);
    client.call("INCR n").assert_refused();
    eventually("the warning is logged again", || {
        proxy.log().matches("rule 'idle' never decides `rate`").count() == 2
    });
}

#[test]
fn a_command_that_only_the_server_knows_does_not_stop_a_start_without_it() {
    let mut redis = Redis::with_args(&["--rename-command", "ECHO", "SHOUT"]);
    redis.stop();
    let builder = losing(&redis).rules(&denying("SHOUT")).allow_log("refused");
    let proxy = builder.allow_log("has not confirmed").allow_log("old rules stay").start_unready();
    proxy.wait_for_log("unknown command `SHOUT`");
    redis.restart();
    proxy.wait_until_ready();
    assert_eq!(redis.call("SHOUT x").text(), "x");
    proxy.client().call("SHOUT x").assert_refused();
}

#[test]
fn a_typo_stops_the_start_or_is_reported_when_redis_comes() {
    let mut redis = Redis::start();
    let typo = denying("FLUSHAL");
    assert!(Proxy::before(&redis).rules(&typo).fail().contains("did you mean `FLUSHALL`"));
    redis.stop();
    let proxy = losing(&redis).rules(&typo).allow_log("has not confirmed").start_unready();
    redis.restart();
    proxy.wait_for_log("old rules stay");
    proxy.wait_for_metric("redfence_rules_reload_success", &[], 0.0);
    proxy.client().ok("SET key value");
}

#[test]
fn rules_are_listed_with_their_hits_which_start_at_zero() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&denying("GET")).start();
    let page = proxy.get("/metrics").body;
    for (action, rule) in [("deny", "no-GET"), ("deny", "no-flush"), ("warn", "big-values")] {
        let series = format!("{{action=\"{action}\",mode=\"enforce\",rule=\"{rule}\"}} 0\n");
        assert!(page.contains(&series), "no {series} in {page}");
    }
    proxy.client().pipeline(&["GET a", "GET b"]);
    let expected = serde_json::json!(
        { "name": "no-GET", "place": "rules.yaml:2", "mode": "enforce", "message": null, "hits": { "deny": 2 } }
    );
    assert_eq!(proxy.json("/api/rules")["rules"][0], expected);
}

#[test]
fn an_error_in_the_config_file_never_shows_the_password() {
    let redis = Redis::start();
    for config in [
        "upstream: redis://ops:hunter2@cache: 6379",
        "upstream: \"redis://:hunter2@cache",
        "upstream: 'redis://:hunter2'x",
        "upstream redis://:hunter2@cache\nlisten: 127.0.0.1:0",
        "upstream redis://:hunter2: x@cache",
        "upstraem: redis://:hunter2@cache",
        "upstraem: ops:hunter2@cache",
        "upstream: [ops:hunter2@cache]",
        "upstream: redis://:a@hunter2@cache\nupstream: redis://:hunter2",
        "{ upstream: redis://:a,hunter2@cache }",
        "{ upstream: redis://:a,hunter2,b@cache }",
        "{ upstream: 'redis://:hunter2@cache', workers: many }",
        "upstream: redis://:a\n hunter2@cache: 1",
        "pooling: redis://:hunter2@cache",
        "redis://:hunter2@cache",
    ] {
        let output = Proxy::before(&redis).config(config).fail();
        assert!(output.contains("config.yaml") && !output.contains("hunter2"), "{output}");
    }
}
