use super::*;
use crate::support::eventually;

fn with_big_keys() -> Pair {
    let pair = pair(LIMITS);
    for kind in ["h", "l", "s", "z", "g", "x"] {
        pair.prepare(filling(&format!("{kind}big"), 500));
        pair.prepare(filling(&format!("{kind}small"), 100));
    }
    pair.prepare("XGROUP CREATE xbig behind 0");
    pair.prepare("XGROUP CREATE xbig ahead 490");
    pair
}

#[test]
fn a_big_read_never_runs_even_the_first_time() {
    let pair = with_big_keys();
    let mut client = pair.proxy.client();
    for read in [
        "HGETALL hbig",
        "HKEYS hbig",
        "HVALS hbig",
        "SMEMBERS sbig",
        "LRANGE lbig 0 -1",
        "LRANGE lbig 0 100",
        "LRANGE lbig -101 -1",
        "ZRANGE zbig 0 -1 WITHSCORES",
        "ZREVRANGE zbig 1 -2",
        "ZRANGE zbig 300 (100 BYSCORE REV",
        "ZRANGEBYSCORE zbig -inf +inf LIMIT 0 -1",
        "ZREVRANGEBYSCORE zbig +inf 400",
        "ZRANGEBYLEX zbig - +",
        "ZRANGESTORE out zbig 0 -1",
        "SORT lbig LIMIT 0 1",
        "SORT sbig STORE out",
        "SORT zbig ALPHA",
        "SUNION ssmall sbig",
        "SUNIONSTORE out ssmall ssmall",
        "SINTER sbig sbig",
        "SDIFFSTORE out sbig ssmall",
        "ZUNIONSTORE out 2 zsmall sbig",
        "ZINTER 2 zbig sbig",
        "ZDIFF 2 zbig zsmall",
        "COPY hbig out",
        "DUMP xbig",
        "MEMORY USAGE hbig SAMPLES 0",
        "XREVRANGE xbig + -",
        "XREVRANGE xbig 400 300",
        "XREAD STREAMS xbig 0",
        "XREAD BLOCK 0 STREAMS xbig 100-0",
        "XREADGROUP GROUP behind c STREAMS xbig >",
        "XINFO STREAM xbig FULL COUNT 0",
        "GEORADIUS gbig 0 0 1000 km COUNT 1",
        "GEORADIUSBYMEMBER gbig m1 1000 km",
        "GEOSEARCHSTORE out gbig FROMLONLAT 0 0 BYBOX 2000 2000 km",
    ] {
        let reply = client.call(read);
        assert!(reply.starts_with("-NOPERM redfence:"), "{read}: {reply:?}");
        let name = read.split(' ').next().unwrap().to_lowercase();
        // On Redis 6.2 the count of XINFO includes the proxy's own XINFO GROUPS.
        assert!(name == "xinfo" || pair.upstream.calls(&name) == 0, "{read} ran");
    }
    let refusal = client.call("HGETALL hbig");
    assert_refused_with(&refusal, "500 elements, over the limit of 100. Use HSCAN");
    assert!(!refusal.text().contains("hbig"));
}

#[test]
fn what_passes_is_redis_own_reply() {
    let pair = with_big_keys();
    let reads = [
        "HGETALL hsmall",
        "HGETALL missing",
        "HGETALL lbig",
        "HGETALL hbig extra",
        "SMEMBERS ssmall",
        "LRANGE lsmall 0 999999",
        "LRANGE lbig 0 99",
        "LRANGE lbig 450 -1",
        "LRANGE lbig 0 nonsense",
        "ZRANGE zbig -10 -1 WITHSCORES",
        "ZRANGEBYSCORE zbig 100 (200",
        "ZRANGEBYSCORE zbig -inf +inf LIMIT 0 5",
        "ZRANGEBYSCORE zbig low high",
        "ZREVRANGEBYLEX zbig [m00020 -",
        "SINTER sbig ssmall",
        "SDIFF ssmall sbig",
        "SORT lsmall DESC",
        "COPY hsmall copy REPLACE",
        "XRANGE xbig 201 300",
        "XRANGE xbig - + COUNT 3",
        "XREAD STREAMS xbig xsmall 490 95",
        "XREAD BLOCK 0 STREAMS xbig 499",
        "XREADGROUP GROUP ahead c STREAMS xbig >",
        "XREADGROUP GROUP ahead c STREAMS xbig 0",
        "XREADGROUP GROUP missing c STREAMS xbig >",
        "GEOSEARCH gbig FROMMEMBER m250 BYRADIUS 10 km ASC",
    ];
    for protocol in ["HELLO 2", "HELLO 3"] {
        let mut client = pair.client();
        client.hello(protocol);
        client.each(&reads);
        client.pipeline(&reads);
    }
}

#[test]
fn a_pipeline_keeps_its_order_and_sees_its_own_writes() {
    let (redis, proxy) = start(LIMITS);
    fill(&redis, "lbig", 500);
    fill(&redis, "lother", 500);
    let replies = proxy.client().pipeline(&[
        "LRANGE list 0 -1",
        "LRANGE lbig 0 -1",
        "LTRIM lbig 0 99",
        "LRANGE lbig 0 -1",
        "RPUSH lbig one-more",
        "LRANGE lbig 0 -1",
        "INCR n",
        "RENAME lother list",
        "LRANGE list 0 -1",
        "DEL list",
        "LRANGE list 0 -1",
        "INCR n",
    ]);
    let refused: Vec<_> =
        (0..).zip(&replies).filter(|(_, it)| it.is_error()).map(|it| it.0).collect();
    assert_eq!(refused, [1, 5, 8], "{replies:?}");
    assert_eq!((replies[3].items().len(), replies[6].int(), replies[11].int()), (100, 1, 2));
    assert_eq!(redis.calls("lrange"), 3);
}

