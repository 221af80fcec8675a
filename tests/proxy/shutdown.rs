//! SIGTERM: what has been taken is answered, and clients are closed when that loses nothing.

use std::time::Instant;

use crate::support::{Client, Cluster, Proxy, Redis, eventually, pipeline};

/// With a grace period of an hour, only the first client falls due, and it never becomes overdue.
fn patient(redis: &Redis) -> Proxy {
    Proxy::before(redis).args(&["--shutdown-grace", "1h", "--workers", "1"]).start()
}

fn terminate(proxy: &Proxy) {
    proxy.process.signal("TERM");
    proxy.wait_for_log("draining");
}

fn admitted(proxy: &Proxy) -> Client {
    let mut client = proxy.client();
    assert_eq!(client.call("PING"), "+PONG\r\n");
    client
}

#[track_caller]
fn assert_stops(mut proxy: Proxy) {
    assert!(proxy.process.wait_for_exit().success());
    assert!(proxy.log().contains("stopped"));
}

/// Gives the drain many chances to close a silent client, by waiting for a block to time out.
fn let_time_pass(redis: &Redis) {
    assert!(redis.call("BLPOP nothing 0.3").is_nil());
}

#[test]
fn it_exits_as_soon_as_no_client_is_left() {
    let redis = Redis::start();
    let proxy = patient(&redis);
    let (mut first, mut second) = (admitted(&proxy), admitted(&proxy));
    terminate(&proxy);
    first.assert_closed();

    assert_eq!((proxy.get("/readyz").status, proxy.get("/healthz").status), (503, 200));
    second.ok("SET a 1");
    assert_eq!(proxy.client().call("GET a").text(), "1");
    drop(second);
    assert_stops(proxy);
}

#[test]
fn the_delay_keeps_an_empty_proxy_open() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).config("shutdown_delay: 1h").start();
    terminate(&proxy);
    let_time_pass(&redis);
    assert_eq!(proxy.get("/readyz").status, 503);
    let mut client = admitted(&proxy);

    proxy.process.signal("INT");
    client.assert_closed();
    assert_stops(proxy);
}

#[test]
fn clients_are_closed_one_by_one() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--shutdown-grace", "2s", "--workers", "1"]).start();
    let clients: Vec<_> = (0..4).map(|_| admitted(&proxy)).collect();
    let start = Instant::now();
    terminate(&proxy);
    for (place, mut client) in clients.into_iter().enumerate() {
        client.assert_closed();
        assert!(start.elapsed().as_millis() >= 400 * place as u128);
    }
    assert_stops(proxy);
}

#[test]
fn an_open_transaction_and_half_a_request_are_waited_for() {
    let redis = Redis::start();
    let cases = [
        ("MULTI\r\nINCR a\r\n", "EXEC\r\n", "+OK\r\n+QUEUED\r\n*1\r\n:1\r\n"),
        ("WATCH b\r\n", "MULTI\r\nINCR b\r\nEXEC\r\n", "+OK\r\n+OK\r\n+QUEUED\r\n*1\r\n:1\r\n"),
        ("*2\r\n$4\r\nINCR\r\n", "$1\r\nc\r\n", ":1\r\n"),
    ];
    for (before, after, replies) in cases {
        let proxy = patient(&redis);
        let mut client = admitted(&proxy);
        client.send_raw(before);
        terminate(&proxy);
        let_time_pass(&redis);
        client.send_raw(after);
        assert_eq!(client.read_to_close(), replies);
        assert_stops(proxy);
    }
}

#[test]
fn a_blocked_client_gets_its_reply() {
    let redis = Redis::start();
    let proxy = patient(&redis);
    let mut client = proxy.client();
    client.send("BLPOP jobs 0");
    redis.wait_for_blocked(1);
    terminate(&proxy);
    let_time_pass(&redis);
    redis.call("RPUSH jobs x");
    assert_eq!(client.read_to_close(), "*2\r\n$4\r\njobs\r\n$1\r\nx\r\n");
    assert_stops(proxy);
}

