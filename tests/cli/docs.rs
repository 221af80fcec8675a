//! What the docs show is what the binary does.

use std::fs;

use crate::{ROOT, folder_of, run};

fn examples(language: &str) -> Vec<String> {
    let read = |name| fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap();
    let page = ["rules", "scripts", "memory", "cache", "big-keys"].map(read).concat();
    let blocks = page.split("```").skip(1).step_by(2);
    let found: Vec<_> =
        blocks.filter_map(|it| Some(it.strip_prefix(language)?.trim_start().into())).collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn every_rule_file_in_the_reference_passes_its_tests() {
    for example in examples("yaml") {
        let dir = folder_of(&[("a.yaml", &example)]);
        let run = run(&dir, &["check", "--deny-warnings", "a.yaml"]);
        assert!(run.status == 0 && example.contains("tests:"), "{example}{}", run.stderr);
    }
}

#[test]
fn every_command_in_the_reference_prints_what_it_shows() {
    for example in examples("console") {
        let (command, output) =
            example.strip_prefix("$ redfence ").unwrap().split_once('\n').unwrap();
        assert_eq!(run(ROOT, &command.split(' ').collect::<Vec<_>>()).stdout, output);
    }
}

#[test]
fn the_committed_schemas_are_current() {
    for kind in ["rules", "config"] {
        let path = format!("docs/schema/{kind}.json");
        let committed = fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
        assert!(
            run(ROOT, &["schema", kind]).stdout == committed,
            "run: cargo run -- schema {kind} > {path}"
        );
    }
}
