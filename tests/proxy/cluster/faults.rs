//! When nodes fail.

use super::before;
use crate::support::{Cluster, ProxyBuilder, eventually, key_in, pipeline};

fn losing(cluster: &Cluster) -> ProxyBuilder {
    before(cluster).allow_log("a link to Redis failed").allow_log("Redis is down")
}

#[test]
fn a_dead_node_fails_only_its_own_keys() {
    let mut cluster = Cluster::start();
    let rules = "rules: [{ name: brief, match: { keys: ['*brief'] }, ttl: { default: 1h } }]";
    let proxy = losing(&cluster).rules(rules).start();
    let (mut client, mut stuck) = (proxy.client(), proxy.client());
    let keys: Vec<_> = (0..3).map(|primary| key_in(primary, "k")).collect();
    keys.iter().for_each(|key| client.ok(["SET", key, "1"]));

    cluster.nodes[0].freeze();
    assert_eq!(stuck.call(["GET", &keys[1]]).text(), "1");
    stuck.send(["INCR", &keys[0]]);
    assert_eq!(client.call(["GET", &keys[2]]).text(), "1");
    cluster.nodes[0].stop();
    // Whether it had gone out depends on whether its worker had a link to that node.
    assert!(stuck.try_read().ok().is_none_or(|reply| reply.starts_with("-LOADING")));

    eventually("the links to it have failed", || {
        proxy.client().try_call(["GET", &keys[0]]).is_ok_and(|reply| reply.is_error())
    });
    let replies = client.pipeline(&[1, 0, 2].map(|index| format!("INCR {}", keys[index])));
    assert_eq!(replies[0].int(), 2);
    replies[1..].iter().for_each(|reply| reply.assert_error("LOADING"));
    for request in [format!("MSET {} 9 {} 9", keys[2], keys[0]), "DBSIZE".into(), "KEYS *".into()] {
        client.call(request).assert_error("LOADING");
    }
    let mut muted = proxy.client();
    eventually("it has switched a reply off", || muted.call("CLIENT REPLY ON") == "+OK\r\n");
    muted.send_raw(pipeline(&["CLIENT REPLY SKIP".into(), format!("INCR {}", keys[0])]));
    muted.assert_closed();
    // Its TTLs make it a SET for each key, and the first runs.
    let (mut split, brief) = (proxy.client(), key_in(2, "brief"));
    split.ok(["SET", &brief, "0"]);
    let reply = split.try_call(["MSET", &brief, "1", &key_in(0, "brief"), "1"]);
    assert!(reply.is_err() || client.call(["GET", &brief]).text() == "0", "{reply:?}");
    assert_eq!(client.call(["GET", &keys[2]]).text(), "1", "nothing that got LOADING ran");
    eventually("new clients are served", || !proxy.client().call("PING").is_error());
}

#[test]
fn a_replica_serves_chosen_reads_and_then_takes_over() {
    let mut cluster = Cluster::start();
    let replica = cluster.add_replica(0);
    let rules = "rules:\n- { name: stale, match: { keys: ['*feed'] }, read_from: replica }";
    let proxy = losing(&cluster).rules(rules).start();
    let (mut client, feed, balance) = (proxy.client(), key_in(0, "feed"), key_in(0, "balance"));
    let mut writer = proxy.client();
    writer.ok(["MSET", &feed, "1", &balance, "1"]);
    assert_eq!(writer.call("WAIT 1 0").int(), 1);
    for key in [&feed, &feed, &balance] {
        assert_eq!(client.call(["GET", key]).text(), "1");
    }
    assert_eq!((cluster.nodes[replica].calls("get"), cluster.nodes[0].calls("get")), (2, 1));

    // The node in the URL goes for good.
    cluster.nodes[0].stop();
    cluster.nodes[replica].ok("CLUSTER FAILOVER TAKEOVER");
    proxy.wait_for_log(&format!("primaries=\"{}", cluster.nodes[replica].addr()));
    eventually("the same client writes again", || !client.call(["SET", &balance, "2"]).is_error());
    assert_eq!(client.call(["MGET", &feed, &balance]).sorted(), ["1", "2"]);
    assert_eq!(client.call("KEYS *feed").sorted(), [feed]);
    proxy.wait_until_ready();
}

#[test]
fn a_frozen_node_does_not_keep_back_the_replies_ahead_of_its_own() {
    let cluster = Cluster::start();
    let proxy = losing(&cluster).start();
    let mut client = proxy.client();
    let requests = [1, 2].map(|primary| format!("INCR {}", key_in(primary, "n")));
    client.pipeline(&requests);

    cluster.nodes[2].freeze();
    client.send_raw(pipeline(&requests));
    assert_eq!(client.read().int(), 2);
    cluster.nodes[2].thaw();
    assert_eq!(client.read().int(), 2);
}
