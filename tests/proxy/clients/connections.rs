//! Clients misuse connections.

use std::fs;
use std::path::Path;

use rlimit::Resource;

use super::{before, entry, finding, named, says};
use crate::support::{Client, Process, Proxy, Redis, encode, eventually};

const FULL: &str = "-ERR max number of clients reached\r\n";
const TURNED_AWAY: &str = "turned a client away";

fn served(mut client: Client) -> Client {
    assert_eq!(client.call("PING"), "+PONG\r\n");
    client
}

#[test]
fn threads_that_share_a_connection_harm_only_it_and_the_log_says_what_happened() {
    let redis = Redis::start();
    interleave(&before(&redis).start());
}

pub(super) fn interleave(proxy: &Proxy) {
    let mut other = served(proxy.client());
    let (one, two) = (encode("SET secret-key secret-value"), encode("INCR theirs"));
    for cut in 1..one.len() {
        let mut shared = named(proxy, "jedis");
        shared.send_raw([&one[..cut], &two, &one[cut..]].concat());
        shared.half_close();
        shared.read_to_close();
        assert_eq!(other.call("INCR mine").int(), cut as i64);
    }
    let line = proxy.wait_for_log("a connection shared between threads looks like");
    assert!(line.contains("name=\"jedis\"") && line.contains("client=127.0.0.1:"));
    assert!(finding(proxy, "interleaved", "jedis")["count"].as_u64() > Some(30));
    assert!(proxy.log().matches("garbled").count() <= 10 && !proxy.log().contains("secret"));
    assert_eq!(proxy.metric("redfence_link_failures_total", &[]), 0.0);

    named(proxy, "stray").send_raw("$4\r\n");
    finding(proxy, "interleaved", "stray");
}

#[test]
fn a_connection_for_each_request_is_absorbed_and_reported_once() {
    let redis = Redis::start();
    let proxy = before(&redis).start();
    for count in 1..=600 {
        assert_eq!(proxy.client().call("INCR n").int(), count);
    }
    assert!(redis.info_number("total_connections_received") < 20);
    assert!(proxy.wait_for_log("keeps reconnecting").contains("for each request"));
    assert_eq!(proxy.log().matches("keeps reconnecting").count(), 1);
    let source = entry(&proxy, "/api/sources", |source| source["open"] == 0);
    assert_eq!(source["source"], "127.0.0.1");
    assert!(source["opened"] == 600 && source["churning"] == true, "{source}");
    assert_eq!(proxy.metric("redfence_client_findings_total", &[("kind", "churn")]), 1.0);
}

#[test]
fn leaked_connections_cost_little_and_are_reported_by_source() {
    const LEAKED: usize = 2000;
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let redis = Redis::start();
    let proxy =
        Proxy::before(&redis).args(&["--workers", "2", "--protected-mode", "false"]).start();
    let _tidy = [(); 2].map(|()| served(proxy.client()));
    let resting = proxy.process.rss();
    let leak = |_| served(Client::connect_from([127, 0, 0, 2], proxy.addr));
    let _leaked: Vec<_> = (0..LEAKED).map(leak).collect();
    eventually("each costs 4 KiB", || proxy.process.rss() <= resting + 4096 * LEAKED as u64);
    assert!(redis.info_number("connected_clients") <= 12);

    assert!(proxy.wait_for_log("piling up").contains("client=127.0.0.2:"));
    let sources = proxy.json("/api/sources");
    assert!(sources[0]["open"] == LEAKED && sources[0]["piling_up"] == true, "{sources}");
    assert!(sources[1]["open"] == 2 && sources[1]["piling_up"] == false, "{sources}");
    let listing = proxy.json("/api/clients?source=127.0.0.2&limit=3");
    assert!(listing["total"] == LEAKED && listing["clients"].as_array().unwrap().len() == 3);
    assert_eq!(proxy.get("/api/clients?limit=many").status, 400);
}

#[test]
fn clients_are_limited_in_all_and_by_address_across_workers() {
    let redis = Redis::start();
    let config = "{ workers: 2, protected_mode: false, clients: { max: 5, max_per_address: 3 } }";
    let proxy = Proxy::before(&redis).config(config).allow_log(TURNED_AWAY).start();
    let from = |host| Client::connect_from([127, 0, 0, host], proxy.addr);
    let mut clients = Vec::from([1, 1, 1].map(|host| served(from(host))));
    assert_eq!(from(1).read_to_close(), FULL);
    proxy.wait_for_log("clients.max_per_address allows 3");
    clients.extend([2, 2].map(|host| served(from(host))));
    assert_eq!(from(3).read_to_close(), FULL);
    proxy.wait_for_log("clients.max allows 5");

    clients.remove(0);
    proxy.wait_for_metric("redfence_clients", &[], 4.0);
    served(from(1));
}

