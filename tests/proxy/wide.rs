//! Requests with very many parts. Work that grew with their square would outlast a test's patience.

use crate::support::{Proxy, Redis};

#[test]
fn a_write_of_many_keys_is_charged_to_a_quota() {
    let redis = Redis::start();
    let rules =
        "extends: none\nrules: [{ name: a, match: { keys: 'k*' }, memory: { quota: 1gb } }]";
    let proxy = Proxy::before(&redis).rules(rules).start();
    let pairs = (0..50_000).flat_map(|n| [format!("k{n}"), "v".into()]);
    proxy.client().ok(["MSET".into()].into_iter().chain(pairs).collect::<Vec<String>>());
    assert_eq!(redis.call("DBSIZE").int(), 50_000);
}
