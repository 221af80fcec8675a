//! The end of each page of `--help`.

pub const MAIN: &str = "Examples:
  redfence doctor --upstream redis://cache:6379           check the server
  redfence run --upstream redis://cache:6379 --observe    watch, with clients on 127.0.0.1:6380
  redfence report                                         see what would have been refused
  redfence run --upstream redis://cache:6379              enforce";

pub const RUN: &str = "\
SIGHUP reloads the rules. SIGTERM drains the clients, and SIGINT or a second SIGTERM does it in a second.

Examples:
  redfence run                                     the default rules, in front of 127.0.0.1:6379
  redfence run --rules rules.d --observe           record what these rules would do
  redfence run --config config.yaml --takeover     replace the running proxy";

pub const CHECK: &str = "Examples:
  redfence check rules.yaml
  redfence check --deny-warnings rules.d";

pub const EXPLAIN: &str = "Examples:
  redfence explain -- KEYS 'user:*'
  redfence explain --rules rules.d --user shop --db 3 -- FLUSHDB";

pub const REPORT: &str = "Examples:
  redfence report > exceptions.yaml
  redfence report --admin 127.0.0.1:9380 --since-reload";

pub const SCAN: &str = "\
It changes nothing on the server.

Examples:
  redfence scan --upstream redis://cache:6379 --rules rules.yaml
  redfence scan --upstream redis://replica:6379 --pace full --format json";

pub const DOCTOR: &str = "\
It changes nothing on the server. The exit status is 1 if it finds a problem.

Examples:
  redfence doctor --upstream redis://cache:6379
  redfence doctor --upstream redis+sentinel://one:26379,two:26379/main
  redfence doctor --config /etc/redfence/config.yaml --deny-warnings";

pub const SCHEMA: &str = "Examples:
  redfence schema rules > rules.schema.json";

pub const ACL: &str = "Examples:
  redfence acl --rules rules.d --user shop
  redfence acl --upstream redis://cache:6379 | redis-cli -h cache";

pub const COMPLETIONS: &str = "Examples:
  redfence completions bash > ~/.local/share/bash-completion/completions/redfence
  redfence completions fish > ~/.config/fish/completions/redfence.fish";
