//! Who may read the admin port, and what its connections may cost.

use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::net::Ipv4Addr;
use std::thread;
use std::time::Duration;

use crate::support::{Client, Proxy, Redis, Response, redfence};

const TOKEN: &str = "correct-horse-battery-staple";
const OPEN: [&str; 3] = ["/metrics", "/healthz", "/readyz"];
const HERE: Ipv4Addr = Ipv4Addr::LOCALHOST;
const ELSEWHERE: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// The routes that the manual lists, which must be all that there are.
fn api() -> Vec<&'static str> {
    let routes = |text: &'static str, quote| {
        let routes = text.split(quote).filter(|word| word.len() > 5 && word.starts_with("/api/"));
        routes.collect::<BTreeSet<_>>()
    };
    let listed = routes(include_str!("../../docs/dashboard.md"), '`');
    assert_eq!(listed, routes(include_str!("../../src/admin/mod.rs"), '"'));
    listed.into_iter().collect()
}

fn ask(proxy: &Proxy, from: Ipv4Addr, path: &str, headers: &str) -> Response {
    let mut client = Client::connect_from(from, proxy.admin);
    client.send_raw(format!("GET {path} HTTP/1.0\r\n{headers}\r\n\r\n"));
    Response::read(client)
}

#[test]
fn without_a_token_other_hosts_get_only_metrics_and_probes() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for path in OPEN {
        assert_eq!(ask(&proxy, ELSEWHERE, path, "Host: redfence:9380").status, 200, "{path}");
    }
    for path in api().into_iter().chain(["/", "/app.js", "/no/such/route"]) {
        let headers = "Host: localhost\r\nX-Forwarded-For: 127.0.0.1\r\nAuthorization: Bearer ";
        let response = ask(&proxy, ELSEWHERE, path, headers);
        assert!(response.status == 403 && response.body.contains("admin_token"), "{response:?}");
    }
}

#[test]
fn without_a_token_a_request_must_be_plainly_local() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let status = |headers: &str| ask(&proxy, HERE, "/api/refusals", headers).status;
    for host in ["localhost", "LOCALHOST:80", "127.0.0.1:9380", "[::1]:9380"] {
        assert_eq!(status(&format!("Host: {host}")), 200, "{host}");
    }
    for host in ["site.test:9380", "localhost.site.test", "127.0.0.1.site.test", "0.0.0.0", ""] {
        assert_eq!(status(&format!("Host: {host}")), 403, "{host}");
    }
    for header in [
        "X-Forwarded-For: 192.0.2.1",
        "Forwarded: for=192.0.2.1",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
    ] {
        assert_eq!(status(&format!("Host: localhost\r\n{header}")), 403, "{header}");
    }
}

#[test]
fn a_token_that_is_set_is_required_everywhere_and_never_logged() {
    let redis = Redis::start();
    let builder = Proxy::before(&redis).env("REDFENCE_LOG", "debug");
    let proxy = builder.env("REDFENCE_ADMIN_TOKEN", TOKEN).start();
    for from in [HERE, ELSEWHERE] {
        let status = |path: &str, given: &str| {
            ask(&proxy, from, path, &format!("Host: redfence.test\r\nAuthorization: {given}"))
                .status
        };
        assert_eq!(OPEN.map(|path| status(path, "")), [200; 3]);
        for path in api().into_iter().chain(["/"]) {
            assert_eq!(
                [status(path, ""), status(path, &format!("bearer {TOKEN}"))],
                [401, 200],
                "{path}"
            );
        }
        assert_eq!(status("/no/such/route", ""), 401);
        for wrong in ["", &TOKEN[1..], &format!("{TOKEN}s"), &TOKEN.to_uppercase()] {
            assert_eq!(status("/api/rules", &format!("Bearer {wrong}")), 401, "{wrong}");
        }
        assert_eq!(status(&format!("/api/rules?token={TOKEN}"), TOKEN), 401);
    }
    assert_eq!(proxy.get("/api/rules").status, 401);
    assert!(!proxy.log().contains(TOKEN));
}