#[test]
fn a_login_past_its_users_limit_fails_and_nothing_behind_it_runs() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER shop on >secret ~* +@all");
    let proxy =
        before(&redis).config("clients: { max_per_user: 1 }").allow_log(TURNED_AWAY).start();
    let mut first = served(proxy.client());
    let mut second = proxy.client();
    second.send("INCR n");
    assert_eq!(second.read_to_close(), FULL);

    first.ok("AUTH shop secret");
    let _takes_its_place = served(proxy.client());
    for login in ["AUTH shop secret", "HELLO 3 AUTH shop secret"] {
        let mut client = proxy.client();
        client.send_raw([encode(login), encode("INCR n")].concat());
        assert_eq!(client.read_to_close(), FULL);
    }
    assert_eq!(redis.calls("incr"), 0);
    drop(first);
    proxy.wait_for_metric("redfence_clients", &[], 1.0);
    proxy.client().ok("AUTH shop secret");
}

#[test]
fn a_client_that_never_logs_in_is_closed_but_only_if_it_has_to() {
    let config = "clients: { handshake_timeout: 500ms }";
    let redis = Redis::with_args(&["--requirepass", "secret"]);
    let proxy = before(&redis).config(config).allow_log("handshake_timeout").start();
    let (mut good, mut silent, mut wrong) = (proxy.client(), proxy.client(), proxy.client());
    good.ok("AUTH secret");
    wrong.call("AUTH guess").assert_error("WRONGPASS");
    silent.assert_closed();
    wrong.assert_closed();
    served(good);

    let redis = Redis::start();
    let proxy = before(&redis).config(config).start();
    let silent = proxy.client();
    entry(&proxy, "/api/clients", |client| client["state"] == "ready");
    served(silent);
}

#[test]
fn a_half_sent_request_times_out_and_waiting_does_not() {
    let redis = Redis::start();
    let proxy = before(&redis).config("clients: { request_timeout: 300ms }").start();
    let (idle, mut blocked) = (served(proxy.client()), proxy.client());
    blocked.send_raw([encode("BLPOP jobs 0"), encode("SELECT 1")].concat());
    let mut torn = named(&proxy, "torn");
    torn.send_raw("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5\r\nab");
    torn.assert_closed();
    assert!(proxy.wait_for_log("request_timeout").contains("torn"));
    redis.call("RPUSH jobs one");
    assert_eq!(blocked.read_many(2)[1], "+OK\r\n");
    served(idle);
}

#[test]
fn running_out_of_file_descriptors_is_survived() {
    let redis = Redis::start();
    let proxy = before(&redis).allow_log(TURNED_AWAY).allow_log("cannot accept").start();
    let limit_files = |soft| {
        let limits = (soft, Resource::NOFILE.get_hard().unwrap());
        rlimit::prlimit(proxy.process.id() as i32, Resource::NOFILE, Some(limits), None).unwrap();
    };
    let mut early = served(proxy.client());
    limit_files(128);
    let sweeps = || proxy.metric("redfence_event_loop_lag_seconds_count", &[]);
    let seen = sweeps();
    eventually("the proxy has seen the limit", || sweeps() >= seen + 2.0);

    // Those past the limit are told, and leave room for new links and for HTTP.
    let mut crowd: Vec<_> = (0..200).map(|_| proxy.client()).collect();
    assert_eq!(crowd[199].read_to_close(), FULL);
    assert!(says(&finding(&proxy, "over_limit", "")["detail"], "open files"));
    assert!(early.call("BLPOP nothing 0.01").is_nil());
    drop(crowd);
    proxy.wait_for_metric("redfence_clients", &[], 1.0);

    // With none left at all, new clients wait and old ones are served.
    limit_files(3);
    let mut late = proxy.client();
    late.send("PING");
    served(early);
    limit_files(128);
    let reply = late.read();
    assert!(reply == "+PONG\r\n" || reply == FULL, "{reply:?}");
    eventually("clients are served", || {
        proxy.client().try_call("PING").is_ok_and(|it| !it.is_error())
    });
}

/// Runs only where this user may make a cgroup.
#[test]
fn the_default_number_of_workers_follows_a_cpu_quota() {
    let name = format!("redfence-test-{}", std::process::id());
    let versions = [("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"), ("/sys/fs/cgroup", "cpu.max")];
    let Some((root, quota)) = versions.into_iter().find(|(root, _)| Path::new(root).is_dir())
    else {
        return;
    };
    let group = Path::new(root).join(name);
    if fs::create_dir(&group).is_err() {
        return;
    }
    let mut metrics = None;
    if fs::write(group.join(quota), "100000").is_ok() {
        let redis = Redis::start();
        let script = r#"echo $$ > "$0/cgroup.procs" && exec "$@""#;
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", script]).arg(&group).args([env!("CARGO_BIN_EXE_redfence"), "run"]);
        shell.args([
            "--listen",
            "127.0.0.1:0",
            "--admin",
            "127.0.0.1:0",
            "--upstream",
            &redis.url(),
        ]);
        let mut process = Process::spawn(&mut shell);
        process.wait_until("it listens", |process| process.output().contains("listening"));
        let admin = process.output().split_once("admin=").unwrap().1.to_owned();
        let admin = admin.split(' ').next().unwrap().parse().unwrap();
        metrics = Some(crate::support::get(admin, "/metrics").body);
    }
    fs::remove_dir(group).unwrap();
    assert!(metrics.is_none_or(|page| page.contains("\nredfence_workers 1\n")));
}
