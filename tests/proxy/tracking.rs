//! Client-side caching: an invalidation reaches the client that read the key, and no other.

use crate::support::{Pair, Proxy, Redis};

#[test]
fn only_the_reader_is_told() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let (mut reader, mut writer) = (pair.client(), pair.client());
    reader.hello("HELLO 3");
    writer.hello("HELLO 3");
    reader.pipeline(&["CLIENT TRACKING ON", "GET mine", "CLIENT TRACKINGINFO", "CLIENT GETREDIR"]);
    writer.pipeline(&["GET theirs", "SET theirs 1", "SET mine 1", "CLIENT GETREDIR"]);
    assert_eq!(reader.read(), ">2\r\n$10\r\ninvalidate\r\n*1\r\n$4\r\nmine\r\n");

    reader.each(&["CLIENT TRACKING OFF", "GET mine"]);
    writer.ok("SET mine 2");
    assert_eq!(reader.call("PING"), "+PONG\r\n");
}

#[test]
fn opt_in_covers_the_next_command_or_transaction() {
    let pair = Pair::start();
    let (mut reader, mut writer) = (pair.client(), pair.client());
    reader.hello("HELLO 3");
    reader.pipeline(&["CLIENT TRACKING ON OPTIN", "GET a", "CLIENT CACHING YES", "GET b", "GET c"]);
    reader.pipeline(&["CLIENT CACHING YES", "MULTI", "PTTL d", "GET d", "EXEC"]);
    writer.each(&["SET a 1", "SET b 1", "SET c 1", "SET d 1"]);
    for key in ["b", "d"] {
        assert_eq!(reader.read().items()[1].sorted(), [key]);
    }
}

#[test]
fn broadcast_follows_a_prefix_and_noloop_knows_whose_write_it_was() {
    let pair = Pair::start();
    let mut reader = pair.client();
    reader.hello("HELLO 3");
    reader.each(&["CLIENT TRACKING ON BCAST PREFIX shop: NOLOOP", "SET shop:own 1"]);
    pair.client().each(&["SET other 1", "SET shop:cart 1"]);
    assert_eq!(reader.read().items()[1].sorted(), ["shop:cart"]);
}

#[test]
fn redirect_finds_its_target_on_any_worker() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    let mut target = proxy.client();
    let id = target.call("CLIENT ID").int();
    target.call("SUBSCRIBE __redis__:invalidate");

    // Enough readers for both workers to have some.
    let mut readers: Vec<_> = (0..8).map(|_| proxy.client()).collect();
    for (n, reader) in readers.iter_mut().enumerate() {
        reader.ok(format!("CLIENT TRACKING ON REDIRECT {id}"));
        assert_eq!(reader.call("CLIENT GETREDIR").int(), id);
        assert_eq!(reader.call("CLIENT TRACKINGINFO").field("redirect").int(), id);
        reader.call(format!("GET key{n}"));
        redis.ok(format!("SET key{n} 1"));
        assert_eq!(target.read().items()[2].sorted(), [format!("key{n}")]);
    }
}

#[test]
fn redirect_may_name_a_client_that_subscribes_later() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    let (mut target, mut reader) = (proxy.client(), proxy.client());
    reader.ok(format!("CLIENT TRACKING ON REDIRECT {}", target.call("CLIENT ID").int()));
    target.call("SUBSCRIBE __redis__:invalidate");
    reader.call("GET key");
    redis.ok("SET key 1");
    assert_eq!(target.read().items()[2].sorted(), ["key"]);
}

#[test]
fn redirect_to_nobody_is_redis_own_error() {
    let pair = Pair::start();
    let mut client = pair.client();
    for request in ["CLIENT TRACKING ON REDIRECT 987654321", "CLIENT TRACKING ON REDIRECT x"] {
        assert!(client.call(request).is_error());
    }
    assert_eq!(client.call("CLIENT GETREDIR").int(), -1);
}
