//! Certificates and passwords, for both sides.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;
use crate::session::Passwords;

#[derive(Clone, Default, PartialEq, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenTls {
    /// The certificate chain for tls:// addresses, in PEM
    #[arg(id = "tls_cert", long = "tls-cert", env = "REDFENCE_TLS_CERT", value_name = "FILE")]
    pub cert: Option<PathBuf>,

    /// Its private key
    #[arg(id = "tls_key", long = "tls-key", env = "REDFENCE_TLS_KEY", value_name = "FILE")]
    pub key: Option<PathBuf>,

    /// Require of TLS clients a certificate that one of these CAs signed
    #[arg(long = "tls-client-ca", env = "REDFENCE_TLS_CLIENT_CA", value_name = "FILE")]
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Default, PartialEq, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpstreamTls {
    /// The CAs that may sign Redis's certificate [default: the system's roots]
    #[arg(long = "upstream-tls-ca", env = "REDFENCE_UPSTREAM_TLS_CA", value_name = "FILE")]
    pub ca: Option<PathBuf>,

    /// A certificate chain to show to Redis, in PEM
    #[arg(long = "upstream-tls-cert", env = "REDFENCE_UPSTREAM_TLS_CERT", value_name = "FILE")]
    pub cert: Option<PathBuf>,

    /// Its private key
    #[arg(long = "upstream-tls-key", env = "REDFENCE_UPSTREAM_TLS_KEY", value_name = "FILE")]
    pub key: Option<PathBuf>,

    /// The name to ask for (SNI) and to expect in certificates [default: each node's host]
    #[arg(
        long = "upstream-tls-server-name",
        env = "REDFENCE_UPSTREAM_TLS_SERVER_NAME",
        value_name = "NAME"
    )]
    pub server_name: Option<String>,

    /// Check Redis's certificate [default: true]
    #[arg(long = "upstream-tls-verify", env = "REDFENCE_UPSTREAM_TLS_VERIFY", value_name = "BOOL")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub verify: Option<bool>,
}

#[derive(Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SentinelLogin {
    /// The user to log in to the sentinels as [default: default]
    #[arg(
        id = "sentinel_user",
        long = "sentinel-user",
        env = "REDFENCE_SENTINEL_USER",
        value_name = "NAME"
    )]
    pub user: Option<String>,

    /// Its password
    #[arg(
        id = "sentinel_password",
        long = "sentinel-password",
        env = "REDFENCE_SENTINEL_PASSWORD"
    )]
    #[arg(value_name = "PASSWORD", hide_env_values = true)]
    pub password: Option<Secret>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientPassword {
    /// The name that the client logs in with, and that rules see [default: default]
    pub user: Option<String>,
    pub password: Secret,
}

/// A flag's path, or else the config file's, which starts from the file's `folder`.
fn path(given: Option<PathBuf>, file: Option<PathBuf>, folder: &Path) -> Option<PathBuf> {
    given.or(file.map(|path| folder.join(path)))
}

impl ListenTls {
    pub(super) fn or(self, file: Self, folder: &Path) -> Self {
        Self {
            cert: path(self.cert, file.cert, folder),
            key: path(self.key, file.key, folder),
            client_ca: path(self.client_ca, file.client_ca, folder),
        }
    }
}

impl UpstreamTls {
    pub(super) fn or(self, file: Self, folder: &Path) -> Self {
        Self {
            ca: path(self.ca, file.ca, folder),
            cert: path(self.cert, file.cert, folder),
            key: path(self.key, file.key, folder),
            server_name: self.server_name.or(file.server_name),
            verify: self.verify.or(file.verify),
        }
    }
}

/// `None` leaves it to Redis to check passwords.
pub(super) fn passwords(
    listed: Option<Vec<ClientPassword>>,
    anonymous: bool,
    folder: &Path,
) -> anyhow::Result<Option<Passwords>> {
    if listed.is_none() && !anonymous {
        return Ok(None);
    }
    let mut passwords = Passwords::new(anonymous);
    for ClientPassword { user, password } in listed.unwrap_or_default() {
        let user = user.as_deref().unwrap_or("default");
        // It is shown in CLIENT LIST, between spaces.
        ensure!(
            !user.is_empty() && !user.contains(|it: char| it.is_whitespace() || it.is_control()),
            "client_passwords: the user name {user:?} must be one word"
        );
        let password =
            password.reveal(folder).with_context(|| format!("client_passwords: user {user}"))?;
        passwords.add(user, &password);
    }
    Ok(Some(passwords))
}
