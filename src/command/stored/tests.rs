use super::*;
use crate::command::Table;
use crate::resp::OwnedRequest;

fn request(line: &str) -> OwnedRequest {
    OwnedRequest::from_line(line.as_bytes()).unwrap().unwrap()
}

/// Measures the last of `lines`, with the others queued before it and a limit of 1,000. Keys whose
/// names start with `big` hold 5,000 elements, and others 10. Gives the amount and the probes.
fn measure(lines: &[&str]) -> (u64, String) {
    let (table, mut queued) = (Table::builtin(), Queued::default());
    let (last, earlier) = lines.split_last().unwrap();
    for earlier in earlier.iter().map(|line| request(line)) {
        queued.note(table.lookup(earlier.as_request()), earlier.as_request());
    }
    let mut probes = Vec::new();
    let read = &mut |probe: Probe| {
        let words =
            [probe.name.as_bytes(), probe.key].into_iter().chain(probe.args.iter().copied());
        probes.push(words.map(String::from_utf8_lossy).collect::<Vec<_>>().join(" "));
        Some(probe.supposing(if probe.key.starts_with(b"big") { 5000 } else { 10 }))
    };
    let (last, scale) = (request(last), &mut Scale { read, queued: Some(&queued), limit: 1000 });
    let (command, last) = (table.lookup(last.as_request()), last.as_request());
    let amount = match command.change() {
        Some(Change::Add) => command.grown(last, scale),
        _ => command.touched(last, scale),
    };
    (amount.unwrap(), probes.join(", "))
}

#[track_caller]
fn expect(cases: &[(&str, u64)]) {
    for (lines, amount) in cases {
        assert_eq!(measure(&lines.split("; ").collect::<Vec<_>>()).0, *amount, "{lines}");
    }
}

#[test]
fn a_range_counts_what_it_covers() {
    expect(&[
        ("LRANGE big 0 -1", 5000),
        ("LRANGE big 0 99", 100),
        ("LRANGE big -100 -1", 100),
        ("LRANGE big 4990 999999", 10),
        ("LRANGE big -9223372036854775808 9223372036854775807", 5000),
        ("LRANGE big 5 2", 0),
        ("LRANGE big zero -1", 0),
        ("ZRANGE big 100 -101 REV WITHSCORES", 4800),
        ("ZRANGE big -inf +inf BYSCORE LIMIT 0 7", 7),
        ("ZRANGE big -inf +inf BYSCORE LIMIT 0 7 LIMIT 0 -1", 5000),
        ("ZRANGESTORE big small 0 -1", 10),
        ("LTRIM big 0 99", 4900),
        ("LTRIM big 1 0", 5000),
        ("LINDEX big -3", 3),
        ("LPOS big MAXLEN MAXLEN 50", 50),
        ("XTRIM big MAXLEN = 100", 4900),
        ("XTRIM big MAXLEN ~ 100 LIMIT 20", 20),
        ("XRANGE big - + COUNT 20", 20),
        ("XREAD STREAMS big big2 $ 0", 5000),
        ("XREAD COUNT 30 STREAMS big big2 0 0", 60),
        ("XINFO STREAM big", 0),
        ("XINFO STREAM big FULL COUNT 0", 5000),
        ("MEMORY USAGE big", 0),
        ("MEMORY USAGE big SAMPLES 0", 5000),
        ("GEOSEARCH big FROMMEMBER ANY BYRADIUS 1 km COUNT 5", 5000),
        ("GEOSEARCH big FROMMEMBER m BYRADIUS 1 km COUNT 5 ANY", 5),
    ]);
}

#[test]
fn algebra_counts_its_sources_and_not_its_destination() {
    expect(&[
        ("SUNION big small", 5010),
        ("SUNIONSTORE big small small", 20),
        ("SINTER big small", 10),
        ("SDIFF small big", 10),
        ("ZDIFFSTORE small 2 big small", 5000),
        ("SORT small STORE big", 10),
        ("COPY small big REPLACE", 10),
    ]);
}

#[test]
fn each_probe_asks_about_the_requests_own_bounds() {
    for (line, probes) in [
        ("ZREVRANGEBYSCORE k 9 (1", "ZCOUNT k (1 9"),
        ("ZRANGE k [z [a BYLEX REV", "ZLEXCOUNT k [a [z"),
        ("DUMP k", "TYPE k, HLEN k"),
        ("XREVRANGE big 9 5", "XLEN big, XRANGE big 5 9 COUNT 256"),
        ("XREAD STREAMS big 5-1", "XLEN big, XRANGE big (5-1 + COUNT 256"),
        ("XRANGE small 5 9", "XLEN small"),
        (
            "GEORADIUS big 1 2 3 km STORE out",
            "ZCARD big, GEOSEARCH big FROMLONLAT 1 2 BYRADIUS 3 km COUNT 1001 ANY",
        ),
        ("ZADD big CH 1 a 2 b", "ZCARD big, ZSCORE big a, ZSCORE big b"),
        ("HSET big a 1 b 2", "HLEN big, HEXISTS big a, HEXISTS big b"),
        ("SMOVE small big a", "SCARD big, SISMEMBER big a"),
        (&format!("SADD small{}", " m".repeat(1001)), "SCARD small"),
    ] {
        assert_eq!(measure(&[line]).1, probes, "{line}");
    }
}

#[test]
fn a_write_counts_only_if_it_enlarges_its_key() {
    expect(&[
        ("RPUSH small a b c", 13),
        ("APPEND small abcd", 14),
        ("XADD big * a 1 b 2", 5001),
        ("XADD big NOMKSTREAM MAXLEN ~ 1000 * a 1", 0),
        ("XADD big MAXLEN 2000 * a 1", 0),
        ("XADD big MAXLEN 9000 * a 1", 5001),
        ("ZADD big XX 1 a", 0),
        ("ZADD big 1 XX", 5001),
        ("LMOVE big big LEFT RIGHT", 0),
        ("LMOVE big small LEFT RIGHT", 11),
    ]);
}

#[test]
fn a_transaction_counts_what_it_has_queued() {
    expect(&[
        ("DEL other big; HGETALL big", 0),
        ("DEL big; RPUSH big a b; RPUSH big c", 3),
        ("LTRIM big 0 99; LRANGE big 0 -1", 100),
        ("LPOP big 30; LPOP big; RPUSH big a", 4970),
        ("RENAME big small; SMEMBERS small", 5000),
        ("RENAME big small; SMEMBERS big", 0),
        ("COPY big small; RENAME small third; SADD third a; SMEMBERS third", 5001),
        ("ZREMRANGEBYSCORE big -inf 5; ZRANGEBYSCORE big -inf +inf", 0),
    ]);
}
