//! While slots move.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::before;
use crate::support::{Cluster, eventually, key_in, pipeline, slot_of};

#[test]
fn resharding_under_pipelined_increments_loses_and_reorders_none() {
    let mut cluster = Cluster::start();
    let newcomer = cluster.add_node();
    let proxy = before(&cluster).start();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for name in 0..4 {
            let (mut client, is_done) = (proxy.client(), &is_done);
            scope.spawn(move || {
                let keys: Vec<_> =
                    (0..6).map(|index| key_in(index % 3, &format!("{name}-{index}"))).collect();
                let (mut counts, mut random) = ([0; 6], fastrand::Rng::with_seed(name));
                while !is_done.load(Ordering::Relaxed) {
                    let (mut requests, mut expected) = (Vec::new(), Vec::new());
                    for index in (0..50).map(|_| random.usize(..6)) {
                        counts[index] += 1;
                        requests.push(format!("INCR {}", keys[index]));
                        expected.push(vec![counts[index]]);
                        // Two keys of one slot, which get TRYAGAIN while they are apart.
                        if name > 1 && index > 2 && counts[index - 3] > 0 {
                            requests.push(format!("MGET {} {}", keys[index - 3], keys[index]));
                            expected.push(vec![counts[index - 3], counts[index]]);
                        }
                    }
                    let numbers = |reply: &crate::support::Reply| match reply.starts_with("*") {
                        true => {
                            reply.items().iter().map(|item| item.text().parse().unwrap()).collect()
                        }
                        false => vec![reply.int()],
                    };
                    assert_eq!(
                        client.pipeline(&requests).iter().map(numbers).collect::<Vec<_>>(),
                        expected
                    );
                }
            });
        }
        let mover = scope.spawn(|| {
            eventually("all keys exist", || proxy.client().call("DBSIZE").int() == 24);
            for (primary, path) in [(0, [0, newcomer]), (1, [1, 2]), (2, [2, 0])] {
                let slot = slot_of(key_in(primary, "").as_bytes());
                cluster.open_slot(slot, path[0], path[1]);
                cluster.close_slot(slot, path[0], path[1]);
            }
        });
        let moved = mover.join();
        is_done.store(true, Ordering::Relaxed);
        moved.unwrap();
    });
    assert_eq!(cluster.nodes[newcomer].call("DBSIZE").int(), 8);
    assert!(proxy.metric("redfence_redirects_total", &[]) > 0.0);
}

#[test]
fn a_half_moved_slot_keeps_the_order_on_its_keys() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    let (mut client, mut watcher) = (proxy.client(), proxy.client());
    let (gone, left) = (key_in(0, "gone"), key_in(0, "left"));
    client.ok(["MSET", &gone, "old", &left, "old"]);
    watcher.ok(["WATCH", &gone]);
    let (mut claimant, lock) = (proxy.client(), key_in(0, "lock"));
    claimant.ok(["WATCH", &lock]);
    let slot = slot_of(gone.as_bytes());
    cluster.open_slot(slot, 0, 1);
    cluster.move_key(&gone, 0, 1);

    client.ok(["SET", &lock, "taken"]);
    let claim = claimant.pipeline(&["MULTI", &format!("SET {left} mine"), "EXEC"]);
    assert!(claim[2].is_nil(), "the watched key was created on the other node");

    let transaction = ["MULTI".into(), format!("APPEND {gone} er"), "EXEC".into()];
    assert!(watcher.pipeline(&transaction)[2].is_nil(), "its watch stayed behind");
    assert_eq!(client.pipeline(&transaction)[2].items()[0].int(), 5);

    for (key, commits) in [(&gone, true), (&left, false)] {
        watcher.ok(["WATCH", &gone]);
        let replies = watcher.pipeline(&["MULTI", &format!("APPEND {key} !"), "EXEC"]);
        assert_eq!(!replies[2].is_nil(), commits, "{key}");
    }

    client.send(["MSET", &gone, "new", &left, "new"]);
    client.send(["GET", &left]);
    eventually("it is told to try again", || {
        proxy.metric("redfence_redirects_total", &[("kind", "tryagain")]) > 4.0
    });
    cluster.close_slot(slot, 0, 1);
    assert_eq!(client.read_many(2)[1].text(), "new");
}

