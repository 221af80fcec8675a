//! A client stops reading.

use std::io::{Read, Write};

use super::{MIB, assert_small, before, entry, finding, named, says};
use crate::support::{Cluster, Proxy, Redis, encode, eventually, key_in, pipeline};

const CLOSED: &str = "closed a client to free memory";

/// `key` lives on `redis`.
fn pipeline_of_large_replies(proxy: &Proxy, redis: &Redis, key: &str) {
    redis.ok(["SET", key, &"x".repeat(MIB)]);
    let (mut sleeper, mut other) = (named(proxy, "sleeper"), proxy.client());
    let has_library = !sleeper.call("CLIENT SETINFO LIB-NAME lettuce").is_error();
    sleeper.pipeline(&vec![format!("GET {key}:none"); 3000]);
    let earlier = redis.calls("get");

    sleeper.send_raw(pipeline(&vec![format!("GET {key}"); 3000]));
    let mut count = 0;
    eventually("the sleeper is counted as stalled", || {
        count += 1;
        assert_eq!(other.call(format!("INCR {key}:n")).int(), count);
        proxy.metric("redfence_stalled_clients", &[]) == 1.0
    });
    assert!(redis.calls("get") - earlier < 64);
    assert_small(proxy, redis);

    let listed = &proxy.json("/api/clients")["clients"][0];
    assert_eq!(listed["address"], sleeper.local_addr().to_string());
    assert_eq!(listed["library"], if has_library { "lettuce" } else { "" });
    let number = |field| listed["stall"][field].as_f64().unwrap();
    assert!(number("seconds") >= 1.0 && number("socket_bytes") > 0.0);
    assert!(number("waiting_bytes") > number("socket_bytes"));
    let line = proxy.wait_for_log("name=\"sleeper\" ");
    assert!(proxy.log().contains("stopped reading") && line.contains("client=127.0.0.1:"));

    assert!((0..100).all(|_| sleeper.read().bytes().len() == MIB));
    drop(sleeper);
    proxy.wait_for_metric("redfence_stalled_clients", &[], 0.0);
}

fn subscriber_under_a_flood(proxy: &Proxy, redis: &Redis) {
    proxy.allow_log(CLOSED);
    redis.ok(["CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 0 0"]);
    let resting = proxy.process.rss();
    let (mut subscriber, mut other) = (named(proxy, "listener"), proxy.client());
    subscriber.call("SUBSCRIBE news");
    let (mut publisher, message) = (redis.client(), encode(["PUBLISH", "news", &"x".repeat(MIB)]));
    for _ in 0..300 {
        publisher.send_raw(&message);
        publisher.read();
        assert_eq!(other.call("PING"), "+PONG\r\n");
    }
    let detail = &finding(proxy, "over_budget", "listener")["detail"];
    assert!(says(detail, "clients.buffer") && says(detail, "callback"), "{detail}");
    assert!(subscriber.read_to_close().0.len() < 64 * MIB);
    assert_small(proxy, redis);
    eventually("memory is given back", || proxy.process.rss() < resting + 16 * MIB as u64);
}

#[test]
fn three_thousand_unread_megabytes_hurt_nobody_and_their_client_is_named() {
    let redis = Redis::start();
    pipeline_of_large_replies(&before(&redis).start(), &redis, "big");
}

#[test]
fn a_subscriber_that_does_not_read_is_closed_even_if_redis_has_no_limit() {
    let redis = Redis::start();
    subscriber_under_a_flood(&before(&redis).start(), &redis);
}

#[test]
fn all_end_the_same_way_in_front_of_a_cluster() {
    let cluster = Cluster::start();
    let start = || before(&cluster.nodes[0]).start();
    pipeline_of_large_replies(&start(), &cluster.nodes[1], &key_in(1, "big"));
    super::pipelines::write_all_and_then_read(&start(), &cluster.nodes[0]);
    super::connections::interleave(&start());

    let proxy = start();
    let mut probe = proxy.client();
    probe.call("SUBSCRIBE probe");
    let home = cluster.nodes.iter().find(|node| node.info("pubsub_channels") == "1").unwrap();
    subscriber_under_a_flood(&proxy, home);
}

