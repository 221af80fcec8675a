//! The pool's limits, time-outs and breaker, and logins that are revoked.

use std::time::{Duration, Instant};

use crate::losing;
use crate::support::{Client, Cluster, Proxy, Redis, eventually, key_in};

const LOADING: &str = "LOADING redfence:";

fn pooled(redis: &Redis, settings: &str) -> Proxy {
    losing(redis).config(&format!("workers: 1\npool: {{ {settings} }}")).start()
}

/// For what must not happen, which no condition can show.
fn let_pass(time: Duration, proxy: &Proxy) {
    let start = Instant::now();
    eventually("the time has passed", || start.elapsed() > time);
    proxy.get("/healthz");
}

fn links(proxy: &Proxy, role: &str) -> f64 {
    proxy.metric("redfence_links", &[("role", role)])
}

#[test]
fn clients_wait_for_a_link_in_order_while_ordinary_requests_go_on() {
    let redis = Redis::start();
    let proxy = pooled(&redis, "max_links: 1, wait: 60s");
    let mut workers: Vec<_> = (0..3).map(|_| proxy.client()).collect();
    for (waiting, worker) in workers.iter_mut().enumerate() {
        // Each has a profile of its own, so a spare link is of no use to the next.
        worker.ok(format!("SELECT {waiting}"));
        worker.send("BLPOP jobs 0");
        redis.wait_for_blocked(1);
        proxy.wait_for_metric("redfence_waiting_clients", &[], waiting as f64);
    }
    let mut producer = proxy.client();
    for (db, worker) in workers.iter_mut().enumerate() {
        assert!(redis.info_number("blocked_clients") <= 1);
        producer.pipeline(&[format!("SELECT {db}"), format!("RPUSH jobs {db}")]);
        assert_eq!(worker.read().items()[1].text(), db.to_string());
    }
    assert_eq!(proxy.metric("redfence_link_waits_total", &[]), 2.0);
}

#[test]
fn clients_of_a_cluster_wait_in_order_and_only_for_their_own_node() {
    let cluster = Cluster::start();
    let proxy = pooled(&cluster.nodes[0], "max_links: 1, wait: 60s");
    let queues = [key_in(1, "jobs"), key_in(2, "jobs")];
    let mut workers: Vec<_> = (0..12).map(|_| proxy.client()).collect();
    for (place, worker) in workers.iter_mut().enumerate() {
        worker.send(["BLPOP", &queues[place % 2], "0"]);
        cluster.nodes[1 + place % 2].wait_for_blocked(1);
        proxy.wait_for_metric("redfence_waiting_clients", &[], place.saturating_sub(1) as f64);
    }
    for place in (1..12).step_by(2).chain((0..12).step_by(2)) {
        proxy.client().call(format!("RPUSH {} {place}", queues[place % 2]));
        assert_eq!(workers[place].read().items()[1].text(), place.to_string());
    }
}

fn assert_wait_ends_in_loading(proxy: &Proxy) {
    let (mut holder, mut late) = (proxy.client(), proxy.client());
    holder.ok("WATCH key");
    late.call("WATCH key").assert_error("LOADING redfence: all links");
    let replies = late.pipeline(&["BLPOP key 0", "INCR key"]);
    replies.iter().for_each(|reply| reply.assert_error("LOADING redfence: all links"));
    assert!(late.call("GET key").is_nil());
    holder.ok("UNWATCH");
    late.ok("WATCH key");
    assert_eq!(proxy.metric("redfence_link_wait_timeouts_total", &[]), 2.0);
}

#[test]
fn a_wait_that_finds_no_link_ends_in_loading_and_runs_nothing() {
    let redis = Redis::start();
    assert_wait_ends_in_loading(&pooled(&redis, "max_links: 1, wait: 50ms"));
    let cluster = Cluster::start();
    assert_wait_ends_in_loading(&pooled(&cluster.nodes[0], "max_links: 1, wait: 50ms"));
}

#[test]
fn a_waiting_client_that_leaves_takes_nothing() {
    let redis = Redis::start();
    let proxy = pooled(&redis, "max_links: 1, wait: 60s");
    let (mut holder, mut gone) = (proxy.client(), proxy.client());
    holder.ok("WATCH key");
    gone.send("BLPOP jobs 0");
    proxy.wait_for_metric("redfence_waiting_clients", &[], 1.0);
    gone.half_close();
    redis.call("RPUSH jobs job");
    proxy.get("/healthz");
    holder.ok("UNWATCH");
    gone.read().assert_error(LOADING);
    assert_eq!(redis.call("LLEN jobs").int(), 1);
}

