//! What operators write: any text is read, or gets an error that can be shown. The first byte says
//! what it is. Nothing that it names is opened or dialled.

#![no_main]

use std::sync::{Arc, LazyLock};

use redfence::command::Table;
use redfence::config::{Config, Settings, Target, UpstreamUrl};
use redfence::rules::units::{Percent, Period, Size};
use redfence::rules::{Problems, Rules, Source, yaml};
use redfence_fuzz::{CALLER, now, requests};

static TABLE: LazyLock<Arc<Table>> = LazyLock::new(|| Arc::new(Table::builtin()));

const REQUESTS: &[u8] = b"SET k v\nDEL k j\nHGETALL k\nFLUSHDB\nEVAL redis.call(ARGV[1]) 0";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((kind, Ok(text))) = input.split_first().map(|(a, b)| (a, str::from_utf8(b))) else {
        return;
    };
    let source = Source { name: "file.yaml".into(), text: text.into() };
    match kind {
        b'r' => rules(source),
        b'c' => config(source),
        b'u' => url(text),
        b'n' => units(text),
        _ => {}
    }
});

fn rules(source: Source) {
    let mut rules = match Rules::compile(&[source], TABLE.clone(), false) {
        Ok(rules) => rules,
        Err(problems) => return show(&problems),
    };
    rules.warnings().to_string();
    if let Err(problems) = rules.run_tests(now()) {
        show(&problems);
    }
    rules.acl("default", now());
    for request in requests(REQUESTS) {
        rules.explain_with(request.as_request(), &CALLER, now(), Default::default());
    }
}

fn config(source: Source) {
    let settings: Settings = match yaml::parse(&source) {
        Ok(settings) => settings,
        Err(problems) => return show(&problems),
    };
    // A password or token may be in a file or a variable, under a key that an escape may spell.
    if !["file", "env", "\\", "!"].iter().any(|word| source.text.contains(word)) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, source.text).unwrap();
        let _ = Config::load(settings, Some(file.path()));
    }
}

fn show(problems: &Problems) {
    let shown = problems.to_string();
    assert!(!problems.is_empty() && shown.contains("file.yaml"), "{shown}");
    assert!(!shown.contains('\x1b'), "a file's text drives the terminal");
}

/// A URL is shown without its credentials, and still leads to the same place.
fn url(text: &str) {
    let Ok(url) = text.parse::<UpstreamUrl>() else { return };
    if let Target::Server(endpoint) = &url.target {
        let again: UpstreamUrl = url.to_string().parse().unwrap();
        assert!(matches!(again.target, Target::Server(same) if same == *endpoint));
        assert!(again.login.is_none() && again.tls == url.tls);
    }
}

fn units(text: &str) {
    if let Ok(size) = text.parse::<Size>() {
        assert_eq!(size.to_string().parse(), Ok(size));
    }
    if let Ok(Period(period)) = text.parse() {
        assert!(std::time::Instant::now().checked_add(period).is_some());
    }
    assert!(text.parse().ok().is_none_or(|Percent(share)| share.is_finite() && share >= 0.0));
}
