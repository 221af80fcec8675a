//! `ttl` rules: Redis's own replies, and the right TTLs behind them.

use std::ops::RangeInclusive;

use crate::refusing;
use crate::support::{Cluster, Pair, Proxy, Redis, eventually};

const DEFAULT: RangeInclusive<i64> = 900..=1000;
const MAX: RangeInclusive<i64> = 4900..=5000;
const NONE: RangeInclusive<i64> = -1..=-1;

fn rules(ttl: &str) -> String {
    format!("rules:\n- {{ name: short-lived, match: {{ keys: 't:*' }}, ttl: {{ {ttl} }} }}\n")
}

fn usual_rules() -> String {
    rules("default: 1000s, max: 5000s")
}

fn pair() -> Pair {
    Pair::with(&[], |proxy| proxy.rules(&usual_rules()))
}

#[track_caller]
fn assert_ttl(redis: &Redis, key: &str, expected: RangeInclusive<i64>) {
    let ttl = redis.call(["TTL", key]).int();
    assert!(expected.contains(&ttl), "{key} has the TTL {ttl}, not {expected:?}");
}

/// Each creates the key `#`.
const CREATORS: &[&str] = &[
    "SET # v",
    "SET # v NX",
    "SET # v GET",
    "SET # v KEEPTTL",
    "SETNX # v",
    "GETSET # v",
    "MSET other v # v",
    "MSETNX # v #:2 v",
    "INCR #",
    "DECRBY # 9223372036854775807",
    "INCRBYFLOAT # 1.5",
    "APPEND # v",
    "SETRANGE # 3 v",
    "SETBIT # 9 1",
    "BITFIELD # SET u8 0 7 GET u8 0",
    "BITOP NOT # string",
    "PFADD # a",
    "HSET # f v",
    "RPUSH # a b",
    "SADD # a",
    "ZADD # INCR 1.5 a",
    "GEOADD # 1 1 a",
    "XADD # 1-1 f v",
    "XGROUP CREATE # g 0 MKSTREAM",
    "SUNIONSTORE # set",
    "SORT set ALPHA STORE #",
    "COPY string #",
    "RPOPLPUSH list #",
];

#[test]
fn every_way_of_creating_a_key_gives_the_same_reply_and_the_default() {
    let pair = pair();
    for request in ["SET string v", "SADD set a", "RPUSH list a b c d e f g h"] {
        pair.prepare(request);
    }
    for protocol in ["2", "3"] {
        let mut twin = pair.client();
        twin.direct.call(["HELLO", protocol]);
        twin.proxied.call(["HELLO", protocol]);
        for way in ["alone", "pipelined", "whole", "piecemeal"] {
            let key = |number| format!("t:{protocol}:{way}:{number}");
            let mut requests: Vec<_> =
                CREATORS.iter().enumerate().map(|(at, it)| it.replace('#', &key(at))).collect();
            if matches!(way, "whole" | "piecemeal") {
                requests.insert(0, "MULTI".into());
                requests.push("EXEC".into());
            }
            match way {
                "pipelined" | "whole" => drop(twin.pipeline(&requests)),
                _ => requests.iter().for_each(|request| drop(twin.call(request))),
            }
            (0..CREATORS.len()).for_each(|at| assert_ttl(&pair.upstream, &key(at), DEFAULT));
        }
    }
    assert_ttl(&pair.upstream, "other", NONE);
}

#[test]
fn a_new_string_and_its_ttl_are_one_transaction() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(&usual_rules()).start();
    let (mut monitor, mut client) = (redis.client(), proxy.client());
    monitor.ok("MONITOR");
    assert_eq!(client.call("INCR t:1"), ":1\r\n");
    let lines = std::iter::repeat_with(|| monitor.read().text());
    let lines =
        lines.skip_while(|it| !it.contains("\"MULTI\"")).take_while(|it| !it.contains("\"EXEC\""));
    let together = lines.collect::<String>();
    assert!(
        together.contains("\"INCR\" \"t:1\"") && together.contains("\"PEXPIRE\" \"t:1\""),
        "{together}"
    );
}