#[test]
fn by_default_no_blocked_client_waits_for_a_link() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut workers: Vec<_> = (0..400).map(|_| proxy.client()).collect();
    workers.iter_mut().for_each(|worker| worker.send("BLPOP jobs 0"));
    redis.wait_for_blocked(400);
    assert_eq!(proxy.metric("redfence_pinned_links", &[("reason", "blocked")]), 400.0);
    assert_eq!(proxy.metric("redfence_link_waits_total", &[]), 0.0);
}

#[test]
fn spare_links_are_opened_ahead_and_reclaimed_down_to_the_least() {
    let redis = Redis::start();
    let proxy = pooled(&redis, "min_idle: 2, idle_timeout: 100ms");
    let mut clients: Vec<_> = (0..5).map(|_| proxy.client()).collect();
    clients[0].call("PING");
    eventually("there are spares", || links(&proxy, "spare") == 2.0);
    clients.iter_mut().for_each(|client| client.ok("WATCH key"));
    assert_eq!(proxy.metric("redfence_pinned_links", &[("reason", "watch")]), 5.0);
    clients.iter_mut().for_each(|client| client.ok("UNWATCH"));
    eventually("the others are closed", || links(&proxy, "spare") == 2.0);
}

#[test]
fn heartbeats_keep_redis_from_closing_idle_links() {
    let redis = Redis::with_args(&["--timeout", "2"]);
    let proxies =
        ["shared", "dedicated"].map(|it| Proxy::before(&redis).args(&["--pooling", it]).start());
    let mut clients = proxies.each_ref().map(Proxy::client);
    clients.iter_mut().for_each(|client| client.ok("SET key value"));
    redis.client().assert_closed();
    let_pass(Duration::from_millis(200), &proxies[0]);
    for (proxy, client) in proxies.iter().zip(&mut clients) {
        assert_eq!(client.call("GET key").text(), "value");
        assert_eq!(proxy.metric("redfence_link_failures_total", &[]), 0.0);
    }
}

#[test]
fn a_hung_redis_times_out_then_fails_fast_and_its_late_reply_reaches_nobody() {
    let redis = Redis::start();
    let proxy = pooled(&redis, "reply_timeout: 1s");
    let (mut writer, mut idle, mut blocked) = (proxy.client(), proxy.client(), proxy.client());
    idle.ok("SET key value");
    writer.call("PING");
    blocked.send("BLPOP jobs 0");
    redis.wait_for_blocked(1);

    redis.freeze();
    writer.send("INCR n");
    writer.assert_closed();
    proxy.wait_for_metric("redfence_open_breakers", &[], 1.0);
    idle.call("INCR other").assert_error(LOADING);
    assert!(proxy.metric("redfence_reply_timeouts_total", &[]) >= 1.0);

    redis.thaw();
    proxy.wait_for_metric("redfence_open_breakers", &[], 0.0);
    assert_eq!(idle.call("GET key").text(), "value");
    assert_eq!(idle.call("MGET n other"), "*2\r\n$1\r\n1\r\n$-1\r\n");
    redis.call("RPUSH jobs job");
    assert_eq!(blocked.read().sorted(), ["job", "jobs"]);
}

#[test]
fn a_slow_script_is_not_timed_out() {
    let redis = Redis::with_args(&["--lua-time-limit", "10"]);
    let proxy = pooled(&redis, "reply_timeout: 2s");
    let mut client = proxy.client();
    client.send(["EVAL", "while true do end", "0"]);
    eventually("Redis is busy", || redis.call("PING").starts_with("-BUSY"));
    let_pass(Duration::from_millis(2600), &proxy);
    redis.ok("SCRIPT KILL");
    assert!(client.read().text().contains("killed"));
}

