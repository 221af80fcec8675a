//! `/api/refusals`: the last few kinds of refusal, newest first.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use crate::telemetry::Event;

#[derive(Serialize)]
pub(super) struct Answer {
    refusals: Vec<Event>,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    admin.workers.publish().await;
    Json(Answer { refusals: admin.services.audit.recent() })
}
