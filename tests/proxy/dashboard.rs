//! The figures behind the dashboard. `tests/dashboard` has the page in a browser.

use serde_json::json;

use crate::support::{Cluster, Proxy, Redis, eventually};

#[test]
fn the_overview_and_the_charts_count_what_clients_did() {
    let redis = Redis::with_args(&["--maxmemory", "64mb"]);
    let rules =
        "rules: [{ name: trial, mode: observe, match: { commands: [INCR] }, action: deny }]";
    let proxy = Proxy::before(&redis).rules(rules).allow_log("refuse").start();
    let mut client = proxy.client();
    client.pipeline(&["FLUSHALL", "INCR a", "INCR a", "FLUSHDB", "FLUSHALL"]);
    let recent = json!({ "seconds": 300, "refused": 3, "would_refuse": 2 });
    let overview = proxy.json("/api/overview");
    assert_eq!(overview["recent"], recent);
    assert_eq!((&overview["up"], &overview["clients"]), (&json!(true), &json!(1)));

    let highest = |chart: usize, series: usize| {
        let charts = proxy.json("/api/charts?width=300");
        let values = charts["charts"][chart]["series"][series]["values"].as_array().unwrap();
        values.iter().filter_map(|value| value.as_f64()).reduce(f64::max)
    };
    eventually("a sample has them", || highest(2, 0).is_some());
    // Five commands, in samples of at least two seconds.
    assert!(highest(0, 0).is_some_and(|rate| rate > 0.0 && rate <= 2.5));
    assert_eq!(highest(0, 1), None, "nothing is cached");
    assert!(highest(2, 0) > highest(2, 1) && highest(2, 1) > Some(0.0));
    for query in ["width=199", "width=2001", "width=-1", "width=", "height=300"] {
        assert_eq!(proxy.get(&format!("/api/charts?{query}")).status, 400, "{query}");
    }
}

#[test]
fn the_nodes_of_a_cluster_have_their_roles_slots_and_health() {
    let mut cluster = Cluster::start();
    let replica = cluster.add_replica(1);
    let proxy = Proxy::before(&cluster.nodes[0]).allow_log("").start();
    let nodes = || proxy.json("/api/nodes")["nodes"].as_array().unwrap().clone();
    eventually("all are known", || nodes().len() == 4 && nodes()[0]["memory_used"].is_u64());
    let addresses = [0, 1, replica, 2].map(|index| json!(cluster.nodes[index].addr()));
    let column = |name: &str| nodes().iter().map(|node| node[name].clone()).collect::<Vec<_>>();
    assert_eq!(column("address"), addresses);
    assert_eq!(column("role"), ["primary", "primary", "replica", "primary"]);
    assert_eq!(nodes()[2]["replica_of"], addresses[1]);
    let slots = [json!([[0, 5460]]), json!([[5461, 10921]]), json!([]), json!([[10922, 16383]])];
    assert_eq!(column("slots"), slots);
    assert_eq!(column("up"), [true; 4]);

    cluster.nodes[2].stop();
    eventually("it is down, without any traffic", || column("up") == [true, true, true, false]);
}
