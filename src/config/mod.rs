//! The settings of a running proxy, and the files that they name.

pub mod rule_files;
mod settings;
mod url;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
pub use settings::{LogFormat, Pooling, Settings};
pub use url::UpstreamUrl;

use crate::rewrite::KeysBudget;
use crate::rules::{Source, yaml};

/// One Redis is saturated by fewer workers than a large machine has cores, and more of them only
/// split the batches.
const MOST_DEFAULT_WORKERS: usize = 4;
/// Kubernetes kills a process 30 s after its SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);

#[derive(Clone)]
pub struct Config {
    pub listen: String,
    pub upstream: UpstreamUrl,
    pub rules: Option<PathBuf>,
    pub admin: String,
    pub workers: usize,
    pub observe: bool,
    pub audit_log: Option<PathBuf>,
    pub log_format: LogFormat,
    pub shutdown_delay: Duration,
    pub shutdown_grace: Duration,
    pub pooling: Pooling,
    pub protected_mode: bool,
    pub announce: Option<(String, u16)>,
    pub keys_budget: KeysBudget,
}

impl Config {
    /// Takes each setting from `given` (a flag or a variable), or else from the file, or else its default.
    pub fn load(given: Settings, path: Option<&Path>) -> anyhow::Result<Self> {
        let file = path.map(read).transpose()?.unwrap_or_default();
        // A path in the file does not depend on where the proxy is started from.
        let beside_file =
            |relative: PathBuf| path.and_then(Path::parent).unwrap_or(Path::new("")).join(relative);
        let upstream =
            given.upstream.or(file.upstream).unwrap_or_else(|| "redis://127.0.0.1:6379".into());
        let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(Self {
            listen: given.listen.or(file.listen).unwrap_or_else(|| "127.0.0.1:6380".into()),
            upstream: upstream.parse().context("the upstream URL is not valid")?,
            rules: given.rules.or(file.rules.map(beside_file)),
            admin: given.admin.or(file.admin).unwrap_or_else(|| "127.0.0.1:9380".into()),
            workers: given
                .workers
                .or(file.workers)
                .map_or(cpus.min(MOST_DEFAULT_WORKERS), |count| count.get().into()),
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
            keys_budget: KeysBudget {
                keys: file.keys_budget.keys.unwrap_or(1_000_000),
                bytes: file.keys_budget.bytes.map_or(64 * 1024 * 1024, |size| size.0 as usize),
                time: file.keys_budget.time.map_or(Duration::from_secs(60), |period| period.0),
            },
        })
    }
}

fn host_and_port(text: &str) -> anyhow::Result<(String, u16)> {
    let url: Option<UpstreamUrl> =
        format!("redis://{text}").parse().ok().filter(|_| text.contains(':'));
    url.map(|url| (url.host, url.port)).context("`announce` must be HOST:PORT")
}

fn read(path: &Path) -> anyhow::Result<Settings> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(yaml::parse(&Source { name: path.display().to_string(), text })?)
}
