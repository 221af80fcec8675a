//! Clients keep their own SHAs, whatever form of a script Redis has been given.

use crate::support::{Client, Pair, Proxy, Redis, Reply};
use crate::{NO_RULES, refusing};

const GUARDED: &str = "return redis.call(ARGV[1], KEYS[1])";
const KNOWN: &str = "return redis.call('incr', KEYS[1])";

fn sha_of(redis: &Redis, code: &str) -> String {
    redis.call(["EVAL", "return redis.sha1hex(ARGV[1])", "0", code]).text()
}

fn load(client: &mut Client, code: &str) -> String {
    client.call(["SCRIPT", "LOAD", code]).text()
}

fn incr(client: &mut Client, sha: &str) -> Reply {
    client.call(["EVALSHA", sha, "1", "n", "incr"])
}

#[test]
fn every_script_command_answers_as_it_would_directly() {
    let rules = "rules: [{ name: flush, match: { commands: [SCRIPT FLUSH] }, action: allow }]";
    let pair = Pair::with(&[], |proxy| proxy.rules(rules));
    for code in [GUARDED, KNOWN] {
        let sha = sha_of(&pair.reference, code);
        let upper = sha.to_uppercase();
        let (load, flush) = (vec!["SCRIPT", "LOAD", code], vec!["SCRIPT", "FLUSH"]);
        let exists = vec!["SCRIPT", "EXISTS", &sha, "short", &upper];
        let eval = vec!["EVAL", code, "1", "n", "incr"];
        let [run, run_upper] = [&sha, &upper].map(|sha| vec!["EVALSHA", sha, "1", "n", "incr"]);
        let (multi, exec) = (vec!["MULTI"], vec!["EXEC"]);
        let bad_flush = vec!["SCRIPT", "FLUSH", "NONSENSE"];
        for requests in [
            vec![
                &exists, &run, &load, &exists, &run, &run_upper, &bad_flush, &run, &flush, &exists,
                &run,
            ],
            vec![&eval, &exists, &run, &run, &flush, &run],
            vec![&multi, &run, &load, &run, &run_upper, &exec, &run, &exists, &flush],
            vec![&load, &multi, &exists, &run, &flush, &run, &exec, &run],
        ] {
            pair.client().pipeline(&requests);
            pair.client().each(&requests);
        }
    }
    if pair.upstream.at_least(7, 0) {
        let mut client = pair.client();
        let sha = sha_of(&pair.reference, GUARDED);
        let read = format!("evalsha_ro {sha} 1 n get");
        client.ok("MULTI");
        client.call(["SCRIPT", "LOAD", GUARDED]);
        assert!(!client.each(&[&read, "EXEC", &read])[2].is_error());
    }
}

#[test]
fn a_script_loaded_on_one_connection_runs_on_all_and_is_sent_once_for_each_link() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    let sha = load(&mut proxy.client(), GUARDED);
    for n in 1..=20 {
        assert_eq!(incr(&mut proxy.client(), &sha).int(), n);
    }
    assert_eq!((redis.calls("evalsha"), redis.calls("eval")), (20, 0));
    assert!(redis.calls("script") + redis.calls("script|load") <= 3);
}

#[test]
fn callers_with_different_rights_share_a_sha() {
    let rules = "extends: none
rules:
  - { name: a, match: { commands: [INCR], client_names: [a] }, action: deny }
  - { name: b, match: { commands: [DECR], client_names: [b] }, action: deny }";
    for first in ["a", "b", "free"] {
        let redis = Redis::start();
        let proxy = refusing(&redis).rules(rules).start();
        let named = |name| {
            let mut client = proxy.client();
            client.ok(["CLIENT", "SETNAME", name]);
            client
        };
        named(first).call(["EVAL", GUARDED, "1", "n", "get"]);
        let sha = sha_of(&redis, GUARDED);
        incr(&mut named("a"), &sha).assert_refused();
        assert_eq!(incr(&mut named("b"), &sha).int(), 1);
        assert_eq!(incr(&mut named("free"), &sha).int(), 2);
    }
}

#[test]
fn a_script_that_redis_has_lost_gets_noscript_and_can_be_loaded_again() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis).args(&["--workers", "2"]).start();
    let (mut one, mut other) = (proxy.client(), proxy.client());
    let sha = load(&mut one, GUARDED);
    assert_eq!(incr(&mut other, &sha).int(), 1);
    redis.ok("SCRIPT FLUSH");
    assert_eq!(other.call(["SCRIPT", "EXISTS", &sha]), "*1\r\n:0\r\n");
    incr(&mut other, &sha).assert_error("NOSCRIPT");
    one.pipeline(&[&["MULTI"][..], &["SCRIPT", "LOAD", GUARDED], &["EXEC"]]);
    assert_eq!(incr(&mut other, &sha).int(), 2);
}

