//! The proxy checks clients' passwords itself, and logs in to Redis for them.

use crate::support::{Client, Proxy, ProxyBuilder, Redis};

const PROTECTED: &[&str] = &["--requirepass", "redis-secret", "--masterauth", "replica-secret"];
const CLIENTS: &str = "
client_passwords:
  - { password: plain }
  - { user: shop, password: { env: SHOP_PASSWORD } }
  - { user: shop, password: { file: next } }
";

fn logging_in(redis: &Redis, config: &str) -> ProxyBuilder {
    Proxy::before(redis)
        .file("redis", "redis-secret\n")
        .file("next", "\u{feff}new\r\n")
        .env("SHOP_PASSWORD", "old")
        .config(&format!("upstream_password: {{ file: redis }}\n{config}"))
}

fn logged_in(proxy: &Proxy, login: &str) -> Client {
    let mut client = proxy.client();
    client.ok(format!("AUTH {login}"));
    client
}

fn assert_locked_out(client: &mut Client) {
    for request in
        ["GET key", "HELLO", "HELLO 3", "HELLO 2 SETNAME AUTH", "SELECT 1", "KEYS *", "MULTI"]
    {
        client.call(request).assert_error("NOAUTH");
    }
}

#[test]
fn only_the_proxys_passwords_let_a_client_in() {
    let (protected, open) = (Redis::with_args(PROTECTED), Redis::start());
    let without_login =
        Proxy::before(&open).file("next", "new").env("SHOP_PASSWORD", "old").config(CLIENTS);
    for proxy in [logging_in(&protected, CLIENTS).start(), without_login.start()] {
        let mut client = proxy.client();
        assert_locked_out(&mut client);
        for login in [
            "AUTH redis-secret",
            "AUTH old",
            "AUTH shop plain",
            "HELLO 3 AUTH default redis-secret",
        ] {
            client.call(login).assert_error("WRONGPASS");
        }
        for login in [
            "AUTH shop old more",
            "HELLO 4 AUTH shop old",
            "HELLO 3 AUTH shop",
            "HELLO 3 AUTH shop old x",
        ] {
            assert!(client.call(login).is_error());
        }
        assert_locked_out(&mut client);
        assert_eq!(proxy.metric("redfence_login_failures_total", &[]), 4.0);

        for login in ["plain", "default plain", "shop old", "shop new"] {
            logged_in(&proxy, login).ok("SET key value");
        }
        let replies =
            client.pipeline(&["HELLO 3 SETNAME till AUTH shop new", "GET none", "CLIENT GETNAME"]);
        assert_eq!((replies[0].field("proto").int(), &replies[1].0[..]), (3, &b"_\r\n"[..]));
        assert_eq!(replies[2].text(), "till");
        assert_eq!(client.call("KEYS *").sorted(), ["key"]);
    }
}

#[test]
fn reset_logs_out_and_the_next_login_holds_on_a_link_of_the_clients_own() {
    let redis = Redis::with_args(PROTECTED);
    let proxy = logging_in(&redis, &format!("pooling: dedicated{CLIENTS}")).start();
    let mut client = logged_in(&proxy, "plain");
    client.ok("SET key value");
    client.call("RESET");
    assert_locked_out(&mut client);
    assert_eq!(client.pipeline(&["AUTH shop old", "GET key"])[1].text(), "value");
}

#[test]
fn rules_and_listings_see_the_clients_own_user() {
    let redis = Redis::with_args(PROTECTED);
    let rules = "rules: [{ name: reads, match: { commands: [SET], users: [shop] }, action: deny }]";
    let proxy = logging_in(&redis, CLIENTS).rules(rules).allow_log("refused").start();
    let mut client = logged_in(&proxy, "shop old");
    client.call("SET key value").assert_refused();
    assert!(client.call("CLIENT INFO").text().contains(" user=shop"));
    assert!(logged_in(&proxy, "plain").call("CLIENT LIST").text().contains(" user=shop"));

    client.call("AUTH wrong").assert_error("WRONGPASS");
    let replies = client.pipeline(&["MULTI", "AUTH plain", "SET key value", "EXEC"]);
    replies[3].assert_error("EXECABORT");
    client.ok("AUTH plain");
    client.ok("SET key value");
}

#[test]
fn clients_without_a_password_come_in_only_if_the_operator_says_so() {
    let redis = Redis::with_args(PROTECTED);
    let remote = |proxy: &Proxy| Client::connect_from([127, 0, 0, 2], proxy.addr);
    for config in ["", "client_passwords: []"] {
        assert_locked_out(&mut logging_in(&redis, config).start().client());
    }
    let proxy = logging_in(&redis, &format!("anonymous_clients: true{CLIENTS}")).start();
    proxy.client().ok("SET key value");
    assert_eq!(proxy.client().call("HELLO 3").field("proto").int(), 3);
    assert_locked_out(&mut remote(&proxy));
    assert_eq!(remote(&proxy).pipeline(&["AUTH plain", "GET key"])[1].text(), "value");

    let proxy = logging_in(&redis, "anonymous_clients: true\nprotected_mode: false").start();
    assert_eq!(remote(&proxy).call("GET key").text(), "value");
}

#[test]
fn redis_secrets_are_not_handed_out_whatever_the_rules() {
    let redis = Redis::with_args(PROTECTED);
    let proxy = logging_in(&redis, CLIENTS).rules(crate::NO_RULES).start();
    for protocol in ["2", "3"] {
        let mut client = proxy.client();
        client.call(format!("HELLO {protocol} AUTH default plain"));
        assert_eq!(client.call("CONFIG GET requirepass").field("requirepass").text(), "(redacted)");
        assert_eq!(client.call("CONFIG GET *").field("maxmemory").text(), "0");
        let replies = client.pipeline(&[
            "CONFIG GET *",
            "config get RequirePass",
            "CONFIG GET requirepass\0x",
            "CONFIG GET *auth*",
            "MULTI",
            "CONFIG GET *",
            "EXEC",
        ]);
        for reply in &replies {
            assert!(!String::from_utf8_lossy(&reply.0).contains("-secret"), "{reply:?}");
        }
        replies[6].assert_error("EXECABORT");
        for request in ["ACL LIST", "ACL GETUSER default"] {
            client.call(request).assert_error("NOPERM redfence:");
        }
        assert!(client.call(["EVAL", "return redis.call('CONFIG', 'GET', '*')", "0"]).is_error());
    }
    assert!(!proxy.log().contains("-secret"));

    // A client that knows Redis's password is told what Redis tells it.
    let passing_through = Proxy::start(&redis);
    let reply = logged_in(&passing_through, "redis-secret").call("CONFIG GET masterauth");
    assert_eq!(reply.field("masterauth").text(), "replica-secret");
}

#[test]
fn a_password_that_is_missing_or_empty_stops_the_start() {
    let redis = Redis::start();
    for (password, complaint) in [
        ("{ env: REDFENCE_NOT_SET }", "is not set"),
        ("{ file: missing }", "cannot read"),
        ("{ file: empty }", "is empty"),
        ("123456", "in quotes"),
    ] {
        let config = format!("client_passwords:\n  - password: {password}");
        let output = Proxy::before(&redis).file("empty", "\n").config(&config).fail();
        assert!(output.contains(complaint) && !output.contains("123456"), "{output}");
    }
}
