//! Redis checks every password, and a warm link never stands in for one.

use crate::support::{Client, Pair, Proxy, Redis, encode, pipeline};

const PASSWORD: &[&str] = &["--requirepass", "hunter2"];

#[test]
fn a_warm_link_is_not_lent_to_a_client_with_no_password() {
    let pair = Pair::with(PASSWORD, |proxy| proxy.args(&["--workers", "1"]));
    let mut member = pair.client();
    member.ok("AUTH hunter2");
    member.ok("SET key value");

    let mut stranger = pair.client();
    for request in [
        "GET key",
        "PING",
        "KEYS *",
        "SELECT 1",
        "MULTI",
        "BLPOP list 0",
        "SUBSCRIBE news",
        "CLIENT ID",
        "CLIENT LIST",
        "CLIENT SETNAME name",
        "HELLO 3",
    ] {
        stranger.call(request).assert_error("NOAUTH");
    }
    stranger.call("AUTH wrong").assert_error("WRONGPASS");
    stranger.call("HELLO 3 AUTH default wrong").assert_error("WRONGPASS");
    stranger.call("GET key").assert_error("NOAUTH");
    assert!(!pair.proxy.log().contains("hunter2"));
}

#[test]
fn the_proxys_own_credentials_are_not_lent_or_logged() {
    let redis = Redis::with_args(PASSWORD);
    let proxy = Proxy::to(&format!("redis://default:hunter2@{}", redis.addr())).start();
    let mut client = proxy.client();
    client.call("GET key").assert_error("NOAUTH");
    client.ok("AUTH hunter2");
    assert!(client.call("GET key").is_nil());
    assert!(!proxy.log().contains("hunter2"));
}

#[test]
fn a_password_set_while_links_are_warm_binds_new_clients_only() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let mut early = pair.client();
    early.ok("SET key value");
    pair.prepare("CONFIG SET requirepass hunter2");

    let mut late = pair.client();
    late.call("GET key").assert_error("NOAUTH");
    assert_eq!(early.call("GET key").text(), "value");
    late.ok("AUTH hunter2");
    assert_eq!(late.call("GET key").text(), "value");
}

#[test]
fn a_password_that_is_lifted_is_no_longer_asked_for() {
    let pair = Pair::with(PASSWORD, |proxy| proxy);
    pair.client().call("GET key").assert_error("NOAUTH");
    pair.prepare(["CONFIG", "SET", "requirepass", ""]);
    assert!(pair.client().call("GET key").is_nil());
}

#[test]
fn a_changed_password_stops_new_logins_and_spares_old_ones() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    pair.prepare("ACL SETUSER shop on >old ~* +@all");
    let mut early = pair.client();
    early.ok("AUTH shop old");
    early.ok("SET key value");

    pair.prepare("ACL SETUSER shop resetpass >new");
    let mut late = pair.client();
    late.call("AUTH shop old").assert_error("WRONGPASS");
    late.pipeline(&["AUTH shop new", "GET key"]);
    assert_eq!(early.call("ACL WHOAMI").text(), "shop");

    pair.prepare("ACL SETUSER shop off");
    pair.client().call("AUTH shop new").assert_error("WRONGPASS");
    assert_eq!(late.call("GET key").text(), "value");
}

/// No new link can log in for such a client, so it may be closed. It must not be misled.
#[test]
fn a_client_whose_password_has_changed_never_writes_to_the_wrong_database() {
    let redis = Redis::with_args(PASSWORD);
    let proxy = crate::losing(&redis).start();
    redis.ok("ACL SETUSER shop on >old ~* +@all");
    let mut client = proxy.client();
    client.pipeline(&["AUTH shop old", "GET key"]);
    redis.ok("ACL SETUSER shop resetpass >new");

    assert_eq!(client.call("DEL key").int(), 0);
    client.send_raw(pipeline(&["SELECT 1", "SET key value", "QUIT"]));
    client.read_to_close();
    assert!(redis.call("GET key").is_nil());
}

#[test]
fn a_client_can_log_in_again_with_the_new_password() {
    let pair = Pair::with(PASSWORD, |proxy| proxy);
    pair.prepare("ACL SETUSER shop on >old ~* +@all");
    let mut client = pair.client();
    client.pipeline(&["AUTH shop old", "SELECT 1", "SET key value"]);
    pair.prepare("ACL SETUSER shop resetpass >new");
    client.call("AUTH shop wrong").assert_error("WRONGPASS");
    assert_eq!(client.pipeline(&["AUTH shop new", "GET key"])[1].text(), "value");
}