#[test]
fn report_sends_the_token_and_says_when_it_lacks_it() {
    let redis = Redis::start();
    let builder = Proxy::before(&redis).file("etc/token", &format!("\u{feff}{TOKEN} \r\n"));
    let builder = builder.file("etc/config.yaml", "admin_token_file: token");
    let proxy = builder.args(&["--config", "etc/config.yaml"]).start();
    let report = || {
        let mut command = redfence();
        command.args(["report", "--admin", &proxy.admin.to_string()]);
        command
    };
    assert!(report().env("REDFENCE_ADMIN_TOKEN", TOKEN).output().unwrap().status.success());
    let output = report().arg("--admin-token-file").arg(proxy.path("etc/token")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("rules: []"), "{output:?}");
    let output = report().output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains("REDFENCE_ADMIN_TOKEN"));
}

#[test]
fn a_token_that_cannot_serve_stops_the_start_and_is_not_shown() {
    let redis = Redis::start();
    for (config, complaint) in [
        ("admin_token: sesame", "16 to 1024"),
        ("admin_token: open sesame, open sesame", "without spaces"),
        ("admin_token: ''", "empty"),
        ("admin_token_file: absent", "cannot read"),
        ("admin_token: sesame\nadmin_token_file: token", "not both"),
        ("admin_token: [sesame", "config.yaml"),
        ("admin_tokn: 1\nadmin_token: sesame", "admin_tokn"),
    ] {
        let said = Proxy::before(&redis).config(config).fail();
        assert!(said.contains(complaint) && !said.contains("sesame"), "{config}: {said}");
    }
}

#[test]
fn no_response_may_be_stored_framed_or_shared() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for (from, path) in [(HERE, "/api/rules"), (HERE, "/metrics"), (ELSEWHERE, "/api/rules")] {
        let head = ask(&proxy, from, path, "Host: localhost\r\nOrigin: http://site.test").head;
        for part in ["no-store", "default-src 'none'", "frame-ancestors 'none'", "nosniff"] {
            assert!(head.contains(part), "{head}");
        }
        assert!(!head.contains("access-control"), "{head}");
    }
}

#[test]
fn slow_and_huge_requests_are_closed_and_shut_nobody_out() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut slow: Vec<_> = (0..200).map(|_| Client::connect(proxy.admin)).collect();
    slow[199].send_raw("GET /metrics HTTP/1.1\r\nHost: loc");
    assert_eq!(proxy.get("/healthz").status, 200);

    for start in
        ["GET / HTTP/1.1\r\nCookie: ", "POST / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n"]
    {
        let huge = Client::connect(proxy.admin);
        let request = [start.as_bytes(), &vec![b'x'; 64 << 20]].concat();
        assert!(huge.stream().write_all(&request).is_err(), "{start}");
    }
    slow.iter_mut().for_each(Client::assert_closed);
    assert_eq!(proxy.get("/readyz").status, 200);
}

#[test]
fn a_flood_of_costly_requests_leaves_the_clients_their_turns() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let _listed: Vec<_> = (0..3000).map(|_| proxy.client()).collect();
    proxy.wait_for_metric("redfence_clients", &[], 3000.0);
    let (mut client, mut unread) = (proxy.client(), VecDeque::new());
    let mut ask = || {
        let mut asker = Client::connect(proxy.admin);
        asker.send_raw("GET /api/clients?limit=3000 HTTP/1.1\r\nHost: localhost\r\n\r\n");
        unread.push_back(asker);
        unread.drain(..unread.len().saturating_sub(100));
        thread::sleep(Duration::from_millis(1));
    };
    (0..200).for_each(|_| ask());
    thread::scope(|scope| {
        let work = scope.spawn(|| (1..20).for_each(|n| assert_eq!(client.call("INCR a").int(), n)));
        let asked = (0..10_000).take_while(|_| !work.is_finished()).map(|_| ask()).count();
        assert!(asked < 10_000, "the client was served only when the flood had ended");
    });
}
