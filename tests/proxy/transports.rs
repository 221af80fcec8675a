//! TLS and Unix sockets, on both sides.

use std::fs;
use std::io::Read;
use std::net::SocketAddr;

use tempfile::TempDir;

use crate::support::{Authority, Client, Port, Proxy, ProxyBuilder, Redis, Wire, eventually};

fn serving_tls(redis: &Redis, authority: &Authority, args: &[&str]) -> (Proxy, SocketAddr) {
    let proxy = Proxy::before(redis)
        .args(&["--listen", "127.0.0.1:0, tls://127.0.0.1:0"])
        .args(&["--tls-cert", &authority.path("cert"), "--tls-key", &authority.path("key")])
        .args(args)
        .start();
    let log = proxy.log();
    let addr = log.split_once("tls://").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    (proxy, addr)
}

fn dialing_tls(port: &Port, settings: &str) -> ProxyBuilder {
    Proxy::to(&format!("rediss://{}", port.addr()))
        .config(&format!("upstream_tls: {{ {settings} }}"))
}

fn large_value() -> Vec<u8> {
    (0..9_000_000u32).map(|place| (place % 251) as u8).collect()
}

#[test]
fn tls_clients_get_large_replies_pipelines_and_a_clean_end() {
    let (redis, authority) = (Redis::start(), Authority::certifying("127.0.0.1"));
    let (proxy, addr) = serving_tls(&redis, &authority, &[]);
    proxy.allow_log("big-values");
    proxy.allow_log("big-replies");
    let (mut client, value) = (authority.client(addr, None), large_value());
    assert_eq!(client.call([&b"SET"[..], b"key", &value]), "+OK\r\n");

    // The replies are more than the socket holds, so records are written in parts.
    client.send(&[vec!["GET key"; 2], vec!["INCR n"; 3000], vec!["QUIT"]].concat()).unwrap();
    eventually("Redis has answered", || redis.calls("get") == 2);
    (0..2).for_each(|_| assert!(client.read().unwrap().bytes() == value));
    (1..=3000).for_each(|count| assert_eq!(client.read().unwrap().int(), count));
    let mut rest = String::new();
    client.0.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "+OK\r\n");
}

#[test]
fn a_blocked_tls_client_that_says_goodbye_is_unblocked() {
    let (redis, authority) = (Redis::start(), Authority::certifying("127.0.0.1"));
    let (_proxy, addr) = serving_tls(&redis, &authority, &[]);
    let mut client = authority.client(addr, None);
    client.send(&["BLPOP jobs 0"]).unwrap();
    redis.wait_for_blocked(1);
    client.0.get_mut().conn.send_close_notify();
    assert!(client.read().is_err());
    redis.wait_for_blocked(0);
}

#[test]
fn only_clients_with_a_certificate_from_the_given_ca_come_in() {
    let [server, clients, strangers] = ["127.0.0.1"; 3].map(Authority::certifying);
    let redis = Redis::start();
    let (proxy, addr) = serving_tls(&redis, &server, &["--tls-client-ca", &clients.path("ca")]);
    assert!(server.client(addr, None).try_call("INCR n").is_err());
    assert!(server.client(addr, Some(&strangers)).try_call("INCR n").is_err());
    let mut plain = Client::connect(addr);
    plain.send("INCR n");
    plain.read_to_close();
    assert_eq!(server.client(addr, Some(&clients)).call("INCR n").int(), 1);
    assert_eq!(proxy.metric("redfence_tls_failures_total", &[]), 3.0);
}

#[test]
fn certificates_are_reloaded_and_broken_ones_are_not() {
    let [files, next] = ["127.0.0.1"; 2].map(Authority::certifying);
    let redis = Redis::start();
    let (proxy, addr) = serving_tls(&redis, &files, &[]);
    let mut early = files.client(addr, None);
    early.call("PING");

    fs::copy(next.path("key"), files.path("key")).unwrap();
    proxy.wait_for_log("keeping the old certificates");
    assert_eq!(files.client(addr, None).call("PING"), "+PONG\r\n");
    files.become_copy_of(&next);
    eventually("the new one is served", || next.client(addr, None).try_call("PING").is_ok());
    assert_eq!(early.call("PING"), "+PONG\r\n");
}

#[test]
fn everything_reaches_a_redis_that_wants_tls_and_a_certificate() {
    let (authority, port) = (Authority::certifying("127.0.0.1"), Port::reserve());
    let redis = authority.redis(&port, &[]);
    let [ca, cert, key] = ["ca", "cert", "key"].map(|file| authority.path(file));
    let proxy = dialing_tls(&port, &format!("ca: {ca}, cert: {cert}, key: {key}"))
        .allow_log("big-values")
        .allow_log("big-replies")
        .start();
    let (mut client, value) = (proxy.client(), large_value());
    client.ok([&b"SET"[..], b"key", &value]);
    assert!(client.call("GET key").bytes() == value);
    assert_eq!(client.pipeline(&["INCR n"; 3000])[2999].int(), 3000);
    assert_eq!(client.call("KEYS *").sorted(), ["key", "n"]);
    client.send("BLPOP jobs 0");
    redis.wait_for_blocked(1);
    drop(client);
    redis.wait_for_blocked(0);
}