#[test]
fn a_watch_that_followed_its_slot_misses_no_key_that_is_created_elsewhere() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).start();
    let (mut watchers, lock) = ([proxy.client(), proxy.client()], key_in(0, "lock"));
    let slot = slot_of(lock.as_bytes());
    cluster.open_slot(slot, 0, 1);
    watchers.iter_mut().for_each(|watcher| watcher.ok(["WATCH", &lock]));
    cluster.nodes[0].ok(format!("CLUSTER SETSLOT {slot} STABLE"));
    cluster.nodes[0].ok(["SET", &lock, "taken"]);
    for (watcher, request) in watchers.iter_mut().zip(["PING", &format!("SET {lock} mine")]) {
        assert!(watcher.pipeline(&["MULTI", request, "EXEC"])[2].is_nil(), "{request}");
    }
}

#[test]
fn a_script_whose_error_reads_like_a_redirect_runs_once() {
    let cluster = Cluster::start();
    let proxy = before(&cluster).rules("extends: none").start();
    let (mut client, key, other) = (proxy.client(), key_in(0, "runs"), key_in(0, "other"));
    let (slot, member) = (slot_of(key.as_bytes()), cluster.nodes[1].addr());
    let body = "redis.call('INCR', KEYS[1]) return redis.error_reply(ARGV[1])";
    let sha = client.call(["SCRIPT", "LOAD", body]).text();
    let mut scripts = vec![["EVAL", body], ["EVALSHA", &sha]];
    if cluster.nodes[0].at_least(7, 0) {
        let function = format!("redis.register_function('f', function(KEYS, ARGV) {body} end)");
        client.call(["FUNCTION", "LOAD", &format!("#!lua name=lib\n{function}")]);
        scripts.push(["FCALL", "f"]);
    }
    let errors = [
        format!("MOVED {slot} {member}"),
        format!("ASK {slot} {member}"),
        format!("MOVED {slot} {}", cluster.nodes[0].addr()),
        "TRYAGAIN Multiple keys request during rehashing of slot".to_owned(),
    ];
    let mut runs = 0;
    let mut try_all = || {
        for ([command, script], error) in
            scripts.iter().flat_map(|it| errors.iter().map(move |error| (it, error)))
        {
            let call = vec![*command, script, "1", &key, error];
            let replies = client.pipeline(&[call, vec!["GET", &key]]);
            runs += 1;
            assert_eq!((replies[0].text(), replies[1].int()), (error.clone(), runs), "{command}");
        }
    };
    try_all();
    cluster.nodes[0].ok(["SET", &other, "0"]);
    cluster.open_slot(slot, 0, 1);
    try_all();
    cluster.move_key(&key, 0, 1);
    try_all();

    // Real redirects are still followed, in order.
    let both = "return redis.call('INCR', KEYS[2])";
    let mut waiting = proxy.client();
    waiting.send(["EVAL", both, "2", &key, &other]);
    waiting.send(["INCR", &other]);
    eventually("it is told to try again", || {
        proxy.metric("redfence_redirects_total", &[("kind", "tryagain")]) > 4.0
    });
    cluster.close_slot(slot, 0, 1);
    assert_eq!([waiting.read().int(), waiting.read().int()], [1, 2]);
    try_all();
}

#[test]
fn a_write_that_was_turned_away_never_runs_after_a_later_one() {
    let cluster = Cluster::start();
    if cluster.nodes[0].is_valkey() {
        // It pauses SETSLOT with the writes.
        return;
    }
    let proxy = before(&cluster).start();
    let (mut client, node, key) = (proxy.client(), &cluster.nodes[1], key_in(1, "key"));
    let slot = slot_of(key.as_bytes());
    let elsewhere = (0..).map(|n| n.to_string()).find(|it| slot_of(it.as_bytes()) == slot + 1);
    let (elsewhere, neighbour) = (elsewhere.unwrap(), key_in(1, "neighbour"));
    client.ok(["SET", &elsewhere, "0"]);

    // The paused write holds the link while the node takes its slot back.
    cluster.open_slot(slot, 1, 2);
    node.ok("CLIENT PAUSE 30000 WRITE");
    let sets = [(&key, 1), (&neighbour, 1), (&elsewhere, 1), (&key, 2)];
    client.send_raw(pipeline(&sets.map(|(key, value)| format!("SET {key} {value}"))));
    node.wait_for_blocked(1);
    for index in [2, 1] {
        cluster.nodes[index].ok(format!("CLUSTER SETSLOT {slot} STABLE"));
    }
    node.ok("CLIENT UNPAUSE");

    let replies = client.read_many(4);
    assert_eq!(client.call(["GET", &key]).text(), "2");
    replies[0].assert_error("CLUSTERDOWN redfence");
    assert!(replies[1..].iter().all(|reply| *reply == "+OK\r\n"), "{replies:?}");
}
