//! Requests and replies of every shape, well formed or not.

use std::io::Write;
use std::thread;
use std::time::Duration;

use crate::NO_RULES;
use crate::support::{Pair, Proxy, Redis, encode, pipeline};

#[test]
fn resp2_and_resp3_share_a_port() {
    let pair = Pair::start();
    pair.prepare("HSET hash field value");
    pair.prepare("ZADD zset 1.5 member");
    let (mut old, mut new) = (pair.client(), pair.client());
    new.hello("HELLO 3");
    for request in ["HGETALL hash", "ZRANGE zset 0 -1 WITHSCORES", "GET missing", "SMEMBERS none"] {
        assert_ne!(old.call(request), new.call(request));
    }
}

#[test]
fn inline_commands_are_split_as_redis_splits_them() {
    let pair = Pair::start();
    let mut client = pair.client();
    for line in [
        "PING\r\n",
        "ping\n",
        "\r\n  \t \r\n\nPING\r\n",
        "*0\r\n*-1\r\nPING\r\n",
        " ECHO \t spaced \r\n",
        "ECHO\rseparated\r\n",
        "ECHO \"a b\\x41\\n\\t\\q\\\"\"\r\n",
        "ECHO 'a \\' \\n'\r\n",
        "ECHO \"\"\r\n",
        "P\"ING\"\r\n",
        "\"\\x50ING\"\r\n",
        "ECHO a\x0bb\r\n",
        "SET clé 値\r\n",
        "GET clé\r\n",
        "+PING\r\n",
        " *1\r\n",
    ] {
        client.send_raw(line);
        client.read();
    }
    assert_eq!(client.call("ECHO end"), "$3\r\nend\r\n");
}

#[test]
fn keys_and_values_are_binary() {
    let pair = Pair::start();
    let mut client = pair.client();
    let every_byte: Vec<u8> = (0..=255).collect();
    for bytes in [&every_byte[..], b"", b"\r\n*1\r\n$8\r\nFLUSHALL\r\n"] {
        client.ok([b"SET", bytes, bytes]);
        assert_eq!(client.call([b"GET", bytes]).bytes(), bytes);
    }
}

#[test]
fn input_may_be_split_at_any_byte() {
    let pair = Pair::start();
    let mut client = pair.client();
    let bytes =
        [&encode("SET key value")[..], b"GET \"key\"\r\n*0\r\n", &encode("DEL key")].concat();
    for split in 1..bytes.len() {
        client.send_raw(&bytes[..split]);
        // Nothing shows that half a request was read; the pause makes it likely.
        thread::sleep(Duration::from_millis(1));
        client.send_raw(&bytes[split..]);
        assert_eq!(client.read_many(3)[1], "$5\r\nvalue\r\n");
    }
}

#[test]
fn a_pipeline_may_be_written_whole_before_any_reply_is_read() {
    let pair = Pair::start();
    let replies = pair.client().pipeline(&vec!["INCR counter"; 100_000]);
    assert_eq!(replies.last().unwrap().int(), 100_000);
}

#[test]
fn a_pipeline_larger_than_every_socket_buffer_does_not_deadlock() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let value = "x".repeat(8000);
    let replies = proxy.client().pipeline(&vec![["ECHO", &value]; 4000]);
    assert!(replies.iter().all(|reply| reply.bytes() == value.as_bytes()));
}

#[test]
fn large_values_arrive_whole_and_in_order() {
    let pair = Pair::with(&[], |proxy| proxy.rules(NO_RULES));
    let mut client = pair.client();
    let value = "0123456789\r\n".repeat(1 << 19);
    client.ok(["SET", "big", &value]);
    let replies = client.pipeline(&["GET big", "PING", "MGET big big", "CLIENT GETNAME"]);
    assert_eq!(replies[0].bytes(), value.as_bytes());
}

#[test]
fn replies_may_nest_deeply_and_hold_any_type() {
    let pair = Pair::start();
    let nested = "local t = {1} for i = 1, 2000 do t = {t, 'x'} end return t";
    let typed = "redis.setresp(3) return {{double=1.5}, {map={a={set={b=true}}}}, true, false}";
    let binary_status = r"return {ok='\255\254'}";
    for hello in ["HELLO 2", "HELLO 3"] {
        let mut client = pair.client();
        client.hello(hello);
        for script in [nested, typed, binary_status] {
            assert!(!client.call(["EVAL", script, "0"]).is_error());
        }
        assert_eq!(client.call("PING"), "+PONG\r\n");
    }
}

