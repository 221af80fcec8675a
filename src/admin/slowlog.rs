//! `/api/slowlog`: the last slow requests, newest first.

use axum::Json;
use axum::extract::State;

use super::Admin;
use crate::telemetry::SlowEntry;

pub(super) async fn get(State(admin): State<Admin>) -> Json<Vec<SlowEntry>> {
    Json(admin.services.clients.slow_log())
}
