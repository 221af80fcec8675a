//! The dashboard's files. They hold no data, and they are what asks for the token, so a browser
//! that does not have it yet gets them too.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::Admin;
use super::access::{self, Denial};

macro_rules! files {
    ($($kind:literal: [$($name:literal),+],)+) => {
        &[$($((concat!("/", $name), $kind, include_str!(concat!("page/", $name))),)+)+]
    };
}

const INDEX: (&str, &str, &str) =
    ("/", "text/html; charset=utf-8", include_str!("page/index.html"));
const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": ["frame.css", "views.css"],
    "text/javascript; charset=utf-8": [
        "api.js", "app.js", "dom.js", "format.js", "parts.js", "views/answers.js", "views/charts.js",
        "views/clients.js", "views/keys.js", "views/nodes.js", "views/refusals.js", "views/rules.js"
    ],
};

pub(super) fn routes() -> Router<Admin> {
    FILES.iter().chain([&INDEX]).fold(Router::new(), |routes, &(path, kind, text)| {
        let serve = move |State(admin): State<Admin>,
                          ConnectInfo(peer): ConnectInfo<SocketAddr>,
                          headers: HeaderMap| async move {
            let file = ([(header::CONTENT_TYPE, kind)], text);
            match access::check(&admin, peer, &headers) {
                Err(Denial::WrongToken) if path == INDEX.0 => access::challenge(file),
                Ok(()) | Err(Denial::WrongToken) => file.into_response(),
                Err(denial) => denial.into_response(),
            }
        };
        routes.route(path, get(serve))
    })
}
