//! Redis sees the proxy on loopback, so the proxy has to keep protected mode for it.

use std::net::Ipv4Addr;

use crate::support::{Client, Proxy, Redis};

fn from_another_host(proxy: &Proxy) -> Client {
    Client::connect_from(Ipv4Addr::new(127, 0, 0, 2), proxy.addr)
}

fn assert_turned_away(proxy: &Proxy) {
    let mut client = from_another_host(proxy);
    client.send("SET key value");
    let reply = client.read_to_close();
    reply.assert_error("DENIED");
    assert!(reply.text().contains("protected"), "{reply:?}");
}

#[test]
fn with_no_password_other_hosts_are_turned_away() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).allow_log("protected").start();
    assert_turned_away(&proxy);
    assert!(proxy.client().call("GET key").is_nil());
}

#[test]
fn a_password_in_the_url_that_redis_does_not_need_is_no_protection() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER proxy on >p ~* +@all");
    let url = format!("redis://proxy:p@{}", redis.addr());
    assert_turned_away(&Proxy::to(&url).allow_log("protected").start());
}

#[test]
fn with_a_password_other_hosts_may_log_in_until_it_is_lifted() {
    let redis = Redis::with_args(&["--requirepass", "hunter2"]);
    let proxy = Proxy::before(&redis).allow_log("protected").start();
    let mut client = from_another_host(&proxy);
    client.call("GET key").assert_error("NOAUTH");
    client.ok("AUTH hunter2");
    client.ok("SET key value");

    redis.ok(["CONFIG", "SET", "requirepass", ""]);
    assert_turned_away(&proxy);
}

#[test]
fn the_operator_can_switch_it_off() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--protected-mode", "false"]).start();
    from_another_host(&proxy).ok("SET key value");
}
