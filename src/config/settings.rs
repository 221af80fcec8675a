//! The settings as users give them. One type serves the flags, the variables and the config file.

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use schemars::JsonSchema;
use serde::Deserialize;

use super::clients::ClientSettings;
use super::{ClientPassword, ListenTls, PoolSettings, Secret, SentinelLogin, UpstreamTls};
use crate::rules::units::{Period, Size};

/// The settings of `redfence run`.
#[derive(Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Where clients connect: HOST:PORT, tls://HOST:PORT or unix:///PATH, with commas between several [default: 127.0.0.1:6380]
    #[arg(long, env = "REDFENCE_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,

    /// The Redis to protect [default: redis://127.0.0.1:6379]
    #[arg(long, env = "REDFENCE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    pub upstream: Option<String>,

    /// The proxy's own password for Redis, in place of one in the URL
    #[arg(
        long,
        env = "REDFENCE_UPSTREAM_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true
    )]
    pub upstream_password: Option<Secret>,

    /// A rule file, or a folder of them [default: the built-in `default` pack]
    #[arg(long, env = "REDFENCE_RULES", value_name = "PATH")]
    pub rules: Option<PathBuf>,

    /// Where the dashboard, metrics and probes are served over HTTP [default: 127.0.0.1:9380]
    #[arg(long, env = "REDFENCE_ADMIN", value_name = "ADDR")]
    pub admin: Option<String>,

    /// The token that the dashboard and the API then require [default: none, and they serve only this host]
    #[arg(long, env = "REDFENCE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub admin_token: Option<Secret>,

    /// A file that holds that token
    #[arg(long, env = "REDFENCE_ADMIN_TOKEN_FILE", value_name = "FILE")]
    pub admin_token_file: Option<PathBuf>,

    /// How many threads serve clients [default: one per CPU, or per whole CPU of a quota; at most 4]
    #[arg(long, env = "REDFENCE_WORKERS", value_name = "N")]
    pub workers: Option<NonZeroU16>,

    /// Record what the rules would do, and refuse or rewrite nothing
    #[arg(long, env = "REDFENCE_OBSERVE", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub observe: Option<bool>,

    /// A file to append refusals and warnings to, as JSON lines
    #[arg(long, env = "REDFENCE_AUDIT_LOG", value_name = "FILE")]
    pub audit_log: Option<PathBuf>,

    /// How the log on standard error is written [default: text]
    #[arg(long, env = "REDFENCE_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    pub log_format: Option<LogFormat>,

    /// How long to serve as usual after SIGTERM, while a load balancer catches up [default: 0s]
    #[arg(long, env = "REDFENCE_SHUTDOWN_DELAY", value_name = "PERIOD")]
    pub shutdown_delay: Option<Period>,

    /// The time over which clients are then closed, each at an idle moment [default: 25s]
    #[arg(long, env = "REDFENCE_SHUTDOWN_GRACE", value_name = "PERIOD")]
    pub shutdown_grace: Option<Period>,

    /// Whether clients share links to Redis [default: shared]
    #[arg(long, env = "REDFENCE_POOLING", ignore_case = true)]
    pub pooling: Option<Pooling>,

    /// Turn away clients from other hosts while Redis has no password [default: true]
    #[arg(long, env = "REDFENCE_PROTECTED_MODE", value_name = "BOOL")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub protected_mode: Option<bool>,

    /// Where clients in cluster mode are told to connect [default: the address that they connected to]
    #[arg(long, env = "REDFENCE_ANNOUNCE", value_name = "HOST:PORT")]
    pub announce: Option<String>,

    /// How much memory the `cache` rules may take, over all workers [default: 64mb]
    #[arg(long, env = "REDFENCE_CACHE_MEMORY", value_name = "SIZE")]
    pub cache_memory: Option<Size>,

    /// TLS towards clients.
    #[command(flatten)]
    #[serde(default)]
    pub tls: ListenTls,

    /// TLS towards Redis and its sentinels.
    #[command(flatten)]
    #[serde(default)]
    pub upstream_tls: UpstreamTls,

    /// The login for the sentinels.
    #[command(flatten)]
    #[serde(default)]
    pub sentinel: SentinelLogin,

    /// Passwords that the proxy checks itself. It then logs in to Redis for its clients.
    #[arg(skip)]
    pub client_passwords: Option<Vec<ClientPassword>>,

    /// Log in to Redis also for clients that give no password [default: false]
    #[arg(skip)]
    pub anonymous_clients: Option<bool>,

    /// Limits and time-outs of the links to Redis.
    #[arg(skip)]
    #[serde(default)]
    pub pool: PoolSettings,

    /// How many clients there may be, and what each may cost.
    #[arg(skip)]
    #[serde(default)]
    pub clients: ClientSettings,

    /// How much one rewritten KEYS may take before it is refused.
    #[arg(skip)]
    #[serde(default)]
    pub keys_budget: KeysBudgetSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    /// Many clients share a few links
    Shared,
    /// Each client has a link of its own
    Dedicated,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeysBudgetSettings {
    /// The most keys in the reply [default: 1000000]
    pub keys: Option<usize>,
    /// The largest reply [default: 64mb]
    pub bytes: Option<Size>,
    /// The longest wait for it [default: 60s]
    pub time: Option<Period>,
}
