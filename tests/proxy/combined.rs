//! Size probes, TTLs, quotas, the cache, script guards and rates, all at once.

use crate::cache::relay::Relay;
use crate::differential::{ONE_SERVER, Repertoire, run_clients};
use crate::support::{
    Authority, Client, Cluster, Port, Proxy, ProxyBuilder, Redis, Sentinel, Twin, eventually,
    key_in,
};

/// Each of these acts on most requests, and none should change a reply.
const UNFELT: &str = "
rules:
  - name: everything
    match: { keys: ['*'] }
    limits:
      touched_elements: { deny: 900 }
      elements: { deny: 900 }
      value_size: { deny: 4mb }
      reply_size: { deny: 8mb }
    ttl: { default: 10h, max: 20h, jitter: 10% }
    memory: { quota: 1gb }
    rate: { limit: 1000000/s }
    cache: { ttl: 5m }
";

/// Reads come again behind writes, where an entry of the cache would be stale.
const DATA: &[&str] = &[
    "SET K V",
    "SET K V GET",
    "SETNX K V",
    "GET K",
    "GETDEL K",
    "GETEX K EX 50000",
    "MGET K K K",
    "MSET K V K V",
    "MSETNX K V K V",
    "DEL K K",
    "EXISTS K K",
    "TYPE K",
    "RENAME K K",
    "COPY K K REPLACE",
    "EXPIRE K 40000",
    "RPUSH K V V",
    "LRANGE K 0 -1",
    "HSET K field V",
    "HGETALL K",
    "GET K:n; INCR K:n; GET K:n",
    "GET K:n",
    "STRLEN K:text; APPEND K:text V; GET K:text",
    "SETBIT K:bits 9 1; BITCOUNT K:bits; BITOP NOT K:bits K:bits; GET K:bits",
    "LRANGE K:list 0 -1; RPUSH K:list V V; LRANGE K:list 0 -1",
    "LRANGE K:list 0 -1",
    "LMOVE K:list K LEFT RIGHT; LLEN K:list",
    "RPUSH K:list V; BLMOVE K:list K:other LEFT LEFT 0; LRANGE K:other 0 -1",
    "LPOP K:list; LTRIM K:list 0 5; LINDEX K:list -1",
    "HGETALL K:hash; HSET K:hash D V; HGETALL K:hash",
    "HGETALL K:hash",
    "HDEL K:hash D; HINCRBY K:hash D 1; HLEN K:hash",
    "SMEMBERS K:set; SADD K:set D 7; SMEMBERS K:set",
    "SMOVE K:set K:set2 D; SINTERSTORE K:set3 K:set K:set2; SCARD K:set3; SORT K:set",
    "ZADD K:zset D V; ZRANGE K:zset 0 -1 WITHSCORES; ZRANGEBYSCORE K:zset 1 +inf",
    "ZUNIONSTORE K 1 K:zset; ZPOPMIN K:zset; ZCARD K:zset",
    "GEOADD K:geo D D V; GEOSEARCH K:geo FROMLONLAT 0 0 BYRADIUS 200 km ASC",
    "XADD K:stream 1-1 f V; XRANGE K:stream - +; XREAD STREAMS K:stream 0",
    "PFADD K:hll V; PFCOUNT K:hll",
    "DEL K:hash K:list K:stream; HGETALL K:hash; LRANGE K:list 0 -1",
    "GET K:n; EVAL return(redis.call('incr',KEYS[1])) 1 K:n; GET K:n",
    "EVAL return(redis.call(ARGV[1],KEYS[1],ARGV[2])) 1 K:list rpush V; LRANGE K:list 0 -1",
    // A key without a TTL gets one in another way.
    "EVAL redis.call('persist',KEYS[1]) 1 K:hash; HSETNX K:hash D V; HGETALL K:hash",
    "EVAL redis.call('set',KEYS[1],1) 1 K:n; GET K:n; INCR K:n; GET K:n",
    "PING",
];