#[test]
fn a_subscriber_is_named_while_all_that_waits_is_in_the_socket() {
    let redis = Redis::start();
    let proxy = before(&redis).start();
    let mut subscriber = named(&proxy, "listener");
    socket2::SockRef::from(subscriber.stream()).set_recv_buffer_size(16 * 1024).unwrap();
    subscriber.call("SUBSCRIBE news");
    redis.call(["PUBLISH", "news", &"x".repeat(300_000)]);

    let listed = entry(&proxy, "/api/clients", |client| !client["stall"].is_null());
    assert_eq!(listed["state"], "subscribed");
    assert_eq!(listed["held_bytes"], 0);
    assert!(listed["stall"]["socket_bytes"].as_u64() > Some(100_000));
    assert!(says(&finding(&proxy, "stalled", "listener")["detail"], "callback"));

    subscriber.read();
    entry(&proxy, "/api/clients", |client| client["stall"].is_null());
}

#[test]
fn a_client_past_its_budget_is_closed_and_so_is_the_worst_of_many() {
    let redis = Redis::start();
    let config = "clients: { buffer: 16mb, total_buffer: 20mb }";
    let proxy = before(&redis).config(config).allow_log(CLOSED).start();
    let echo = encode(["ECHO", &"x".repeat(100_000)]);
    let writer = named(&proxy, "writer");
    assert!((0..2000).any(|_| writer.stream().write_all(&echo).is_err()));
    assert!(says(&finding(&proxy, "over_budget", "writer")["detail"], "clients.buffer"));

    let [mut smaller, larger] = [("smaller", 9), ("larger", 13)].map(|(name, size)| {
        let mut client = named(&proxy, name);
        client.send_raw(format!("*2\r\n$4\r\nECHO\r\n${}\r\n", size * MIB));
        client.send_raw("x".repeat(size * MIB).as_bytes().split_last().unwrap().1);
        client
    });
    assert!(says(&finding(&proxy, "over_budget", "larger")["detail"], "clients.total_buffer"));
    { larger }.assert_closed();
    smaller.send_raw("x\r\n");
    assert_eq!(smaller.read().bytes().len(), 9 * MIB);
}

#[test]
fn the_largest_reply_waits_in_redis_and_others_take_another_link() {
    let redis = Redis::start();
    largest_reply(&before(&redis).start(), &redis, "huge");
}

#[test]
fn the_largest_reply_waits_in_a_node_of_a_cluster_too() {
    let cluster = Cluster::start();
    largest_reply(&before(&cluster.nodes[0]).start(), &cluster.nodes[1], &key_in(1, "huge"));
}

#[test]
fn a_transaction_and_an_early_reply_in_a_cluster_count_towards_the_budget() {
    let cluster = Cluster::start();
    let config = "clients: { total_buffer: 16mb }";
    let proxy = before(&cluster.nodes[0]).config(config).allow_log(CLOSED).start();
    let mut queuer = named(&proxy, "queuer");
    queuer.ok("MULTI");
    let write = ["SET", "key", &"x".repeat(MIB)];
    let _ = (0..20).try_for_each(|_| queuer.try_call(write).map(drop));
    assert!(says(&finding(&proxy, "over_budget", "queuer")["detail"], "clients.total_buffer"));

    let (late, early) = (key_in(1, "late"), key_in(2, "early"));
    cluster.nodes[2].call(format!("SETRANGE {early} {} x", 64 * MIB));
    let mut reader = named(&proxy, "reader");
    reader.call(["EXISTS", &late, &early]);
    cluster.nodes[1].freeze();
    reader.send_raw(pipeline(&[["GET", &late], ["GET", &early]]));
    assert!(says(&finding(&proxy, "over_budget", "reader")["detail"], "clients.total_buffer"));
    assert_eq!(proxy.client().call(["STRLEN", &early]).int(), 64 * MIB as i64 + 1);
}

