//! Most answers cost the workers time, and more with more clients. So a route answers one request
//! at a time, and a flood of them waits here and not in front of the clients.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{self, MethodRouter};
use tokio::sync::Mutex;

use super::Admin;

/// Each route has a queue of its own, so that no probe waits behind listings.
pub(super) fn get<T: 'static>(handler: impl Handler<T, Admin>) -> MethodRouter<Admin> {
    routing::get(handler).layer(from_fn_with_state(Arc::default(), take_turn))
}

async fn take_turn(
    State(queue): State<Arc<Mutex<()>>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let turn = queue.lock_owned().await;
    // The workers do what they were asked even if the connection closes, so the turn outlives it.
    let answer = tokio::spawn(async move {
        let _turn = turn;
        next.run(request).await
    });
    answer.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