const ALL_TYPES: Repertoire = Repertoire { data: DATA, ..ONE_SERVER };

/// It has one database, and keeps a transaction to one slot.
const ON_A_CLUSTER: Repertoire = Repertoire {
    data: DATA,
    mistakes: &["GET", "DEL", "HSET K field"],
    changes: &[
        "HELLO 2",
        "HELLO 3",
        "AUTH shop s",
        "MGET X X X; MSET X V X V X V; MGET X X X",
        "DEL X X; EXISTS X X X",
        "GET X; APPEND X V; GET X",
    ],
    changes_in_multi: &["ECHO V"],
    outside_multi: &["RESET", "WATCH K", "UNWATCH", "EXEC", "DISCARD"],
};

fn start(proxy: ProxyBuilder) -> Proxy {
    proxy.rules(UNFELT).args(&["--workers", "2"]).allow_log("warned").start()
}

fn compare(proxy: &Proxy, nodes: &[Redis], repertoire: &Repertoire) {
    let reference = Redis::start();
    for redis in nodes.iter().chain([&reference]) {
        redis.ok("ACL SETUSER shop on >s ~* &* +@all");
        // A hash table's order differs from server to server.
        redis.ok("CONFIG SET hash-max-ziplist-value 10000");
    }
    let connect = || Twin { direct: Client::connect(reference.addr()), proxied: proxy.client() };
    run_clients(8, repertoire, &connect);

    for probe in ["hlen", "pttl", "pexpire"] {
        assert!(nodes.iter().any(|node| node.calls(probe) > 0), "no {probe} was sent");
    }
    wait_for_hit(proxy, &mut proxy.client(), "seen");
}

fn wait_for_hit(proxy: &Proxy, client: &mut Client, key: &str) {
    let hits = || proxy.metric("redfence_cache_reads_total", &[("result", "hit")]);
    client.ok(["SET", key, "1"]);
    let before = hits();
    eventually("the cache answers", || client.call(["GET", key]).int() == 1 && hits() > before);
}

#[test]
fn rules_that_let_all_pass_are_invisible() {
    let redis = [Redis::start()];
    compare(&start(Proxy::before(&redis[0])), &redis, &ALL_TYPES);
}

#[test]
fn they_are_invisible_behind_a_sentinel_over_tls() {
    let (authority, redis_port, port) =
        (Authority::certifying("127.0.0.1"), Port::reserve(), Port::reserve());
    let redis = [authority.redis(&redis_port, &["--tls-auth-clients", "no"])];
    let settings = authority.redis_settings(&port).map(|(name, value)| format!("{name} {value}\n"));
    let monitor = format!("sentinel monitor secure 127.0.0.1 {} 1", redis_port.addr().port());
    let _sentinel =
        Sentinel::watch(&redis[0], &format!("{}tls-auth-clients no\n{monitor}", settings.concat()));
    let proxy = Proxy::to(&format!("rediss+sentinel://{}/secure", port.addr()))
        .args(&["--upstream-tls-ca", &authority.path("ca")])
        .allow_log("no sentinel has named a primary");
    compare(&start(proxy), &redis, &ALL_TYPES);
}

#[test]
fn they_are_invisible_on_a_cluster() {
    let cluster = Cluster::start();
    compare(&start(Proxy::before(&cluster.nodes[0])), &cluster.nodes, &ON_A_CLUSTER);
}

const FELT: &str = "
rules:
  - { name: quota, match: { keys: ['*quota*'] }, memory: { quota: 100kb } }
  - { name: rate, match: { keys: ['*rate'] }, rate: { limit: 2/h } }
  - name: everything
    match: { keys: ['*'] }
    limits: { touched_elements: { deny: 3 }, elements: { deny: 5 }, value_size: { deny: 10kb } }
    ttl: { default: 1h }
    cache: { ttl: 5m }
";

fn felt(redis: &Redis) -> Proxy {
    crate::refusing(redis).rules(FELT).args(&["--workers", "1"]).allow_log("warned").start()
}

