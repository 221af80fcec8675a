//! How much of a pipeline is in flight.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::{MIB, assert_small, before, entry};
use crate::support::{Proxy, Redis, encode, eventually, pipeline};

#[test]
fn a_short_pipeline_or_one_of_writes_goes_whole_and_a_deep_one_starts_small() {
    let redis = Redis::start();
    let proxy = before(&redis).start();
    let mut client = proxy.client();
    client.call("PING");
    let uneven = [vec!["GET a".to_owned(); 20], vec![format!("GET {}", "a".repeat(99)); 108]];
    for (requests, in_flight) in [
        (vec!["GET a".to_owned(); 128], 128),
        (uneven.concat(), 128),
        (vec!["SET a 1".to_owned(); 1000], 1000),
        (vec!["SET a 1 GET".to_owned(); 1000], 16),
        (vec!["GET a".to_owned(); 1000], 16),
    ] {
        redis.freeze();
        client.send_raw(pipeline(&requests));
        let listed = entry(&proxy, "/api/clients", |client| client["unanswered"] != 0);
        assert_eq!(listed["unanswered"], in_flight, "{}", requests[0]);
        redis.thaw();
        client.read_many(requests.len());
    }
}

#[test]
fn a_deep_pipeline_fills_a_slow_network() {
    let redis = Redis::start();
    let (relay, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), redis.addr());
    let url = format!("redis://{}", relay.local_addr().unwrap());
    let most_at_once = Arc::new(AtomicUsize::new(0));
    let most = most_at_once.clone();
    thread::spawn(move || {
        for near in relay.incoming().flatten() {
            let far = TcpStream::connect(target).unwrap();
            let back = (far.try_clone().unwrap(), near.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut &back.0, &mut &back.1));
            let (most, mut bytes) = (most.clone(), vec![0; MIB]);
            thread::spawn(move || {
                while let Ok(len @ 1..) = (&near).read(&mut bytes) {
                    most.fetch_max(len, Ordering::Relaxed);
                    thread::sleep(Duration::from_millis(5));
                    let _ = (&far).write_all(&bytes[..len]);
                }
            });
        }
    });
    let proxy = Proxy::to(&url).start();
    assert!(proxy.client().pipeline(&["GET a"; 3000]).iter().all(|reply| reply.is_nil()));
    assert_eq!(most_at_once.load(Ordering::Relaxed), 1024 * encode("GET a").len());
}

#[test]
fn a_pipeline_of_100_mb_that_is_written_before_anything_is_read_completes() {
    let redis = Redis::start();
    write_all_and_then_read(&before(&redis).start(), &redis);
}

pub(super) fn write_all_and_then_read(proxy: &Proxy, redis: &Redis) {
    let (mut client, resting) = (proxy.client(), proxy.process.rss());
    let value = "x".repeat(5000);
    let echo = encode(["ECHO", &value]);
    (0..20_000).for_each(|_| client.send_raw(&echo));
    assert!((0..20_000).all(|_| client.read().bytes() == value.as_bytes()));
    assert_small(proxy, redis);
    eventually("memory is given back", || proxy.process.rss() < resting + 16 * MIB as u64);
}

#[test]
fn a_pipeline_with_short_replies_may_be_longer_than_the_budget() {
    let redis = Redis::start();
    let proxy = before(&redis).config("clients: { buffer: 16mb }").start();
    redis.ok(["SET", "small", &"x".repeat(1000)]);
    let mut client = proxy.client();
    // 45 MB of requests, for 9 MB of replies.
    let pair = pipeline(&[format!("SET a {}", "x".repeat(5000)), "GET small".into()]);
    (0..9000).for_each(|_| client.send_raw(&pair));
    assert_eq!(client.read_many(18_000)[17_999].bytes().len(), 1000);
}

#[test]
fn a_client_with_large_replies_keeps_off_the_shared_link_while_it_has_them() {
    let redis = Redis::start();
    let proxy = before(&redis).start();
    redis.ok(["SET", "big", &"x".repeat(MIB)]);
    let mut client = proxy.client();
    for (earlier, private) in [("GET big", 1.0), ("PING", 0.0)] {
        client.call(earlier);
        redis.freeze();
        client.send("PING");
        entry(&proxy, "/api/clients", |client| client["unanswered"] == 1);
        assert_eq!(proxy.metric("redfence_links", &[("role", "private")]), private);
        redis.thaw();
        client.read();
    }
}

#[test]
fn memory_is_given_back_after_a_burst_by_many_clients() {
    let redis = Redis::start();
    let proxy = before(&redis).start();
    let resting = proxy.process.rss();
    let value = "x".repeat(400_000);
    let request = encode(["ECHO", &value]);
    let (start, end) = request.split_at(request.len() - 1);
    let mut clients = Vec::new();
    for _ in 0..2 {
        // Each round leaves new clients behind, whose memory lies among the burst's.
        let first = clients.len();
        (0..200).for_each(|_| clients.push_mut(proxy.client()).send_raw(start));
        eventually("it holds all", || proxy.metric("redfence_client_buffer_bytes", &[]) > 8e7);
        for client in &mut clients[first..] {
            client.send_raw(end);
            assert_eq!(client.read().bytes(), value.as_bytes());
        }
    }
    eventually("memory is given back", || proxy.process.rss() < resting + 16 * MIB as u64);
}
