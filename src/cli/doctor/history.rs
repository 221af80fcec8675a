//! The dangerous commands that a node has already run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Level::{Unknown, Warning};
use super::Topic;
use super::visit::{Facts, SlowCommand};

/// Those that applications run. What only replicas, sentinels and operators need is left out.
const DANGEROUS: [&str; 9] = [
    "KEYS",
    "FLUSHALL",
    "FLUSHDB",
    "DEBUG",
    "MONITOR",
    "SAVE",
    "SWAPDB",
    "SCRIPT|FLUSH",
    "CLIENT|PAUSE",
];
/// Redis's own default. A log with a lower threshold is full of ordinary commands.
const SLOW: Duration = Duration::from_millis(10);

pub(super) fn statistics(facts: &Facts, topic: &mut Topic) {
    let Some(info) = &facts.info else { return topic.unknown("INFO") };
    let calls = |name: &str| info.part(&format!("cmdstat_{}", name.to_ascii_lowercase()), "calls");
    let seen: Vec<_> = DANGEROUS.into_iter().filter(|name| calls(name) > 0).collect();
    if seen.is_empty() {
        topic.ok("no dangerous command has run since the statistics were reset");
    }
    for name in seen {
        let text = format!("{} x {} has run", calls(name), name.replace('|', " "));
        topic.add(Warning, text, advice(name));
    }
}

pub(super) fn slow_log(facts: &Facts, topic: &mut Topic) {
    let Some(log) = &facts.slow_log else { return topic.unknown("SLOWLOG GET") };
    let is_off = facts.slow_log_settings.as_ref().is_some_and(|settings| {
        settings.text("slowlog-log-slower-than").starts_with('-')
            || settings.text("slowlog-max-len") == "0"
    });
    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in log.iter().filter(|entry| is_notable(entry)) {
        by_name.entry(&entry.name).or_default().push(entry);
    }
    if is_off {
        let fix = "CONFIG SET slowlog-log-slower-than 10000; CONFIG SET slowlog-max-len 128";
        topic.add(Unknown, "it is switched off", fix);
    } else if by_name.is_empty() {
        topic.ok("nothing dangerous is in it");
    }
    for (name, mut entries) in by_name {
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.duration));
        let (count, SlowCommand { duration, client, .. }) = (entries.len(), entries[0]);
        let text = format!("{count} x {name}, the slowest {duration:.1?} from {client}");
        topic.add(Warning, text, advice(name));
    }
}

fn is_notable(entry: &SlowCommand) -> bool {
    // On a busy machine, the questions of the proxy and of this command get there too.
    let is_ours = ["COMMAND", "INFO", "CONFIG", "ACL", "HELLO"].contains(&&*entry.name);
    DANGEROUS.contains(&&*entry.name) || (entry.duration >= SLOW && !is_ours)
}

fn advice(command: &str) -> &'static str {
    match command {
        "KEYS" => "send its callers through the proxy, which runs it as a paced SCAN",
        "DEL" => "send its callers through the proxy, which runs it as UNLINK",
        "FLUSHALL" | "FLUSHDB" => {
            "the proxy will refuse it: if an application needs it, give it a rule with \
             `action: rewrite` and a `scope`"
        }
        _ if DANGEROUS.contains(&command) => {
            "the proxy will refuse it: find its callers with `redfence run --observe` and \
             `redfence report`"
        }
        "EVAL" | "EVALSHA" | "FCALL" => "make the script do less in one call",
        _ => "work in smaller pieces, and hold callers to it with a `touched_elements` limit",
    }
}
