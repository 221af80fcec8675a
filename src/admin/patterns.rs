//! `/api/patterns`: recent traffic by key pattern, the busiest first.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use super::ranking::{Load, ROWS};

#[derive(Serialize)]
pub(super) struct Answer {
    patterns: Vec<Pattern>,
}

#[derive(Serialize)]
struct Pattern {
    pattern: String,
    #[serde(flatten)]
    load: Load,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    let rows = admin.workers.rankings().await.patterns.best(ROWS).into_iter();
    Json(Answer {
        patterns: rows.map(|row| Pattern { load: Load::of(&row), pattern: row.name }).collect(),
    })
}
