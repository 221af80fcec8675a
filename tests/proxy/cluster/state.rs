//! What a connection holds: blocking, subscriptions, tracking, WAIT.

use super::before;
use crate::support::{Cluster, eventually, key_in, slot_of};

#[test]
fn blocked_clients_wait_on_the_right_node() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    let (mut worker, mut other, queue) = (proxy.client(), proxy.client(), key_in(2, "queue"));
    let (id, after) = (worker.call("CLIENT ID").int(), key_in(0, "after"));

    worker.send(["BLPOP", &queue, "0"]);
    worker.send(["SET", &after, "1"]);
    cluster.nodes[2].wait_for_blocked(1);
    assert!(other.call(["GET", &after]).is_nil(), "what is behind it waits, on any node");
    let slot = slot_of(queue.as_bytes());
    cluster.open_slot(slot, 2, 1);
    cluster.close_slot(slot, 2, 1);
    cluster.nodes[1].wait_for_blocked(1);
    other.call(["RPUSH", &queue, "job"]);
    assert_eq!(worker.read_many(2)[0].items()[1].text(), "job");

    worker.send(["BLPOP", &queue, "0"]);
    cluster.nodes[1].wait_for_blocked(1);
    assert_eq!(other.call(format!("CLIENT UNBLOCK {id}")).int(), 1);
    assert!(worker.read().is_nil());

    worker.send(["BLPOP", &queue, "0"]);
    cluster.nodes[1].wait_for_blocked(1);
    drop(worker);
    cluster.nodes[1].wait_for_blocked(0);
    other.call(["RPUSH", &queue, "kept"]);
    assert_eq!(other.call(["LLEN", &queue]).int(), 1);
    proxy.wait_for_metric("redfence_links", &[("role", "private")], 0.0);
}

#[test]
fn subscribers_hear_every_node() {
    let cluster = Cluster::with_args(&["--notify-keyspace-events", "E$"]);
    let proxy = before(&cluster).start();
    let (mut publisher, has_shard_channels) = (proxy.client(), cluster.nodes[0].at_least(7, 0));
    for hello in ["HELLO 2", "HELLO 3"] {
        let mut subscriber = proxy.client();
        subscriber.call(hello);
        let counts = |replies: Vec<crate::support::Reply>| {
            replies.iter().map(|it| it.items()[2].int()).collect::<Vec<_>>()
        };
        subscriber.send("SUBSCRIBE news __keyevent@0__:set");
        assert_eq!(counts(subscriber.read_many(2)), [1, 2]);
        assert_eq!(publisher.call("PUBLISH news hello").int(), 1);
        assert_eq!(subscriber.read().items()[2].text(), "hello");

        let names: Vec<_> = (0..3).map(|primary| key_in(primary, "c")).collect();
        if has_shard_channels {
            subscriber.send(format!("SSUBSCRIBE {}", names.join(" ")));
            assert_eq!(counts(subscriber.read_many(3)), [1, 2, 3]);
            assert_eq!(publisher.call("PUBSUB SHARDCHANNELS").items().len(), 3);
        }
        for name in &names {
            publisher.ok(["SET", name, "v"]);
            assert_eq!(&subscriber.read().items()[2].text(), name);
            if has_shard_channels {
                assert_eq!(publisher.call(["SPUBLISH", name, "shard"]).int(), 1);
                assert_eq!(subscriber.read().items()[2].text(), "shard");
            }
        }
        assert_eq!(subscriber.call(["GET", &names[2]]).is_error(), hello == "HELLO 2");

        subscriber.send("UNSUBSCRIBE");
        assert_eq!(counts(subscriber.read_many(2)), [1, 0]);
        if has_shard_channels {
            subscriber.send("SUNSUBSCRIBE");
            assert_eq!(counts(subscriber.read_many(3)), [2, 1, 0]);
        }
        assert_eq!(subscriber.call(["GET", &names[2]]).text(), "v");
    }
}

