//! Any request, script or glob gets a verdict, and the short cuts to one agree with it.

#![no_main]

use std::sync::{Arc, LazyLock};

use redfence::command::{Kind, Probe, Queued, Scale, Table};
use redfence::keyspace;
use redfence::resp::{Limits, OwnedRequest, Parsed, Parser, Request};
use redfence::rewrite::cluster::{self, Slots};
use redfence::rules::{Caller, Measure, Rules, Source, Supposed, Verdict, glob};
use redfence::session::listing::Filter;
use redfence_fuzz::{CALLER, now, requests};

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let source =
        Source { name: "verdicts.yaml".into(), text: include_str!("verdicts.yaml").into() };
    Rules::compile(&[source], Arc::new(Table::builtin()), false).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'=', code @ ..] => {
            judge(OwnedRequest::new([b"EVAL", code, b"0"]).as_request(), &CALLER);
            RULES.forget_scripts();
        }
        [b'~', text @ ..] => {
            let (pattern, key) = text.split_at(text.iter().position(|&it| it == b' ').unwrap_or(0));
            match_glob(pattern, key.get(1..).unwrap_or_default());
        }
        _ => judge_all(input),
    }
});

/// The first request is judged alone, and each other as if queued behind those before it.
fn judge_all(text: &[u8]) {
    let mut queued = Queued::default();
    for (place, request) in requests(text).take(6).enumerate() {
        let request = request.as_request();
        let command = RULES.table().lookup(request);
        let caller = Caller { in_transaction: place > 0, ..CALLER };
        assert!(command.keys(request).all(|at| at > 0 && at < request.argc()));
        command.kind(request);
        judge(request, &caller);
        if !command.accepts(request.argc()) {
            continue;
        }
        for stored in [0, 20, u64::MAX / 2] {
            RULES.explain_with(request, &caller, now(), Supposed { stored, reply_size: stored });
            for measure in Measure::ALL {
                let read = &mut |probe: Probe| Some(probe.supposing(stored));
                measure.take(
                    command,
                    request,
                    &mut Scale { read, queued: Some(&queued), limit: 9 },
                );
            }
        }
        queued.note(command, request);
        Filter::parse(request);
        cluster::Reach::of(command, request);
        for (slots, part) in cluster::scatter(command, request).into_iter().flat_map(|it| it.0) {
            let mut parser = Parser::default();
            let parsed = parser.parse(&part, Limits::AUTHENTICATED);
            assert!(
                matches!(parsed, Ok(Parsed::Request(it, _)) if Slots::of(command, it) == slots)
            );
        }
    }
}

fn judge(request: Request, caller: &Caller) {
    let (command, mut hits) = (RULES.table().lookup(request), Vec::new());
    let verdict = RULES.judge(command, request, caller, now(), &mut hits).verdict;
    let is_untouched = matches!(verdict, Verdict::Pass) && hits.is_empty();
    assert!(is_untouched || RULES.concerns(command, request), "the fast path would miss it");
    if let Verdict::Refuse(refusal) = &verdict {
        return assert!(!refusal.to_string().contains("secret"), "a refusal quotes its request");
    }
    // A request that can only fail loses nothing by being refused.
    if !command.accepts(request.argc()) || command.kind(request) == Kind::Garbled {
        return;
    }
    let mut parser = Parser::default();
    for arrived in (0..request.bytes().len()).filter(|&at| request.bytes()[at] == b'\r').take(40) {
        let parsed = parser.parse(&request.bytes()[..arrived], Limits::AUTHENTICATED);
        let Ok(Parsed::Incomplete(Some(partial))) = parsed else { continue };
        let so_far = RULES.table().lookup(partial.received);
        let refusal = RULES.judge_partial(so_far, partial, caller, now(), &mut hits);
        assert_eq!(refusal, None, "refused in part, but not whole");
    }
}

fn match_glob(pattern: &[u8], key: &[u8]) {
    if !key.is_empty() {
        assert_eq!(glob::matches(pattern, key), matches_slowly(pattern, key));
    }
    let suggested = keyspace::pattern(key);
    assert!(glob::matches(suggested.as_bytes(), key), "{suggested} misses its own key");
}

/// Follows every way to match at once, where the real matcher retries only its last star.
fn matches_slowly(mut pattern: &[u8], key: &[u8]) -> bool {
    // Whether the pattern so far matches the key's first so many bytes.
    let mut reached: Vec<_> = (0..=key.len()).map(|len| len == 0).collect();
    while !pattern.is_empty() {
        let token = pattern.split_off(..token_len(pattern)).unwrap();
        let first = reached.iter().position(|&it| it).unwrap_or(usize::MAX);
        let extends = |len: usize| match token {
            b"*" => len >= first,
            _ => len > 0 && reached[len - 1] && glob::matches(token, &key[len - 1..len]),
        };
        reached = (0..=key.len()).map(extends).collect();
    }
    reached[key.len()]
}

fn token_len(pattern: &[u8]) -> usize {
    let mut len = match pattern {
        [b'[', b'^', ..] => 2,
        [b'[', ..] => 1,
        [b'\\', _, ..] => return 2,
        _ => return 1,
    };
    loop {
        len += match pattern[len..] {
            [] => return len,
            [b']', ..] => return len + 1,
            [b'\\', _, ..] => 2,
            [_, b'-', _, ..] => 3,
            _ => 1,
        };
    }
}
