//! `/api/overview`: the state of the proxy, and its figures of late.

use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Serialize;

use super::Admin;
use super::history::denials;

const RECENT: Duration = Duration::from_secs(5 * 60);

#[derive(Serialize)]
pub(super) struct Answer {
    version: &'static str,
    /// By the clock that all other times are by.
    now: Timestamp,
    upstream: String,
    up: bool,
    observe: bool,
    draining: bool,
    rules_failed: bool,
    clients: usize,
    waiting_clients: usize,
    commands_per_second: Option<f64>,
    p99_seconds: Option<f64>,
    recent: Recent,
}

#[derive(Serialize)]
struct Recent {
    seconds: u64,
    refused: u64,
    would_refuse: u64,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    let census = admin.workers.publish().await;
    let (services, history) = (&admin.services, admin.history.borrow());
    let before = history.iter().rfind(|sample| sample.ended.elapsed() >= RECENT);
    let (before, now) =
        (before.map_or([0.0; 2], |it| it.denials), denials(&services.metrics.snapshot()));
    let last_reload = services.loaded.borrow().last_reload.clone();
    Json(Answer {
        version: env!("CARGO_PKG_VERSION"),
        now: Timestamp::now(),
        upstream: services.upstream.url.to_string(),
        up: services.monitor.is_up(),
        observe: services.config.observe,
        draining: services.stopping.load(Ordering::Relaxed),
        rules_failed: last_reload.is_some_and(|reload| reload.error.is_some()),
        clients: census.iter().map(|worker| worker.clients).sum(),
        waiting_clients: census.iter().map(|worker| worker.waiting_clients).sum(),
        commands_per_second: history.back().map(|sample| sample.commands / sample.seconds),
        p99_seconds: history.back().and_then(|sample| sample.p99),
        recent: Recent {
            seconds: RECENT.as_secs(),
            refused: (now[0] - before[0]) as u64,
            would_refuse: (now[1] - before[1]) as u64,
        },
    })
}
