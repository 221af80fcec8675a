//! A password, or where to find one.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::text_file;

/// The password itself, `{ file: PATH }` or `{ env: NAME }`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a password in quotes, { file: PATH } or { env: NAME }")]
pub enum Secret {
    Text(String),
    File { file: PathBuf },
    Variable { env: String },
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::Text(text.to_owned()))
    }
}

impl Secret {
    /// A relative path starts from `folder`.
    pub(super) fn reveal(&self, folder: &Path) -> anyhow::Result<Vec<u8>> {
        let password = match self {
            Self::Text(text) => text.clone(),
            Self::File { file } => {
                let text = text_file::read(&folder.join(file))?;
                text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
            }
            // The error for a value that is not UTF-8 would quote it.
            Self::Variable { env } => std::env::var(env)
                .ok()
                .with_context(|| format!("${env} is not set, or is not UTF-8"))?,
        };
        ensure!(!password.is_empty(), "the password is empty");
        Ok(password.into_bytes())
    }
}
