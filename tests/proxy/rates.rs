//! `rate`. Periods are so long that a slow machine earns nothing back.

use std::time::{Duration, Instant};

use crate::refusing;
use crate::support::{Client, Proxy, Redis, eventually};

fn limiting(redis: &Redis, rate: &str, workers: &str) -> Proxy {
    let rules =
        format!("rules: [{{ name: it, match: {{ commands: [INCR, SET] }}, rate: {{ {rate} }} }}]");
    let builder = refusing(redis).rules(&rules).allow_log("warned");
    builder.args(&["--workers", workers, "--protected-mode", "false"]).start()
}

fn passed(client: &mut Client, requests: &[&str]) -> usize {
    let replies = client.pipeline(requests);
    replies.iter().filter(|reply| reply.is_error()).for_each(|reply| reply.assert_refused());
    replies.iter().filter(|reply| !reply.is_error()).count()
}

#[test]
fn a_rate_is_exact_across_workers() {
    let redis = Redis::start();
    let proxy = limiting(&redis, "limit: 1000/1000h", "2");
    let clients: Vec<_> = (0..8).map(|_| proxy.client()).collect();
    let run = |mut client| std::thread::spawn(move || passed(&mut client, &["INCR n"; 400]));
    let threads: Vec<_> = clients.into_iter().map(run).collect();
    assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 1000);
    assert_eq!(redis.call("GET n").int(), 1000);
    assert_eq!(
        proxy.metric("redfence_rule_hits_total", &[("rule", "it"), ("action", "deny")]),
        2200.0
    );
}

#[test]
fn each_subject_has_its_own_allowance() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER shop on >pw ~* +@all");
    // After the first client: another connection, another key, another address, another user.
    for (per, expected) in [
        ("rule", [2, 0, 0, 0, 0]),
        ("connection", [2, 2, 2, 2, 2]),
        ("key", [2, 0, 2, 0, 0]),
        ("address", [2, 0, 0, 2, 0]),
        ("user", [2, 0, 0, 0, 2]),
    ] {
        let proxy = limiting(&redis, &format!("limit: 2/h, per: {per}"), "2");
        let (elsewhere, mut shop) =
            (Client::connect_from([127, 0, 0, 2], proxy.addr), proxy.client());
        shop.ok("AUTH shop pw");
        let clients = [proxy.client(), proxy.client(), proxy.client(), elsewhere, shop];
        let requests = ["INCR a", "INCR a", "INCR b", "INCR a", "INCR a"];
        let counts =
            clients.into_iter().zip(requests).map(|(mut it, incr)| passed(&mut it, &[incr; 3]));
        assert_eq!(counts.collect::<Vec<_>>(), expected, "per {per}");
    }
}

#[test]
fn bytes_are_counted_as_they_were_sent() {
    let redis = Redis::start();
    let proxy = limiting(&redis, "limit: 10kb/100h", "1");
    let request = format!("SET key {}", "x".repeat(3000));
    assert_eq!(passed(&mut proxy.client(), &[request.as_str(); 5]), 3);
}

#[test]
fn a_short_excess_is_delayed_in_order() {
    let redis = Redis::start();
    let proxy = limiting(&redis, "limit: 20/s, burst: 1", "1");
    let (mut client, start) = (proxy.client(), Instant::now());
    let replies = client.pipeline(&[["INCR n", "GET n"]; 6].concat());
    assert!(start.elapsed() >= Duration::from_millis(250));
    assert!(replies.iter().map(|reply| reply.int()).eq((1..=6).flat_map(|n| [n, n])));
}

#[test]
fn a_delay_holds_up_nobody_else_and_a_longer_one_is_refused() {
    let redis = Redis::start();
    let proxy = limiting(&redis, "limit: 1/h, max_delay: 90m", "1");
    let (mut waiting, mut other) = (proxy.client(), proxy.client());
    waiting.send_raw("INCR n\r\nINCR n\r\nDEL n\r\n");
    assert_eq!(waiting.read().int(), 1);
    proxy.wait_for_metric("redfence_rule_hits_total", &[("rule", "it"), ("action", "warn")], 1.0);
    other.call("INCR n").assert_refused();
    assert_eq!(other.call("GET n").int(), 1);
}

#[test]
fn a_refusal_aborts_its_transaction_whether_it_is_pipelined_or_not() {
    let transaction = ["MULTI", "INCR n", "INCR n", "INCR n", "EXEC"];
    for is_pipelined in [true, false] {
        let redis = Redis::start();
        let proxy = limiting(&redis, "limit: 2/h", "1");
        let mut client = proxy.client();
        let replies = match is_pipelined {
            true => client.pipeline(&transaction),
            false => transaction.map(|request| client.call(request)).into(),
        };
        replies[3].assert_refused();
        replies[4].assert_error("EXECABORT");
        assert!(client.call("GET n").is_nil());
    }
}

#[test]
fn a_delayed_transaction_stays_whole_and_keeps_to_the_rate() {
    let redis = Redis::start();
    let proxy = limiting(&redis, "limit: 20/s, burst: 1, max_delay: 1s", "1");
    let (mut client, mut other, start) = (proxy.client(), proxy.client(), Instant::now());
    client.send_raw("MULTI\r\nINCR n\r\nINCR n\r\nEXEC\r\n".repeat(4));
    eventually("all have run", || {
        let reply = other.call("GET n");
        assert!(reply.is_nil() || reply.int() % 2 == 0, "{reply:?}");
        reply == "$1\r\n8\r\n"
    });
    assert!(start.elapsed() >= Duration::from_millis(250));
    assert_eq!(client.read_many(16)[15], "*2\r\n:7\r\n:8\r\n");
}