#[test]
fn redis_certificate_is_verified_unless_the_operator_says_not_to() {
    let (authority, port) = (Authority::certifying("cache.test"), Port::reserve());
    let redis = authority.redis(&port, &["--tls-auth-clients", "no"]);
    let (ca, other) = (authority.path("ca"), Authority::certifying("cache.test"));
    let with_roots = |settings: &str, roots: &Authority| {
        dialing_tls(&port, settings).env("SSL_CERT_FILE", &roots.path("ca"))
    };
    for (settings, reason) in [
        (format!("ca: {ca}"), "not valid for name"),
        ("server_name: cache.test".into(), "invalid peer"),
    ] {
        let proxy =
            with_roots(&settings, &other).allow_log("a link to Redis failed").start_unready();
        proxy.wait_for_log(reason);
        proxy.client().call("INCR n").assert_error("LOADING");
    }
    assert_eq!(redis.calls("incr"), 0);
    for (settings, roots) in [
        (&*format!("ca: {ca}, server_name: cache.test"), &other),
        ("server_name: cache.test", &authority),
        ("verify: false", &other),
    ] {
        with_roots(settings, roots).start().client().ok("SET key value");
    }
}

#[test]
fn the_ca_for_redis_is_reloaded() {
    let ([authority, files], port) = (["127.0.0.1"; 2].map(Authority::certifying), Port::reserve());
    let _redis = authority.redis(&port, &["--tls-auth-clients", "no"]);
    let proxy = dialing_tls(&port, &format!("ca: {}", files.path("ca"))).start_unready();
    proxy.wait_for_log("Redis is down");
    files.become_copy_of(&authority);
    proxy.wait_until_ready();
    proxy.client().ok("SET key value");
}

#[test]
fn tls_settings_that_would_protect_nothing_stop_the_start() {
    let (redis, authority) = (Redis::start(), Authority::certifying("127.0.0.1"));
    let [cert, key] = ["cert", "key"].map(|file| authority.path(file));
    for (config, complaint) in [
        (format!("tls: {{ cert: {cert}, key: {key} }}"), "no listen address starts with tls://"),
        (format!("upstream_tls: {{ ca: {cert} }}"), "does not start with rediss"),
    ] {
        assert!(Proxy::before(&redis).config(&config).fail().contains(complaint), "{config}");
    }
    let listening = || Proxy::before(&redis).args(&["--listen", "tls://127.0.0.1:0"]);
    assert!(listening().fail().contains("needs tls.cert and tls.key"));
    let swapped = listening().args(&["--tls-cert", &key, "--tls-key", &cert]).fail();
    assert!(swapped.contains("holds no PEM certificate"), "{swapped}");
}

#[test]
fn unix_sockets_work_on_both_sides_and_their_clients_are_local() {
    let dir = TempDir::new().unwrap();
    let [back, front] =
        ["redis", "proxy"].map(|name| format!("{}/{name}.sock", dir.path().display()));
    let _redis = Redis::with_args(&["--unixsocket", &back]);
    let before = |front: &str| {
        Proxy::to(&format!("unix://{back}"))
            .args(&["--listen", &format!("127.0.0.1:0,unix://{front}")])
            .rules("rules: [{ name: local, match: { commands: [DECR], addresses: [127.0.0.1] }, action: deny }]")
            .allow_log("refused")
    };
    // It is killed, and leaves its socket behind.
    drop(before(&front).start());
    let _proxy = before(&front).start();

    let mut client = Wire::unix(&front);
    assert_eq!(client.call("INCR n").int(), 1);
    client.call("DECR n").assert_refused();
    assert_eq!(client.call("KEYS *").sorted(), ["n"]);
    assert!(
        client.call("CLIENT LIST").text().contains(&format!(" addr={front}:0 laddr={front}:0 "))
    );

    let file = format!("{}/notes", dir.path().display());
    fs::write(&file, "kept").unwrap();
    for taken in [&front, &file] {
        assert!(before(taken).fail().contains("in use"));
    }
    assert_eq!(fs::read_to_string(&file).unwrap(), "kept");
    assert_eq!(Wire::unix(&front).call("GET n").int(), 1);
}

#[test]
fn a_certificate_file_without_end_stops_the_start() {
    let files = ["--tls-cert", "/dev/zero", "--tls-key", "/dev/zero"];
    let proxy = Proxy::before(&Redis::start()).args(&["--listen", "tls://127.0.0.1:0"]);
    assert!(proxy.args(&files).fail().contains("/dev/zero is over 8 MiB"));
}

#[test]
fn one_port_can_be_named_for_both_kinds_of_address() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return;
    }
    let redis = Redis::start();
    for order in [["127.0.0.1", "[::]"], ["[::]", "127.0.0.1"]] {
        let reserved = Port::reserve();
        let port = reserved.addr().port();
        let listen = order.map(|host| format!("{host}:{port}")).join(",");
        let _proxy = Proxy::before(&redis).args(&["--listen", &listen]).start();
        for host in ["127.0.0.1", "[::1]"] {
            let addr = format!("{host}:{port}").parse().unwrap();
            assert_eq!(Client::connect(addr).call("PING"), "+PONG\r\n");
        }
    }
}
