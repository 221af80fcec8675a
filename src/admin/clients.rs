//! `/api/clients`: who is connected, the stalled first. It takes `source=IP` and `limit=N`.

use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use serde::Serialize;

use super::Admin;
use crate::proxy::ClientView;

const DEFAULT_LIMIT: usize = 100;
const USAGE: (StatusCode, &str) = (StatusCode::BAD_REQUEST, "expected source=IP or limit=NUMBER\n");

#[derive(Serialize)]
pub(super) struct Listing {
    total: usize,
    clients: Vec<ClientView>,
}

pub(super) async fn get(
    State(admin): State<Admin>,
    RawQuery(query): RawQuery,
) -> Result<Json<Listing>, (StatusCode, &'static str)> {
    let (mut source, mut limit) = (None, DEFAULT_LIMIT);
    for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        match &*name {
            "source" => source = Some(value.parse().map_err(|_| USAGE)?),
            "limit" => limit = value.parse().map_err(|_| USAGE)?,
            _ => return Err(USAGE),
        }
    }
    let (total, clients) = admin.workers.clients(source, limit).await;
    Ok(Json(Listing { total, clients }))
}