#[test]
fn a_clusters_transaction_is_refused_where_it_passes_its_limit_and_then_not_held() {
    let cluster = Cluster::start();
    let proxy = before(&cluster.nodes[0]).rules("extends: none").start();
    let (mut queuer, value) = (proxy.client(), "x".repeat(16 * MIB));
    queuer.ok("MULTI");
    (0..31).for_each(|_| assert_eq!(queuer.call(["SET", "key", &value]), "+QUEUED\r\n"));
    assert!(queuer.call(["SET", "key", &value]).text().contains("over 512 MiB"));
    proxy.wait_for_metric("redfence_client_buffer_bytes", &[], 0.0);
    assert!(queuer.call("EXEC").text().starts_with("EXECABORT"));
    assert_eq!(queuer.call("EXISTS key").int(), 0);
}

#[test]
fn under_a_limit_on_address_space_buffers_reserve_little_more_than_they_hold() {
    const HELD: usize = 20 * MIB;
    let redis = Redis::start();
    let proxy = before(&redis).rules("extends: none").start();
    let (id, limit) = (proxy.process.id() as i32, 1 << 40);
    rlimit::prlimit(id, rlimit::Resource::DATA, Some((limit, limit)), None).unwrap();
    let reserved = || {
        let sizes = std::fs::read_to_string(format!("/proc/{id}/statm")).unwrap();
        sizes.split(' ').next().unwrap().parse::<usize>().unwrap() * 4096
    };
    let (resting, value) = (reserved(), "x".repeat(HELD));
    let mut writers = [(); 10].map(|()| proxy.client());
    for writer in &mut writers {
        writer.send_raw(format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${HELD}\r\n{value}"));
    }
    eventually("it is all held", || {
        proxy.metric("redfence_client_buffer_bytes", &[]) >= (10 * HELD) as f64
    });
    // The allocator itself reserves 1 GiB at a time.
    assert!(reserved() < resting + 1200 * MIB, "{resting} bytes became {}", reserved());
}

fn largest_reply(proxy: &Proxy, redis: &Redis, key: &str) {
    const LEN: usize = 512 * MIB;
    assert_eq!(redis.call(format!("SETRANGE {key} {} x", LEN - 1)).int(), LEN as i64);
    let (mut reader, mut other) = (named(proxy, "reader"), proxy.client());
    other.call(["EXISTS", key]);
    reader.send_raw(pipeline(&[["GET", key], ["EXISTS", key]]));
    finding(proxy, "stalled", "reader");
    assert_eq!(other.call(format!("INCR {key}:n")).int(), 1);

    let frame = format!("${LEN}\r\n").len() + LEN + 2;
    let all_but_the_end = reader.stream().take(frame as u64 - 3);
    let mut source = std::io::BufReader::with_capacity(MIB, all_but_the_end);
    std::io::copy(&mut source, &mut std::io::sink()).unwrap();
    reader.half_close();
    assert_eq!(reader.read_to_close(), "x\r\n:1\r\n");
    assert!(proxy.process.peak_rss() < 64 * MIB as u64);
}

#[test]
fn a_reply_that_others_wait_behind_is_held_past_the_budget_for_a_client_that_reads() {
    let redis = Redis::start();
    let proxy = before(&redis).config("clients: { buffer: 4mb }").start();
    redis.call(format!("SETRANGE large {} x", 32 * MIB - 1));
    let mut other = proxy.client();
    other.call("PING");
    let mut opened = Vec::new();
    for round in 1..=4 {
        let mut reader = named(&proxy, "reader");
        redis.freeze();
        reader.send("GET large");
        proxy.wait_for_metric("redfence_commands_total", &[("command", "get")], round.into());
        other.send("INCR n");
        proxy.wait_for_metric("redfence_commands_total", &[("command", "incr")], round.into());
        redis.thaw();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(reader.read().bytes().len(), 32 * MIB));
            assert_eq!(other.read().int(), i64::from(round));
        });
        other.call("PING");
        opened.push(proxy.metric("redfence_links", &[]));
    }
    assert_eq!(opened[0], opened[3], "two links take turns");
}
