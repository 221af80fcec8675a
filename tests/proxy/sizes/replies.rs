//! Large replies, and those that the proxy puts together from pages.

use super::*;

const REPLY_LIMIT: &str = "
extends: none
rules: [{ name: small, limits: { reply_size: { deny: 100kb } } }]";

const PAGING: &str = "
extends: none
rules:
  - name: paged
    match: { commands: [HGETALL, HKEYS, HVALS, SMEMBERS] }
    action: rewrite
    max_count: 200
  - { name: few, limits: { touched_elements: { deny: 1000 }, reply_size: { deny: 100kb } } }
";

#[test]
fn a_read_that_is_known_to_be_large_is_refused_until_the_key_shrinks() {
    let (redis, proxy) = start(REPLY_LIMIT);
    let huge = "x".repeat(200_000);
    let mut client = proxy.client();
    for (write, read, shrink) in [
        ("SET k", "GET k", "SET k small"),
        ("HSET h a 1 b", "HGETALL h", "HSET h b small"),
        ("RPUSH l a", "LRANGE l 0 -1", "RPOP l"),
    ] {
        redis.call(format!("{write} {huge}"));
        let replies = client.pipeline(&["GET before", read, "GET after"]);
        assert!(replies[1].0.len() > huge.len());
        assert_refused_with(&client.call(read), "bytes, over the limit of 100kb");
        assert!(!client.pipeline(&["GET before", "GET after"]).iter().any(Reply::is_error));
        redis.call(shrink);
        assert!(!client.call(read).is_error());
    }
}

#[test]
fn a_writes_reply_is_never_replaced() {
    let (redis, proxy) = start(REPLY_LIMIT);
    let huge = "x".repeat(200_000);
    redis.call(["RPUSH", "l", &huge, &huge, &huge]);
    let mut client = proxy.client();
    (0..3).for_each(|_| assert_eq!(client.call("LPOP l").text(), huge));
    assert_eq!((hits(&proxy, "warn", "enforce"), hits(&proxy, "deny", "enforce")), (3.0, 0.0));
}

#[test]
fn the_default_pack_warns_of_a_reply_over_one_megabyte() {
    let (redis, proxy) = start("extends: default");
    // With its header and its end, the first is exactly 1mb.
    redis.call("SETRANGE fits 1048563 x");
    redis.call("SETRANGE over 1048564 x");
    let replies =
        proxy.client().pipeline(&["GET fits", "STRLEN over", "GET over", "PING", "GET fits"]);
    assert_eq!(replies[0].0.len(), 1 << 20);
    assert_eq!(hits(&proxy, "warn", "enforce"), 1.0);
    assert!(proxy.wait_for_log("big-replies").contains("GET"));
    assert_eq!(proxy.metric("redfence_size_probes_total", &[]), 0.0);
}

#[test]
fn a_large_hash_or_set_is_read_in_pages_if_a_rule_says_so() {
    let (redis, proxy) = start(PAGING);
    fill(&redis, "hbig", 2000);
    fill(&redis, "sbig", 2000);
    fill(&redis, "h", 200);
    let reads = ["HGETALL hbig", "HKEYS hbig", "PING", "HVALS hbig", "SMEMBERS sbig", "HVALS h"];
    let protocols = ["HELLO 2", "HELLO 3"];
    let replies_from = |mut client: Client, protocol| {
        client.call(protocol);
        let mut replies = client.pipeline(&reads);
        assert_eq!(replies.remove(2), "+PONG\r\n");
        assert_eq!(replies[0].field("f77").text(), "77");
        replies.iter().map(|reply| (reply.0[0], reply.sorted())).collect::<Vec<_>>()
    };
    let paged = protocols.map(|protocol| replies_from(proxy.client(), protocol));
    assert_eq!(["hgetall", "hkeys", "smembers", "hvals"].map(|it| redis.calls(it)), [0, 0, 0, 2]);
    assert!(paged == protocols.map(|protocol| replies_from(redis.client(), protocol)));
    assert_eq!(hits(&proxy, "rewrite", "enforce"), 8.0);
}

#[test]
fn paging_that_cannot_be_done_is_a_refusal() {
    let (redis, proxy) = start(PAGING);
    fill(&redis, "hbig", 2000);
    fill(&redis, "hhuge", 20_000);
    redis.ok("ACL SETUSER scanner on >pw ~* +@all -hgetall");
    redis.ok("ACL SETUSER reader on >pw ~* +@all -hscan");
    let mut client = proxy.client();
    assert_refused_with(&client.pipeline(&["MULTI", "HGETALL hbig", "EXEC"])[1], "inside MULTI");
    assert_refused_with(&client.call("HGETALL hhuge"), "over 100kb");
    client.ok("AUTH reader pw");
    assert_refused_with(&client.call("HGETALL hbig"), "Grant HSCAN");
    client.ok("AUTH scanner pw");
    assert!(client.call("HGETALL hbig").text().contains("'hgetall'"));
}