#[test]
fn an_abandoned_transaction_loses_its_link_and_never_commits() {
    let redis = Redis::start();
    let proxy = pooled(&redis, "transaction_timeout: 1s");
    proxy.allow_log("fell silent");
    let holder = |requests: &[&str]| {
        let mut client = proxy.client();
        client.pipeline(requests);
        client
    };
    let (mut subscriber, mut blocked) = (holder(&["SUBSCRIBE news"]), holder(&["WATCH key"]));
    blocked.send("BLPOP jobs 0");
    [holder(&["WATCH key"]), holder(&["MULTI", "INCR n"])]
        .iter_mut()
        .for_each(Client::assert_closed);

    proxy.wait_for_metric("redfence_links", &[("role", "private")], 2.0);
    assert_eq!(proxy.metric("redfence_abandoned_transactions_total", &[]), 2.0);
    redis.client().pipeline(&["PUBLISH news x", "RPUSH jobs job"]);
    assert_eq!(subscriber.read().items()[2].text(), "x");
    assert_eq!(blocked.read().items()[1].text(), "job");
    assert!(blocked.call("GET n").is_nil());
}

#[test]
fn the_breaker_opens_with_an_outage_and_lets_everyone_back() {
    let mut redis = Redis::start();
    let proxy = pooled(&redis, "wait: 60s");
    let mut workers: Vec<_> = (0..100).map(|_| proxy.client()).collect();
    workers.iter_mut().for_each(|worker| drop(worker.call("PING")));
    redis.stop();
    proxy.wait_for_metric("redfence_open_breakers", &[], 1.0);
    workers[0].call("PING").assert_error(LOADING);

    redis.restart();
    proxy.wait_for_metric("redfence_open_breakers", &[], 0.0);
    workers.iter_mut().for_each(|worker| worker.send("BLPOP jobs 0"));
    redis.wait_for_blocked(100);
    assert!(proxy.metric("redfence_breaker_trips_total", &[]) >= 1.0);
}

#[test]
fn a_changed_password_spares_idle_clients_and_a_deleted_user_closes_them() {
    let redis = Redis::start();
    for pooling in ["shared", "dedicated"] {
        redis.ok("ACL SETUSER shop on >old ~* +@all");
        redis.ok("ACL SETUSER other on >pw ~* +@all");
        let proxy = losing(&redis).args(&["--workers", "1", "--pooling", pooling]).start();
        let [mut used, mut unused, mut other] = ["shop old", "shop old", "other pw"].map(|login| {
            let mut client = proxy.client();
            client.ok(format!("AUTH {login}"));
            client
        });
        used.pipeline(&["SELECT 1", "SET key value"]);
        other.call("PING");
        eventually("each login has a link", || {
            links(&proxy, "shared") + links(&proxy, "private") >= 3.0
        });
        let logged_in = || redis.call("CLIENT LIST").text().matches("user=shop").count();
        eventually("they are open", || logged_in() >= 2);

        redis.ok("ACL SETUSER shop resetpass >new");
        assert_eq!(used.call("GET key").text(), "value");
        if pooling == "shared" {
            assert!(unused.call("GET key").is_nil());
        }
        redis.call("ACL DELUSER shop");
        used.assert_closed();
        unused.assert_closed();
        assert_eq!(other.call("PING"), "+PONG\r\n");
    }
}

#[test]
fn in_a_cluster_a_changed_password_closes_only_the_client_that_needs_a_new_link() {
    let cluster = Cluster::with_args(&["--user", "shop", "on", ">old", "~*", "+@all"]);
    let proxy = pooled(&cluster.nodes[0], "");
    let (mut settled, mut roaming) = (proxy.client(), proxy.client());
    let get = |node| format!("GET {}", key_in(node, "key"));
    for client in [&mut settled, &mut roaming] {
        client.ok("AUTH shop old");
        client.call(get(0));
    }
    cluster.nodes.iter().for_each(|node| node.ok("ACL SETUSER shop resetpass >new"));
    roaming.send(get(1));
    roaming.assert_closed();
    assert!(settled.call(get(0)).is_nil());
}

/// Redis closes a logged-out connection that has more replies waiting than its buffer holds.
#[test]
fn a_burst_of_logins_closes_nobody() {
    let redis = Redis::with_args(&["--requirepass", "pw"]);
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let mut clients: Vec<_> = (0..400).map(|_| proxy.client()).collect();
    for (request, start) in
        [("PING", "-NOAUTH"), ("HELLO 3 AUTH default pw", "%"), ("SELECT 1", "+OK")]
    {
        proxy.process.signal("STOP");
        clients.iter_mut().for_each(|client| client.send(request));
        proxy.process.signal("CONT");
        clients.iter_mut().for_each(|client| assert!(client.read().starts_with(start)));
    }
}
