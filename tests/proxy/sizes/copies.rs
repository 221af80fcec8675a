//! Writes that fill a key from other keys.

use super::*;

const SMALL_KEYS: &str = "
rules:
  - { name: small, match: { keys: 'small:*' }, limits: { elements: { deny: 10 } } }
  - { name: third, match: { dbs: 3 }, limits: { elements: { deny: 10 } } }
";

#[test]
fn a_copy_or_a_result_is_held_to_the_limit_of_its_destination() {
    let pair = pair(SMALL_KEYS);
    for kind in ["h", "l", "s", "z", "g"] {
        pair.prepare(filling(&format!("{kind}11"), 11));
        pair.prepare(filling(&format!("{kind}6"), 6));
    }
    let mut twin = pair.client();
    for request in [
        "RENAME h11 small:1",
        "RENAMENX l11 small:1",
        "COPY s11 small:1",
        "COPY s11 other DB 3",
        "MOVE s11 3",
        "SUNIONSTORE small:1 s6 s11",
        "SINTERSTORE small:1 s11 s11",
        "SDIFFSTORE small:1 s11 missing",
        "ZUNIONSTORE small:1 2 z6 s6",
        "ZRANGESTORE small:1 z11 0 -1",
        "SORT l11 STORE small:1",
        "SORT l6 GET # GET # STORE small:1",
        "GEOSEARCHSTORE small:1 g11 FROMLONLAT 0 0 BYRADIUS 100 km",
        "GEORADIUS g11 0 0 100 km STORE small:1",
    ] {
        let reply = twin.proxied.call(request);
        assert!(reply.text().contains("over the limit of 10."), "{request}: {reply:?}");
    }
    twin.each(&[
        "COPY s11 other",
        "COPY s11 other DB 2",
        "COPY s6 small:1",
        "SINTERSTORE small:2 s11 s6",
        "ZRANGESTORE small:3 z11 0 9",
        "SORT l11 LIMIT 0 10 STORE small:4",
        "GEORADIUS g11 0 0 100 km COUNT 10 STORE small:5",
        "GEORADIUS g11 0 0 100 km",
        "RENAME h6 small:6",
        "RENAME missing small:7",
        "MOVE s6 3",
    ]);
    let queued = ["MULTI", "RPUSH l6 a b c d e", "RENAME l6 small:8", "EXEC"];
    twin.proxied.pipeline(&queued)[2].assert_refused();
}

#[test]
fn a_key_that_is_already_too_big_can_be_renamed() {
    let pair = pair(SMALL_KEYS);
    pair.prepare(filling("small:old", 50));
    pair.client().ok("RENAME small:old small:doomed");

    let (redis, proxy) = start(LIMITS);
    fill(&redis, "list", 2000);
    proxy.client().ok("RENAME list doomed");
    assert_eq!(redis.calls("type"), 0);
}
