//! Work on strings, and on what only newer servers have.

use super::*;

/// Each request is refused, or else gets Redis's own reply. That may be that it has no such command.
#[track_caller]
fn expect(pair: &Pair, refused: &[&str], passed: &[&str]) {
    let mut twin = pair.client();
    for request in refused {
        let reply = twin.proxied.call(request);
        assert!(reply.starts_with("-NOPERM redfence:"), "{request}: {reply:?}");
    }
    twin.each(passed);
}

#[test]
fn a_bitmap_counts_by_the_kilobytes_that_are_read() {
    let pair = pair(LIMITS);
    pair.prepare("SETRANGE big 204799 x");
    pair.prepare("SETRANGE half 61439 x");
    let refused = [
        "BITCOUNT big",
        "BITCOUNT big 0 -1",
        "BITCOUNT big 0 999999 BIT",
        "BITPOS big 1",
        "BITPOS big 1 1000",
        "BITOP NOT out big",
        "BITOP AND out half half",
        "DIGEST big",
    ];
    let passed = [
        "BITCOUNT half",
        "BITCOUNT big -1000 -1",
        "BITCOUNT big 0 800000 BIT",
        "BITPOS big 1 200000",
        "BITOP NOT big half",
        "BITCOUNT big",
    ];
    expect(&pair, &refused, &passed);
    let replies =
        pair.proxy.client().pipeline(&["BITCOUNT new", "SETBIT new 9999999 1", "BITCOUNT new"]);
    assert_refused_with(&replies[2], "as long as 1220 elements");
}

#[test]
fn a_comparison_counts_by_the_product_of_its_lengths() {
    let pair = pair(LIMITS);
    let (long, short) = ("x".repeat(101), "x".repeat(50));
    pair.prepare(format!("MSET long {long} short {short}"));
    let own = format!("STRALGO LCS STRINGS {long} {long}");
    let passed = ["LCS long short LEN", "STRALGO LCS KEYS long short", "STRALGO LCS STRINGS a b"];
    expect(&pair, &["LCS long long", "STRALGO LCS KEYS long long", &own], &passed);
}

#[test]
fn arrays_and_vector_sets_are_measured() {
    let pair = pair(LIMITS);
    expect(&pair, &["ARGETRANGE none 0 100", "ARGETRANGE none +0200 0"], &["ARGETRANGE none 0 99"]);
    if pair.reference.call("ARCOUNT a").is_error() {
        return;
    }
    pair.prepare(format!("ARSET a 0{}", " x".repeat(200)));
    (0..101).for_each(|n| pair.prepare(format!("VADD v VALUES 2 1 {n} e{n}")));
    let refused = [
        "ARSCAN a 0 999",
        "ARSCAN a 999 0 LIMIT 101",
        "ARGREP a - + EXACT y LIMIT 1",
        "ARLASTITEMS a 101",
        "DUMP a",
        "VRANGE v - +",
        "VRANGE v - + -1",
        "VSIM v ELE e1 COUNT 101",
        "COPY v out",
    ];
    let passed = [
        "ARSCAN a 0 999 LIMIT 100",
        "ARSCAN none 0 999",
        "ARGREP a 100 199 EXACT y",
        "ARLASTITEMS a 100",
        "AROP a 0 999 USED",
        "VRANGE v - + 100",
    ];
    expect(&pair, &refused, &passed);
}

#[test]
fn the_options_of_newer_servers_hide_nothing() {
    let pair = pair(LIMITS);
    pair.prepare(filling("g", 500));
    pair.prepare(filling("x", 1000));
    if pair.reference.is_valkey() {
        let polygon = |east| format!("GEOSEARCH g BYPOLYGON 4 0 -1 0 1 {east} 1 {east} -1 ASC");
        expect(&pair, &[&polygon(6.0)], &[&polygon(0.5)]);
    }
    let mut client = pair.proxy.client();
    for trims in ["IDMP p i MAXLEN 1000", "IDMPAUTO p MAXLEN 1000", "LIMIT 5 MAXLEN ~ 1000"] {
        assert!(!client.call(format!("XADD x {trims} * f v")).starts_with("-NOPERM"), "{trims}");
    }
    pair.upstream.ok("XGROUP CREATE x group 0");
    pair.upstream.call("XREADGROUP GROUP group gone STREAMS x >");
    client.call("XREADGROUP GROUP group heir CLAIM 0 STREAMS x >").assert_refused();
}
