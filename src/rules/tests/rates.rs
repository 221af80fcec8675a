//! Rates, on a clock that stands still unless a test moves it.

use std::time::Duration;

use super::*;

/// The delay in milliseconds, or `None` if refused.
fn wait(rules: &Rules, line: &str, caller: &Caller, now: Now) -> Option<u128> {
    let (judgement, _) = judge(rules, request(line).as_request(), caller, now);
    let is_refused = matches!(judgement.verdict, Verdict::Refuse(_));
    (!is_refused).then(|| judgement.delay.unwrap_or_default().as_millis())
}

fn after(start: Now, millis: u64) -> Now {
    Now { monotonic: start.monotonic + Duration::from_millis(millis), ..start }
}

#[test]
fn a_short_excess_waits_and_a_longer_one_is_refused_for_free() {
    let (rules, start) = (rules("rules: [{ name: a, rate: { limit: 20/s, burst: 2 } }]"), now());
    let waits = |now| [(); 6].map(|()| wait(&rules, "GET k", &CALLER, now));
    assert_eq!(waits(start), [Some(0), Some(0), Some(50), Some(100), None, None]);
    assert_eq!(waits(after(start, 100)), [Some(50), Some(100), None, None, None, None]);
    assert_eq!(waits(after(start, 60_000)), [Some(0), Some(0), Some(50), Some(100), None, None]);
}

#[test]
fn workers_share_one_exact_allowance() {
    let (rules, now) =
        (rules("rules: [{ name: a, rate: { limit: 3001/h, max_delay: 0 } }]"), now());
    let work = || (0..1000).filter_map(|_| wait(&rules, "GET k", &CALLER, now)).count();
    let passed: usize = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(work)).into_iter().map(|it| it.join().unwrap()).sum()
    });
    assert_eq!(passed, 3001);
}

#[test]
fn each_subject_has_its_own_allowance() {
    let others = [
        ("connection", Caller { id: 2, ..CALLER }, "GET k"),
        ("address", Caller { address: "::2".parse().unwrap(), ..CALLER }, "GET k"),
        ("user", Caller { user: b"other", ..CALLER }, "GET k"),
        ("key", CALLER, "GET other"),
    ];
    for (per, ..) in others {
        let (rules, now) =
            (rules(&format!("rules: [{{ name: a, rate: {{ limit: 1/h, per: {per} }} }}]")), now());
        assert!(wait(&rules, "GET k", &CALLER, now).is_some());
        for (differs_in, caller, line) in others {
            assert_eq!(
                wait(&rules, line, &caller, now).is_some(),
                differs_in == per,
                "{per} {differs_in}"
            );
        }
    }
}

#[test]
fn a_request_that_does_not_run_costs_nothing() {
    let rules = rules(
        "rules:
        - { name: vip, match: { keys: vip }, rate: { limit: none } }
        - { name: a, rate: { limit: 1/h, per: key } }",
    );
    let now = now();
    let passes = |line| wait(&rules, line, &CALLER, now).is_some();
    let lines =
        ["GET a", "MGET b a", "SETBIT b 4000000000 1", "GET b", "GET b", "GET vip", "GET vip"];
    assert_eq!(lines.map(passes), [true, false, false, true, false, true, true]);
}

#[test]
fn a_request_larger_than_the_burst_passes_alone_and_is_paid_in_full() {
    let (rules, start) =
        (rules("rules: [{ name: a, rate: { limit: 10b/s, max_delay: 0 } }]"), now());
    assert_eq!(request("GET k").bytes().len(), 20);
    let passes = |millis| wait(&rules, "GET k", &CALLER, after(start, millis)).is_some();
    assert_eq!([0, 1999, 2000].map(passes), [true, false, true]);
}

#[test]
fn debts_outlive_a_reload_unless_the_rate_changes() {
    let with = |limit| rules(&format!("rules: [{{ name: a, rate: {{ limit: {limit} }} }}]"));
    let (old, now) = (with("1/h"), now());
    assert!(wait(&old, "GET k", &CALLER, now).is_some());
    for (limit, passes) in [("1 / 60m", false), ("1/m", true)] {
        let mut new = with(limit);
        new.inherit(&old);
        assert_eq!(wait(&new, "GET k", &CALLER, now).is_some(), passes, "{limit}");
    }
}

#[test]
fn an_observed_rate_neither_acts_nor_charges_the_enforced_one_twice() {
    let rules = rules(
        "rules:
        - { name: trial, match: { keys: t }, rate: { limit: 1/h }, mode: observe }
        - { name: real, rate: { limit: 4/h } }",
    );
    expect(
        &rules,
        &CALLER,
        &[
            ("GET k", "pass"),
            ("GET k", "pass"),
            ("GET t", "pass"),
            ("GET t", "pass deny:trial?"),
            ("GET k", "refuse deny:real"),
        ],
    );
}
