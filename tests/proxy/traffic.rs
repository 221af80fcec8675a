//! Big keys, hot keys and patterns, from passing traffic.

use serde_json::{Value, json};

use crate::NO_RULES;
use crate::support::{Cluster, Proxy, Redis};

fn start(redis: &Redis) -> Proxy {
    Proxy::before(redis).args(&["--workers", "2"]).rules(NO_RULES).start()
}

fn api(proxy: &Proxy, route: &str) -> Value {
    serde_json::from_str(&proxy.get(&format!("/api/{route}")).body).unwrap()
}

#[test]
fn a_quiet_proxy_shows_everything_and_who_did_it() {
    let redis = Redis::start();
    let proxy = start(&redis);
    let (mut shop, mut batch) = (proxy.client(), proxy.client());
    shop.ok("CLIENT SETNAME shop");
    batch.ok("CLIENT SETNAME batch");
    shop.pipeline(&["GET hot"; 30]);
    batch.pipeline(&["GET hot"; 10]);
    batch.pipeline(&(0..100).map(|at| format!("SET user:{at}:cart x")).collect::<Vec<_>>());
    shop.ok([&b"SET"[..], b"odd\xff\x1b[2J\"", &[b'x'; 5000]]);

    let hot = api(&proxy, "hot-keys");
    let first = &hot["by_calls"][0];
    assert!(
        first["key"] == "hot" && (30..=40).contains(&first["calls"].as_u64().unwrap()),
        "{hot}"
    );
    let clients = first["clients"].as_array().unwrap();
    assert_eq!(
        [&clients[0]["name"], &clients[0]["address"], &clients[1]["name"]],
        ["shop", "127.0.0.1", "batch"]
    );
    assert_eq!(hot["by_bytes"][0]["key"], r#"odd\xff\x1b[2J\""#);
    assert_eq!(api(&proxy, "big-keys")["keys"][0]["bytes"], 5000);
    let busiest = &api(&proxy, "patterns")["patterns"][0];
    assert_eq!(
        (&busiest["pattern"], &busiest["clients"][0]["name"]),
        (&json!("user:*:cart"), &json!("batch"))
    );
}

#[test]
fn one_large_value_or_reply_is_found_in_a_flood() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).allow_log("refused").allow_log("warned").start();
    redis.call("SETRANGE read 4999999 x");
    let (mut client, large) = (proxy.client(), format!("SET written {}", "x".repeat(2_000_000)));
    let mut requests: Vec<_> = (0..20_000).map(|at| format!("GET key:{at}")).collect();
    requests[15_000] = large;
    requests[17_000] = "GET read".into();
    // These shift the replies against the requests that reach Redis.
    requests[17_001] = "FLUSHALL".into();
    requests[17_002] = "DEL key:1".into();
    client.pipeline(&requests);

    let big = api(&proxy, "big-keys");
    assert_eq!([&big["keys"][0]["key"], &big["keys"][1]["key"]], ["read", "written"]);
    assert_eq!([&big["keys"][0]["bytes"], &big["keys"][1]["bytes"]], [5_000_012, 2_000_000]);
    assert_eq!(api(&proxy, "hot-keys")["by_bytes"][0]["key"], "read");
}

#[test]
fn a_large_reply_is_found_behind_a_cluster() {
    let cluster = Cluster::start();
    let proxy = start(&cluster.nodes[0]);
    proxy.client().pipeline(&["SETRANGE read 99999 x", "GET a", "GET read", "GET b"]);
    assert_eq!(api(&proxy, "big-keys")["keys"][0]["key"], "read");
}

#[test]
fn a_collection_that_a_limit_looked_up_is_listed_by_its_length() {
    let redis = Redis::start();
    redis.call(["EVAL", "for i = 1, 3000 do redis.call('SADD', 'members', i) end", "0"]);
    let rules = "rules: [{ name: small, limits: { touched_elements: { deny: 1000 } } }]";
    let proxy = crate::refusing(&redis).rules(rules).start();
    proxy.client().call("SMEMBERS members").assert_refused();
    let first = &api(&proxy, "big-keys")["keys"][0];
    assert_eq!((&first["key"], &first["elements"]), (&json!("members"), &json!(3000)));
}
