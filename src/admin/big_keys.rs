//! `/api/big-keys`: the biggest keys that traffic has shown, the biggest first.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use super::ranking::{Client, ROWS, clients};

#[derive(Serialize)]
pub(super) struct Answer {
    keys: Vec<BigKey>,
}

#[derive(Serialize)]
struct BigKey {
    key: String,
    db: u32,
    /// The largest value or reply that was seen.
    bytes: Option<u64>,
    elements: Option<u64>,
    clients: Vec<Client>,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    let rows = admin.workers.rankings().await.biggest.best(ROWS).into_iter();
    let keys = rows.map(|row| BigKey {
        clients: clients(&row),
        key: row.name,
        db: row.db,
        bytes: Some(row.bytes as u64).filter(|&bytes| bytes > 0),
        elements: row.elements,
    });
    Json(Answer { keys: keys.collect() })
}
