//! `/api/hot-keys`: the keys with the most calls, and with the most bytes, of late.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use super::ranking::{Load, ROWS};
use crate::keyspace::Rows;

#[derive(Serialize)]
pub(super) struct Answer {
    by_calls: Vec<HotKey>,
    by_bytes: Vec<HotKey>,
}

#[derive(Serialize)]
struct HotKey {
    key: String,
    #[serde(flatten)]
    load: Load,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    let rankings = admin.workers.rankings().await;
    let list = |rows: Rows| {
        rows.best(ROWS)
            .into_iter()
            .map(|row| HotKey { load: Load::of(&row), key: row.name })
            .collect()
    };
    Json(Answer { by_calls: list(rankings.by_calls), by_bytes: list(rankings.by_bytes) })
}
