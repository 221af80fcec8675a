//! The short cuts give the answers of the long way round, on any request.

use super::*;
use crate::resp::PartialRequest;

const LIMITS: &str = r#"rules:
  - { name: args, match: { args: ["...", NX] }, limits: { value_size: { deny: 40 } } }
  - { name: wide, match: { keys: "w*" }, limits: { value_size: { deny: none }, touched_elements: { deny: 9 } } }
  - { name: narrow, match: { keys: "n*" }, limits: { value_size: { deny: 8 } } }
  - { name: rest, limits: { value_size: { deny: 20 }, touched_elements: { deny: 3 }, pattern_size: { deny: 4 } } }
"#;

/// The rule that refuses `request` when only `received` of its arguments are in.
fn early(rules: &Rules, request: Request, received: usize) -> Option<String> {
    let start = OwnedRequest::new(request.args().take(received));
    let next_len = request.arg(received).map(<[u8]>::len);
    let partial = PartialRequest { received: start.as_request(), argc: request.argc(), next_len };
    let (command, mut hits) = (rules.table().lookup(partial.received), Vec::new());
    let refusal = rules.judge_partial(command, partial, &CALLER, now(), &mut hits);
    assert_eq!(hits.len(), usize::from(refusal.is_some()));
    refusal.map(|refusal| rules.name(refusal.rule).into())
}

#[test]
fn a_request_is_refused_from_its_headers() {
    let rules = rules(LIMITS);
    for (line, received, expected) in [
        ("SET k BIG", 2, Some("rest")),
        ("SET n BIG", 2, Some("narrow")),
        ("SET w BIG", 2, None),
        ("MSET w 1 n BIG", 4, Some("narrow")),
        ("GET BIG", 1, None),
        ("PUBLISH c BIG", 2, Some("rest")),
        ("EVAL BIG 0", 1, None),
        ("SADD k a b c d", 2, Some("rest")),
        ("SADD w a b c d", 2, None),
    ] {
        let request = request(&line.replace("BIG", &"x".repeat(41)));
        assert_eq!(early(&rules, request.as_request(), received).as_deref(), expected, "{line}");
    }
}

#[test]
fn an_early_refusal_is_never_wrong_and_no_request_panics() {
    let rules = rules(LIMITS);
    let words = "w n k 0 1 2 -1 9223372036854775807 -9223372036854775808 #9223372036854775807 u64 SET NX \
        COUNT LIMIT MATCH STREAMS STORE KEYS FIELDS MAXLEN ~ IDLE nine-long thirty-bytes-long-or-thereabout";
    let words: Vec<_> = words.split(' ').chain([""]).collect();
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for command in rules.table().listed().iter().filter(|command| !command.has_subcommands()) {
        for _ in 0..60 {
            let mut args: Vec<_> = command.name().split('|').collect();
            let named = args.len();
            args.extend((0..random.usize(..9)).map(|_| words[random.usize(..words.len())]));
            let request = OwnedRequest::new(&args);
            let verdict = judge(&rules, request.as_request(), &CALLER, now()).0.verdict;
            if (named..args.len()).any(|at| early(&rules, request.as_request(), at).is_some()) {
                assert!(matches!(verdict, Verdict::Refuse(_)), "{args:?}");
                refused += 1;
            }
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn the_index_finds_what_trying_every_rule_would() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = |parts: &[&str], most| -> String {
        (0..random.usize(1..=most)).map(|_| parts[random.usize(..parts.len())]).collect()
    };
    let mut file = String::from("extends: none\nrules:\n");
    for at in 0..200 {
        let (field, parts) = match at % 2 {
            0 => ("keys", ["a", "b", "ab", ":", "*", "*", "?", "[ab]", r"\*", "[^a]"]),
            _ => (
                "key_regex",
                ["a", "b", "(ab|:b)", "(a|)", ".*", "(?i:A)", "^", "$", "(ba)*", "(:a)+"],
            ),
        };
        let patterns = format!("['{}', '{}']", text(&parts, 5), text(&parts, 7));
        file += &format!("- {{ name: r{at}, match: {{ {field}: {patterns} }}, action: warn }}\n");
    }
    let rules = rules(&file);
    for _ in 0..500 {
        let key = text(&["a", "b", ":", "*", "A", ""], 8).into_bytes();
        let expected: Vec<_> =
            rules.ids().filter(|&id| rules.rule(id).matcher.holds_for_key(&key)).collect();
        assert_eq!(
            rules.index.matching(&rules.rules, &key)[..],
            expected,
            "{}",
            key.escape_ascii()
        );
    }
}

#[test]
fn of_a_thousand_key_rules_only_the_likely_one_is_tried() {
    let shapes = [
        "keys: 'app:N:*'",
        "keys: '*.extN.gz'",
        "keys: 'user:*:fieldN'",
        r"key_regex: '^user:\d+:partN:\w+$'",
        r"key_regex: '^(oldN|newN)/'",
    ];
    let rule = |at: usize| {
        let shape = shapes[at % shapes.len()].replace('N', &format!("{at:03}"));
        format!("- {{ name: r{at}, match: {{ {shape} }}, action: deny }}\n")
    };
    let rules = rules(&format!("rules:\n{}", (0..1000).map(rule).collect::<String>()));
    for key in ["app:500:a", "a.ext501.gz", "user:7:field502", "user:7:part503:a", "new504/a"] {
        assert_eq!(rules.index.candidates(key.as_bytes()).len(), 1, "{key}");
        assert!(outcome(&rules, &format!("GET {key}"), &CALLER).starts_with("refuse"), "{key}");
    }
    assert!(rules.index.candidates(b"user:7:profile").is_empty());
}

#[test]
fn everyday_requests_concern_no_pack_rule() {
    let rules = compile(&[], false).unwrap();
    let set = format!("SET k {} EX 10", "x".repeat(8000));
    for line in
        ["GET k", &set, "HGETALL k", "LPOP k", "ZRANGE k 0 -1 WITHSCORES", "MULTI", "UNLINK k"]
    {
        let request = request(line);
        let request = request.as_request();
        assert!(!rules.concerns(rules.table().lookup(request), request), "{line}");
    }
}
