//! Which rule decides.

use super::*;

const OPS: Caller = Caller { user: b"ops", ..CALLER };

#[test]
fn a_rewrite_never_repairs_a_request() {
    expect(
        &compile(&[], false).unwrap(),
        &CALLER,
        &[
            ("KEYS *", "scan rewrite:keys-as-scan"),
            ("KEYS a b", "pass"),
            ("DEL a", "unlink"),
            ("DEL", "pass"),
            (
                "SCAN 0 MATCH COUNT COUNT 5000 count 7 COUNT 1001",
                "(SCAN 0 MATCH COUNT COUNT 1000 count 7 COUNT 1000) rewrite:small-scan-steps",
            ),
            (
                "HSCAN COUNT 9999 NOVALUES \"COUNT\\x00\" 9999",
                "(HSCAN COUNT 9999 NOVALUES COUNT\\x00 1000) rewrite:small-scan-steps",
            ),
            ("SCAN 0 COUNT +5000", "pass"),
            ("SCAN 0 COUNT 99999999999999999999", "pass"),
        ],
    );
    expect(
        &rules("extends: flushable"),
        &CALLER,
        &[
            ("flushdb sync", "(flushdb ASYNC) allow:caches-may-flush rewrite:lazy-free"),
            ("FLUSHDB ASYNC", "pass allow:caches-may-flush"),
            ("FLUSHDB NOW", "pass allow:caches-may-flush"),
            ("FLUSHDB SYNC SYNC", "pass allow:caches-may-flush"),
        ],
    );
}

#[test]
fn a_refusal_says_why_and_what_to_do_and_triggers_no_client() {
    let rules = rules(
        r#"rules:
        - { name: a, match: { commands: READONLY }, action: deny, message: "use a\r\nsocket" }
        - { name: b, match: { commands: ft.dropindex }, action: deny, message: No! }
        - { name: c, match: { commands: "@unknown" }, action: deny, message: Never }"#,
    );
    for (line, text) in [
        ("READONLY", "readonly refused by rule 'a': use a Socket."),
        ("Ft.DropIndex secret", "FT.DROPINDEX refused by rule 'b': No!"),
        ("secret", "command refused by rule 'c': Never."),
        (
            "SETRANGE secret 16777216 x",
            "SETRANGE refused by rule 'big-values': a value of 16777217 bytes is over the limit of 16mb. Store less under one key, or compress it.",
        ),
    ] {
        let verdict = judge(&rules, request(line).as_request(), &CALLER, now()).0.verdict;
        let Verdict::Refuse(refusal) = verdict else { panic!("{line} passed") };
        assert_eq!(
            String::from_utf8(refusal.reply()).unwrap(),
            format!("-NOPERM redfence: {text}\r\n")
        );
    }
}

#[test]
fn only_an_allow_that_names_a_command_lifts_the_pack() {
    let rules = rules(
        r#"rules:
        - { name: vague, match: { users: [ops] }, action: allow }
        - { name: writes, match: { commands: ["@write", "@read"], dbs: 1 }, action: allow }
        - { name: admin, match: { commands: ["@admin"], dbs: 2 }, action: allow }
        - { name: named, match: { commands: [KEYS, SETBIT, DEL], dbs: 3 }, action: allow }
        - { name: rest, action: deny }"#,
    );
    for caller in [OPS, Caller { db: 1, ..CALLER }] {
        expect(
            &rules,
            &caller,
            &[
                ("FLUSHALL", "refuse deny:no-flush"),
                ("KEYS *", "scan rewrite:keys-as-scan"),
                ("SCAN 0 COUNT 2000", "(SCAN 0 COUNT 1000) rewrite:small-scan-steps"),
            ],
        );
    }
    expect(
        &rules,
        &OPS,
        &[("GET k", "pass allow:vague"), ("CONFIG SET a b", "refuse deny:no-reconfiguring")],
    );
    expect(
        &rules,
        &Caller { db: 2, ..OPS },
        &[
            ("FLUSHALL", "(FLUSHALL ASYNC) allow:admin rewrite:lazy-free"),
            ("KEYS *", "scan rewrite:keys-as-scan"),
        ],
    );
    expect(
        &rules,
        &Caller { db: 3, ..CALLER },
        &[
            ("KEYS *", "pass allow:named"),
            ("DEL k", "unlink allow:named"),
            ("SETBIT k 4000000000 1", "refuse deny:big-values"),
            ("GET k", "refuse deny:rest"),
        ],
    );
}

