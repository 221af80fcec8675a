//! Where Redis is.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::session::Login;

const DEFAULT_PORT: u16 = 6379;

#[derive(Clone)]
pub struct UpstreamUrl {
    pub host: String,
    pub port: u16,
    /// For the proxy's own commands. It is never lent to a client.
    pub login: Option<Login>,
}

/// No variant quotes the URL, which may hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UrlError {
    #[error("{0}; in a password, write @ as %40, / as %2F, ? as %3F and # as %23")]
    Syntax(#[from] url::ParseError),
    #[error("it must look like redis://[USER:PASSWORD@]HOST[:PORT]")]
    Form,
    #[error("it must not name a database: each client selects its own")]
    Database,
}

impl FromStr for UpstreamUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text)?;
        let host = match url
            .host()
            .filter(|_| url.scheme() == "redis" && url.query().or(url.fragment()).is_none())
        {
            Some(Host::Ipv6(address)) => address.to_string(),
            Some(host) => host.to_string(),
            None => return Err(UrlError::Form),
        };
        if !matches!(url.path(), "" | "/" | "/0") {
            return Err(UrlError::Database);
        }
        let decode = |text| percent_decode_str(text).collect::<Vec<_>>();
        let user = Some(decode(url.username())).filter(|user| !user.is_empty());
        let password = url.password().map(decode);
        let login = (user.is_some() || password.is_some())
            .then(|| Login { user, password: password.unwrap_or_default() });
        Ok(Self { host, port: url.port().unwrap_or(DEFAULT_PORT), login })
    }
}

/// Leaves out the credentials.
impl fmt::Display for UpstreamUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') {
            write!(out, "redis://[{host}]:{port}")
        } else {
            write!(out, "redis://{host}:{port}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_never_shown() {
        let url: UpstreamUrl = "REDIS://ops:p%40ss@[::1]/0".parse().unwrap();
        assert_eq!(url.to_string(), "redis://[::1]:6379");
        assert!(
            url.login == Some(Login { user: Some(b"ops".to_vec()), password: b"p@ss".to_vec() })
        );
    }

    #[test]
    fn what_would_be_ignored_is_an_error() {
        let error = |text: &str| text.parse::<UpstreamUrl>().err();
        assert_eq!(error("redis://cache/3"), Some(UrlError::Database));
        assert_eq!(error("redis://cache?db=3"), Some(UrlError::Form));
        assert_eq!(error("http://cache"), Some(UrlError::Form));
        assert_eq!(error("cache:6379"), Some(UrlError::Form));
    }
}
