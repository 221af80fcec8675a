//! `redfence run`: starts the workers, and then is the control thread.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::signal::unix::{SignalKind, signal};

use super::common;
use crate::admin;
use crate::command::Table;
use crate::config::{Config, Settings, rule_files};
use crate::net::{Listener, Ports};
use crate::proxy::{self, Reloader, Services, Shutdown};
use crate::telemetry::{self, Audit, Clients, Metrics};
use crate::upstream::{ClusterWatch, KeysQueue, MemoryWatch, Monitor, Upstream};

/// How long the start waits for the first word from Redis, so that the first client finds its address known.
const FIRST_CONTACT: Duration = Duration::from_secs(1);
/// How long it waits for a good word, if a proxy that may be doing better is still serving.
const TAKEOVER_CONTACT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// A YAML file with these settings. Flags and variables take precedence over it
    #[arg(long, env = "REDFENCE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// Take over the ports of the running proxy that has the same admin address, which then drains
    #[arg(long)]
    takeover: bool,

    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(args.settings, args.config.as_deref())?;
    let ports = Ports::from_systemd().context("cannot use the sockets that systemd passed")?;
    let _log = telemetry::log::start(config.log_format);
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    common::block_on(serve(config, ports, args.takeover))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(config: Config, mut ports: Ports, takeover: bool) -> anyhow::Result<()> {
    let shutdown = Shutdown::new()?;
    let hangup = signal(SignalKind::hangup())?;
    let sources = rule_files::read_any(config.rules.as_deref())?;
    let has_predecessor = takeover
        && ports
            .take_over(&config.admin)
            .await
            .context("cannot take over from the running proxy")?;
    let clients = Listener::open_all(&config, &mut ports)?;
    let http = ports
        .tcp(&config.admin, &[])
        .with_context(|| format!("cannot listen for HTTP on {}", config.admin))?;
    ports.check_all_claimed()?;
    let client_address = clients.iter().map(Listener::to_string).collect::<Vec<_>>().join(",");
    let http_address = http.local_addr()?;

    let upstream = Upstream::start(config.upstream.clone()).await?;
    let cluster = ClusterWatch::start(upstream.clone()).await;
    let mut monitor = Monitor::start(upstream.clone(), Arc::new(Table::builtin()));
    let _ = tokio::time::timeout(FIRST_CONTACT, monitor.up.wait_for(Option::is_some)).await;
    if has_predecessor {
        let _ = tokio::time::timeout(TAKEOVER_CONTACT, monitor.up.wait_for(|up| *up == Some(true)))
            .await;
        ensure!(monitor.is_up(), "Redis does not answer, so the running proxy keeps its ports");
    }
    let reloader = Reloader::new(&config, sources, &monitor)?;
    let rules = reloader.subscribe().borrow().rules.clone();
    let metrics = Metrics::new(upstream.metrics())?;
    metrics.expect_hits(&rules);

    let services = Arc::new(Services {
        greetings: Default::default(),
        keys: KeysQueue::start(upstream.clone(), config.keys_budget),
        clients: Clients::new(&config, &metrics)?,
        growth: Arc::default(),
        audit: Audit::new(config.audit_log.as_deref(), &metrics)?,
        loaded: reloader.subscribe(),
        stopping: false.into(),
        memory: MemoryWatch::start(upstream.clone(), metrics.memory.clone()),
        metrics,
        control: tokio::runtime::Handle::current(),
        config,
        upstream,
        monitor,
        cluster,
    });
    let workers = proxy::start(clients, &services, &rules)?;
    let replaced = ports.offer(http_address);
    tracing::info!(clients = %client_address, admin = %http_address, upstream = %services.upstream.url, "listening");

    let http =
        admin::serve(tokio::net::TcpListener::from_std(http)?, services.clone(), workers.clone());
    let result = tokio::select! {
        result = shutdown.run(&services, &workers, http, replaced) => Ok(result?),
        never = reloader.run(&services, &workers, hangup) => never,
        never = services.audit.run() => never,
    };
    workers.publish().await;
    services.audit.finish().await;
    result
}