#[test]
fn attributes_and_pushes_do_not_shift_replies() {
    let debug: &[&str] = match Redis::start().at_least(7, 0) {
        true => &["--enable-debug-command", "yes"],
        false => &[],
    };
    let pair = Pair::with(debug, |proxy| proxy.rules(NO_RULES));
    let mut client = pair.client();
    client.hello("HELLO 3");
    for kind in ["attrib", "bignum", "verbatim", "map", "set", "null", "true"] {
        let replies = client.pipeline(&[&format!("DEBUG PROTOCOL {kind}"), "PING"]);
        assert_eq!(replies[1], "+PONG\r\n");
    }
}

#[test]
fn protocol_errors_are_worded_as_by_redis_and_hurt_nobody_else() {
    let pair = Pair::start();
    let mut bystander = pair.client();
    for bad in [
        "ECHO \"open\r\n",
        "ECHO 'open\r\n",
        "*x\r\n",
        "*+1\r\n",
        "*01\r\n",
        "*2147483648\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$04\r\n",
        "*1\r\n$ 4\r\n",
        "*1\r\n$99999999999\r\n",
        "*1\r\n:1\r\n",
        "*2\r\n$4\r\nECHO\r\n*1\r\n",
    ] {
        let mut client = pair.client();
        client.send_raw([&encode("INCR counter"), bad.as_bytes(), &encode("DEL counter")].concat());
        assert!(client.read().int() > 0);
        client.read_to_close().assert_error("ERR Protocol error");
        assert!(!bystander.call("GET counter").is_nil());
    }
}

#[test]
fn an_endless_line_is_a_protocol_error() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for (start, error) in [
        ("", "too big inline request"),
        ("*", "too big mbulk count string"),
        ("*1\r\n$", "too big bulk count string"),
    ] {
        let mut client = proxy.client();
        // The proxy may hang up before the last byte.
        let _ = client.stream().write_all((start.to_owned() + &"1".repeat(70_000)).as_bytes());
        client.read_to_close().assert_error(&format!("ERR Protocol error: {error}"));
    }
}

#[test]
fn frames_that_redis_would_read_loosely_never_reach_it() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    redis.ok("SET key value");
    for loose in ["*1\r\n$8\r\nFLUSHALLXX", "*1\rX$8\r\nFLUSHALL\r\n", "*1\r\n$8\rXFLUSHALL\r\n"] {
        let mut client = proxy.client();
        client.send_raw(loose);
        client.read_to_close().assert_error("ERR Protocol error");
    }
    assert_eq!(redis.calls("flushall"), 0);
}

#[test]
fn a_nul_in_a_name_never_reaches_redis() {
    let redis = Redis::start();
    let proxy = crate::refusing(&redis).start();
    let mut client = proxy.client();
    for name in ["FLUSHALL", "KEYS *", "CONFIG SET maxmemory 1"] {
        let disguise = |n| {
            let mut words: Vec<_> = name.split(' ').map(str::to_owned).collect();
            words[usize::from(name.starts_with("CONFIG"))] += &format!("\0{n}");
            words
        };
        let requests: Vec<_> = (0..2000).map(disguise).collect();
        assert!(client.pipeline(&requests).iter().all(|reply| reply.is_error()));
    }
    assert_eq!(redis.calls("flushall") + redis.calls("keys"), 0);
    assert_eq!(redis.info("maxmemory"), "0");
}

#[test]
fn an_http_request_closes_its_own_connection_only() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).allow_log("HTTP").start();
    let mut bystander = proxy.client();
    bystander.ok("SET key value");
    for request in [&b"POST / HTTP/1.1\r\n"[..], b"host: example\r\n", &encode("post")] {
        let mut client = proxy.client();
        client.send_raw([request, &pipeline(&["DEL key"])].concat());
        client.assert_closed();
        assert_eq!(bystander.call("GET key").text(), "value");
    }
    assert!(!redis.process().output().contains("SECURITY ATTACK"));
}

#[test]
fn half_a_request_holds_up_nobody_and_never_runs() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let mut stalled = proxy.client();
    stalled.send_raw(format!("*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$900000\r\n{}", "x".repeat(800_000)));
    assert!(proxy.client().call("GET key").is_nil());
    stalled.half_close();
    stalled.assert_closed();
    assert!(proxy.client().call("GET key").is_nil());
}
