//! WAIT counts the replicas that have the client's own writes, whichever link carried them.

use std::thread;

use crate::support::{Cluster, Proxy, Redis, eventually, key_in};

#[test]
fn wait_tells_the_truth_about_a_frozen_replica() {
    let redis = Redis::start();
    let replica = redis.replica();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let writes: &[&[&str]] = &[
        &["INCR n"],
        &["INCR n", "GET n", "PING"],
        &["MULTI", "INCR n", "EXEC"],
        &["WATCH n", "MULTI", "INCR n", "EXEC", "GET n"],
        &["SELECT 1", "INCR n"],
        &["INCR n", "SELECT 1"],
        &["INCR n", "SELECT 1", "GET n", "SELECT 2"],
        &["INCR n", "HELLO 3"],
        &["INCR n", "RESET"],
        &["INCR n", "BLPOP none 0.01"],
        &["RPUSH list a", "BLPOP list 0", "GET n"],
        &["INCR n", "WAIT 1 10"],
    ];
    for requests in writes {
        let (mut client, mut other) = (proxy.client(), proxy.client());
        // Leaves behind links whose writes the replica has, which would answer 1.
        assert_eq!(client.pipeline(&["INCR n", "WAIT 1 0", "BLPOP none 0.01"])[1].int(), 1);
        replica.freeze();
        for request in *requests {
            assert!(!client.call(request).is_error());
        }
        other.call("WAIT 0 0");
        assert_eq!(client.call("WAIT 1 10").int(), 0, "after {requests:?}");
        replica.thaw();
        assert_eq!(client.call("WAIT 1 0").int(), 1, "after {requests:?}");
    }
}

#[test]
fn a_last_write_that_changed_nothing_does_not_hide_those_on_other_links() {
    let redis = Redis::start();
    let replica = redis.replica();
    let proxy = Proxy::start(&redis);
    replica.freeze();
    let no_ops: [&[&str]; 3] =
        [&["SELECT 1", "DEL none"], &["BLPOP none 0.01"], &["WAIT 1 10", "SETNX n 0"]];
    for requests in no_ops {
        let mut client = proxy.client();
        client.call("INCR n");
        requests.iter().for_each(|request| assert!(!client.call(request).is_error()));
        assert_eq!(client.call("WAIT 1 10").int(), 0, "after {requests:?}");
    }
}

#[test]
fn nor_does_it_hide_those_to_a_node_of_a_cluster() {
    let mut cluster = Cluster::start();
    let replica = cluster.add_replica(1);
    let (proxy, key) = (Proxy::start(&cluster.nodes[0]), key_in(1, "n"));
    for node in &cluster.nodes {
        node.ok(format!("ACL SETUSER shop on >pw ~{key} +@all"));
    }
    let (mut client, mut confined) = (proxy.client(), proxy.client());
    confined.ok("AUTH shop pw");
    for _ in 0..3 {
        assert_eq!(confined.pipeline(&[&format!("INCR {key}"), "WAIT 1 0"])[1], ":1\r\n");
    }
    cluster.nodes[replica].freeze();
    for write in [format!("INCR {key}"), format!("SETNX {key} 0")] {
        assert_eq!(client.pipeline(&[&write, "WAIT 1 10"])[1], ":0\r\n", "after {write}");
    }
}

#[test]
fn a_user_without_channels_can_go_on_waiting() {
    let redis = Redis::start();
    let _replica = redis.replica();
    redis.ok("ACL SETUSER shop on >pw ~n resetchannels +@all");
    let proxy = Proxy::start(&redis);
    let mut client = proxy.client();
    client.ok("AUTH shop pw");
    for _ in 0..3 {
        assert_eq!(client.pipeline(&["INCR n", "WAIT 1 0"])[1], ":1\r\n");
    }
}

#[test]
fn wait_inside_a_transaction_is_true_or_refused() {
    let redis = Redis::start();
    let replica = redis.replica();
    let proxy = Proxy::start(&redis);
    replica.freeze();
    let preludes: [&[&str]; 3] = [&[], &["WAIT 1 10", "SETNX n 0"], &["WATCH k", "SETNX n 0"]];
    for prelude in preludes {
        let requests = [&["INCR n"], prelude, &["MULTI", "WAIT 1 0", "EXEC"]].concat();
        let exec = proxy.client().pipeline(&requests).pop().unwrap();
        assert!(exec == "*1\r\n:0\r\n" || exec.starts_with("-EXECABORT"), "{prelude:?}: {exec:?}");
    }
}

#[test]
fn many_clients_wait_at_once_and_others_carry_on() {
    const CLIENTS: i64 = 20;
    let redis = Redis::start();
    let replica = redis.replica();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| proxy.client()).collect();

    replica.freeze();
    // All write before any waits, so one link carries all the writes.
    clients.iter_mut().for_each(|client| client.ok("SET key value"));
    clients.iter_mut().for_each(|client| client.send("WAIT 1 20"));
    assert!(clients.iter_mut().all(|client| client.read() == ":0\r\n"));

    clients.iter_mut().for_each(|client| client.ok("SET key value"));
    clients.iter_mut().for_each(|client| client.send("WAIT 1 0"));
    eventually("one waits", || redis.info_number("blocked_clients") > 0);
    assert_eq!(proxy.client().call("GET key").text(), "value");
    replica.thaw();
    assert!(clients.iter_mut().all(|client| client.read() == ":1\r\n"));
}

#[test]
fn a_wait_with_a_timeout_does_not_queue_behind_one_without() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let (mut patient, mut hasty) = (proxy.client(), proxy.client());
    patient.ok("SET a 1");
    hasty.ok("SET b 1");
    patient.send("WAIT 1 0");
    redis.wait_for_blocked(1);
    assert_eq!(hasty.call("WAIT 1 10").int(), 0);
    drop(patient);
    redis.wait_for_blocked(0);
}

#[test]
fn what_wait_confirms_is_on_the_replica() {
    let redis = Redis::start();
    let replica = redis.replica();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    thread::scope(|scope| {
        for n in 0..8 {
            let (mut client, mut on_replica) = (proxy.client(), replica.client());
            scope.spawn(move || {
                for _ in 0..20 {
                    let replies = client.pipeline(&[&format!("INCR n{n}"), "WAIT 1 0"]);
                    assert_eq!(replies[1].int(), 1);
                    assert_eq!(on_replica.call(format!("GET n{n}")).int(), replies[0].int());
                }
            });
        }
    });
}

#[test]
fn waitaof_confirms_a_local_sync() {
    let redis = Redis::with_args(&["--appendonly", "yes", "--appendfsync", "always"]);
    if !redis.at_least(7, 2) {
        return;
    }
    let proxy = Proxy::start(&redis);
    let replies = proxy.client().pipeline(&["SET key value", "WAITAOF 1 0 0"]);
    assert_eq!(replies[1], "*2\r\n:1\r\n:0\r\n");
}

#[test]
fn waitaof_confirms_nothing_that_is_not_on_disk() {
    let redis = Redis::with_args(&["--appendonly", "yes", "--appendfsync", "no"]);
    if !redis.at_least(7, 2) {
        return;
    }
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    for earlier in ["PING", "WAIT 0 0"] {
        let (mut client, mut other) = (proxy.client(), proxy.client());
        client.pipeline(&["RPUSH list a", "BLPOP list 0"]);
        // It takes the link that carried the write.
        other.ok("WATCH key");
        client.call(earlier);
        assert_eq!(client.call("WAITAOF 1 0 10"), "*2\r\n:0\r\n:0\r\n", "after {earlier}");
    }
}
