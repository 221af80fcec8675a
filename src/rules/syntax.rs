//! A rule file as it is written. The comments on fields are what editors show.

use schemars::JsonSchema;
use serde::Deserialize;

use super::words::{Word, Words};

/// What redfence lets through, refuses and rewrites.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "redfence rules", deny_unknown_fields)]
pub(super) struct File {
    /// The pack whose rules follow this file's.
    #[schemars(extend("enum" = ["default", "strict", "flushable", "none"]))]
    pub extends: Option<Word>,
    /// Whether this file's rules act, or only record what they would do.
    #[schemars(extend("enum" = ["enforce", "observe"]))]
    pub mode: Option<Word>,
    /// Each concern is decided by the first matching rule that sets it.
    pub rules: Option<Vec<Rule>>,
    /// Verdicts that `redfence check` confirms.
    pub tests: Option<Vec<Test>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Rule {
    /// Shown in refusals, logs and metrics.
    pub name: Word,
    /// Which requests the rule is about. Every field must hold.
    #[serde(rename = "match")]
    pub matcher: Option<Match>,
    /// What to do with the command itself.
    #[schemars(extend("enum" = ["allow", "warn", "deny", "rewrite"]))]
    pub action: Option<Word>,
    /// For a rewritten FLUSHDB or FLUSHALL: a glob of the keys that it deletes.
    pub scope: Option<Word>,
    /// For a rewritten SCAN, HSCAN, SSCAN or ZSCAN: the largest COUNT. For HGETALL, HKEYS, HVALS or SMEMBERS: the size of a page. 1000 if left out.
    pub max_count: Option<Word>,
    /// Whether DEL is sent as UNLINK, and flushes as ASYNC.
    #[schemars(with = "Option<bool>")]
    pub lazy_free: Option<Word>,
    /// In a cluster, which node answers reads. A replica's answer may be stale.
    #[schemars(extend("enum" = ["primary", "replica"]))]
    pub read_from: Option<Word>,
    /// Whether code may run that the proxy can neither read nor guard, such as an unknown SHA.
    #[schemars(extend("enum" = ["allow", "deny"]))]
    pub unchecked_scripts: Option<Word>,
    /// How large a request, what it touches or leaves in Redis, and its reply may be.
    pub limits: Option<Limits>,
    /// How fast requests may come.
    pub rate: Option<Rate>,
    /// How long the keys that are written may live.
    pub ttl: Option<Ttl>,
    /// How much memory the matching keys may take together.
    pub memory: Option<Memory>,
    /// Answers reads of the matching keys from the proxy.
    pub cache: Option<Cache>,
    /// Told to a refused client: why, and what to do instead.
    pub message: Option<Word>,
    /// When the rule ends, such as 2030-03-01T06:00:00Z.
    pub until: Option<Word>,
    /// Overrides the file's mode.
    #[schemars(extend("enum" = ["enforce", "observe"]))]
    pub mode: Option<Word>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Match {
    /// Commands (GET), subcommands (CONFIG SET) or groups ("@write").
    pub commands: Option<Words>,
    /// Globs, as KEYS reads them.
    pub keys: Option<Words>,
    /// Regular expressions, found anywhere in a key unless anchored.
    pub key_regex: Option<Words>,
    /// One glob for each argument after the command, in any case. "..." stands for any number.
    pub args: Option<Words>,
    /// ACL users, as globs.
    pub users: Option<Words>,
    /// Client addresses or ranges, such as 10.0.0.0/8.
    pub addresses: Option<Words>,
    /// Names set by CLIENT SETNAME, as globs.
    pub client_names: Option<Words>,
    /// Database numbers.
    pub dbs: Option<Words>,
    /// A share of Redis's maxmemory, such as 90%. Only commands that add data, or are named, match.
    pub memory_above: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Limits {
    /// The size of any one argument, or of the string that APPEND or a write at an offset makes.
    pub value_size: Option<Bounds>,
    /// How many elements or keys one command lists, asks for or goes through in Redis.
    pub touched_elements: Option<Bounds>,
    /// The size of a glob in KEYS, MATCH, PSUBSCRIBE or PUBSUB CHANNELS.
    pub pattern_size: Option<Bounds>,
    /// How many elements a list, hash, set, sorted set or stream may grow to.
    pub elements: Option<Bounds>,
    /// The size of a reply. A read that is known to give more is refused.
    pub reply_size: Option<Bounds>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Bounds {
    /// The most that passes unrecorded, or none.
    pub warn: Option<Word>,
    /// The most that passes, or none.
    pub deny: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Rate {
    /// Commands (2000/s) or request bytes (10mb/s) in a period, or none.
    pub limit: Word,
    /// Who shares one allowance. The whole rule if left out.
    #[schemars(extend("enum" = ["rule", "connection", "address", "user", "key"]))]
    pub per: Option<Word>,
    /// How much may come at once. One period's worth if left out.
    pub burst: Option<Word>,
    /// The longest that a request waits before it is refused instead. 100ms if left out.
    pub max_delay: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Ttl {
    /// For a key that a write would leave without a TTL, such as 1h, or none.
    pub default: Option<Word>,
    /// A longer TTL is cut to this, and a key without one gets it if there is no default.
    pub max: Option<Word>,
    /// How far the TTLs that the proxy gives may vary either way, such as 10%.
    pub jitter: Option<Word>,
    /// Whether a write is refused if the client gives the key no TTL.
    #[schemars(with = "Option<bool>")]
    pub require: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Memory {
    /// Once the keys take this much, writes that add to them are refused. A size, or none.
    pub quota: Word,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Cache {
    /// The longest that a reply is used before Redis is asked again, or none. 1m if left out.
    pub ttl: Option<Word>,
    /// For how long the last value is served while Redis is unreachable. Never if left out.
    pub stale_if_down: Option<Word>,
    /// Whether a key is cached only once it is read 100 times a second.
    #[schemars(with = "Option<bool>")]
    pub only_hot: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Test {
    /// As typed into redis-cli, or a list of arguments.
    pub command: Words,
    /// Adds a last argument of this size.
    pub value_size: Option<Word>,
    /// How many elements each of its keys holds, or bytes for APPEND. 0 if left out.
    pub stored: Option<Word>,
    /// The size of the reply that it is known to give.
    pub reply_size: Option<Word>,
    /// The ACL user. "default" if left out.
    pub user: Option<Word>,
    /// The database. 0 if left out.
    pub db: Option<Word>,
    /// The client's address. 127.0.0.1 if left out.
    pub address: Option<Word>,
    /// The name set by CLIENT SETNAME.
    pub client_name: Option<Word>,
    /// Whether the command comes inside MULTI.
    #[schemars(with = "Option<bool>")]
    pub in_transaction: Option<Word>,
    /// When the command comes. Now if left out.
    pub at: Option<Word>,
    /// How much of its maxmemory Redis uses. 0% if left out.
    pub memory_used: Option<Word>,
    /// How much of each quota is used. 0% if left out.
    pub quota_used: Option<Word>,
    /// The verdict.
    #[schemars(extend("enum" = ["allow", "warn", "deny", "rewrite"]))]
    pub expect: Word,
    /// Whether the reply must be cached, or must not.
    #[schemars(with = "Option<bool>")]
    pub cached: Option<Word>,
    /// The rule that must be behind it.
    pub rule: Option<Word>,
}
