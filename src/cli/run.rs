//! `redfence run`: starts the workers, and then is the control thread.

use std::net::{TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use socket2::{Domain, Socket, Type};
use tokio::signal::unix::{SignalKind, signal};

use crate::admin;
use crate::command::Table;
use crate::config::{Config, Settings, rule_files};
use crate::proxy::{self, Reloader, Services};
use crate::telemetry::{self, Audit, Metrics};
use crate::upstream::{ClusterWatch, KeysQueue, Monitor, Upstream};

/// The kernel lowers it to `somaxconn`. A pool that starts up connects all at once.
const BACKLOG: i32 = 65_535;
/// How long the start waits for the first word from Redis, so that the first client finds its address known.
const FIRST_CONTACT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A YAML file with these settings. Flags and variables take precedence over it
    #[arg(long, env = "REDFENCE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(args.settings, args.config.as_deref())?;
    let _log = telemetry::log::start();
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(config));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let hangup = signal(SignalKind::hangup())?;
    let sources = config.rules.as_deref().map(rule_files::read).transpose()?.unwrap_or_default();
    let clients = bind(&config.listen)
        .with_context(|| format!("cannot listen for clients on {}", config.listen))?;
    let http = bind(&config.admin)
        .with_context(|| format!("cannot listen for HTTP on {}", config.admin))?;
    let (client_address, http_address) = (clients.local_addr()?, http.local_addr()?);

    let upstream = Arc::new(Upstream::new(config.upstream.clone()));
    let cluster = ClusterWatch::start(upstream.clone()).await;
    let mut monitor = Monitor::start(upstream.clone(), Arc::new(Table::builtin()));
    let _ = tokio::time::timeout(FIRST_CONTACT, monitor.up.wait_for(Option::is_some)).await;
    let reloader = Reloader::new(&config, sources, &monitor)?;
    let rules = reloader.subscribe().borrow().rules.clone();
    let metrics = Metrics::new()?;
    metrics.expect_hits(&rules);

    let services = Arc::new(Services {
        keys: KeysQueue::start(upstream.clone(), config.keys_budget),
        audit: Audit::new(config.audit_log.as_deref(), &metrics)?,
        metrics,
        loaded: reloader.subscribe(),
        control: tokio::runtime::Handle::current(),
        config,
        upstream,
        monitor,
        cluster,
    });
    let workers = proxy::start(clients, &services, &rules)?;
    tracing::info!(clients = %client_address, admin = %http_address, upstream = %services.upstream.url, "listening");

    let result = tokio::select! {
        result = admin::serve(tokio::net::TcpListener::from_std(http)?, services.clone(), workers.clone()) => Ok(result?),
        never = reloader.run(&services, &workers, hangup) => never,
        never = services.audit.run() => never,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    workers.publish().await;
    services.audit.finish().await;
    result
}

fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let resolved: Vec<_> = address.to_socket_addrs().context("expected HOST:PORT")?.collect();
    // `localhost` means 127.0.0.1 to most clients.
    let address = resolved
        .iter()
        .min_by_key(|address| address.is_ipv6())
        .context("the name has no address")?;
    let socket = Socket::new(Domain::for_address(*address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&(*address).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
