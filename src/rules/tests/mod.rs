mod cache;
mod memory;
mod problems;
mod rates;
mod requests;
mod scripts;
mod verdicts;

use std::time::Instant;

use super::*;
use crate::resp::OwnedRequest;

const CALLER: Caller = Caller {
    id: 1,
    user: b"default",
    db: 0,
    address: std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST),
    name: b"",
    in_transaction: false,
};

fn now() -> Now {
    Now {
        wall: "2030-01-01T00:00:00Z".parse().unwrap(),
        monotonic: Instant::now(),
        memory_used: Default::default(),
    }
}

fn compile(texts: &[&str], observe: bool) -> Result<Rules, Problems> {
    let source =
        |(at, text): (usize, &&str)| Source { name: format!("{at}.yaml"), text: text.to_string() };
    let sources: Vec<_> = texts.iter().enumerate().map(source).collect();
    Rules::compile(&sources, Arc::new(Table::builtin()), observe)
}

fn rules(text: &str) -> Rules {
    compile(&[text], false).unwrap_or_else(|problems| panic!("{problems}"))
}

fn request(line: &str) -> OwnedRequest {
    OwnedRequest::from_line(line.as_bytes()).unwrap().unwrap()
}

/// Also holds `concerns` to its promise.
fn judge(rules: &Rules, request: Request, caller: &Caller, now: Now) -> (Judgement, Vec<Hit>) {
    let (command, mut hits) = (rules.table().lookup(request), Vec::new());
    let judgement = rules.judge(command, request, caller, now, &mut hits);
    let is_untouched = matches!(judgement.verdict, Verdict::Pass) && hits.is_empty();
    assert!(is_untouched || rules.concerns(command, request));
    (judgement, hits)
}

/// The verdict, then each hit as `action:rule`, with a `?` if it is only observed.
fn outcome(rules: &Rules, line: &str, caller: &Caller) -> String {
    let (judgement, hits) = judge(rules, request(line).as_request(), caller, now());
    let verdict = match judgement.verdict {
        Verdict::Pass => "pass".into(),
        Verdict::Refuse(_) => "refuse".into(),
        Verdict::Script(Handling::Unread) => "noscript".into(),
        Verdict::Script(Handling::Flush) => "pass".into(),
        Verdict::Script(_) => "guard".into(),
        Verdict::Expire(_) => "expire".into(),
        Verdict::Postpone(_) => "postpone".into(),
        Verdict::Unlink(_) => "unlink".into(),
        Verdict::Page(_) => "page".into(),
        Verdict::ScanKeys(_) => "scan".into(),
        Verdict::ScopedFlush { scope, .. } => format!("flush({})", scope.escape_ascii()),
        Verdict::Replace(sent) => {
            format!("({})", sent.as_request().args().collect::<Vec<_>>().join(&b' ').escape_ascii())
        }
    };
    hits.iter().fold(verdict, |text, hit| {
        let mark = if hit.mode == Mode::Observe { "?" } else { "" };
        format!("{text} {}:{}{mark}", hit.action.as_str(), rules.name(hit.rule))
    })
}

#[track_caller]
fn expect(rules: &Rules, caller: &Caller, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        assert_eq!(outcome(rules, line, caller), *expected, "{line}");
    }
}
