//! `/api/findings`: what clients have lately done wrong, newest first.

use axum::Json;
use axum::extract::State;

use super::Admin;
use crate::telemetry::Finding;

pub(super) async fn get(State(admin): State<Admin>) -> Json<Vec<Finding>> {
    Json(admin.services.clients.findings())
}
