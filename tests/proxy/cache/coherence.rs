//! An entry ends when what it shows does.

use std::time::{Duration, Instant};

use super::relay::Relay;
use super::{CACHED, reads, wait_for_value, warm};
use crate::support::{Proxy, Redis, eventually};

#[test]
fn a_client_sees_its_own_writes_though_their_announcement_is_late() {
    let redis = Redis::start();
    let relay = Relay::to(&redis);
    let proxy = relay.proxy().rules(&["extends: none\n", CACHED].concat()).start();
    relay.delay_tracking(20);
    let (new, nil) = ("$3\r\nnew\r\n", "$-1\r\n");
    let routes: [(&[&str], &str); 11] = [
        (&["SET shop:k new"], new),
        (&["MULTI", "SET shop:k new", "EXEC"], new),
        (&["WATCH x", "MULTI", "SET shop:k new", "EXEC"], new),
        (&["EVAL redis.call('SET','shop:k','new') 0"], new),
        (&["SET other new", "RENAME other shop:k"], new),
        (&["SELECT 1", "SET shop:k new", "COPY shop:k shop:k DB 0 REPLACE", "SELECT 0"], new),
        (&["DEL shop:k"], nil),
        (&["FLUSHALL"], nil),
        (&["SWAPDB 0 2"], nil),
        (&["MULTI", "SWAPDB 0 3", "EXEC"], nil),
        (&["EVAL redis.call('SWAPDB',0,4) 0"], nil),
    ];
    let mut client = proxy.client();
    for (writes, expected) in routes {
        for is_pipelined in [false, true] {
            client.pipeline(&["FLUSHALL", "SET shop:k old"]);
            assert_eq!(warm(&proxy, &mut client, "GET shop:k").text(), "old");
            let seen = if is_pipelined {
                client.pipeline(&[writes, &["GET shop:k"]].concat()).pop().unwrap()
            } else {
                writes.iter().for_each(|write| assert!(!client.call(write).is_error(), "{write}"));
                client.call("GET shop:k")
            };
            assert_eq!(seen, expected, "{writes:?}");
            assert_eq!(client.call("GET shop:k"), expected, "{writes:?}, again");
        }
    }
}

#[test]
fn a_new_connection_sees_what_the_last_one_wrote() {
    let redis = Redis::start();
    let relay = Relay::to(&redis);
    let proxy = relay.proxy().rules(CACHED).args(&["--workers", "1"]).start();
    warm(&proxy, &mut proxy.client(), "GET shop:k");
    relay.delay_tracking(50);
    redis.ok("SET shop:k new");
    assert_eq!(proxy.client().call("GET shop:k").text(), "new");
}

#[test]
fn writes_by_anyone_else_end_an_entry() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(CACHED).start();
    let mut client = proxy.client();
    for write in ["DEL shop:h", "HDEL shop:h f", "FLUSHDB", "SWAPDB 0 1"] {
        redis.call("HSET shop:h f v");
        wait_for_value(&mut client, "HGET shop:h f", "$1\r\nv\r\n");
        warm(&proxy, &mut client, "HGET shop:h f");
        redis.call(write);
        wait_for_value(&mut client, "HGET shop:h f", "$-1\r\n");
    }
    assert!(proxy.metric("redfence_cache_invalidations_total", &[]) >= 3.0);
}

#[test]
fn nothing_is_served_past_its_expiry_though_redis_has_not_removed_it() {
    let redis = Redis::start();
    let mut cases = vec![("SET shop:k v", "PEXPIRE shop:k 300", "EXISTS shop:k")];
    if !redis.call("HPTTL").starts_with("-ERR unknown") {
        cases.push(("HSET shop:h f v g v", "HPEXPIRE shop:h 300 FIELDS 1 f", "HEXISTS shop:h f"));
    }
    let relay = Relay::to(&redis);
    let proxy = relay.proxy().rules(CACHED).start();
    let mut client = proxy.client();
    for (write, expire, read) in cases {
        eventually("it was cached before it expired", || {
            redis.client().pipeline(&[write, expire]);
            let (expiry, hits) =
                (Instant::now() + Duration::from_millis(302), reads(&proxy, "hit"));
            while Instant::now() + Duration::from_millis(100) < expiry {
                client.call(read);
            }
            // Nor will its removal be announced in time.
            relay.delay_tracking(200);
            std::thread::sleep(expiry.saturating_duration_since(Instant::now()));
            assert_eq!(client.call(read), ":0\r\n", "{read}");
            relay.delay_tracking(0);
            reads(&proxy, "hit") > hits
        });
    }
}

#[test]
fn an_entry_is_read_again_after_its_ttl() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(&CACHED.replace("5m", "300ms")).start();
    let mut client = proxy.client();
    warm(&proxy, &mut client, "GET shop:k");
    let before = redis.calls("get");
    eventually("Redis is asked again", || {
        client.call("GET shop:k").is_nil() && redis.calls("get") > before
    });
}

#[test]
fn a_tracking_link_that_is_cut_or_silent_vouches_for_nothing() {
    let redis = Redis::start();
    let relay = Relay::to(&redis);
    let proxy = relay.proxy().rules(CACHED).start();
    let mut client = proxy.client();
    for (value, is_cut) in [("a", true), ("b", false)] {
        warm(&proxy, &mut client, "GET shop:k");
        if is_cut {
            relay.cut(true)
        } else {
            relay.silence_tracking()
        }
        redis.ok(["SET", "shop:k", value]);
        // The promise is about time: a quarter of a second.
        std::thread::sleep(Duration::from_millis(260));
        assert_eq!(client.call("GET shop:k").text(), value);
    }
    assert_eq!(warm(&proxy, &mut client, "GET shop:k").text(), "b");
}
