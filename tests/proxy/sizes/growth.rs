use super::*;
use crate::support::eventually;

#[test]
fn every_type_reaches_the_limit_and_stops_under_many_pipelines() {
    let redis = Redis::start();
    let proxy = limiting(Proxy::before(&redis), LIMITS).args(&["--workers", "2"]).start();
    for (add, length) in [
        ("RPUSH l #", "LLEN l"),
        ("HSET h # v", "HLEN h"),
        ("SADD s # #b", "SCARD s"),
        ("ZADD z 1 #", "ZCARD z"),
        ("XADD x * f #", "XLEN x"),
        ("MULTI;LPUSH queued #;EXEC", "LLEN queued"),
    ] {
        let accepted = |writer: usize| {
            let adds = (0..300).map(|n| add.replace('#', &format!("{writer}-{n}")));
            let requests: Vec<_> =
                adds.flat_map(|it| it.split(';').map(String::from).collect::<Vec<_>>()).collect();
            proxy.client().pipeline(&requests);
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|writer| drop(scope.spawn(move || accepted(writer))))
        });
        let reached = redis.call(length).int();
        assert!((1000..=1050).contains(&reached), "{add}: {reached}");
    }
}

#[test]
fn one_pipeline_stops_at_the_limit_exactly() {
    let (_redis, proxy) = start(LIMITS);
    let replies = proxy.client().pipeline(&vec!["LPUSH l x"; 3000]);
    assert_eq!(replies[999], ":1000\r\n");
    replies[1000..].iter().for_each(Reply::assert_refused);
    assert_refused_with(&replies[2999], "1001 elements, over the limit of 1000");
}

#[test]
fn a_full_key_can_be_updated_shrunk_and_written_again_at_once() {
    let (redis, proxy) = start(LIMITS);
    ["h", "l", "s", "z", "x"].into_iter().for_each(|key| fill(&redis, key, 1000));
    let mut client = proxy.client();
    for (request, passes) in [
        ("HSET h f1 new f2 new", true),
        ("HINCRBY h f3 1", true),
        ("HSET h f1 new other new", false),
        ("HDEL h f1", true),
        ("HSETNX h other new", true),
        ("SADD s 1", true),
        ("SADD s other", false),
        ("ZADD z GT 9 m00001", true),
        ("ZINCRBY z 1 other", false),
        ("ZADD z XX 1 other", true),
        ("XADD x * f v", false),
        ("XADD x MAXLEN 1000 * f v", true),
        ("XADD x MINID 3 * f v", true),
        ("RPOPLPUSH l l", true),
        ("LINSERT l BEFORE 5 other", false),
        ("LPOP l", true),
        ("LPUSH l other", true),
        ("LPUSH l other", false),
    ] {
        let reply = client.call(request);
        assert_eq!(!reply.is_error(), passes, "{request}: {reply:?}");
    }
    redis.call("RPOP l");
    assert_eq!(client.call("LPUSH l other"), ":1000\r\n");
    redis.call("PEXPIRE l 1");
    eventually("the list expires", || redis.call("EXISTS l") == ":0\r\n");
    assert_eq!(client.call("LPUSH l other"), ":1\r\n");

    let window = ["MULTI", "ZREMRANGEBYSCORE z -inf 10", "ZADD z 2000 other", "EXEC"];
    assert_eq!(client.pipeline(&window)[3], "*2\r\n:10\r\n:1\r\n");
    assert_eq!(
        client.pipeline(&["MULTI", "DEL s", "SADD s other", "EXEC"])[3],
        "*2\r\n:1\r\n:1\r\n"
    );
}

#[test]
fn append_cannot_creep_past_the_value_limit() {
    let (redis, proxy) = start("extends: strict");
    let (mut client, kilobyte) = (proxy.client(), "x".repeat(1024));
    let append = format!("APPEND k {kilobyte}");
    let replies = client.pipeline(&[&append; 12]);
    assert_eq!(replies[9], ":10240\r\n");
    assert_refused_with(&replies[10], "11264 bytes, over the limit of 10kb");

    let replaced = client.pipeline(&[
        "SET k v",
        &append,
        &format!("SET k {}", kilobyte.repeat(10)),
        "APPEND k x",
    ]);
    assert_eq!(replaced[1], ":1025\r\n");
    replaced[3].assert_refused();
    assert_eq!(redis.call("STRLEN k"), ":10240\r\n");
}

#[test]
fn a_limit_holds_only_for_its_keys() {
    let rules = "rules: [{ name: carts, match: { keys: 'cart:*' }, limits: { elements: { deny: 2 } }, message: Check out. }]";
    let (_redis, proxy) = start(rules);
    let replies = proxy.client().pipeline(&[
        "SADD other a b c",
        "SADD cart:1 a b",
        "SMOVE other cart:1 c",
        "SMOVE cart:1 other a",
    ]);
    assert_eq!(
        replies.iter().map(Reply::is_error).collect::<Vec<_>>(),
        [false, false, true, false]
    );
    assert_refused_with(&replies[2], "Check out.");
}

#[test]
fn growth_that_only_warns_is_sampled() {
    let (redis, proxy) = start("extends: default");
    let mut client = proxy.client();
    (0..50).for_each(|_| drop(client.pipeline(&["LPUSH queue job"; 100])));
    assert_eq!(hits(&proxy, "warn", "enforce"), 0.0);
    assert_eq!(client.call("LPUSH queue job"), ":5001\r\n");
    eventually("it warns", || hits(&proxy, "warn", "enforce") == 1.0);
    assert!(redis.calls("llen") < 50);
}
