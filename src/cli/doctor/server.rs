//! What a node is, and how it is set up.

use super::Level::{Problem, Warning};
use super::Topic;
use super::visit::Facts;

const OLDEST_VERSION: [u32; 2] = [6, 2];
const NEARLY_FULL_PERCENT: u64 = 90;
/// Each client that is blocked, subscribed or in a transaction takes a link of its own.
const LEAST_FREE_CONNECTIONS: u64 = 1000;
/// The ways of freeing a big key that the rewrite of DEL does not reach. Scripts call the plain DEL.
const LAZY_SETTINGS: [&str; 4] = [
    "lazyfree-lazy-eviction",
    "lazyfree-lazy-expire",
    "lazyfree-lazy-server-del",
    "lazyfree-lazy-user-del",
];
const KEEP: &str = "and keep it with CONFIG REWRITE or in redis.conf";

pub(super) fn version(facts: &Facts, topic: &mut Topic) {
    let version = facts.hello.text("version");
    let found = format!("{} {version}", facts.hello.text("server"));
    if version.split('.').map(|part| part.parse().unwrap_or(0)).lt(OLDEST_VERSION) {
        topic.add(Problem, format!("{found} is too old"), "use Redis 6.2 or later, or Valkey");
    } else {
        topic.ok(found);
    }
}

pub(super) fn topology(facts: &Facts, topic: &mut Topic) {
    let info = |name| facts.info.as_ref().map(|info| info.text(name));
    let cluster_state = facts.cluster.as_ref().map(|cluster| cluster.text("cluster_state"));
    let (mode, is_replica) = (facts.hello.text("mode"), facts.hello.text("role") == "replica");
    if cluster_state.is_some_and(|state| state != "ok") {
        let fix = "find the slots that nobody serves with redis-cli --cluster check";
        topic.add(Problem, "the cluster is down", fix);
    } else if is_replica && !facts.is_known_replica {
        let fix = "point the upstream URL at the primary, or at its sentinels";
        topic.add(Warning, "this is a replica, so writes will fail", fix);
    } else if is_replica && info("master_link_status") == Some("down") {
        topic.add(Warning, "it has lost its primary", "look in its log for the reason");
    } else {
        let role = if is_replica { "replica" } else { "primary" };
        let replicas = info("connected_slaves").filter(|_| !is_replica);
        let replicas = replicas.map(|count| format!(", replicas: {count}")).unwrap_or_default();
        topic.ok(format!("a {mode} {role}{replicas}"));
    }
}

pub(super) fn memory(facts: &Facts, topic: &mut Topic) {
    let Some(info) = &facts.info else { return topic.unknown("INFO") };
    let (limit, policy) = (info.number("maxmemory"), info.text("maxmemory_policy"));
    let used = info.memory_used();
    let Some(percent) = used.saturating_mul(100).checked_div(limit) else {
        // The rest is for buffers, fragmentation and the fork of a save.
        let megabytes = (info.number("total_system_memory") / 3 * 2) >> 20;
        return topic.add(
            Warning,
            "maxmemory is not set, so Redis grows until the kernel kills it",
            format!("CONFIG SET maxmemory {megabytes}mb, or less if it shares the machine, {KEEP}"),
        );
    };
    let state = format!("{percent}% of {} is used, with {policy}", info.text("maxmemory_human"));
    let databases = info.databases();
    let evicts_nothing = policy.starts_with("volatile")
        && !databases.is_empty()
        && databases.iter().all(|it| it.with_ttl == 0);
    if percent >= NEARLY_FULL_PERCENT && (evicts_nothing || policy == "noeviction") {
        let fix = "raise maxmemory or delete data; if all of it is a cache, \
            CONFIG SET maxmemory-policy allkeys-lfu";
        topic.add(Problem, format!("{state}: writes fail at 100%"), fix);
    } else if evicts_nothing {
        let fix = "give the keys that are a cache a TTL, or choose allkeys-lfu or noeviction";
        topic.add(Warning, format!("{state}, but no key has a TTL, so none can be evicted"), fix);
    } else if policy.starts_with("allkeys") {
        topic.ok(format!("{state}: any key may be evicted, a queue or a lock too"));
    } else {
        topic.ok(state);
    }
}

pub(super) fn lazy_freeing(facts: &Facts, topic: &mut Topic) {
    let Some(settings) = &facts.lazy_settings else { return topic.unknown("CONFIG GET") };
    let off = LAZY_SETTINGS.iter().filter(|name| settings.text(name) == "no");
    let commands: Vec<_> = off.map(|name| format!("CONFIG SET {name} yes")).collect();
    if commands.is_empty() {
        return topic.ok("big keys are freed in the background");
    }
    let text =
        "a big key that expires, is evicted, overwritten or deleted by a script can stall Redis";
    topic.add(Warning, text, format!("{}, {KEEP}", commands.join("; ")));
}

pub(super) fn clients(facts: &Facts, topic: &mut Topic) {
    let Some(info) = &facts.info else { return topic.unknown("INFO") };
    let (connected, limit) = (info.number("connected_clients"), info.number("maxclients"));
    let (state, rejected) =
        (format!("{connected} of {limit} connections in use"), info.number("rejected_connections"));
    let raised = limit.saturating_mul(2).max(10_000);
    let fix = format!("raise Redis's limit on open files, CONFIG SET maxclients {raised}, {KEEP}");
    if rejected > 0 {
        topic.add(Warning, format!("{state}, and Redis has turned away {rejected}"), fix);
    } else if limit.saturating_sub(connected) < LEAST_FREE_CONNECTIONS {
        topic.add(Warning, format!("{state}; each blocked or subscribed client needs one"), fix);
    } else {
        topic.ok(state);
    }
}
