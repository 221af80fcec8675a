//! What the operator sees, and the settings that they give.

use crate::refusing;
use crate::support::{Proxy, Redis, eventually};

#[test]
fn commands_are_counted_and_timed_across_workers() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    for _ in 0..10 {
        proxy.client().pipeline(&["SET key value", "GET key", "get key"]);
    }
    proxy.wait_for_metric("redfence_commands_total", &[("command", "get")], 20.0);
    proxy.wait_for_metric("redfence_commands_total", &[("command", "set")], 10.0);
    eventually("they are timed", || {
        proxy.metric("redfence_command_duration_seconds_count", &[]) > 0.0
    });
    assert!(proxy.get("/metrics").head.contains("text/plain"));
}

#[test]
fn no_label_holds_what_a_client_chose() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    proxy.client().pipeline(&["chosen", "CLIENT chosen", "CLIENT SETNAME chosen", "GET chosen"]);
    proxy.wait_for_metric("redfence_commands_total", &[("command", "get")], 1.0);
    assert!(!proxy.get("/metrics").body.to_lowercase().contains("chosen"));
}

#[test]
fn a_refusal_is_counted_and_logged_with_the_rule_and_the_client() {
    let redis = Redis::start();
    let rules = "rules: [{ name: no-append, match: { commands: [APPEND] }, action: deny }]";
    let proxy = refusing(&redis).rules(rules).start();
    let mut client = proxy.client();
    client.pipeline(&["CLIENT SETNAME billing", "APPEND key card-number"])[1].assert_refused();

    let line = proxy.wait_for_log("no-append");
    for part in ["APPEND", "billing", &client.local_addr().to_string()] {
        assert!(line.contains(part), "no {part} in {line}");
    }
    assert!(!proxy.log().contains("card-number"));
    let labels = [("rule", "no-append"), ("action", "deny"), ("mode", "enforce")];
    proxy.wait_for_metric("redfence_rule_hits_total", &labels, 1.0);
}

#[test]
fn a_flag_beats_its_variable_which_beats_the_config_file() {
    let redis = Redis::start();
    let packs = || {
        refusing(&redis)
            .file("file.yaml", "rules: [{ name: file, match: { commands: [GET] }, action: deny }]")
            .file("env.yaml", "rules: [{ name: env, match: { commands: [GET] }, action: deny }]")
            .file("flag.yaml", "rules: [{ name: flag, match: { commands: [GET] }, action: deny }]")
            .config("rules: file.yaml")
    };
    let with_variable = || packs().env("REDFENCE_RULES", "env.yaml");
    let with_flag = with_variable().args(&["--rules", "flag.yaml"]);
    for (proxy, rule) in [(packs(), "'file'"), (with_variable(), "'env'"), (with_flag, "'flag'")] {
        assert!(proxy.start().client().call("GET key").text().contains(rule));
    }
}

#[test]
fn a_port_in_use_stops_the_start_and_is_named() {
    let redis = Redis::start();
    let taken = redis.addr().to_string();
    assert!(Proxy::before(&redis).args(&["--listen", &taken]).fail().contains(&taken));
}