#[test]
fn admin_names_all_that_a_pack_denies_and_no_hijack_passes() {
    let default = compile(&[], false).unwrap();
    let lifted = rules(r#"rules: [{ name: a, match: { commands: "@admin" }, action: allow }]"#);
    for command in default.table().listed() {
        let line = command.title();
        assert!(!outcome(&lifted, &line, &CALLER).starts_with("refuse"), "{line}");
        if command.kind(request(&line).as_request()) == crate::command::Kind::Hijack {
            assert!(outcome(&default, &line, &CALLER).starts_with("refuse"), "{line}");
        }
    }
}

#[test]
fn session_commands_answer_only_to_rules_that_name_them() {
    let rules = rules(
        "rules:
        - { name: select, match: { commands: SELECT, args: 9 }, action: deny }
        - { name: all, action: deny, limits: { value_size: { deny: 0 } }, rate: { limit: 1/h } }",
    );
    for line in
        ["MULTI", "EXEC", "WATCH k", "AUTH secret", "HELLO 3", "SELECT 1", "CLIENT SETINFO a b"]
    {
        assert_eq!(outcome(&rules, line, &CALLER), "pass", "{line}");
    }
    expect(&rules, &CALLER, &[("SELECT 9", "refuse deny:select"), ("NEW", "refuse deny:all")]);
}

#[test]
fn deny_takes_any_key_and_allow_all() {
    let rules = rules(
        r#"rules:
        - { name: open, match: { keys: "a:open:*" }, action: allow }
        - { name: shut, match: { keys: "a:*" }, action: deny }
        - { name: keyless, match: { keys: "*", dbs: 1 }, action: deny }"#,
    );
    expect(
        &rules,
        &CALLER,
        &[
            ("MGET a:open:1 a:open:2", "pass allow:open"),
            ("MGET a:open:1 a:2", "refuse deny:shut"),
            ("MSET b a:1", "pass"),
            ("SORT b STORE a:1", "refuse deny:shut"),
            ("EVAL x 1 a:1", "refuse deny:shut"),
        ],
    );
    expect(
        &rules,
        &Caller { db: 1, ..CALLER },
        &[("DBSIZE", "pass"), ("GET ''", "refuse deny:keyless")],
    );
    let (_, hits) = judge(&rules, request("MGET b c a:1").as_request(), &CALLER, now());
    assert_eq!(hits[0].key, Some(3));
}

#[test]
fn each_bound_is_decided_on_its_own_and_key_by_key() {
    let rules = rules(
        r#"rules:
        - { name: free, match: { keys: "f*" }, limits: { value_size: { deny: none } } }
        - { name: quiet, match: { keys: "q*" }, limits: { value_size: { warn: none } } }
        - { name: small, match: { keys: ["f*", "q*", "s*"] }, limits: { value_size: { warn: 2, deny: 4 } } }"#,
    );
    expect(
        &rules,
        &CALLER,
        &[
            ("SET s 12", "pass"),
            ("MSET s1 123 s2 1234", "pass warn:small"),
            ("SET s 12345", "refuse deny:small"),
            ("SETRANGE f 99999999 x", "pass warn:small"),
            ("SET q 1234", "pass"),
            ("SET q 12345", "refuse deny:small"),
            ("MSET s 1 other 12345", "pass"),
            ("MSET other 1 s 12345", "refuse deny:small"),
            ("SMOVE other s 12345", "refuse deny:small"),
        ],
    );
}

#[test]
fn warning_and_observing_shadow_nothing() {
    let rules = rules(
        "mode: observe\nrules:
        - { name: note, match: { commands: [FLUSHALL] }, action: warn, mode: enforce }
        - { name: open, match: { commands: [FLUSHALL] }, action: allow }
        - { name: shut, match: { commands: [GET, KEYS] }, action: deny }
        - { name: free, limits: { value_size: { deny: none } } }",
    );
    expect(
        &rules,
        &CALLER,
        &[
            ("FLUSHALL", "refuse warn:note deny:no-flush allow:open?"),
            ("GET k", "pass deny:shut?"),
            ("KEYS *", "scan rewrite:keys-as-scan deny:shut?"),
            ("SETBIT k 4000000000 1", "refuse deny:big-values"),
        ],
    );
}

#[test]
fn observing_everything_records_what_enforcing_would_do() {
    let text = "rules: [{ name: ok, match: { commands: FLUSHDB }, action: allow }]";
    expect(
        &compile(&[text], true).unwrap(),
        &CALLER,
        &[
            ("FLUSHDB ASYNC", "pass allow:ok?"),
            ("FLUSHALL", "pass deny:no-flush?"),
            ("KEYS *", "pass rewrite:keys-as-scan?"),
            ("DEL k", "pass rewrite:lazy-free?"),
            ("SETBIT k 4000000000 1", "pass deny:big-values?"),
        ],
    );
}

#[test]
fn a_scoped_flush_never_falls_back_to_a_whole_one() {
    let rules = rules(
        "extends: none\nrules: [{ name: a, match: { commands: FLUSHDB }, action: rewrite, scope: 'c:*' }]",
    );
    expect(
        &rules,
        &CALLER,
        &[("FLUSHDB SYNC", "flush(c:*) rewrite:a"), ("FLUSHDB X", "refuse deny:a")],
    );
    expect(&rules, &Caller { in_transaction: true, ..CALLER }, &[("FLUSHDB", "refuse deny:a")]);
}

#[test]
fn lazy_free_is_a_concern_of_its_own() {
    let rules = rules(
        "extends: none\nrules:
        - { name: now, match: { keys: 'n*' }, lazy_free: false }
        - { name: later, match: { commands: DEL }, action: rewrite }
        - { name: keep, match: { commands: DEL, keys: keep }, action: deny }",
    );
    expect(
        &rules,
        &CALLER,
        &[
            ("DEL n1 n2", "pass"),
            ("DEL n1 other", "unlink"),
            ("UNLINK other", "pass"),
            ("DEL keep", "refuse deny:keep"),
            ("UNLINK keep", "refuse deny:keep"),
        ],
    );
}

#[test]
fn every_condition_must_hold() {
    let rules = rules(
        r#"rules:
        - name: a
          match: { users: "op?", addresses: [10.0.0.0/8, "::1"], client_names: "job-*", dbs: [3] }
          until: 2030-01-01T01:00:01+01:00
          action: deny"#,
    );
    let inside =
        Caller { address: "::ffff:10.1.2.3".parse().unwrap(), name: b"job-7", db: 3, ..OPS };
    expect(&rules, &inside, &[("GET k", "refuse deny:a")]);
    for outside in [
        Caller { user: b"OPS", ..inside },
        Caller { address: CALLER.address, ..inside },
        Caller { name: b"", ..inside },
        Caller { db: 4, ..inside },
    ] {
        expect(&rules, &outside, &[("GET k", "pass")]);
    }
    let later = Now { wall: "2030-01-01T00:00:01Z".parse().unwrap(), ..now() };
    assert!(judge(&rules, request("GET k").as_request(), &inside, later).1.is_empty());
    assert_eq!((rules.ended(now()).len(), rules.ended(later).len()), (0, 1));
}

#[test]
fn names_cover_their_families_and_arguments_their_spellings() {
    let rules = rules(
        r#"rules:
        - { name: a, match: { commands: [zrange, SORT_RO, SUBSTR, "json.debug memory"] }, action: deny }
        - { name: b, match: { commands: SET, args: ["*", "*", "...", KEEPTTL, "..."] }, action: deny }
        - { name: c, match: { commands: DEBUG SLEEP, args: 0 }, action: allow }
        - { name: d, match: { commands: CONFIG, args: [set, "*-policy", "*"] }, action: allow }"#,
    );
    expect(
        &rules,
        &CALLER,
        &[
            ("ZREVRANGEBYSCORE k 1 0", "refuse deny:a"),
            ("GETRANGE k 0 1", "refuse deny:a"),
            ("SORT k", "pass"),
            ("JSON.DEBUG MEMORY k", "refuse deny:a"),
            ("JSON.DEBUG HELP", "pass"),
            ("SET k KEEPTTL", "pass"),
            ("SET k v NX \"keepTTL\\x00x\" GET", "refuse deny:b"),
            ("debug sleep 0", "pass allow:c"),
            ("DEBUG SLEEP 0 1", "refuse deny:no-debugging"),
            ("CONFIG SET maxmemory-policy x", "pass allow:d"),
            ("CONFIG SET \"dir\\x00-policy\" x", "refuse deny:no-reconfiguring"),
        ],
    );
}

#[test]
fn allowing_a_container_lifts_no_ban_on_one_of_its_subcommands() {
    let rules = rules(
        "rules:
        - { name: usual, match: { commands: [CLIENT, SCRIPT, FUNCTION, CONFIG] }, action: allow }
        - { name: kill, match: { commands: [CLIENT KILL] }, action: allow }
        - { name: rest, action: deny }",
    );
    assert!(rules.warnings().is_empty(), "{}", rules.warnings());
    expect(
        &rules,
        &CALLER,
        &[
            ("CLIENT LIST", "pass allow:usual"),
            ("CLIENT KILL ID 7", "pass allow:kill"),
            ("CLIENT PAUSE 1000", "refuse deny:no-stopping-others"),
            ("SCRIPT DEBUG SYNC", "refuse deny:no-debugging"),
            ("FUNCTION FLUSH", "refuse deny:no-wiping-scripts"),
            ("CONFIG SET maxmemory 1", "pass allow:usual"),
        ],
    );
}

#[test]
fn an_exception_to_a_denial_keeps_the_rewrites_behind_it() {
    let remedy = |rules: &Rules, line| {
        let request = request(line);
        let (request, table) = (request.as_request(), rules.table());
        let (_, hits) = judge(rules, request, &CALLER, now());
        rules.remedy(&hits[0], table.lookup(request), request)
    };
    let closed = rules(
        "rules:
        - { name: closed, action: deny }
        - { name: own, match: { commands: [FLUSHDB] }, action: rewrite, scope: 'a:*' }",
    );
    for (line, expected) in [
        ("KEYS *", Some(Remedy::Rewrite)),
        ("HSCAN h 0", Some(Remedy::Rewrite)),
        ("FLUSHDB", None),
        ("DEBUG SLEEP 0", None),
        ("FLUSHALL", Some(Remedy::Allow)),
        ("DEL k", Some(Remedy::Allow)),
    ] {
        assert_eq!(remedy(&closed, line), expected, "{line}");
    }
    let bare = rules("extends: none\nrules: [{ name: closed, action: deny }]");
    assert_eq!(remedy(&bare, "KEYS *"), Some(Remedy::Allow));
}