#[test]
fn a_subscriber_in_resp2_is_refused_wherever_its_keys_are() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    let (mut subscriber, mut publisher) = (proxy.client(), proxy.client());
    let (near, far) = (key_in(0, "k"), key_in(1, "k"));
    subscriber.call("SUBSCRIBE news");
    let refusal = |name| format!("ERR Can't execute '{name}'");
    subscriber.call(["SET", &far, "v"]).assert_error(&refusal("set"));
    subscriber.call(["MGET", &near, &far]).assert_error(&refusal("mget"));
    assert_eq!(publisher.call(["EXISTS", &far]).int(), 0);

    // Had it been accepted, a link to a further node would lack it, and the client be closed.
    subscriber.call("CLIENT TRACKING ON").assert_error("ERR Can't execute");
    assert_eq!(subscriber.call("SUBSCRIBE __keyevent@0__:set").items()[2].int(), 2);
}

#[test]
fn publish_counts_a_subscriber_that_began_with_a_shard_channel() {
    let cluster = Cluster::start();
    if !cluster.nodes[0].at_least(7, 0) {
        return;
    }
    let proxy = before(&cluster).start();
    let mut subscribers = [(); 3].map(|()| proxy.client());
    for (primary, subscriber) in subscribers.iter_mut().enumerate() {
        subscriber.call(["SSUBSCRIBE", &key_in(primary, "c")]);
        subscriber.call("SUBSCRIBE news");
    }
    assert_eq!(proxy.client().call("PUBLISH news hello").int(), 3);
}

#[test]
fn invalidations_come_from_every_node() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    let (mut writer, mut tracker, mut listener, mut redirected) =
        (proxy.client(), proxy.client(), proxy.client(), proxy.client());
    tracker.call("HELLO 3");
    tracker.ok("CLIENT TRACKING ON OPTIN");
    let id = listener.call("CLIENT ID").int();
    listener.call("SUBSCRIBE __redis__:invalidate");
    redirected.ok(format!("CLIENT TRACKING ON REDIRECT {id}"));
    assert_eq!(redirected.call("CLIENT GETREDIR").int(), id);

    for primary in 0..3 {
        let (cached, uncached) = (key_in(primary, "cached"), key_in(primary, "uncached"));
        let read = [
            "CLIENT CACHING YES".into(),
            "MULTI".into(),
            format!("GET {cached}"),
            "EXEC".into(),
            format!("GET {uncached}"),
        ];
        assert!(tracker.pipeline(&read).iter().all(|reply| !reply.is_error()));
        redirected.call(["GET", &cached]);
        writer.ok(["SET", &uncached, "v"]);
        writer.ok(["SET", &cached, "v"]);
        assert_eq!(tracker.read().items()[1].sorted(), [cached.as_str()]);
        assert_eq!(listener.read().items()[2].sorted(), [cached]);
    }
}

#[test]
fn wait_asks_each_node_that_was_written_to() {
    let mut cluster = Cluster::start();
    let replica = cluster.add_replica(1);
    let proxy = before(&cluster).start();
    let key = key_in(1, "k");
    let mut client = proxy.client();
    client.ok(["SET", &key, "1"]);
    assert_eq!(client.call("WAIT 1 0").int(), 1);

    cluster.nodes[replica].freeze();
    let (mut second, mut third, mut taker) =
        (proxy.client(), proxy.client(), [proxy.client(), proxy.client()]);
    second.ok(["SET", &key, "2"]);
    assert_eq!(second.call("WAIT 1 60").int(), 0);
    // The link that carried this write is then lent to another client.
    third.pipeline(&[
        format!("WATCH {key}"),
        "MULTI".into(),
        format!("SET {key} 3"),
        "EXEC".into(),
    ]);
    taker.iter_mut().for_each(|taker| taker.ok(["WATCH", &key]));
    assert_eq!(third.call("WAIT 1 60").int(), 0);
    cluster.nodes[replica].thaw();
    assert_eq!(third.call("WAIT 1 0").int(), 1);

    client.ok(["SET", &key_in(2, "unreplicated"), "1"]);
    assert_eq!(client.call("WAIT 1 60").int(), 0);
}

#[test]
fn a_script_is_killed_on_whichever_node_runs_it() {
    let cluster = Cluster::with_args(&["--lua-time-limit", "10"]);
    let proxy = before(&cluster).start();
    let mut runner = proxy.client();
    runner.send(["EVAL", "while true do end", "1", &key_in(2, "k")]);
    eventually("the script is killed", || !proxy.client().call("SCRIPT KILL").is_error());
    assert!(runner.read().is_error());
}
