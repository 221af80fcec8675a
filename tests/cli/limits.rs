//! Files that are far larger or costlier than anyone means, and readers that leave early.

use std::io;

use crate::{folder_of, run, support};

#[test]
fn a_file_without_end_is_refused_whatever_it_is_meant_to_hold() {
    let dir = folder_of(&[("config.yaml", "upstream_password: { file: /dev/zero }")]);
    for args in [
        &["run", "--config", "/dev/zero"],
        &["run", "--config", "config.yaml"],
        &["report", "--admin-token-file", "/dev/zero"],
    ] {
        let run = run(&dir, args);
        assert!(run.status == 1 && run.stderr.contains("is over 8 MiB"), "{}", run.stderr);
    }
}

#[test]
fn a_pattern_costs_in_proportion_to_its_length() {
    let check = |condition: String, key: &str| {
        let rules = format!(
            "rules: [{{ name: a, match: {{ {condition} }}, action: deny }}]\n\
             tests: [{{ command: GET {key}, expect: deny }}, {{ command: GET a, expect: allow }}]"
        );
        run(&folder_of(&[("rules.yaml", &rules)]), &["check", "rules.yaml"])
    };
    let long = "a".repeat(20_000);
    for condition in [format!("keys: ['{long}*']"), "key_regex: ['^[^:]{1024}']".into()] {
        let run = check(condition, &long);
        assert_eq!(run.status, 0, "{}", run.stderr);
    }
    assert!(check("key_regex: ['(a{1000}){200}']".into(), "k").stderr.contains("repeats too much"));
}

#[test]
fn a_reader_that_leaves_early_changes_no_exit_status() {
    let dir = folder_of(&[("good.yaml", "extends: none"), ("bad.yaml", "extends: nine")]);
    for (args, status) in [
        (&["schema", "rules"][..], 0),
        (&["completions", "bash"], 0),
        (&["acl"], 0),
        (&["explain", "--", "GET", "k"], 0),
        (&["check", "good.yaml"], 0),
        (&["check", "good.yaml", "bad.yaml"], 1),
        (&["explain", "--rules", "bad.yaml", "--", "GET", "k"], 1),
    ] {
        let (_, unread) = io::pipe().unwrap();
        let mut command = support::redfence();
        command.current_dir(&dir).args(args).stdout(unread.try_clone().unwrap()).stderr(unread);
        assert_eq!(command.status().unwrap().code(), Some(status), "{args:?}");
    }
}

#[test]
fn a_file_with_no_end_of_mistakes_is_not_searched_to_its_end() {
    let many = |text: &str| text.repeat(600);
    for rules in [
        format!("rules: [{{ name: a, action: deny, match: {{ commands: [{}] }} }}]", many("GTE,")),
        format!("rules: [{}]", many("{ name: a, acton: deny },")),
        format!("tests: [{}]", many("{ command: GTE, expect: allow },")),
    ] {
        let run = run(&folder_of(&[("rules.yaml", &rules)]), &["check", "rules.yaml"]);
        assert!(run.status == 1 && run.stderr.contains("did you mean"), "{}", run.stderr);
        assert!(run.stderr.contains("and at least "), "{}", run.stderr);
    }
}

#[test]
fn a_very_long_line_is_not_shown_for_each_of_its_mistakes() {
    let rules = format!("{{ a: 1, b: 1, c: {} }}", "x".repeat(300_000));
    let run = run(&folder_of(&[("rules.yaml", &rules)]), &["check", "rules.yaml"]);
    assert!(run.status == 1 && run.stderr.contains("and 2 more"), "{}", run.stderr);
}