#[test]
fn a_clients_own_ttl_stands_up_to_max() {
    let pair = pair();
    let mut twin = pair.client();
    for (requests, expected) in [
        (&["SET t:1 1 EX 3000", "INCR t:1", "APPEND t:1 1", "SET t:1 2 KEEPTTL"][..], 2900..=3000),
        (&["SET t:1 v EX 99999"], MAX),
        (&["SET t:1 v PXAT 99999999999999"], MAX),
        (&["SETEX t:1 99999 v"], MAX),
        (&["EXPIRE t:1 200", "EXPIREAT t:1 99999999999"], MAX),
        (&["EXPIRE t:1 200", "PERSIST t:1"], MAX),
        (&["GETEX t:1 EX 200", "GETEX t:1 PERSIST"], MAX),
        (&["SET long v EX 99999", "RENAME long t:1"], MAX),
        (&["SET short v EX 200", "RENAME short t:1"], 100..=200),
        (&["DEL t:1", "HSET t:1 a 1", "EXPIRE t:1 200", "HSET t:1 b 1"], 100..=200),
        (&["DEL t:1", "MULTI", "INCR t:1", "EXPIRE t:1 200", "EXEC"], 100..=200),
    ] {
        twin.pipeline(requests);
        assert_ttl(&pair.upstream, "t:1", expected);
    }
    let payload = twin.call("DUMP t:1");
    twin.call([b"RESTORE", &b"t:2"[..], b"0", payload.bytes()]);
    assert_ttl(&pair.upstream, "t:2", DEFAULT);
}

#[test]
fn an_old_key_gets_a_ttl_only_from_a_write_that_succeeds() {
    let pair = pair();
    pair.prepare("MSET t:old text t:queued text string v");
    let mut twin = pair.client();
    let failures = [
        "INCR t:old",
        "HSET t:old f v",
        "SETNX t:old v",
        "SET t:old v NX",
        "SET t:old v NX KEEPTTL",
        "MSETNX t:new v t:old v",
        "MSET t:old v odd",
        "RENAME missing t:old",
        "COPY string t:old",
        "SUNIONSTORE t:old string",
        "SETRANGE t:old -1 v",
    ];
    twin.pipeline(&failures);
    twin.pipeline(&["MULTI", "INCR t:old", "SETNX t:old v", "APPEND t:queued !", "EXEC", "PING"]);
    assert_ttl(&pair.upstream, "t:old", NONE);
    assert_ttl(&pair.upstream, "t:queued", DEFAULT);
    twin.pipeline(&["APPEND t:old !", "PING"]);
    assert_ttl(&pair.upstream, "t:old", DEFAULT);
}

#[test]
fn transactions_keep_their_shape() {
    let pair = pair();
    let mut twin = pair.client();
    twin.pipeline(&["MULTI", "INCR t:1", "SELECT 2", "INCR t:2", "GET t:2", "EXEC"]);
    assert!(DEFAULT.contains(&twin.proxied.call("TTL t:2").int()));
    assert_ttl(&pair.upstream, "t:1", DEFAULT);
    twin.pipeline(&["MULTI", "INCR t:3", "DISCARD", "MULTI", "INCR t:3", "GET", "EXEC"]);
    twin.pipeline(&["WATCH t:4", "INCR t:4", "MULTI", "INCR t:3", "EXEC", "EXISTS t:3"]);
    twin.send_raw("CLIENT REPLY SKIP\r\nINCR t:5\r\n");
    twin.call("GET t:5");
}

#[test]
fn a_blocking_move_still_blocks() {
    let pair = pair();
    let mut twin = pair.client();
    twin.send("BLMOVE jobs t:taken LEFT LEFT 0");
    pair.wait_for_blocked(1);
    pair.prepare("RPUSH jobs a");
    twin.read();
    twin.call("PING");
    assert_ttl(&pair.upstream, "t:taken", DEFAULT);
}

#[test]
fn a_blocking_move_gets_its_ttl_though_the_client_has_finished_sending() {
    let (pair, cluster) = (pair(), Cluster::start());
    let before_cluster = Proxy::before(&cluster.nodes[0]).rules(&usual_rules()).start();
    for proxy in [&pair.proxy, &before_cluster] {
        let (mut client, mut other) = (proxy.client(), proxy.client());
        other.call("RPUSH {j} a");
        client.send("BLMOVE {j} t:{j} LEFT LEFT 0");
        client.half_close();
        assert_eq!(client.read_to_close(), "$1\r\na\r\n");
        assert!(DEFAULT.contains(&other.call("TTL t:{j}").int()));
    }
}

