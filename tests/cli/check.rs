use std::fs;
use std::os::unix::fs::symlink;

use crate::{ROOT, folder_of, run};

#[test]
fn the_packs_and_the_example_pass_their_own_tests() {
    let packs = fs::read_dir(format!("{ROOT}/rules/packs")).unwrap();
    let packs = packs.map(|entry| entry.unwrap().path().display().to_string());
    for path in packs.chain(["rules/example.yaml".into()]) {
        let run = run(ROOT, &["check", &path]);
        assert_eq!(run.status, 0, "{}", run.stderr);
        assert!(!run.stdout.contains(" 0 tests"), "{}", run.stdout);
        // The example's `until` is bound to pass one day.
        assert!(!run.stderr.contains("never"), "{}", run.stderr);
    }
}

#[test]
fn a_failed_test_says_what_happened_instead() {
    let tests = "tests:
  - { command: FLUSHALL, expect: allow }
  - { command: KEYS *, expect: allow }
  - { command: [SET, k, two words], expect: deny }
  - { command: SHUTDOWN, expect: deny, rule: no-flush }
  - { command: FLUSHAL, expect: allow }
";
    let dir = folder_of(&[("bad.yaml", tests), ("good.yaml", "extends: strict")]);
    let run = run(&dir, &["check", "bad.yaml", "good.yaml"]);
    assert_eq!(run.status, 1);
    assert_eq!(run.stdout, "bad.yaml: failed\ngood.yaml: ok, 0 tests passed, 0 warnings\n");
    for message in [
        "expected allow, got deny by rule 'no-flush'\n --> bad.yaml:2:",
        "expected allow, got rewrite by rule 'keys-as-scan'\n --> bad.yaml:3:",
        "expected deny, got allow\n --> bad.yaml:4:",
        "expected deny by rule 'no-flush', got deny by rule 'no-shutdown'",
        "did you mean `FLUSHALL`?",
    ] {
        assert!(run.stderr.contains(message), "{message}: {}", run.stderr);
    }
}

#[test]
fn warnings_fail_only_on_request() {
    let dir =
        folder_of(&[("a.yaml", "rules: [{ name: a, action: deny, until: 2001-01-01T00:00Z }]")]);
    let lenient = run(&dir, &["check", "a.yaml"]);
    assert_eq!((lenient.status, &*lenient.stdout), (0, "a.yaml: ok, 0 tests passed, 1 warning\n"));
    assert!(lenient.stderr.contains("rule 'a' ended at 2001"), "{}", lenient.stderr);
    assert_eq!(run(&dir, &["check", "--deny-warnings", "a.yaml"]).status, 1);
}

#[test]
fn a_config_map_loads_in_name_order() {
    let rule = |name, action| {
        format!("rules: [{{ name: {name}, match: {{ keys: {name}* }}, action: {action} }}]\n")
    };
    let tests = "tests: [{ command: GET ab, expect: allow }, { command: GET ac, expect: deny }]";
    let dir = folder_of(&[
        ("..data/20.YML", &(rule("a", "deny") + tests)),
        ("..data/10.yaml", &rule("ab", "allow")),
        (".#10.yaml", "an editor's lock"),
        ("10.yaml~", "an editor's backup"),
        ("README.md", "not rules"),
    ]);
    for name in ["20.YML", "10.yaml"] {
        symlink(format!("..data/{name}"), dir.path().join(name)).unwrap();
    }
    assert_eq!(run(&dir, &["check", "."]).stdout, ".: ok, 2 tests passed, 0 warnings\n");
}

#[test]
fn nothing_to_read_is_an_error() {
    let dir = folder_of(&[
        ("empty.yaml", "\n"),
        ("folder/notes.txt", "x"),
        ("torn/a.yaml", "extends: none"),
    ]);
    fs::write(dir.path().join("utf16.yaml"), b"\xff\xfee\0").unwrap();
    symlink("gone", dir.path().join("torn/b.yaml")).unwrap();
    for (path, message) in [
        ("missing.yaml", "cannot read missing.yaml"),
        ("empty.yaml", "empty.yaml is empty"),
        ("folder", "folder holds no .yaml or .yml file"),
        ("torn", "cannot read torn/b.yaml"),
        ("utf16.yaml", "not UTF-8"),
        ("/dev/zero", "is over 8 MiB"),
    ] {
        let run = run(&dir, &["check", path]);
        assert!(run.status == 1 && run.stderr.contains(message), "{path}: {}", run.stderr);
    }
}
