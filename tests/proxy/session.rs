//! What one connection remembers: its database, protocol and reply mode, and how it ends.

use crate::NO_RULES;
use crate::support::{Pair, Proxy, Redis, eventually, pipeline};

#[test]
fn each_client_has_its_own_database() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let (mut first, mut second) = (pair.client(), pair.client());
    first.pipeline(&["SET key zero", "SELECT 3", "SET key three"]);
    assert_eq!(second.call("GET key").text(), "zero");
    assert_eq!(first.call("GET key").text(), "three");
}

#[test]
fn a_failed_select_changes_nothing() {
    let pair = Pair::with(&["--databases", "4"], |proxy| proxy);
    let mut client = pair.client();
    client.each(&["SELECT 3", "SET key three"]);
    for select in ["SELECT 4", "SELECT -1", "SELECT 01", "SELECT x", "SELECT", "SELECT 1 2"] {
        let replies = client.pipeline(&[select, "GET key"]);
        assert!(replies[0].is_error());
        assert_eq!(replies[1].text(), "three");
    }
}

#[test]
fn order_holds_across_changes_of_database_and_protocol() {
    let pair = Pair::start();
    let mut client = pair.client();
    for _ in 0..20 {
        client.send_raw(pipeline(&[
            "RPUSH list a",
            "MOVE list 1",
            "SELECT 1",
            "LPOP list",
            "HELLO 3",
        ]));
        assert_eq!(client.read_many(4)[3].text(), "a");
        assert_eq!(client.proxied.read().without_id(), client.direct.read().without_id());
        assert_eq!(client.pipeline(&["LPOP list", "RESET", "LPOP list"])[0], "_\r\n");
    }
}

#[test]
fn reset_forgets_everything() {
    let pair = Pair::start();
    let mut client = pair.client();
    client.ok("SET key zero");
    client.hello("HELLO 3");
    client.each(&["SELECT 2", "CLIENT SETNAME name", "CLIENT TRACKING ON", "WATCH key"]);
    client.each(&["SUBSCRIBE news", "MULTI", "SET key lost"]);
    assert_eq!(client.call("RESET"), "+RESET\r\n");

    let replies =
        client.each(&["GET key", "GET none", "EXEC", "CLIENT GETNAME", "CLIENT GETREDIR"]);
    assert_eq!(replies[..2], ["$4\r\nzero\r\n", "$-1\r\n"]);
    eventually("the subscription is gone", || pair.upstream.call("PUBLISH news x").int() == 0);
}

#[test]
fn quit_answers_what_came_before_and_runs_nothing_after() {
    let pair = Pair::start();
    for before in ["PING", "MULTI", "WATCH key", "SUBSCRIBE news", "KEYS *", "BLPOP list 0.01"] {
        let mut client = pair.client();
        client.send_raw(pipeline(&[before, "QUIT", "SET key value"]));
        client.read();
        assert_eq!(client.read_to_close(), "+OK\r\n");
    }
    assert!(pair.client().call("GET key").is_nil());
}

#[test]
fn client_reply_silences_replies_but_not_commands() {
    let pair = Pair::start();
    let (mut client, mut bystander) = (pair.client(), pair.client());
    client.send_raw(pipeline(&[
        "CLIENT REPLY OFF",
        "INCR n",
        "NOPE",
        "SELECT 0",
        "KEYS *",
        "INCR n",
    ]));
    assert_eq!(bystander.call("PING"), "+PONG\r\n");
    client.ok("CLIENT REPLY ON");

    client.send_raw(pipeline(&["CLIENT REPLY SKIP", "INCR n", "INCR n"]));
    assert_eq!(client.read().int(), 4);
    client.send_raw(pipeline(&["CLIENT REPLY SKIP", "CLIENT REPLY SKIP", "INCR n", "INCR n"]));
    assert_eq!(client.read().int(), 6);
    assert!(client.call("CLIENT REPLY MAYBE").is_error());
}

#[test]
fn with_replies_off_a_client_still_hears_what_its_own_transaction_publishes() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    // The second has the proxy read EXEC's reply.
    for other in ["PING", "CLIENT SETNAME shop"] {
        let mut client = proxy.client();
        client.pipeline(&["HELLO 3", "SUBSCRIBE news"]);
        client.send_raw(pipeline(&["CLIENT REPLY OFF", "MULTI", "PUBLISH news x", other, "EXEC"]));
        assert_eq!(client.read(), ">3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$1\r\nx\r\n", "{other}");
        client.ok("CLIENT REPLY ON");
    }
}

#[test]
fn a_blank_line_uses_up_a_skip() {
    let pair = Pair::start();
    let mut client = pair.client();
    for blank in ["\r\n", "*0\r\n"] {
        client.send_raw(format!("CLIENT REPLY SKIP\r\n{blank}ECHO first\r\nECHO second\r\n"));
        assert_eq!(client.read_many(2)[0].text(), "first");
    }
}

#[test]
fn commands_before_eof_are_answered() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut requests = vec!["INCR n"; 5000];
    requests.extend(["KEYS *", "WATCH n", "MULTI", "INCR n", "EXEC", "SELECT 1", "GET n"]);

    let mut client = proxy.client();
    client.send_raw(pipeline(&requests));
    client.half_close();
    let replies = client.read_many(requests.len());
    client.assert_closed();
    assert_eq!(replies[5000].sorted(), ["n"]);
    assert_eq!(replies[5004], "*1\r\n:5001\r\n");
    assert!(replies[5006].is_nil());
}

#[test]
fn commands_of_a_client_that_does_not_wait_still_run() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for _ in 0..20 {
        proxy.client().send_raw(pipeline(&["INCR n", "SELECT 0", "MULTI", "INCR n", "EXEC"]));
    }
    eventually("every write has run", || redis.call("GET n") == "$2\r\n40\r\n");
}

#[test]
fn a_flag_set_on_a_connection_stays_with_its_client() {
    let redis = Redis::start();
    if !redis.at_least(7, 0) {
        return;
    }
    let proxy = Proxy::before(&redis).rules(NO_RULES).args(&["--workers", "1"]).start();
    let flagged = || redis.call("CLIENT LIST").text().matches("flags=e").count();
    let mut client = proxy.client();
    client.ok("CLIENT NO-EVICT ON");
    assert_eq!(flagged(), 1);
    drop(client);
    eventually("no link keeps the flag", || flagged() == 0);
}

#[test]
fn monitor_streams_where_it_is_allowed() {
    let redis = Redis::start();
    let rules = "rules: [{ name: watch, match: { commands: [MONITOR] }, action: allow }]";
    let proxy = Proxy::before(&redis).rules(rules).start();
    let mut monitor = proxy.client();
    monitor.ok("MONITOR");
    proxy.client().ok("SET key value");
    while !monitor.read().text().ends_with(r#""SET" "key" "value""#) {}

    monitor.send("RESET");
    while monitor.read() != "+RESET\r\n" {}
    assert_eq!(monitor.call("GET key").text(), "value");
}
