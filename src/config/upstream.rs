//! All that it takes to reach Redis.

use std::path::Path;

use anyhow::{Context, ensure};

use super::{PoolLimits, Secret, SentinelLogin, Settings, Target, UpstreamTls, UpstreamUrl};
use crate::session::Login;

#[derive(Clone)]
pub struct UpstreamConfig {
    pub url: UpstreamUrl,
    pub tls: UpstreamTls,
    pub sentinel_login: Option<Login>,
    pub pool: PoolLimits,
}

/// What a command that only visits Redis takes beside its URL.
#[derive(Clone, Default, clap::Args)]
pub struct UpstreamArgs {
    /// The password for Redis, in place of one in the URL
    #[arg(long, env = "REDFENCE_UPSTREAM_PASSWORD", value_name = "PASSWORD")]
    #[arg(hide_env_values = true)]
    upstream_password: Option<Secret>,
    #[command(flatten)]
    tls: UpstreamTls,
    #[command(flatten)]
    sentinel: SentinelLogin,
}

impl UpstreamArgs {
    pub fn with_url(self, url: &str) -> anyhow::Result<UpstreamConfig> {
        let given = Settings { upstream: Some(url.to_owned()), ..self.into() };
        UpstreamConfig::load(given, Settings::default(), Path::new(""), 1)
    }
}

impl From<UpstreamArgs> for Settings {
    fn from(UpstreamArgs { upstream_password, tls, sentinel }: UpstreamArgs) -> Self {
        Self { upstream_password, upstream_tls: tls, sentinel, ..Self::default() }
    }
}

impl UpstreamConfig {
    pub(super) fn load(
        given: Settings,
        file: Settings,
        folder: &Path,
        workers: usize,
    ) -> anyhow::Result<Self> {
        let url =
            given.upstream.or(file.upstream).unwrap_or_else(|| "redis://127.0.0.1:6379".into());
        let mut url: UpstreamUrl = url.parse().context("the upstream URL is not valid")?;
        if let Some(password) = given.upstream_password.or(file.upstream_password) {
            let password = password.reveal(folder).context("upstream_password")?;
            url.login = Some(Login { user: url.login.and_then(|login| login.user), password });
        }
        let tls = given.upstream_tls.or(file.upstream_tls, folder);
        ensure!(
            url.tls || tls == UpstreamTls::default(),
            "upstream_tls is set, but the upstream URL does not start with rediss"
        );
        let user = given.sentinel.user.or(file.sentinel.user).map(String::into_bytes);
        let password = given.sentinel.password.or(file.sentinel.password);
        let password =
            password.map(|it| it.reveal(folder)).transpose().context("sentinel.password")?;
        let sentinel_login = Login::of(user, password);
        ensure!(
            sentinel_login.is_none() || matches!(url.target, Target::Sentinel { .. }),
            "sentinel is set, but the upstream URL does not start with redis+sentinel"
        );
        Ok(Self { url, tls, sentinel_login, pool: file.pool.limits(workers)? })
    }
}
