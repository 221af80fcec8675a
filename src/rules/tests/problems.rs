//! What a mistaken file is told.

use super::*;

fn errors(texts: &[&str]) -> Problems {
    compile(texts, false).err().unwrap_or_else(|| panic!("accepted: {texts:?}"))
}

#[test]
fn every_problem_is_shown_at_once_with_its_line_and_the_nearest_word() {
    let problems = errors(&["\u{feff}extends: strikt\r
rules:\r
  - name: größe\r
    match: { commands: [FLUSHAL, CONFIG SETT, '@writ'], user: [ops] }\r
    action: alow\r
    limits: { value_size: { deny: 10 kilos }, ttl: 5 }\r
"]);
    let text = problems.to_string();
    assert_eq!(problems.len(), 8, "{text}");
    for word in ["strict", "FLUSHALL", "CONFIG SET", "@write", "users", "allow"] {
        assert!(text.contains(&format!("did you mean `{word}`?")), "{word}: {text}");
    }
    assert!(
        text.contains(" --> 0.yaml:5:13\n  |\n5 |     action: alow\n  |             ^^^^\n"),
        "{text}"
    );
}

#[test]
fn a_mistake_never_widens_a_rule() {
    for (rule, message) in [
        ("match: { users: }, action: allow", "`users` has no value"),
        ("match: , action: deny", "`match` has no value"),
        ("match: { keys: [] }, action: deny", "an empty list"),
        ("match: { keys: 1.10 }, action: deny", "in quotes"),
        ("match: { commands: [@admin] }, action: deny", "put quotes round"),
        ("match: { keys: [“a*”] }, action: deny", "straight quotes"),
        ("match: { users: [a,\u{a0}b] }, action: deny", "no-break"),
        ("match: { commands: GET SET }, action: deny", "GET has no subcommands"),
        ("match: { commands: 'FT.*' }, action: deny", "unknown command"),
        ("match: { key_regex: 'a(' }, action: deny", "unclosed group"),
        ("match: { addresses: 10.0.0/8 }, action: deny", "not an address"),
        ("match: { commands: FLUSHDB }, action: rewrite", "needs `scope`"),
        ("match: { commands: FLUSHDB }, action: allow, scope: 'a*'", "`scope` needs"),
        ("match: { commands: GET }, action: rewrite", "can be rewritten"),
        ("action: allow, until: 2030-01-01", "with its offset"),
        ("action: allow, action: deny", "action"),
        ("limits: { value_size: 10kb }", "expected keys here, out of: deny, warn"),
        ("limits: { touched_elements: { deny: 5,000 } }", "unknown key `000`"),
        ("rate: { limit: 100 }", "not a rate"),
        ("rate: { limit: 0/s }", "nothing would ever pass"),
        ("message: hello", "needs an `action`"),
    ] {
        let problems = errors(&[&format!("rules: [{{ name: a, {rule} }}]")]);
        assert!(
            problems.len() == 1 && problems.to_string().contains(message),
            "{rule}: {problems}"
        );
    }
}

#[test]
fn files_must_hold_something_and_agree() {
    let rule = "rules: [{ name: a, action: warn }]";
    for (texts, message) in [
        (&["# nothing yet\n"][..], "is empty"),
        (&["---\n"], "is empty"),
        (&["extends:\u{a0}none\nmode: observe"], "line 1 has a no-break space"),
        (&["rules:\n- name: a\n  action: deny\n  match:\n    keys: a*, b*"], "in brackets"),
        (&["rules:\n"], "is empty"),
        (&["extends: none", "extends: none"], "0.yaml already sets `extends`"),
        (&[rule, rule], "taken by the rule at 0.yaml:1"),
        (&["extends: none\n---\nextends: strict"], "document"),
    ] {
        let problems = errors(texts);
        assert!(problems.to_string().contains(message), "{texts:?}: {problems}");
    }
    assert!(compile(&["extends: strict\nrules:\n#  - name: a\n"], false).is_ok());
}

#[test]
fn settings_read_however_they_are_spelt() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Choice {
        Left,
        Right,
    }
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Settings {
        name: String,
        choices: Vec<Choice>,
        count: u8,
        switch: bool,
    }
    let text = "name: é LEFT\nchoices: [LEFT, 'Right']\ncount: '3'\nswitch: yes".into();
    let choices = vec![Choice::Left, Choice::Right];
    assert_eq!(
        yaml::parse::<Settings>(&Source { name: "a".into(), text }).unwrap(),
        Settings { name: "é LEFT".into(), choices, count: 3, switch: true }
    );
}

#[test]
fn no_password_is_quoted_from_below_its_key_or_under_another_name() {
    for file in [
        "client_passwords:\n  - shop: hunter2: x\n",
        "client_passwords:\n- user: a\n# b\n\n- shop: hunter2: x\n",
        "upstream_password:  # rotated\n  @hunter2\n",
        "client_passwords: [\n  *hunter2\n]\n",
        "pwd: hunter2\n",
    ] {
        let text = errors(&[file]).to_string();
        assert!(text.contains("*******") && !text.contains("hunter2"), "{text}");
    }
    let text = errors(&["token:\n  a: b\nrules:\n  - name: plain: x\n"]).to_string();
    assert!(text.contains("plain"), "{text}");
}

#[test]
fn no_password_is_quoted() {
    let text = errors(&["upstrem: redis://u:hunter2@host\npassword: hunter2\n"]).to_string();
    assert!(text.contains("@host") && !text.contains("hunter2"), "{text}");
}

#[test]
fn a_rule_that_cannot_apply_gets_a_warning() {
    let warnings = |first: &str, second: &str| {
        rules(&format!("rules:\n- {{ name: a, {first} }}\n- {{ name: b, {second} }}"))
            .warnings()
            .to_string()
    };
    let deny_carts = "match: { keys: 'cart:*' }, action: deny";
    let allow_cart = "match: { keys: 'cart:1', commands: GET }, action: allow";
    for (first, second, message) in [
        (deny_carts, allow_cart, "'b' never decides `action`: rule 'a' at 0.yaml:2"),
        (
            "limits: { value_size: { deny: 9 } }",
            "limits: { value_size: { deny: 5 } }",
            "`value_size.deny`",
        ),
        (
            deny_carts,
            "match: { commands: KEYS, keys: a }, action: deny",
            "none of its commands has keys",
        ),
        (
            deny_carts,
            "match: { commands: CONFIG SET, args: dir }, action: deny",
            "takes 1 argument",
        ),
        (deny_carts, "match: { users: ops }, action: allow", "allows nothing more"),
        (deny_carts, "limits: { value_size: { warn: 9, deny: 5 } }", "never warns"),
    ] {
        let found = warnings(first, second);
        assert!(found.contains(message), "{second}: {found}");
    }
    for (first, second) in [
        (allow_cart, deny_carts),
        (&format!("{deny_carts}, mode: observe"), "match: { keys: 'cart:1' }, action: deny"),
        (&format!("{deny_carts}, until: 2040-01-01T00:00Z"), allow_cart),
        ("action: warn", deny_carts),
        ("match: { keys: 'a*' }, action: allow", "match: { keys: 'ab*' }, action: deny"),
    ] {
        assert_eq!(warnings(first, second), "", "{first}");
    }
}
