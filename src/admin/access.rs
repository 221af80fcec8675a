//! Who may read key names and client details.
//!
//! A token that is set is required of everyone, since a reverse proxy or a port-forward makes any
//! peer look local. Without one, only a request that is plainly from this host is served. No cookie
//! is used, so a browser has nothing that it would send on behalf of another site.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Admin;
use crate::proxy::is_local;

/// A reverse proxy on this host gives itself away with one of these.
const FORWARDING: [&str; 5] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

const PROTECTIONS: [(&str, &str); 7] = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("x-robots-tag", "none"),
];

pub(super) enum Denial {
    WrongToken,
    /// With why the request is not taken for a local one.
    NoTokenSet(&'static str),
    OtherSite,
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        match self {
            Self::WrongToken => {
                challenge("This needs the admin token, as `Authorization: Bearer TOKEN`.\n")
            }
            Self::NoTokenSet(why) => {
                let text = format!(
                    "Refused, because {why} and redfence has no admin token. Set admin_token or \
                     admin_token_file (REDFENCE_ADMIN_TOKEN), or ask for localhost on its own host.\n"
                );
                (StatusCode::FORBIDDEN, text).into_response()
            }
            Self::OtherSite => {
                (StatusCode::FORBIDDEN, "Refused, because another site sent it.\n").into_response()
            }
        }
    }
}

pub(super) fn challenge(body: impl IntoResponse) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response()
}

pub(super) async fn guard(
    State(admin): State<Admin>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Denial> {
    let headers = request.headers();
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(Denial::OtherSite);
    }
    check(&admin, peer, headers)?;
    Ok(next.run(request).await)
}

pub(super) fn check(admin: &Admin, peer: SocketAddr, headers: &HeaderMap) -> Result<(), Denial> {
    if let Some(token) = &admin.services.config.admin_token {
        let given = headers.get(header::AUTHORIZATION).filter(|it| token.is_in(it.as_bytes()));
        given.map(drop).ok_or(Denial::WrongToken)
    } else if !is_local(peer.ip().to_canonical()) {
        Err(Denial::NoTokenSet("the request is from another host"))
    } else if FORWARDING.iter().any(|&name| headers.contains_key(name)) {
        Err(Denial::NoTokenSet("the request came through a reverse proxy"))
    } else if !headers.get_all(header::HOST).iter().all(names_this_host) {
        Err(Denial::NoTokenSet("the request's Host is not localhost"))
    } else {
        Ok(())
    }
}

/// Whoever owns any other name can point it at this host, and its pages would then be of our origin.
fn names_this_host(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip| IpAddr::is_loopback(&ip))
    })
}

pub(super) async fn protect(mut response: Response) -> Response {
    for (name, value) in PROTECTIONS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
