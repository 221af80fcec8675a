//! The token of the admin port.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::Secret;

/// Nothing slows guesses down, so a token must be too long to guess.
const SHORTEST: usize = 16;
const LONGEST: usize = 1024;

/// Printable ASCII, which any HTTP client can put in a header.
#[derive(Clone)]
pub struct AdminToken(Vec<u8>);

impl AdminToken {
    /// From `admin_token` or `admin_token_file`. A relative path starts from `folder`.
    pub fn load(
        token: Option<Secret>,
        file: Option<PathBuf>,
        folder: &Path,
    ) -> anyhow::Result<Option<Self>> {
        let secret = match (token, file) {
            (None, None) => return Ok(None),
            (Some(token), None) => token,
            (None, Some(file)) => Secret::File { file },
            (Some(_), Some(_)) => bail!("set admin_token or admin_token_file, but not both"),
        };
        let token = secret.reveal(folder).context("cannot get the admin token")?;
        let token = token.trim_ascii();
        ensure!(
            (SHORTEST..=LONGEST).contains(&token.len()) && token.iter().all(u8::is_ascii_graphic),
            "the admin token must be {SHORTEST} to {LONGEST} printable ASCII characters without \
             spaces; `openssl rand -hex 24` makes one"
        );
        Ok(Some(Self(token.into())))
    }

    /// The value of an `Authorization` header that carries it.
    pub fn header(&self) -> Vec<u8> {
        [b"Bearer ", &self.0[..]].concat()
    }

    /// How long this takes tells nothing of the token, not even its length.
    pub fn is_in(&self, header: &[u8]) -> bool {
        let Some((scheme, given)) = header.split_at_checked(b"Bearer ".len()) else { return false };
        let [given, known] = [given.trim_ascii(), &self.0].map(|token| digest(&SHA256, token));
        scheme.eq_ignore_ascii_case(b"Bearer ") && given.as_ref().ct_eq(known.as_ref()).into()
    }
}