#[test]
fn a_subscriber_is_closed_between_messages() {
    let redis = Redis::start();
    let proxy = patient(&redis);
    let mut client = proxy.client();
    client.call("SUBSCRIBE news");
    terminate(&proxy);
    eventually("the subscriber has gone", || redis.call("PUBLISH news x").int() == 0);
    let messages = client.read_to_close().0;
    let message = b"*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$1\r\nx\r\n";
    assert!(messages.chunks(message.len()).all(|it| it == message));
    assert_stops(proxy);
}

#[test]
fn a_request_that_is_in_the_socket_is_answered() {
    let redis = Redis::start();
    let proxy = patient(&redis);
    let mut client = admitted(&proxy);
    let_time_pass(&redis);
    proxy.process.signal("STOP");
    proxy.process.signal("TERM");
    client.send("INCR a");
    proxy.process.signal("CONT");
    assert_eq!(client.read_to_close(), ":1\r\n");
    assert_stops(proxy);
}

#[test]
fn a_slow_reader_gets_all_of_its_replies() {
    let redis = Redis::start();
    redis.call("SETRANGE big 999999 x");
    let proxy = patient(&redis);
    proxy.allow_log("big");
    let mut client = admitted(&proxy);
    client.send_raw(pipeline(&["GET big"; 20]));
    terminate(&proxy);
    let_time_pass(&redis);
    assert_eq!(client.read_to_close().0.len(), 20 * redis.call("GET big").0.len());
    assert_stops(proxy);
}

fn assert_the_last_call_loses_nothing(server: &Redis, proxy: Proxy) {
    let (mut blocked, mut queueing) = (proxy.client(), proxy.client());
    blocked.send("BLPOP {b}jobs 0");
    server.wait_for_blocked(1);
    queueing.pipeline(&["MULTI", "INCR {b}"]);
    proxy.allow_log("before all replies");
    terminate(&proxy);
    proxy.process.signal("TERM");

    blocked.assert_closed();
    queueing.assert_closed();
    assert_stops(proxy);
    server.wait_for_blocked(0);
    server.call("RPUSH {b}jobs x");
    assert_eq!((server.call("LLEN {b}jobs").int(), server.call("EXISTS {b}").int()), (1, 0));
}

#[test]
fn a_second_signal_ends_those_that_never_come_to_rest() {
    let redis = Redis::start();
    assert_the_last_call_loses_nothing(&redis, patient(&redis));
}

#[test]
fn a_second_signal_ends_them_on_a_cluster_too() {
    let cluster = Cluster::start();
    assert_the_last_call_loses_nothing(&cluster.nodes[0], patient(&cluster.nodes[0]));
}

#[test]
fn a_client_that_never_stops_sending_is_told_of_each_write_that_ran() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--shutdown-grace", "3s"]).start();
    proxy.allow_log("before all replies");
    let mut client = admitted(&proxy);
    // Each write ends in mid-request, so the client is never at rest.
    client.send_raw("INCR ");
    terminate(&proxy);
    let mut answered = 0;
    while std::io::Write::write_all(&mut client.stream(), b"a\r\nINCR ").is_ok()
        && let Ok(reply) = client.try_read()
    {
        answered = reply.int();
    }
    assert_stops(proxy);
    assert_eq!(redis.call("GET a").text(), answered.to_string());
}

#[test]
fn a_silent_redis_does_not_keep_it_past_the_grace_period() {
    let redis = Redis::start();
    let proxy = crate::losing(&redis).args(&["--shutdown-grace", "500ms"]).start();
    let mut client = admitted(&proxy);
    redis.freeze();
    client.send("GET a");
    terminate(&proxy);
    proxy.wait_for_log("stopped before all replies were delivered clients=1");
    client.assert_closed();
    assert_stops(proxy);
}
