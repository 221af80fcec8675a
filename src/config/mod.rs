//! The settings of a running proxy, and the files that they name.

mod access;
mod clients;
mod listen;
mod pool;
pub mod rule_files;
mod secret;
mod settings;
pub mod text_file;
mod token;
mod upstream;
mod url;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use access::{ClientPassword, ListenTls, SentinelLogin, UpstreamTls};
use anyhow::{Context, ensure};
pub use clients::ClientLimits;
pub use listen::Listen;
pub use pool::{PoolLimits, PoolSettings};
pub use secret::Secret;
pub use settings::{LogFormat, Pooling, Settings};
pub use token::AdminToken;
pub use upstream::{UpstreamArgs, UpstreamConfig};
pub use url::{Endpoint, Target, UpstreamUrl};

use crate::rewrite::KeysBudget;
use crate::rules::{Source, yaml};
use crate::session::Passwords;

/// One Redis is saturated by fewer workers than a large machine has cores, and more of them only
/// split the batches.
const MOST_DEFAULT_WORKERS: usize = 4;
/// Kubernetes kills a process 30 s after its SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);

#[derive(Clone)]
pub struct Config {
    pub listen: Vec<Listen>,
    pub tls: ListenTls,
    pub upstream: UpstreamConfig,
    /// `None` leaves it to Redis to check passwords.
    pub client_passwords: Option<Passwords>,
    pub rules: Option<PathBuf>,
    pub admin: String,
    pub admin_token: Option<AdminToken>,
    pub workers: usize,
    pub observe: bool,
    pub audit_log: Option<PathBuf>,
    pub log_format: LogFormat,
    pub shutdown_delay: Duration,
    pub shutdown_grace: Duration,
    pub pooling: Pooling,
    pub protected_mode: bool,
    pub announce: Option<(String, u16)>,
    pub clients: ClientLimits,
    pub cache_memory: usize,
    pub keys_budget: KeysBudget,
}

impl Config {
    /// Takes each setting from `given` (a flag or a variable), or else from the file, or else its default.
    pub fn load(given: Settings, path: Option<&Path>) -> anyhow::Result<Self> {
        let file = path.map(read).transpose()?.unwrap_or_default();
        // A path in the file does not depend on where the proxy is started from.
        let folder = path.and_then(Path::parent).unwrap_or(Path::new(""));
        let beside_file = |relative: PathBuf| folder.join(relative);
        let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let workers = given.workers.or(file.workers);
        let workers = workers.map_or(cpus.min(MOST_DEFAULT_WORKERS), |count| count.get().into());
        let upstream = UpstreamConfig::load(given.clone(), file.clone(), folder, workers)?;
        let listen =
            Listen::parse_all(given.listen.or(file.listen).as_deref().unwrap_or("127.0.0.1:6380"))?;
        let tls = given.tls.or(file.tls, folder);
        ensure!(
            tls == ListenTls::default() || listen.iter().any(|it| matches!(it, Listen::Tls(_))),
            "tls is set, but no listen address starts with tls://"
        );
        let anonymous = file.anonymous_clients.unwrap_or(false);
        let admin_token =
            match AdminToken::load(given.admin_token, given.admin_token_file, Path::new(""))? {
                None => AdminToken::load(file.admin_token, file.admin_token_file, folder)?,
                given => given,
            };
        Ok(Self {
            listen,
            tls,
            upstream,
            client_passwords: access::passwords(file.client_passwords, anonymous, folder)?,
            rules: given.rules.or(file.rules.map(beside_file)),
            admin: given.admin.or(file.admin).unwrap_or_else(|| "127.0.0.1:9380".into()),
            admin_token,
            workers,
            observe: given.observe.or(file.observe).unwrap_or(false),
            audit_log: given.audit_log.or(file.audit_log.map(beside_file)),
            log_format: given.log_format.or(file.log_format).unwrap_or(LogFormat::Text),
            shutdown_delay: given
                .shutdown_delay
                .or(file.shutdown_delay)
                .map_or(Duration::ZERO, |it| it.0),
            shutdown_grace: given
                .shutdown_grace
                .or(file.shutdown_grace)
                .map_or(SHUTDOWN_GRACE, |it| it.0),
            pooling: given.pooling.or(file.pooling).unwrap_or(Pooling::Shared),
            protected_mode: given.protected_mode.or(file.protected_mode).unwrap_or(true),
            announce: given.announce.or(file.announce).as_deref().map(host_and_port).transpose()?,
            clients: file.clients.limits()?,
            cache_memory: given
                .cache_memory
                .or(file.cache_memory)
                .map_or(64 * 1024 * 1024, |size| size.0 as usize),
            keys_budget: KeysBudget {
                keys: file.keys_budget.keys.unwrap_or(1_000_000),
                bytes: file.keys_budget.bytes.map_or(64 * 1024 * 1024, |size| size.0 as usize),
                time: file.keys_budget.time.map_or(Duration::from_secs(60), |period| period.0),
            },
        })
    }
}

fn host_and_port(text: &str) -> anyhow::Result<(String, u16)> {
    let endpoint = url::endpoint(text, 0).ok().filter(|endpoint| endpoint.port != 0);
    endpoint.map(|it| (it.host, it.port)).context("`announce` must be HOST:PORT")
}

fn read(path: &Path) -> anyhow::Result<Settings> {
    let text = text_file::read(path)?;
    Ok(yaml::parse(&Source { name: path.display().to_string(), text })?)
}
