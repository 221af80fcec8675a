//! The ACL rights that the proxy and its rewrites need.

use super::Level::{Problem, Warning};
use super::Topic;
use super::visit::Facts;

/// A command, and the ACL categories that it is in.
type Names = [&'static str];

const KEYS: &Names = &["keys", "@keyspace", "@read", "@slow", "@dangerous"];
const SCAN: &Names = &["scan", "@keyspace", "@read", "@slow"];
const DEL: &Names = &["del", "@keyspace", "@write", "@slow"];
const UNLINK: &Names = &["unlink", "@keyspace", "@write", "@fast"];
const FLUSHDB: &Names = &["flushdb", "@keyspace", "@write", "@slow", "@dangerous"];
const FLUSHALL: &Names = &["flushall", "@keyspace", "@write", "@slow", "@dangerous"];

/// A command, one that its rewrite runs, and what happens to a user who has only the first.
const REWRITES: [(&Names, &Names, &str); 6] = [
    (KEYS, SCAN, "its KEYS works only with the credentials of the upstream URL"),
    (DEL, UNLINK, "its DEL of a big key stalls Redis"),
    (FLUSHDB, SCAN, "a scoped flush fails"),
    (FLUSHDB, UNLINK, "a scoped flush fails"),
    (FLUSHALL, SCAN, "a scoped flush fails"),
    (FLUSHALL, UNLINK, "a scoped flush fails"),
];

pub(super) fn check(facts: &Facts, topic: &mut Topic) {
    let before = topic.findings.len();
    for (&command, error) in &facts.refused {
        let (level, right, loss) = match command {
            "RESET" => (Problem, "reset", "no client can log in"),
            "CLUSTER SLOTS" => (Problem, "cluster|slots", "the proxy cannot find the nodes"),
            "COMMAND" => (Warning, "command", "the proxy knows only the commands built into it"),
            "PING" => (Warning, "ping", "the proxy cannot tell when Redis is loading or busy"),
            _ => (Warning, "scan", "the proxy cannot scan on its own account"),
        };
        let fix = if error.starts_with("NOPERM") {
            format!("ACL SETUSER {} +{right}", facts.user)
        } else if error.starts_with("ERR unknown") {
            format!("use a server that has {command}, and no rename-command for it")
        } else {
            format!("run this again once Redis no longer says: {error}")
        };
        topic.add(level, format!("Redis refuses {command}, so {loss}"), fix);
    }
    let Some(users) = &facts.acl else { return topic.unknown("ACL LIST") };
    users.iter().for_each(|line| check_user(line, topic));
    if topic.findings.len() == before {
        topic.ok("the proxy and each user may run what the rewrites need");
    }
}

fn check_user(line: &str, topic: &mut Topic) {
    // A selector, in brackets, grants its rights only for some keys.
    let words: Vec<_> = line.split(' ').take_while(|word| !word.starts_with('(')).collect();
    let [_, user, rules @ ..] = &words[..] else { return };
    let mut reported = Vec::new();
    for (command, needed, loss) in REWRITES {
        let is_lacking = rules.contains(&"on") && allows(rules, command) && !allows(rules, needed);
        if is_lacking && !reported.contains(&needed) {
            reported.push(needed);
            let [has, lacks] = [command, needed].map(|names| names[0].to_ascii_uppercase());
            let text = format!("user {user} may run {has} but not {lacks}, so {loss}");
            topic.add(Warning, text, format!("ACL SETUSER {user} +{}", needed[0]));
        }
    }
}

/// The last rule that covers a command decides. Redis 6.2 has no ACL DRYRUN to ask.
fn allows(rules: &[&str], names: &Names) -> bool {
    let covers = |name: &str| name == "@all" || names.contains(&name);
    let last = rules.iter().rfind(|rule| rule.strip_prefix(['+', '-']).is_some_and(covers));
    last.is_some_and(|rule| rule.starts_with('+'))
}
