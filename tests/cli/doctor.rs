//! `redfence doctor`, on servers that are set up well and badly.

use crate::support::{Cluster, Port, Redis, Sentinel, eventually};
use crate::{ROOT, Run, folder_of, run};

const SOUND: &str = "--maxmemory 100mb --maxclients 2000 --slowlog-log-slower-than 10000000 \
    --lazyfree-lazy-eviction yes --lazyfree-lazy-expire yes \
    --lazyfree-lazy-server-del yes --lazyfree-lazy-user-del yes";

fn sound() -> Redis {
    Redis::with_args(&SOUND.split_whitespace().collect::<Vec<_>>())
}

fn doctor(url: &str) -> Run {
    run(ROOT, &["doctor", "--upstream", url])
}

fn strict_doctor(url: &str) -> Run {
    run(ROOT, &["doctor", "--deny-warnings", "--upstream", url])
}

/// The fix for the finding that contains `text`.
#[track_caller]
fn fix_for<'a>(run: &'a Run, text: &str) -> &'a str {
    let fix = run.stdout.lines().skip_while(|line| !line.contains(text)).nth(1);
    let fix = fix.and_then(|line| line.trim().strip_prefix("fix: "));
    fix.unwrap_or_else(|| panic!("no fix for {text:?} in:\n{}{}", run.stdout, run.stderr))
}

/// Runs the commands that a fix starts with.
#[track_caller]
fn apply(redis: &Redis, fix: &str) {
    fix.split(',').next().unwrap().split(';').for_each(|command| redis.ok(command));
}

#[test]
fn a_sound_server_passes_and_is_left_as_it_was() {
    let redis = sound();
    let run = strict_doctor(&redis.url());
    assert!(run.status == 0 && run.stdout.matches("  ok ").count() == 8, "{}", run.stdout);
    assert_eq!((redis.info_number("rdb_changes_since_last_save"), redis.calls("keys")), (0, 0));
}

#[test]
fn the_fixes_that_it_gives_work() {
    let redis = sound();
    for setting in ["maxmemory 0", "lazyfree-lazy-expire no", "lazyfree-lazy-eviction no"] {
        redis.ok(format!("CONFIG SET {setting}"));
    }
    redis.ok("ACL SETUSER shop on >shop-password ~shop:* +@all -scan -@fast");
    redis.ok("ACL SETUSER reader on nopass ~* +@read -@dangerous");
    redis.ok("ACL SETUSER retired off +del");
    let run = doctor(&redis.url());
    assert!(run.status == 0 && run.stdout.contains("warnings: 4,"), "{}", run.stdout);
    assert_eq!(strict_doctor(&redis.url()).status, 1);

    for finding in ["maxmemory is not", "a big key that", "KEYS but not SCAN", "DEL but not UNLINK"]
    {
        apply(&redis, fix_for(&run, finding));
    }
    assert_eq!(strict_doctor(&redis.url()).status, 0);
}

#[test]
fn memory_and_connections_that_run_out_are_found() {
    let redis = sound();
    redis.fill("key:", 20_000);
    redis.ok("CONFIG SET maxmemory-policy volatile-lru");
    redis.ok("CONFIG SET maxclients 50");
    let run = doctor(&redis.url());
    assert!(fix_for(&run, "no key has a TTL").contains("allkeys-lfu"));
    assert!(fix_for(&run, "of 50 connections").contains("maxclients 10000"));

    redis.ok(format!("CONFIG SET maxmemory {}", redis.info("used_memory")));
    let run = doctor(&redis.url());
    assert!(run.status == 1 && fix_for(&run, "writes fail").contains("raise maxmemory"));
}

#[test]
fn dangerous_commands_are_named_with_their_client_and_without_their_keys() {
    let redis = sound();
    redis.ok("CONFIG SET slowlog-log-slower-than 0");
    let mut client = redis.client();
    client.pipeline(&["CLIENT SETNAME billing", "KEYS secret:*", "KEYS secret:*", "FLUSHDB"]);
    let run = doctor(&redis.url());
    assert!(fix_for(&run, "2 x KEYS has run").contains("SCAN"));
    assert!(fix_for(&run, "1 x FLUSHDB, the slowest").contains("scope"));
    assert!(run.stdout.contains(&format!("from {} billing", client.local_addr())));
    assert!(!run.stdout.contains("secret"));
}

#[test]
fn a_server_that_cannot_be_used_is_a_problem() {
    let (locked, nothing) = (Redis::with_args(&["--requirepass", "right"]), Port::reserve());
    let renamed = Redis::with_args(&["--rename-command", "RESET", ""]);
    for (url, finding) in [
        (format!("redis://{}", nothing.addr()), "cannot reach it"),
        (locked.url(), "wants a password"),
        (format!("redis://:hunter2@{}", locked.addr()), "WRONGPASS"),
        (renamed.url(), "refuses RESET"),
    ] {
        let run = doctor(&url);
        fix_for(&run, finding);
        assert!(run.status == 1 && !run.stdout.contains("hunter2"), "{}", run.stdout);
    }
}

#[test]
fn what_a_user_may_not_ask_is_said_to_be_unchecked() {
    let redis = sound();
    redis.ok("ACL SETUSER proxy on >word ~* +@all -@dangerous -scan");
    let config = format!("upstream: redis://proxy:word@{}", redis.addr());
    let run = run(&folder_of(&[("config.yaml", &config)]), &["doctor", "--config", "config.yaml"]);
    assert_eq!(fix_for(&run, "refuses SCAN"), "ACL SETUSER proxy +scan");
    assert!(run.status == 0 && run.stdout.contains("not checked: 6"), "{}", run.stdout);
}

#[test]
fn a_replica_is_not_taken_for_a_primary() {
    let primary = sound();
    let replica = primary.replica();
    assert!(doctor(&primary.url()).stdout.contains("a standalone primary, replicas: 1"));
    assert!(fix_for(&doctor(&replica.url()), "this is a replica").contains("primary"));
}

#[test]
fn every_node_of_a_cluster_is_checked() {
    let mut cluster = Cluster::start();
    cluster.add_replica(0);
    cluster.nodes[2].call("KEYS *");
    let url = cluster.nodes[0].url();
    eventually("the replica is listed", || doctor(&url).stdout.contains("a cluster replica"));
    let run = doctor(&url);
    let report = |node: usize| {
        let title = cluster.nodes[node].addr().to_string();
        run.stdout.split("\n\n").find(|report| report.starts_with(&title)).unwrap()
    };
    assert!((0..3).all(|node| report(node).contains("a cluster primary")));
    assert!(report(2).contains("1 x KEYS") && !report(1).contains("KEYS"));
    assert_eq!(run.status, 0);

    cluster.nodes[1].stop();
    assert_eq!(doctor(&url).status, 1);
}

#[test]
fn the_primary_is_found_through_a_sentinel() {
    let primary = sound();
    let sentinel = Sentinel::watch(&primary, "");
    let url = |name| format!("redis+sentinel://{}/{name}", sentinel.addr());

    eventually("the doctor passes", || strict_doctor(&url("main")).status == 0);
    assert!(doctor(&url("main")).stdout.starts_with(&primary.addr().to_string()));
    assert!(fix_for(&doctor(&url("other")), "no sentinel has named").contains("URL"));
    let direct = doctor(&format!("redis://{}", sentinel.addr()));
    assert!(fix_for(&direct, "this is a sentinel").contains("redis+sentinel://"));
    assert!(direct.stdout.contains("problems: 1, warnings: 0"), "{}", direct.stdout);
}
