//! Each node tracks its own keys, and slots move.

use super::{CACHED, STALE, reads, wait_for_value, warm};
use crate::losing;
use crate::support::{Cluster, Proxy, eventually, key_in, slot_of};

#[test]
fn entries_follow_their_keys_from_node_to_node() {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster.nodes[0]).rules(CACHED).start();
    let mut client = proxy.client();
    let [a, b, absent] = [key_in(0, "shop:a"), key_in(1, "shop:b"), key_in(0, "shop:absent")];
    let (get, both) = (format!("GET {a}"), format!("MGET {a} {b}"));
    client.ok(format!("MSET {a} 1 {b} 1"));
    warm(&proxy, &mut client, &both);
    cluster.nodes[1].ok(format!("SET {b} 2"));
    wait_for_value(&mut client, &both, "*2\r\n$1\r\n1\r\n$1\r\n2\r\n");

    warm(&proxy, &mut client, &get);
    (0..3).for_each(|_| assert!(client.call(["GET", &absent]).is_nil()));
    let slot = slot_of(a.as_bytes());
    cluster.open_slot(slot, 0, 2);
    cluster.move_key(&a, 0, 2);
    cluster.nodes[2].client().pipeline(&["ASKING".to_owned(), format!("SET {absent} here")]);
    assert_eq!(client.call(["GET", &absent]).text(), "here");
    client.call(["EVAL", "redis.call('SET', KEYS[1], 2)", "1", &a]);
    assert_eq!(client.call(&get).text(), "2");

    cluster.close_slot(slot, 0, 2);
    assert_eq!(warm(&proxy, &mut client, &get).text(), "2");
    cluster.nodes[2].ok(format!("SET {a} 3"));
    wait_for_value(&mut client, &get, "$1\r\n3\r\n");
}

#[test]
fn a_dead_node_is_stale_until_its_replica_takes_over() {
    let mut cluster = Cluster::start();
    let replica = cluster.add_replica(1);
    let proxy = losing(&cluster.nodes[0]).rules(STALE).start();
    let mut client = proxy.client();
    let [live, dead] = [key_in(0, "shop:k"), key_in(1, "shop:k")];
    let (get_live, get_dead) = (format!("GET {live}"), format!("GET {dead}"));
    client.ok(format!("MSET {live} 1 {dead} 1"));
    warm(&proxy, &mut client, &get_dead);

    cluster.nodes[1].stop();
    eventually("it is served as stale", || {
        assert_eq!(client.call(&get_dead).text(), "1");
        reads(&proxy, "stale") > 0.0
    });
    client.ok(format!("SET {live} 2"));
    assert_eq!(warm(&proxy, &mut client, &get_live).text(), "2");
    assert_eq!(client.call(&get_dead).text(), "1");

    cluster.nodes[replica].ok("CLUSTER FAILOVER TAKEOVER");
    eventually("the replica takes writes", || {
        !cluster.nodes[replica].call(format!("SET {dead} 2")).is_error()
    });
    wait_for_value(&mut client, &get_dead, "$1\r\n2\r\n");
    warm(&proxy, &mut client, &get_dead);
}
