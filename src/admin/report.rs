//! `/api/report`: all that was refused, or would have been. `/api/exceptions`: the same as a rule file.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use crate::telemetry::Report;

pub(super) async fn get(State(admin): State<Admin>) -> Json<Report> {
    admin.workers.publish().await;
    let rules_changed = admin.services.loaded.borrow().since;
    Json(admin.services.audit.report(rules_changed))
}

#[derive(Serialize)]
pub(super) struct Exceptions {
    yaml: Option<String>,
}

pub(super) async fn exceptions(admin: State<Admin>) -> Json<Exceptions> {
    let Json(report) = get(admin).await;
    Json(Exceptions { yaml: (!report.is_empty()).then(|| report.to_rule_file()) })
}