/// Since 7.2, Redis does not answer a failed login that is pipelined behind anything.
#[test]
fn right_and_wrong_logins_at_once_each_get_their_own_answer() {
    let redis = Redis::with_args(PASSWORD);
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let logins = [
        "AUTH wrong",
        "AUTH hunter2",
        "HELLO 3 AUTH default wrong",
        "HELLO 3 AUTH default hunter2",
    ];
    let mut clients: Vec<_> =
        logins.repeat(25).into_iter().map(|it| (it, proxy.client())).collect();
    for (login, client) in &mut clients {
        proxy.client().send("AUTH wrong-and-gone");
        client.send_raw(pipeline(&[*login, "PING"]));
    }
    for (login, client) in &mut clients {
        let replies = client.read_many(2);
        if login.ends_with("wrong") {
            replies[0].assert_error("WRONGPASS");
            replies[1].assert_error("NOAUTH");
        } else {
            assert_eq!(replies[1], "+PONG\r\n");
        }
    }
}

#[test]
fn a_deleted_user_is_served_no_more() {
    let redis = Redis::start();
    let proxy = crate::losing(&redis).start();
    redis.ok("ACL SETUSER shop on >secret ~* +@all");
    let mut client = proxy.client();
    client.ok("AUTH shop secret");
    client.ok("SET key before");

    assert_eq!(redis.call("ACL DELUSER shop").int(), 1);
    for _ in 0..3 {
        let reply = client.try_call("SET key after");
        assert!(reply.as_ref().map_or(true, |reply| reply.is_error()), "{reply:?}");
    }
    assert_eq!(proxy.client().call("GET key").text(), "before");
}

#[test]
fn each_user_has_its_own_rights() {
    let pair = Pair::with(PASSWORD, |proxy| proxy.args(&["--workers", "1"]));
    pair.prepare("ACL SETUSER reader on >r ~* +@read +acl +hello");
    pair.prepare("ACL SETUSER shop on >s ~shop:* +@all");
    let (mut reader, mut shop) = (pair.client(), pair.client());
    reader.hello("HELLO 3 AUTH reader r");
    shop.ok("AUTH shop s");

    shop.ok("SET shop:cart 1");
    shop.call("SET other 1").assert_error("NOPERM");
    assert_eq!(reader.call("GET shop:cart").text(), "1");
    reader.call("SET shop:cart 2").assert_error("NOPERM");

    // A failed login keeps the user; a good one takes effect in the middle of a pipeline.
    let replies = reader.pipeline(&["AUTH shop wrong", "ACL WHOAMI", "AUTH shop s", "ACL WHOAMI"]);
    assert_eq!([replies[1].text(), replies[3].text()], ["reader", "shop"]);
}

#[test]
fn commands_that_the_proxy_answers_itself_obey_the_acl() {
    let pair = Pair::start();
    pair.prepare("ACL SETUSER narrow on >n ~* +get +set");
    let mut client = pair.client();
    client.ok("AUTH narrow n");
    for request in ["SELECT 1", "CLIENT LIST", "CLIENT ID", "CLIENT SETNAME x", "CLIENT REPLY OFF"]
    {
        client.call(request).assert_error("NOPERM");
    }
    client.ok("SET key value");
    assert_eq!(pair.upstream.call("GET key").text(), "value");
}

#[test]
fn malformed_logins_get_redis_own_errors() {
    let pair = Pair::start();
    let mut client = pair.client();
    for request in
        ["AUTH", "AUTH x", "AUTH a b c", "HELLO 4", "HELLO x", "HELLO 3 AUTH a", "HELLO 3 WHAT"]
    {
        assert!(client.call(request).is_error());
    }
    assert_eq!(client.call("GET key"), "$-1\r\n");
}

#[test]
fn reset_logs_out() {
    let pair = Pair::with(PASSWORD, |proxy| proxy);
    let replies = pair.client().pipeline(&["AUTH hunter2", "GET key", "RESET", "GET key"]);
    assert!(replies[1].is_nil());
    replies[3].assert_error("NOAUTH");
}

#[test]
fn large_requests_need_a_login_even_one_in_the_same_write() {
    let pair = Pair::with(PASSWORD, |proxy| proxy.rules(crate::NO_RULES));
    let large = encode(["SET", "key", &"x".repeat(20_000)]);
    let mut member = pair.client();
    member.send_raw([encode("AUTH hunter2"), large].concat());
    assert_eq!(member.read_many(2), ["+OK\r\n"; 2]);

    for header in ["*11\r\n", "*1\r\n$16385\r\n"] {
        let mut stranger = pair.client();
        stranger.send_raw(header);
        stranger.read_to_close().assert_error("ERR Protocol error: unauthenticated");
    }
}

#[test]
fn borrowed_links_are_logged_in_as_the_borrower() {
    let redis = Redis::with_args(PASSWORD);
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    redis.ok("ACL SETUSER shop on >s ~shop:* +@all");
    let pop = |client: &mut Client| client.pipeline(&["RPUSH jobs 1", "BLPOP jobs 1"]).remove(1);

    let (mut admin, mut shop) = (proxy.client(), proxy.client());
    admin.ok("AUTH hunter2");
    shop.ok("AUTH shop s");
    for _ in 0..2 {
        assert_eq!(pop(&mut admin).sorted(), ["1", "jobs"]);
        pop(&mut shop).assert_error("NOPERM");
        pop(&mut proxy.client()).assert_error("NOAUTH");
    }
}
