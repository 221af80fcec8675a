//! A guard matches globs as the proxy does, and never tries every way to.

use fastrand::Rng;

use crate::refusing;
use crate::support::{Client, Redis};

fn is_refused(client: &mut Client, words: &[&str]) -> bool {
    client.call(words).starts_with("-NOPERM redfence:")
}

fn is_refused_in_script(client: &mut Client, words: &[&str]) -> bool {
    is_refused(client, &[&["EVAL", "return redis.call(unpack(ARGV))", "0"], words].concat())
}

#[test]
fn several_wildcards_match_as_outside_a_script() {
    let rules = "rules:
  - { name: a, match: { commands: [GET], keys: ['a*b*ab', '*bb*?**[c]a*'] }, action: deny }
  - { name: b, match: { commands: [SADD], args: [..., 'a*b*', ..., 'c*', '*a', ...] }, action: deny }
";
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(rules).start();
    let (mut client, mut rng, mut refusals) = (proxy.client(), Rng::with_seed(1), [0; 2]);
    for round in 0..600 {
        let mut word = || (0..rng.u8(1..9)).map(|_| rng.char('a'..='c')).collect::<String>();
        let (name, count) = [("GET", 1), ("SADD", 2 + round % 7)][round % 2];
        let args: Vec<_> = (0..count).map(|_| word()).collect();
        let words: Vec<_> = [name].into_iter().chain(args.iter().map(String::as_str)).collect();
        let expected = is_refused(&mut client, &words);
        assert_eq!(is_refused_in_script(&mut client, &words), expected, "{words:?}");
        refusals[round % 2] += usize::from(expected);
    }
    assert!(refusals.iter().all(|&count| count >= 3), "{refusals:?}");
}

/// To try every way would keep Redis busy for years.
#[test]
fn a_near_miss_does_not_stall_redis() {
    let rules = "rules:
  - { name: a, match: { keys: ['*:*:*:*:*:*:x'] }, action: deny }
  - { name: b, match: { commands: [SADD], args: [..., a, ..., a, ..., a, ..., a, ..., b] }, action: deny }
";
    let redis = Redis::start();
    let proxy = refusing(&redis).rules(rules).allow_log("many-elements").start();
    let mut client = proxy.client();
    for (last, expected) in [("y", false), ("x", true)] {
        let key = "a:".repeat(5000) + last;
        assert_eq!(is_refused_in_script(&mut client, &["GET", &key]), expected);
    }
    for (last, expected) in [("c", false), ("b", true)] {
        let words = [&["SADD"][..], &["a"; 5000], &[last]].concat();
        assert_eq!(is_refused_in_script(&mut client, &words), expected);
    }
}
