//! Where Redis is.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::session::Login;

const DEFAULT_PORT: u16 = 6379;
const DEFAULT_SENTINEL_PORT: u16 = 26379;

#[derive(Clone)]
pub struct UpstreamUrl {
    pub target: Target,
    pub tls: bool,
    /// For the proxy's own commands. It is lent to clients only if the proxy checks their passwords.
    pub login: Option<Login>,
}

#[derive(Clone)]
pub enum Target {
    Server(Endpoint),
    /// The path of a socket.
    Unix(String),
    Sentinel {
        sentinels: Vec<Endpoint>,
        name: String,
    },
}

#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

/// No variant quotes the URL, which may hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UrlError {
    #[error("{0}; in a password, write @ as %40, / as %2F, ? as %3F and # as %23")]
    Syntax(#[from] url::ParseError),
    #[error(
        "it must look like redis[s]://HOST[:PORT], unix:///PATH or redis[s]+sentinel://HOST[:PORT],HOST[:PORT]/NAME, \
         with any USER:PASSWORD@ after the //"
    )]
    Form,
    #[error("it must not name a database: each client selects its own")]
    Database,
}

impl FromStr for UpstreamUrl {
    type Err = UrlError;

    /// A list of hosts, or credentials with no host, is not a standard URL. So it is cut up first.
    fn from_str(text: &str) -> Result<Self, UrlError> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(UrlError::Form)?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let scheme = scheme.to_ascii_lowercase();
        let target = match &*scheme {
            "redis" | "rediss" => Target::Server(endpoint(hosts, DEFAULT_PORT)?),
            "unix" if hosts.is_empty() && path.len() > 1 => Target::Unix(decode_text(path)),
            "redis+sentinel" | "rediss+sentinel" => {
                let sentinels =
                    hosts.split(',').map(|host| endpoint(host.trim(), DEFAULT_SENTINEL_PORT));
                let sentinels = sentinels.collect::<Result<_, _>>()?;
                let name = path.split('/').nth(1).filter(|name| !name.is_empty());
                Target::Sentinel { sentinels, name: decode_text(name.ok_or(UrlError::Form)?) }
            }
            _ => return Err(UrlError::Form),
        };
        if path.contains(['?', '#']) {
            return Err(UrlError::Form);
        }
        let database = match target {
            Target::Server(_) => path.split_once('/').map(|(_, database)| database),
            Target::Unix(_) => None,
            Target::Sentinel { .. } => path.splitn(3, '/').nth(2),
        };
        if !matches!(database, None | Some("" | "0")) {
            return Err(UrlError::Database);
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let decode = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).collect());
        Ok(Self {
            target,
            tls: scheme.starts_with("rediss"),
            login: Login::of(decode(user), decode(password)),
        })
    }
}

pub(super) fn endpoint(text: &str, default_port: u16) -> Result<Endpoint, UrlError> {
    let url = Url::parse(&format!("redis://{text}"))?;
    let host = match url.host().filter(|_| !text.contains(',')).ok_or(UrlError::Form)? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    Ok(Endpoint { host, port: url.port().unwrap_or(default_port) })
}

fn decode_text(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(out, "[{host}]:{port}")
        } else {
            write!(out, "{host}:{port}")
        }
    }
}

/// Leaves out the credentials.
impl fmt::Display for UpstreamUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "rediss" } else { "redis" };
        match &self.target {
            Target::Server(endpoint) => write!(out, "{scheme}://{endpoint}"),
            Target::Unix(path) => write!(out, "unix://{path}"),
            Target::Sentinel { sentinels, name } => {
                let sentinels: Vec<_> = sentinels.iter().map(Endpoint::to_string).collect();
                write!(out, "{scheme}+sentinel://{}/{name}", sentinels.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_never_shown() {
        for (text, shown) in [
            ("REDIS://ops:p%40ss@[::1]/0", "redis://[::1]:6379"),
            ("rediss://ops:p@ss@cache:1/", "rediss://cache:1"),
            ("unix://ops:p%40ss@/run/my%20redis.sock", "unix:///run/my redis.sock"),
            (
                "rediss+sentinel://ops:p%40ss@a, [::1]:2/main/0",
                "rediss+sentinel://a:26379,[::1]:2/main",
            ),
        ] {
            let url: UpstreamUrl = text.parse().unwrap();
            assert_eq!(url.to_string(), shown);
            assert!(url.login == Login::of(Some(b"ops".into()), Some(b"p@ss".into())), "{text}");
        }
    }

    #[test]
    fn what_would_be_ignored_is_an_error() {
        let error = |text: &str| text.parse::<UpstreamUrl>().err();
        assert_eq!(error("redis://cache/3"), Some(UrlError::Database));
        assert_eq!(error("redis+sentinel://a/main/3"), Some(UrlError::Database));
        for text in [
            "redis://cache?db=3",
            "http://cache",
            "cache:6379",
            "redis://a,b",
            "unix://run/redis.sock",
            "redis+sentinel://a,b",
            "redis+sentinel://a,/main",
        ] {
            assert_eq!(error(text), Some(UrlError::Form), "{text}");
        }
    }
}
