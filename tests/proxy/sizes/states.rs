//! Probes leave the state of a connection as it is.

use super::*;
use crate::support::{Cluster, key_in};

fn with_hashes() -> Pair {
    let pair = pair(LIMITS);
    pair.prepare(filling("hbig", 500));
    pair.prepare(filling("h", 3));
    pair
}

/// In one write, and one request at a time.
fn both_ways(client: &mut Client, requests: &[&str]) -> [Vec<Reply>; 2] {
    [client.pipeline(requests), requests.iter().map(|request| client.call(request)).collect()]
}

#[test]
fn a_transaction_is_judged_before_its_exec() {
    let pair = with_hashes();
    let mut client = pair.proxy.client();
    for refused in [
        ["MULTI", "INCR n", "HGETALL hbig", "EXEC"],
        ["MULTI", "RENAME hbig other", "HGETALL other", "EXEC"],
        ["MULTI", "INCR n", "DUMP hbig", "EXEC"],
    ] {
        for replies in both_ways(&mut client, &refused) {
            replies[2].assert_refused();
            replies[3].assert_error("EXECABORT");
        }
    }
    assert_eq!(pair.upstream.call("EXISTS n other"), ":0\r\n");

    let mut client = pair.client();
    let passing =
        ["MULTI", "HSET h a 1", "HGETALL h", "SELECT 1", "HGETALL hbig", "SELECT 0", "EXEC"];
    client.each(&passing);
    client.pipeline(&passing);
    client.pipeline(&["MULTI", "DEL hbig", "HGETALL hbig", "EXEC", "HGETALL hbig"]);
}

#[test]
fn a_whole_transaction_still_shares_a_link() {
    let pair = with_hashes();
    let transaction = ["MULTI", "HGETALL h", "HSET h a 1", "SORT missing", "EXEC"];
    pair.client().pipeline(&transaction.repeat(3));
    let links = |role| pair.proxy.metric("redfence_links", &[("role", role)]);
    assert_eq!(links("private") + links("spare"), 0.0);
}

#[test]
fn a_watch_holds_across_probes() {
    let pair = with_hashes();
    let mut client = pair.client();
    assert!(!client.each(&["WATCH h", "HGETALL h", "MULTI", "HGETALL h", "EXEC"])[4].is_nil());
    client.each(&["WATCH h", "HGETALL h", "MULTI", "HGETALL h"]);
    pair.prepare("HSET h changed 1");
    assert!(client.call("EXEC").is_nil());
}

#[test]
fn probes_are_not_tracked_and_use_up_no_client_caching() {
    let pair = with_hashes();
    let mut client = pair.client();
    client.hello("HELLO 3");
    client.ok("CLIENT TRACKING ON OPTIN");
    client.pipeline(&["CLIENT CACHING YES", "HGETALL h", "HGETALL untracked"]);
    client.pipeline(&["CLIENT CACHING YES", "MULTI", "PTTL s", "SMEMBERS s", "EXEC"]);
    for write in ["HSET untracked a 1", "HSET h a 1", "SADD s a"] {
        pair.prepare(write);
    }
    client.read_many(2);
    client.call("PING");

    let mut tracker = pair.proxy.client();
    tracker.call("HELLO 3");
    tracker.ok("CLIENT TRACKING ON");
    tracker.call("HGETALL hbig").assert_refused();
    tracker.call("HSET written a 1");
    assert_eq!(pair.upstream.info_number("tracking_total_keys"), 0);
}