#[test]
fn a_pipeline_is_probed_in_one_batch() {
    let (redis, proxy) = start(LIMITS);
    let mut client = proxy.client();
    client.call("PING");
    let mut monitor = redis.client();
    monitor.ok("MONITOR");
    client.pipeline(&["HGETALL a", "GET b", "SMEMBERS c", "HVALS a", "EXPIRE a 9", "SET d 1"]);
    let lines = std::iter::repeat_with(|| monitor.read().text());
    let names = lines.map(|line| line.split('"').nth(1).unwrap().to_owned());
    let names: Vec<_> = names.filter(|name| name != "PING").take(8).collect();
    assert_eq!(names, ["HLEN", "SCARD", "HGETALL", "GET", "SMEMBERS", "HVALS", "EXPIRE", "SET"]);
}

#[test]
fn a_hot_key_is_refused_as_soon_as_another_client_replaces_it() {
    let redis = Redis::start();
    let rules = LIMITS.replace("few\n", "few\n    match: { commands: [SMEMBERS] }\n");
    let proxy = limiting(Proxy::before(&redis), &rules).args(&["--workers", "2"]).start();
    let (mut reader, mut writer) = (proxy.client(), proxy.client());
    let members: String = (0..100).map(|n| format!(" m{n}")).collect();
    for write in [
        "RENAME sbig s",
        "COPY sbig s REPLACE",
        "SUNIONSTORE s sbig",
        "EVAL redis.call('RENAME','sbig','s') 0",
        "MULTI;RENAME sbig s;EXEC",
        "MOVE s 1;SWAPDB 0 1;SELECT 1;RENAME sbig s;SELECT 0;SWAPDB 0 1",
        &format!("SADD s{members}"),
    ] {
        redis.ok("FLUSHALL");
        fill(&redis, "sbig", 500);
        fill(&redis, "s", 5);
        heat(&proxy, &mut reader, "SMEMBERS s");
        writer.pipeline(&write.split(';').collect::<Vec<_>>());
        assert!(reader.call("SMEMBERS s").starts_with("-NOPERM redfence:"), "after {write}");
    }
}

#[test]
fn a_key_that_grows_around_the_proxy_is_noticed() {
    let (redis, proxy) = start(LIMITS);
    let mut client = proxy.client();
    fill(&redis, "h", 5);
    (0..5).for_each(|_| assert_eq!(client.call("HKEYS h").items().len(), 5));
    fill(&redis, "h", 500);
    client.call("HKEYS h").assert_refused();

    redis.call("DEL h");
    heat(&proxy, &mut client, "HKEYS h");
    fill(&redis, "h", 500);
    eventually("the hot key is refused", || client.call("HKEYS h").is_error());
}

#[test]
fn clean_ups_only_warn_unless_a_rule_names_them() {
    let named = "  - { name: named, match: { commands: [LREM] }, limits: { touched_elements: { deny: 200 } } }";
    let (redis, proxy) = start(&format!("{LIMITS}{named}"));
    fill(&redis, "l", 500);
    fill(&redis, "z", 500);
    let mut client = proxy.client();
    assert_refused_with(&client.call("LREM l 0 7"), "rule 'named'");
    client.ok("LTRIM l 0 9");
    assert_eq!(client.call("ZREMRANGEBYSCORE z 0 400"), ":400\r\n");
    assert_eq!(client.call("ZREMRANGEBYRANK z 0 -1"), ":100\r\n");
    assert_eq!(hits(&proxy, "warn", "enforce"), 2.0);
}

#[test]
fn observing_counts_each_refusal_and_holds_nothing_up() {
    let (redis, proxy) = start(&format!("mode: observe{LIMITS}"));
    fill(&redis, "hbig", 500);
    fill(&redis, "lfull", 998);
    let mut client = proxy.client();
    let replies = client.pipeline(&[
        "HKEYS hbig",
        "HKEYS small",
        "MULTI",
        "HKEYS hbig",
        "EXEC",
        "DUMP hbig",
        "RPUSH lfull a b",
        "RPUSH lfull c",
    ]);
    assert!(!replies.iter().any(Reply::is_error));
    eventually("all four are counted", || hits(&proxy, "deny", "observe") == 4.0);

    redis.freeze();
    client.send_raw(crate::support::pipeline(&["HKEYS hbig", "RPUSH lfull d", "ECHO last"]));
    proxy.wait_for_metric("redfence_commands_total", &[("command", "echo")], 1.0);
    redis.thaw();
    assert_eq!(client.read_many(3)[2].text(), "last");
    proxy.allow_log("Redis is down");
}

#[test]
fn the_default_pack_warns_at_five_thousand_and_probes_no_string() {
    let (redis, proxy) = start("extends: default");
    fill(&redis, "hbig", 5001);
    fill(&redis, "lhuge", 100_001);
    let mut client = proxy.client();
    client.pipeline(&["SET k v", "GET k", "EXPIRE k 9", "LRANGE lhuge 0 99"]);
    assert_eq!(proxy.metric("redfence_size_probes_total", &[]), 0.0);
    assert_eq!(client.call("HKEYS hbig").items().len(), 5001);
    assert_eq!(hits(&proxy, "warn", "enforce"), 1.0);
    assert_refused_with(&client.call("LRANGE lhuge 0 -1"), "100001 elements");
}
