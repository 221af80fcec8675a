//! When nodes disagree with each other, or with what a client takes its connection to hold.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::before;
use crate::NO_RULES;
use crate::support::{Cluster, Proxy, Redis, eventually, key_in, pipeline, slot_of};

#[test]
fn no_link_keeps_what_its_client_does_not_know_of() {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster.nodes[0]).args(&["--workers", "1"]).start();
    let (near, far) = (key_in(0, "k"), key_in(1, "k"));

    for (node, channels) in cluster.nodes.iter().zip(["&*", "resetchannels", "&*"]) {
        node.ok(format!("ACL SETUSER listener on >pw ~* +@all {channels}"));
    }
    let mut listener = proxy.client();
    listener.ok("AUTH listener pw");
    listener.send("SUBSCRIBE __keyevent@0__:set");
    listener.assert_closed();
    eventually("its links are gone", || cluster.nodes[0].info_number("pubsub_channels") == 0);

    cluster.nodes[0].ok("ACL SETUSER admin on >pw ~* +@all");
    let mut admin = proxy.client();
    admin.pipeline(&[["WATCH", &near], ["GET", &far]]);
    admin.send("AUTH admin pw");
    admin.assert_closed();
    let mut next = proxy.client();
    next.ok(["WATCH", &near]);
    assert_eq!(next.call("ACL WHOAMI").text(), "default");

    let mut subscriber = proxy.client();
    subscriber.call("SUBSCRIBE news");
    subscriber.call("MULTI").assert_error("ERR Can't execute");
    subscriber.call("UNSUBSCRIBE news").items();
    subscriber.ok(["SET", &near, "1"]);

    // Its EOF ends the link that has the watch.
    let (mut leaver, queue) = (proxy.client(), key_in(0, "queue"));
    let change = format!("INCR {near}");
    leaver.pipeline(&[&format!("WATCH {near}"), &change, &format!("RPUSH {queue} x")]);
    proxy.process.signal("STOP");
    leaver.send_raw(pipeline(&[&format!("BLPOP {queue} 0"), "MULTI", &change, "EXEC"]));
    leaver.half_close();
    proxy.process.signal("CONT");
    leaver.read_to_close();
    assert_eq!(next.call(["GET", &near]).int(), 2);
}

#[test]
fn a_wait_neither_takes_a_link_of_another_client_nor_goes_round_in_circles() {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster.nodes[0]).args(&["--workers", "1"]).start();
    let (mut writer, mut blocked, queue) = (proxy.client(), proxy.client(), key_in(0, "queue"));
    writer.pipeline(&[format!("RPUSH {queue} x"), format!("BLPOP {queue} 0")]);
    blocked.send(["BLPOP", &queue, "0"]);
    cluster.nodes[0].wait_for_blocked(1);
    writer.call("WAIT 0 soon").assert_error("ERR timeout");
    cluster.open_slot(0, 0, 1);
    assert_eq!(writer.call("WAIT 0 10").int(), 0);
}

#[test]
fn a_redirect_is_followed_only_to_a_member_of_the_cluster() {
    if !Redis::start().at_least(7, 0) {
        return;
    }
    let named = [
        "--cluster-announce-hostname",
        "localhost",
        "--cluster-preferred-endpoint-type",
        "hostname",
        "--enable-debug-command",
        "local",
    ];
    let mut cluster = Cluster::with_args(&named);
    let newcomer = cluster.add_node();
    let proxy = before(&cluster).rules(NO_RULES).start();
    let (mut client, mut tracker, key) = (proxy.client(), proxy.client(), key_in(1, "k"));
    tracker.call("HELLO 3");
    tracker.ok("CLIENT TRACKING ON");
    let slot = slot_of(key.as_bytes());
    cluster.open_slot(slot, 1, newcomer);
    client.ok(["SET", &key, "1"]);
    assert_eq!(cluster.nodes[newcomer].call("DBSIZE").int(), 1);
    tracker.send(["GET", &key]);
    tracker.assert_closed();

    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let forged = format!("MOVED 1 {}", stranger.local_addr().unwrap());
    let readings = || cluster.nodes.iter().map(|node| node.calls("cluster|nodes")).sum::<u64>();
    let before = readings();
    client.send(["DEBUG", "ERROR", &forged]);
    eventually("the proxy has looked into it", || readings() > before + 2);
    stranger.set_nonblocking(true).unwrap();
    assert_eq!(stranger.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn commands_that_ran_outside_their_transaction_are_not_said_to_be_discarded() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    cluster.nodes[1].ok("ACL SETUSER default -multi -exec");
    let (mut client, key) = (proxy.client(), key_in(1, "k"));
    client.pipeline(&["MULTI", &format!("INCR {key}")]);
    client.send("EXEC");
    client.assert_closed();
}

#[test]
fn the_node_in_the_url_may_forget_the_cluster() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    cluster.nodes[0].ok("CLUSTER RESET");
    eventually("another node is asked", || {
        cluster.nodes[1].call("CLIENT LIST").text().contains("cmd=cluster")
    });
    proxy.client().ok(["SET", &key_in(2, "k"), "v"]);
}
