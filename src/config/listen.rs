//! The addresses that clients connect to.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub enum Listen {
    Tcp(String),
    Tls(String),
    Unix(PathBuf),
}

impl Listen {
    /// Reads addresses with commas between them.
    pub(super) fn parse_all(text: &str) -> anyhow::Result<Vec<Self>> {
        let parse = |address: &str| match address.split_once("://") {
            None => Ok(Self::Tcp(address.into())),
            Some((scheme, rest)) => match &*scheme.to_ascii_lowercase() {
                "tls" => Ok(Self::Tls(rest.into())),
                "unix" if rest.starts_with('/') => Ok(Self::Unix(rest.into())),
                _ => anyhow::bail!(
                    "cannot listen on {address}: expected HOST:PORT, tls://HOST:PORT or unix:///PATH"
                ),
            },
        };
        text.split(',').map(str::trim).map(parse).collect()
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) | Self::Tls(address) => address.fmt(out),
            Self::Unix(path) => path.display().fmt(out),
        }
    }
}