#[test]
fn replies_that_are_off_or_subscribed_stay_in_step() {
    let pair = with_hashes();
    let mut client = pair.client();
    client.send_raw(crate::support::pipeline(&[
        "CLIENT REPLY OFF",
        "HGETALL h",
        "HGETALL hbig",
        "CLIENT REPLY ON",
    ]));
    assert_eq!(client.read(), "+OK\r\n");
    client.send_raw(crate::support::pipeline(&["CLIENT REPLY SKIP", "HGETALL h", "HKEYS h"]));
    assert_eq!(client.read().items().len(), 3);
    assert_eq!(pair.upstream.calls("hgetall"), 2);

    client.pipeline(&["SUBSCRIBE news", "HGETALL hbig"])[1].assert_error("ERR");
    client.call("HGETALL hbig").assert_error("ERR");
    client.proxied.pipeline(&["UNSUBSCRIBE", "HGETALL hbig"])[1].assert_refused();
}

#[test]
fn a_read_behind_a_blocked_command_is_judged_when_its_turn_comes() {
    let (redis, proxy) = start(LIMITS);
    let mut client = proxy.client();
    heat(&proxy, &mut client, "HGETALL h");
    client.send_raw(crate::support::pipeline(&["BLPOP jobs 0", "HGETALL h"]));
    redis.wait_for_blocked(1);
    fill(&redis, "h", 500);
    redis.call("RPUSH jobs one");
    client.read_many(2)[1].assert_refused();
}

#[test]
fn a_write_in_flight_beside_a_probe_is_never_called_unsent() {
    let mut redis = Redis::start();
    let proxy = limiting(crate::losing(&redis), LIMITS).start();
    let (mut writer, mut reader) = (proxy.client(), proxy.client());
    for client in [&mut writer, &mut reader] {
        client.call("HGETALL warm");
    }
    redis.freeze();
    writer.send_raw(crate::support::pipeline(&["INCR n", "HGETALL h"]));
    reader.send("HGETALL h");
    proxy.wait_for_metric("redfence_size_probes_total", &[], 4.0);
    redis.stop();
    writer.assert_closed();
    reader.read().assert_error("LOADING");
}

#[test]
fn a_cluster_is_probed_on_each_keys_node() {
    let cluster = Cluster::start();
    let proxy = limiting(Proxy::before(&cluster.nodes[0]), LIMITS).start();
    let mut client = proxy.client();
    let keys = [0, 1, 2].map(|primary| format!("h{}", key_in(primary, "k")));
    for (key, count) in keys.iter().zip([3, 500, 500]) {
        assert_eq!(client.call(filling(key, count)), ":1\r\n");
    }
    let reads = keys.each_ref().map(|key| format!("HKEYS {key}"));
    let outcomes = |replies: Vec<Reply>| replies.iter().map(Reply::is_error).collect::<Vec<_>>();
    assert_eq!(outcomes(client.pipeline(&reads)), [false, true, true]);
    for replies in
        both_ways(&mut client, &["MULTI", &format!("HDEL {} f1", keys[2]), &reads[2], "EXEC"])
    {
        assert_eq!(outcomes(replies), [false, false, true, true]);
    }
    for replies in both_ways(&mut client, &["MULTI", &reads[0], "EXEC"]) {
        assert_eq!(replies[2].items()[0].items().len(), 3);
    }
    client.ok("CLIENT TRACKING ON");
    assert_eq!(outcomes(client.pipeline(&reads)), [false, true, true]);
    assert_eq!(cluster.nodes[2].call(format!("HLEN {}", keys[2])), ":500\r\n");
}

#[test]
fn a_cached_read_is_probed_only_when_it_goes_to_redis() {
    let (redis, proxy) = start(&format!(
        "{LIMITS}  - {{ name: kept, match: {{ keys: 'h*' }}, cache: {{ ttl: 5m }} }}"
    ));
    fill(&redis, "h", 3);
    let mut client = proxy.client();
    crate::support::eventually("reads come from the cache", || {
        let before = redis.calls("hlen") + redis.calls("hkeys");
        assert_eq!(proxy.client().call("HKEYS h").items().len(), 3);
        redis.calls("hlen") + redis.calls("hkeys") == before
    });
    assert_eq!(client.call(filling("h", 500)), ":1\r\n");
    client.call("HKEYS h").assert_refused();
}
