//! Many clients, few links, and no client at another's mercy.

use std::thread;

use crate::support::{Client, Proxy, Redis, eventually, pipeline};

fn busy_clients(proxy: &Proxy, count: usize) -> Vec<Client> {
    let work = |n| {
        let mut client = proxy.client();
        let name = format!("CLIENT SETNAME worker{n}");
        client.pipeline(&["HELLO 3", "CLIENT SETINFO LIB-NAME test", &name, "SELECT 1"]);
        client.pipeline(&["INCR n", "MULTI", "INCR n", "EXEC", "DEL n"]);
        client
    };
    (0..count).map(work).collect()
}

#[test]
fn many_clients_share_a_few_links() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let _clients = busy_clients(&proxy, 300);
    assert!(redis.info_number("connected_clients") <= 12);
    assert!(redis.info_number("total_connections_received") <= 30);
}

#[test]
fn a_borrowed_link_is_given_back() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let mut clients: Vec<_> = (0..50).map(|_| proxy.client()).collect();
    for client in &mut clients {
        client.pipeline(&["WATCH n", "MULTI", "INCR n", "EXEC", "RPUSH list a", "BLPOP list 0"]);
        client.pipeline(&["SUBSCRIBE news", "UNSUBSCRIBE", "PING"]);
    }
    eventually("few links remain", || redis.info_number("connected_clients") <= 12);
}

#[test]
fn dedicated_pooling_gives_each_client_a_link() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--pooling", "dedicated"]).start();
    let _clients = busy_clients(&proxy, 40);
    assert!(redis.info_number("connected_clients") > 40);
}

#[test]
fn clients_that_leave_with_replies_owed_shift_nobodys_replies() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    redis.ok(["SET", "theirs", &"x".repeat(5000)]);
    thread::scope(|scope| {
        let leavers = scope.spawn(|| {
            (0..100).for_each(|_| proxy.client().send_raw(pipeline(&["GET theirs"; 50])));
        });
        let mut n = 0;
        while !leavers.is_finished() || n < 100 {
            n += 1;
            assert_eq!(proxy.client().call("INCR mine").int(), n);
        }
    });
}

#[test]
fn a_client_that_does_not_read_stalls_nobody_and_fills_no_memory() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).allow_log("warned").start();
    redis.ok(["SET", "big", &"x".repeat(20_000)]);
    let mut sleeper = proxy.client();
    sleeper.send_raw(pipeline(&["GET big"; 20_000]));
    eventually("its requests run", || redis.calls("get") > 0);
    let mut other = proxy.client();
    for n in 1..=200 {
        assert_eq!(other.call("INCR n").int(), n);
    }
    assert!(proxy.process.peak_rss() < 100 << 20, "of 400 MB of replies");
    assert!((0..20_000).all(|_| sleeper.read().bytes().len() == 20_000));
}