#[test]
fn each_rule_bites_on_a_cluster() {
    let cluster = Cluster::start();
    let proxy = felt(&cluster.nodes[0]);
    let mut client = proxy.client();
    for (index, node) in cluster.nodes.iter().enumerate() {
        let list = key_in(index, "list");
        let pushes = client.pipeline(&[["RPUSH", &list, "x"]; 8]);
        assert_eq!(pushes[4].int(), 5);
        pushes[5..].iter().for_each(|reply| reply.assert_refused());
        client.call(["LRANGE", &list, "0", "-1"]).assert_refused();
        assert!(node.call(["TTL", &list]).int() > 0);
        wait_for_hit(&proxy, &mut client, &key_in(index, "cached"));
    }
    let reads = client.pipeline(&[["GET", &key_in(1, "rate")]; 3]);
    assert!(reads[1].is_nil());
    reads[2].assert_refused();
    client.call(["EVAL", "return redis.call('FLUSHALL')", "0"]).assert_refused();

    let value = "x".repeat(9000);
    let mut writes = (0..30).map(|n| client.call(["SET", &format!("quota{n}"), &value]));
    writes.find(|reply| reply.is_error()).expect("the quota fills").assert_refused();

    // The length that the first APPEND found is no longer true at the second.
    let (near, far) = (key_in(0, "text"), key_in(1, "text"));
    let append = format!("APPEND {near} {}", &value[..2000]);
    let replies = client.pipeline(&[&append, &format!("MSET {near} {value} {far} 1"), &append]);
    replies[2].assert_refused();
    assert!(cluster.nodes[1].call(["TTL", &far]).int() > 0);

    cluster.nodes.iter().for_each(|node| node.ok("ACL SETUSER plain on >p ~* +@all -@transaction"));
    client.ok("AUTH plain p");
    let counter = key_in(2, "counter");
    assert_eq!(client.call(["INCR", &counter]), ":1\r\n");
    let swapped = key_in(2, "swapped");
    assert!(client.call(["GETSET", &swapped, "v"]).is_nil());
    client.call("PING");
    for key in [counter, swapped] {
        assert!(cluster.nodes[2].call(["TTL", &key]).int() > 0, "{key}");
    }
}

#[test]
fn a_hit_does_not_stretch_a_reading_past_a_script() {
    let redis = Redis::start();
    let proxy = felt(&redis);
    let mut client = proxy.client();
    client.call("SADD hot 1");
    eventually("the cache answers", || {
        let before = redis.calls("smembers");
        client.call("SMEMBERS hot");
        redis.calls("smembers") == before
    });
    let grow = "EVAL return(redis.call('sadd',KEYS[1],1,2,3,4)) 1 set";
    client.pipeline(&["SORT set", "SMEMBERS hot", grow, "SORT set"])[3].assert_refused();
}

#[test]
fn a_write_to_a_hot_key_gets_through_when_each_size_comes_back_half_stale() {
    let redis = Redis::start();
    let relay = Relay::to(&redis);
    let proxy = start(relay.proxy());
    let mut client = proxy.client();
    for _ in 0..5 {
        relay.delay_others(0);
        (0..60).for_each(|_| assert!(client.call("RPUSH list x").int() > 0));
        let before = redis.calls("llen");
        relay.delay_others(27);
        assert!(client.call("RPUSH list x").int() > 0);
        // A write that went round in circles would send one for each turn.
        assert!(redis.calls("llen") - before <= 5);
    }
}

#[test]
fn giving_a_ttl_tracks_no_key() {
    let redis = Redis::start();
    if !redis.at_least(7, 0) {
        // The script that stands in for NX reads the key.
        return;
    }
    let proxy = felt(&redis);
    let mut client = proxy.client();
    client.call("HELLO 3");
    client.ok("CLIENT TRACKING ON");
    assert_eq!(client.call("INCR n"), ":1\r\n");
    assert_eq!(client.call("PING"), "+PONG\r\n");
}
