//! `/api/report`: all that was refused, or would have been.

use axum::Json;
use axum::extract::State;

use super::Admin;
use crate::telemetry::Report;

pub(super) async fn get(State(admin): State<Admin>) -> Json<Report> {
    admin.workers.publish().await;
    let rules_changed = admin.services.loaded.borrow().since;
    Json(admin.services.audit.report(rules_changed))
}