#[test]
fn a_blocking_move_can_be_unblocked() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).rules(&usual_rules()).start();
    let (mut client, mut other) = (proxy.client(), proxy.client());
    redis.call("RPUSH t:old a");
    let id = client.call("CLIENT ID").int();
    for destination in ["t:new", "t:old"] {
        client.send(format!("BLMOVE jobs {destination} LEFT LEFT 0"));
        redis.wait_for_blocked(1);
        assert_eq!(other.call(format!("CLIENT UNBLOCK {id}")), ":1\r\n");
        assert!(client.read().is_nil());
    }
    assert_ttl(&redis, "t:old", NONE);
}

#[test]
fn a_write_that_changes_nothing_leaves_an_old_key_and_its_watchers_alone() {
    let pair = pair();
    for request in ["SET t:string 1", "SADD t:set a", "ZADD t:zset 1 a", "PFADD t:log a"] {
        pair.prepare(request);
    }
    let mut twin = pair.client();
    for write in [
        "SET t:string 2 NX GET KEEPTTL",
        "SET t:string 2 IFEQ 3 GET KEEPTTL",
        "BITFIELD t:string GET u8 0",
        "SADD t:set a",
        "ZADD t:zset NX 2 a",
        "ZADD t:zset GT CH 0 a",
        "PFADD t:log a",
    ] {
        let key = write.split(' ').nth(1).unwrap();
        let replies = twin.pipeline(&[&format!("WATCH {key}"), write, "MULTI", "PING", "EXEC"]);
        assert!(!replies[4].is_nil(), "{write}");
        assert_ttl(&pair.upstream, key, NONE);
    }
}

#[test]
fn a_nil_that_is_the_old_value_is_no_failure() {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster.nodes[0]).rules(&usual_rules()).start();
    let mut client = proxy.client();
    assert!(client.pipeline(&["WATCH t:1", "SET t:1 v KEEPTTL GET"])[1].is_nil());
    assert!(DEFAULT.contains(&client.call("TTL t:1").int()));
}

#[test]
fn what_redis_runs_when_it_is_full_still_runs() {
    let pair = pair();
    for request in ["SET a 1", "SET b 1", "SADD set a b", "CONFIG SET maxmemory 1"] {
        pair.prepare(request);
    }
    let writes = ["RENAME a t:1", "RENAMENX b t:2", "SMOVE set t:3 a", "PERSIST t:1", "PING"];
    let replies = pair.proxy.client().pipeline(&writes);
    assert_eq!(replies, ["+OK\r\n", ":1\r\n", ":1\r\n", ":1\r\n", "+PONG\r\n"]);
    for (key, ttl) in [("t:1", MAX), ("t:2", DEFAULT), ("t:3", DEFAULT)] {
        assert_ttl(&pair.upstream, key, ttl);
    }
}

#[test]
fn the_options_of_newer_commands_are_followed() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&rules("require: true")).start();
    let mut client = proxy.client();
    client.ok("SET t:1 1 EX 1000");
    assert!(!client.call("MSETEX 1 t:1 2 KEEPTTL").starts_with("-NOPERM"));
    client.call("INCREX t:1 PERSIST").assert_refused();
    assert_ttl(&redis, "t:1", DEFAULT);
}

#[test]
fn redis_refuses_a_wrapped_write_in_its_own_words() {
    let pair = pair();
    pair.prepare("CONFIG SET maxmemory 1");
    pair.client().call("INCR t:1").assert_error("OOM");
}

#[test]
fn require_refuses_what_would_live_for_ever() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&rules("require: true")).start();
    let mut client = proxy.client();
    for request in ["SET t:1 v", "MSET a 1 t:1 v", "INCR t:1", "HSET t:1 f v", "PERSIST t:1"] {
        client.call(request).assert_refused();
    }
    let replies = client.pipeline(&["MULTI", "SET a 1", "HSET t:1 f v", "EXEC"]);
    replies[3].assert_refused();
    assert_eq!(redis.call("DBSIZE"), ":0\r\n");

    let replies =
        client.pipeline(&["MULTI", "HSET t:1 f v", "EXPIRE t:1 1000", "EXEC", "HSET t:1 g v"]);
    assert_eq!(replies[3..], ["*2\r\n:1\r\n:1\r\n", ":1\r\n"]);
    assert_eq!(client.pipeline(&["SET t:2 1 EX 1000", "INCR t:2"]), ["+OK\r\n", ":2\r\n"]);
    ["t:1", "t:2"].into_iter().for_each(|key| assert_ttl(&redis, key, DEFAULT));
}

