//! What all nodes of an upstream have in common: how they are reached, and whom they tell of trouble.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::config::{Endpoint, PoolLimits, UpstreamConfig};
use crate::net::{Reloading, certificates};
use crate::session::Login;
use crate::telemetry::UpstreamMetrics;

type Resolver = dyn Fn(&Endpoint) -> io::Result<Vec<SocketAddr>> + Send + Sync;

pub(super) struct Dialer {
    pub(super) limits: PoolLimits,
    pub(super) login: Option<Login>,
    pub(super) metrics: UpstreamMetrics,
    pub(super) control: Handle,
    /// Signalled when the primary may be elsewhere by now.
    pub(super) doubts: watch::Sender<()>,
    /// It blocks.
    pub(super) resolver: Arc<Resolver>,
    certificates: Option<Reloading<ClientConfig>>,
    server_name: Option<ServerName<'static>>,
    /// Redis's `timeout` in seconds, or 0.
    server_timeout: AtomicU64,
}

impl Dialer {
    pub(super) fn new(config: &UpstreamConfig) -> anyhow::Result<Self> {
        let server_name = config.tls.server_name.clone().map(ServerName::try_from).transpose();
        Ok(Self {
            limits: config.pool,
            login: config.url.login.clone(),
            metrics: UpstreamMetrics::new()?,
            control: Handle::current(),
            doubts: watch::Sender::new(()),
            resolver: Arc::new(|at| Ok((&*at.host, at.port).to_socket_addrs()?.collect())),
            certificates: config
                .url
                .tls
                .then(|| certificates::for_upstream(&config.tls))
                .transpose()?,
            server_name: server_name.context("upstream_tls.server_name")?,
            server_timeout: AtomicU64::new(0),
        })
    }

    /// The settings and the server name for a connection to `host`, if it is to use TLS.
    pub(super) fn tls(
        &self,
        host: &str,
    ) -> io::Result<Option<(Arc<ClientConfig>, ServerName<'static>)>> {
        let Some(certificates) = &self.certificates else { return Ok(None) };
        let name = self.server_name.clone().map_or_else(|| host.to_owned().try_into(), Ok);
        Ok(Some((certificates.current(), name.map_err(io::Error::other)?)))
    }

    pub(super) async fn resolve(&self, endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = endpoint.host.parse() {
            return Ok(vec![SocketAddr::new(address, endpoint.port)]);
        }
        let (resolver, endpoint) = (self.resolver.clone(), endpoint.clone());
        tokio::task::spawn_blocking(move || resolver(&endpoint)).await?
    }

    pub(super) fn set_server_timeout(&self, seconds: u64) {
        self.server_timeout.store(seconds, Ordering::Relaxed);
    }

    /// Often enough that Redis never finds a link idle, and closes it just as a request is on its way.
    pub(super) fn heartbeat(&self) -> Duration {
        match self.server_timeout.load(Ordering::Relaxed) {
            0 => self.limits.heartbeat,
            seconds => self.limits.heartbeat.min(Duration::from_secs(seconds) / 3),
        }
    }
}
