//! Users whose ACL lacks the probes.

use super::*;

fn server() -> Redis {
    let redis = Redis::start();
    fill(&redis, "hbig", 500);
    fill(&redis, "hsecret", 700);
    fill(&redis, "h", 3);
    redis.ok("ACL SETUSER app on >pw ~h ~hbig +@all -hlen -set");
    redis.ok("ACL SETUSER bare on >pw ~* +hgetall");
    redis.ok("ACL SETUSER fence on >pw ~* +@all");
    redis
}

fn with_login(redis: &Redis, login: &str) -> ProxyBuilder {
    limiting(Proxy::to(&format!("redis://{login}@{}", redis.addr())), LIMITS)
}

fn logged_in(proxy: &Proxy, user: &str) -> Client {
    let mut client = proxy.client();
    client.ok(["AUTH", user, "pw"]);
    client
}

#[test]
fn the_proxys_own_user_probes_and_lends_nothing_else() {
    let redis = server();
    let proxy = with_login(&redis, "fence:pw").start();
    let mut app = logged_in(&proxy, "app");
    for _ in 0..2 {
        let replies =
            app.pipeline(&["HGETALL h", "SET h 1", "HGETALL hbig", "HLEN h", "HGETALL hsecret"]);
        assert_eq!(replies[0].items().len(), 6);
        assert_refused_with(&replies[2], "500 elements");
        for denied in [&replies[1], &replies[3], &replies[4]] {
            denied.assert_error("NOPERM");
            assert!(!denied.text().contains("redfence"), "{denied:?}");
        }
    }
    let replies = app.pipeline(&["MULTI", "HDEL h f1", "HGETALL hbig", "EXEC", "HKEYS h"]);
    replies[3].assert_error("EXECABORT");
    assert_eq!(replies[4].items().len(), 3);

    // Without MULTI, there is no telling whether the user may know the size.
    assert_refused_with(&logged_in(&proxy, "bare").call("HGETALL hbig"), "too many elements");
    assert_eq!(proxy.metric("redfence_unguarded_commands_total", &[]), 0.0);
}

#[test]
fn with_no_user_who_may_probe_a_read_passes_as_unguarded() {
    let redis = server();
    let without = limiting(Proxy::before(&redis), LIMITS);
    let mistaken = with_login(&redis, "fence:wrong")
        .allow_log("credentials")
        .allow_log("a link to Redis failed");
    for proxy in [without, with_login(&redis, "bare:pw"), mistaken].map(ProxyBuilder::start) {
        let mut app = logged_in(&proxy, "app");
        for reply in
            app.pipeline(&["HGETALL hbig"; 2]).into_iter().chain([app.call("HGETALL hbig")])
        {
            assert_eq!(reply.items().len(), 1000);
        }
        assert_eq!(proxy.metric("redfence_unguarded_commands_total", &[]), 3.0);
        assert!(proxy.wait_for_log("unguarded").contains("user=app"));
        proxy.client().call("HGETALL hbig").assert_refused();
    }
}

#[test]
fn a_forbidden_key_does_not_switch_the_guard_off() {
    let redis = server();
    redis.ok("ACL SETUSER app +hlen");
    let proxy = limiting(Proxy::before(&redis), LIMITS).start();
    let replies = logged_in(&proxy, "app").pipeline(&["HGETALL hsecret", "HGETALL hbig"]);
    assert!(replies[0].is_error() && !replies[0].text().contains("redfence"));
    replies[1].assert_refused();
}
