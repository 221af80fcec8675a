//! Clients see one server.

use std::collections::BTreeSet;
use std::time::Duration;

use super::before;
use crate::NO_RULES;
use crate::support::{Client, Cluster, Redis, eventually, key_in};

fn scan_all(client: &mut Client) -> BTreeSet<String> {
    let (mut cursor, mut keys) = (0_u64, BTreeSet::new());
    loop {
        let page = client.call(format!("SCAN {cursor} COUNT 20")).items();
        keys.extend(page[1].sorted());
        cursor = page[0].text().parse().unwrap();
        if cursor == 0 {
            return keys;
        }
    }
}

fn random_request(random: &mut fastrand::Rng) -> Vec<String> {
    let mut key = || format!("k{}", random.u8(..40));
    let (a, b, c) = (key(), key(), key());
    let lines = match random.u8(..14) {
        0 | 1 => format!("INCR {a}"),
        2 => format!("GET {a}"),
        3 => format!("MGET {a} {b} {c} {a}"),
        4 => format!("MSET {a} 1 {b} 2 {a} 3"),
        5 => format!("DEL {a} {b}"),
        6 => format!("EXISTS {a} {b} {a};TOUCH {a} {c}"),
        7 => format!("MULTI;INCR {a};SET {{{a}}}x 1;PING;MGET {a} {{{a}}}x;EXEC"),
        8 => format!("WATCH {a};GET {a};MULTI;INCR {a};EXEC"),
        9 => format!("WATCH {a};INCR {a};MULTI;INCR {a};EXEC"),
        10 => format!("MULTI;INCR {a};DISCARD;MULTI;GET;EXEC;EXEC"),
        11 => format!("RPUSH list:{a} x;BLPOP list:{a} 0;LPUSH {a}"),
        12 => format!("DBSIZE;ECHO {a}"),
        _ => format!("EVAL return(redis.call('incr',KEYS[1])) 1 {a}"),
    };
    lines.split(';').map(String::from).collect()
}

#[test]
fn random_pipelines_get_the_replies_of_one_server() {
    let cluster = Cluster::start();
    let single = Redis::start();
    for (seed, pooling) in [(1, "shared"), (2, "shared"), (3, "dedicated")] {
        let proxy = before(&cluster).args(&["--pooling", pooling]).start();
        let (mut through, mut direct, mut random) =
            (proxy.client(), single.client(), fastrand::Rng::with_seed(seed));
        for round in 0..60 {
            if round % 20 == 10 {
                let hello = format!("HELLO {}", 3 - round / 20 % 2);
                assert!(!through.call(&*hello).is_error() && !direct.call(&*hello).is_error());
            }
            let requests: Vec<_> =
                (0..random.usize(1..30)).flat_map(|_| random_request(&mut random)).collect();
            assert_eq!(
                through.pipeline(&requests),
                direct.pipeline(&requests),
                "seed {seed}: {requests:?}"
            );
        }
    }
    assert!(cluster.nodes.iter().all(|node| node.call("DBSIZE").int() > 0));
}