#[test]
fn a_user_who_may_not_expire_is_told_so_and_writes_nothing() {
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(&usual_rules()).start();
    proxy.client().call("INCR t:0");
    for (user, lacks) in [("a", "-@keyspace"), ("b", "-pexpire -eval")] {
        redis.ok(format!("ACL SETUSER {user} on >pw ~* +@all {lacks}"));
        let mut client = proxy.client();
        client.ok(["AUTH", user, "pw"]);
        assert!(client.call("INCR t:1").text().contains("PTTL and PEXPIRE"));
        client.ok("SET t:2 v");
    }
    assert_eq!(redis.call("EXISTS t:1"), ":0\r\n");

    redis.ok("ACL SETUSER c on >pw ~* +@all -multi");
    let mut client = proxy.client();
    assert_eq!(
        client.pipeline(&["AUTH c pw", "INCR t:1", "GET t:1"]),
        ["+OK\r\n", ":1\r\n", "$1\r\n1\r\n"]
    );
    ["t:1", "t:2"].into_iter().for_each(|key| assert_ttl(&redis, key, DEFAULT));
}

#[test]
fn a_cluster_gives_ttls_and_keeps_quotas() {
    let cluster = Cluster::start();
    let rules = usual_rules() + "- { name: small, match: { keys: 'q:*' }, memory: { quota: 1mb } }";
    let proxy = refusing(&cluster.nodes[0]).rules(&rules).start();
    let mut client = proxy.client();
    client.ok("MSET t:a 1 other 2 t:b 3 t:c 4");
    let replies = client.pipeline(&["INCR t:d", "MULTI", "INCR t:e", "GET t:e", "EXEC"]);
    assert_eq!([&replies[0], &replies[4]], [&":1\r\n", &"*2\r\n:1\r\n$1\r\n1\r\n"]);
    for key in ["t:a", "t:b", "t:c", "t:d", "t:e"] {
        assert!(DEFAULT.contains(&client.call(["TTL", key]).int()), "{key}");
    }
    assert_eq!(client.call("TTL other"), ":-1\r\n");

    eventually("the quota is measured", || proxy.metric("redfence_quota_measured", &[]) == 1.0);
    let writes: Vec<_> = (0..300).map(|at| format!("SET q:{at} {}", "x".repeat(10_000))).collect();
    let stored = client.pipeline(&writes).iter().filter(|reply| !reply.is_error()).count();
    assert!((78..131).contains(&stored), "{stored}");
}

#[test]
fn a_ttl_a_quota_and_a_limit_all_apply_to_one_write() {
    let redis = Redis::start();
    let others = "- { name: more, memory: { quota: 100kb }, limits: { elements: { deny: 500 } } }";
    let proxy = refusing(&redis).rules(&(usual_rules() + others)).start();
    let mut client = proxy.client();
    let writes: Vec<_> = (0..1000).map(|at| format!("RPUSH t:list {at}")).collect();
    let stored = client.pipeline(&writes).iter().filter(|reply| !reply.is_error()).count();
    assert!((500..=525).contains(&stored), "{stored}");
    let replies = client.pipeline(&["MULTI", "SADD t:set a", "SMEMBERS t:set", "EXEC"]);
    assert_eq!(replies[3], "*2\r\n:1\r\n*1\r\n$1\r\na\r\n");
    ["t:list", "t:set"].into_iter().for_each(|key| assert_ttl(&redis, key, DEFAULT));
}

#[test]
fn a_write_that_cannot_be_sent_gets_one_error() {
    let mut redis = Redis::start();
    let proxy = crate::losing(&redis).rules(&usual_rules()).start();
    let mut client = proxy.client();
    client.ok("MSET t:1 v");
    redis.stop();
    eventually("the proxy knows", || proxy.get("/readyz").status == 503);
    for requests in [["MSET t:1 v", "PING"], ["INCR t:2", "PING"]] {
        client.pipeline(&requests).iter().for_each(|reply| reply.assert_error("LOADING"));
    }
    redis.restart();
    eventually("Redis is back", || !client.call("PING").is_error());
    assert_eq!(client.call("INCR t:2"), ":1\r\n");
}
