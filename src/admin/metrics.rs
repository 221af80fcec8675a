//! `/metrics`: what Prometheus scrapes. The gauges that only the workers know are read now.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::Admin;
use crate::proxy::PIN_REASONS;
use crate::upstream::Role;

pub(super) async fn get(State(admin): State<Admin>) -> Response {
    let census = admin.workers.publish().await;
    let metrics = &admin.services.metrics;
    metrics.clients.set(census.iter().map(|worker| worker.clients as i64).sum());
    metrics.cache.bytes.set(census.iter().map(|worker| worker.cache_bytes as i64).sum());
    for role in Role::NAMES {
        let count = census
            .iter()
            .flat_map(|worker| &worker.link_roles)
            .filter(|name| **name == role)
            .count();
        metrics.links.with_label_values(&[role]).set(count as i64);
    }
    let pool = admin.services.upstream.metrics();
    pool.waiting_clients.set(census.iter().map(|worker| worker.waiting_clients as i64).sum());
    for reason in PIN_REASONS {
        let pins = census.iter().flat_map(|worker| &worker.pin_reasons);
        pool.pinned_links
            .with_label_values(&[reason])
            .set(pins.filter(|pin| **pin == reason).count() as i64);
    }
    metrics.upstream_up.set(admin.services.monitor.is_up().into());
    match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
