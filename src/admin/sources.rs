//! `/api/sources`: connections by host. Suspects come first, and then those with the most.

use std::cmp::Reverse;
use std::net::IpAddr;

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use crate::telemetry::Source;

const LISTED: usize = 1000;

#[derive(Serialize)]
pub(super) struct Row {
    source: IpAddr,
    idle: usize,
    #[serde(flatten)]
    counts: Source,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Vec<Row>> {
    let idle = admin.workers.idle_clients_by_source().await;
    let mut sources = admin.services.clients.sources().list();
    sources.sort_unstable_by_key(|(source, it)| (Reverse((it.is_suspect(), it.open)), *source));
    let row =
        |(source, counts)| Row { source, idle: idle.get(&source).map_or(0, |it| *it), counts };
    Json(sources.into_iter().take(LISTED).map(row).collect())
}