#[test]
fn what_concerns_all_keys_covers_all_primaries() {
    let cluster = Cluster::start();
    let keys: BTreeSet<_> =
        (0..300).map(|index| format!("{}:{index}", ["cache", "job"][index % 2])).collect();
    let scoped = "rules:\n- { name: own, match: { commands: [FLUSHALL] }, action: rewrite, scope: 'cache:*' }";
    let (guarded, open) = (
        before(&cluster).rules(scoped).allow_log("refused").start(),
        before(&cluster).rules(NO_RULES).start(),
    );
    let (mut client, mut free) = (guarded.client(), open.client());
    keys.iter().for_each(|key| client.ok(["SET", key, "v"]));

    assert_eq!(client.call("DBSIZE").int(), 300);
    assert_eq!(scan_all(&mut client), keys);
    assert_eq!(client.call("KEYS *").sorted(), Vec::from_iter(keys.clone()));
    assert!(cluster.nodes.iter().all(|node| node.calls("keys") == 0));
    assert_eq!(free.call("KEYS *").sorted(), Vec::from_iter(keys.clone()));
    assert!(keys.contains(&client.call("RANDOMKEY").text()));
    assert_eq!(client.call("DEL job:1 job:3 job:5 job:7").int(), 4);
    assert!(cluster.nodes.iter().all(|node| node.calls("del") == 0), "it ran as UNLINK");

    client.call("FLUSHDB").assert_refused();
    client.ok("FLUSHALL");
    assert_eq!(client.call("DBSIZE").int(), 146);
    free.ok("FLUSHALL");
    assert_eq!(client.call("DBSIZE").int(), 0);

    let sha = client.call(["SCRIPT", "LOAD", "return redis.call(ARGV[1], KEYS[1])"]).text();
    let library = "#!lua name=lib\nredis.register_function('bump', function(keys) return redis.call('incr', keys[1]) end)";
    let has_functions = cluster.nodes[0].at_least(7, 0);
    assert!(!has_functions || client.call(["FUNCTION", "LOAD", library]).text() == "lib");
    for key in (0..3).map(|primary| key_in(primary, "n")) {
        assert_eq!(client.call(["EVALSHA", &sha, "1", &key, "incr"]).int(), 1);
        assert!(!has_functions || client.call(["FCALL", "bump", "1", &key]).int() == 2);
        client.call(["EVALSHA", &sha, "1", &key, "flushdb"]).assert_refused();
    }
    assert_eq!(client.call(["SCRIPT", "EXISTS", &sha]).items()[0].int(), 1);
    cluster.nodes[2].ok("SCRIPT FLUSH");
    assert_eq!(free.call(["SCRIPT", "EXISTS", &sha]).items()[0].int(), 0);

    let (a, b) = (key_in(0, "a"), key_in(1, "b"));
    client.call(["MSETNX", &a, "1", &b, "1"]).assert_error("CROSSSLOT");
    for spoiler in [format!("SET {b} 1"), "DBSIZE".into(), "FLUSHDB".into()] {
        let replies =
            client.pipeline(&["MULTI".into(), format!("SET {a} 1"), spoiler, "EXEC".into()]);
        assert!(replies[2].is_error() && replies[3].starts_with("-EXECABORT"), "{replies:?}");
    }
    assert_eq!(client.call(["EXISTS", &a, &b]).int(), 0);
}

#[test]
fn no_reply_tells_where_a_node_is() {
    let mut cluster = Cluster::start();
    cluster.add_replica(0);
    let proxy = before(&cluster).rules(NO_RULES).start();
    let mut client = proxy.client();
    for hello in ["HELLO 2", "HELLO 3"] {
        client.call(hello);
        let replicas = format!("CLUSTER REPLICAS {}", cluster.id(0));
        for request in [
            "CLUSTER SLOTS",
            "CLUSTER SHARDS",
            "CLUSTER NODES",
            "CLUSTER LINKS",
            &replicas,
            "ROLE",
            "INFO",
            "CLIENT LIST",
            "CLIENT INFO",
        ] {
            let reply = client.call(request);
            let text = format!("{reply:?}").replace("\\n", " ");
            let mut numbers = text.split(|it: char| !it.is_ascii_alphanumeric());
            let is_port =
                |number: &str| cluster.nodes.iter().any(|node| node.port().to_string() == number);
            assert!(!reply.is_error() && !numbers.any(is_port), "{request}: {text}");
        }
    }
    let range = client.call("CLUSTER SLOTS").items().remove(0).items();
    assert_eq!(
        (range[0].int(), range[1].int(), range[2].items()[1].int()),
        (0, 16383, proxy.addr.port().into())
    );
    client.ok("READONLY");

    let announced = before(&cluster).args(&["--announce", "redis.internal:6379"]).start();
    assert!(announced.client().call("CLUSTER NODES").text().contains(" redis.internal:6379@"));
}

#[test]
fn a_cluster_with_a_password_is_found_through_its_first_client() {
    let cluster = Cluster::with_args(&["--requirepass", "secret"]);
    let proxy = before(&cluster).allow_log("slot map").start();
    let mut clients: Vec<_> = (0..8).map(|_| proxy.client()).collect();
    for client in &mut clients {
        client.call("GET k").assert_error("NOAUTH");
        client.ok("AUTH secret");
    }
    // Out of step, so that some link is still opening when the map comes.
    std::thread::scope(|scope| {
        for (place, client) in (0..).zip(&mut clients) {
            scope.spawn(move || {
                std::thread::sleep(Duration::from_millis(2 * place));
                eventually("the slot map is known", || {
                    let reply = client.call(["SET", &key_in(2, "k"), "v"]);
                    assert!(!reply.is_error() || reply.starts_with("-LOADING"), "{reply:?}");
                    !reply.is_error()
                });
            });
        }
    });
}