#[test]
fn a_script_loaded_behind_the_proxys_back_needs_a_rule() {
    let redis = Redis::start();
    let sha = load(&mut redis.client(), KNOWN);
    let rules = "rules: [{ name: old, match: { client_names: [old] }, unchecked_scripts: allow }]";
    let proxy = Proxy::before(&redis).rules(rules).start();
    let mut client = proxy.client();
    incr(&mut client, &sha).assert_error("NOSCRIPT");
    assert_eq!(client.call(["SCRIPT", "EXISTS", &sha]), "*1\r\n:0\r\n");
    let replies = client.pipeline(&["MULTI", &format!("EVALSHA {sha} 1 n"), "PING", "EXEC"]);
    replies[3].items()[0].assert_error("NOSCRIPT");

    client.ok("CLIENT SETNAME old");
    assert_eq!(client.call(["SCRIPT", "EXISTS", &sha]), "*1\r\n:1\r\n");
    assert_eq!(incr(&mut client, &sha).int(), 1);
    for open in [Proxy::before(&redis).rules(NO_RULES), Proxy::before(&redis).args(&["--observe"])]
    {
        assert!(!incr(&mut open.start().client(), &sha).is_error());
    }
}

#[test]
fn a_restart_with_stricter_rules_judges_old_scripts_anew() {
    let redis = Redis::start();
    let flush = "return redis.call('flushall')";
    let lax = Proxy::before(&redis).rules(NO_RULES).start();
    let shas = [flush, GUARDED].map(|code| load(&mut lax.client(), code));
    drop(lax);

    let proxy = refusing(&redis).start();
    let mut client = proxy.client();
    for (code, sha) in [flush, GUARDED].iter().zip(&shas) {
        incr(&mut client, sha).assert_error("NOSCRIPT");
        assert_eq!(&load(&mut proxy.client(), code), sha);
    }
    incr(&mut client, &shas[0]).assert_refused();
    assert_eq!(incr(&mut client, &shas[1]).int(), 1);
}

/// The three ways in which libraries recover from NOSCRIPT, with a pool that spans both replicas.
#[test]
fn pooled_clients_run_each_call_once_across_two_replicas() {
    type Recovery = fn(&mut Client, &str, &str) -> Reply;
    let recoveries: [Recovery; 3] = [
        |client, code, sha| match incr(client, sha) {
            reply if reply.starts_with("-NOSCRIPT") => {
                client.call(["EVAL", code, "1", "n", "incr"])
            }
            reply => reply,
        },
        |client, code, sha| match incr(client, sha) {
            reply if reply.starts_with("-NOSCRIPT") => {
                load(client, code);
                incr(client, sha)
            }
            reply => reply,
        },
        |client, code, sha| {
            if client.call(["SCRIPT", "EXISTS", sha]).items()[0].int() == 0 {
                load(client, code);
            }
            let run = format!("EVALSHA {sha} 1 n incr");
            client.pipeline(&["MULTI", &run, "EXEC"])[2].items().remove(0)
        },
    ];
    let redis = Redis::start();
    let replicas = [Proxy::start(&redis), Proxy::start(&redis)];
    let mut pool: Vec<_> = replicas.iter().cycle().take(4).map(Proxy::client).collect();
    let mut runs = 0;
    for (number, recover) in recoveries.iter().enumerate() {
        for code in [GUARDED, KNOWN].map(|code| format!("{code} -- {number}")) {
            let sha = load(&mut pool[0], &code);
            for client in &mut pool {
                runs += 1;
                assert_eq!(recover(client, &code, &sha).int(), runs);
            }
        }
    }
}

#[test]
fn a_user_who_may_only_run_scripts_runs_what_another_loaded() {
    let redis = Redis::start();
    redis.ok("ACL SETUSER app on >pw ~* +evalsha +incr");
    let proxy = Proxy::start(&redis);
    let sha = load(&mut proxy.client(), GUARDED);
    let mut app = proxy.client();
    app.ok("AUTH app pw");
    assert_eq!([incr(&mut app, &sha).int(), incr(&mut app, &sha).int()], [1, 2]);
}

#[test]
fn a_guarded_script_gets_loading_like_any_command_while_redis_is_down() {
    let mut redis = Redis::start();
    let proxy = crate::losing(&redis).start();
    let mut client = proxy.client();
    let sha = load(&mut client, GUARDED);
    redis.stop();
    proxy.wait_for_log("Redis is down");
    let run = format!("EVALSHA {sha} 1 n incr");
    client.pipeline(&[&run, &run]).iter().for_each(|reply| reply.assert_error("LOADING"));
    redis.restart();
    proxy.wait_until_ready();
    assert_eq!(incr(&mut proxy.client(), &sha).int(), 1);
}

#[test]
fn client_caching_still_covers_the_script_behind_it() {
    let pair = Pair::start();
    let sha = sha_of(&pair.reference, GUARDED);
    let mut client = pair.client();
    client.hello("HELLO 3");
    client.call(["EVAL", GUARDED, "1", "other", "get"]);
    client.ok("CLIENT TRACKING ON OPTIN");
    client.pipeline(&["CLIENT CACHING YES", &format!("EVALSHA {sha} 1 n get")]);
    assert_eq!(
        pair.upstream.info("tracking_total_keys"),
        pair.reference.info("tracking_total_keys")
    );
    assert_eq!(pair.upstream.info("tracking_total_keys"), "1");
}
