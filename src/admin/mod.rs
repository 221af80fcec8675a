//! The HTTP port. It only tells: rule files are the one way to change what the proxy does.

mod access;
mod big_keys;
mod charts;
mod clients;
mod findings;
mod history;
mod hot_keys;
mod metrics;
mod nodes;
mod overview;
mod page;
mod patterns;
mod plot;
mod ranking;
mod refusals;
mod report;
mod rules;
mod server;
mod slowlog;
mod sources;
mod turns;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use tokio::sync::watch;

use self::turns::get;
use crate::proxy::{Services, Workers};

#[derive(Clone)]
struct Admin {
    services: Arc<Services>,
    workers: Workers,
    history: watch::Receiver<history::History>,
}

pub async fn serve(
    listener: tokio::net::TcpListener,
    services: Arc<Services>,
    workers: Workers,
) -> std::io::Result<()> {
    let (thread, (recorder, history)) =
        (server::start_thread()?, watch::channel(Default::default()));
    thread.spawn(history::record(services.clone(), workers.clone(), recorder));
    let admin = Admin { services, workers, history };
    let routes = Router::new()
        .route("/api/overview", get(overview::get))
        .route("/api/charts", get(charts::get))
        .route("/api/nodes", get(nodes::get))
        .route("/api/big-keys", get(big_keys::get))
        .route("/api/hot-keys", get(hot_keys::get))
        .route("/api/patterns", get(patterns::get))
        .route("/api/clients", get(clients::get))
        .route("/api/findings", get(findings::get))
        .route("/api/slowlog", get(slowlog::get))
        .route("/api/sources", get(sources::get))
        .route("/api/refusals", get(refusals::get))
        .route("/api/report", get(report::get))
        .route("/api/exceptions", get(report::exceptions))
        .route("/api/rules", get(rules::get))
        .fallback(StatusCode::NOT_FOUND)
        // It covers only what is above it.
        .layer(from_fn_with_state(admin.clone(), access::guard))
        .merge(page::routes())
        .route("/metrics", get(metrics::get))
        .route("/healthz", get(health))
        .route("/readyz", get(ready))
        .layer(map_response(access::protect));
    server::accept(listener, routes.with_state(admin), thread).await
}

/// Answers once every worker has, so a stuck worker makes the probe time out.
async fn health(State(admin): State<Admin>) -> &'static str {
    admin.workers.publish().await;
    "ok\n"
}

async fn ready(State(admin): State<Admin>) -> (StatusCode, &'static str) {
    if admin.services.stopping.load(Ordering::Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if admin.services.monitor.is_up() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "Redis is not answering\n")
    }
}
