//! `redfence report`: what a running proxy refused, as the rules that would let it pass.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use ureq::http::header::AUTHORIZATION;

use super::console::stdout;
use crate::config::{AdminToken, Secret};
use crate::telemetry::Report;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Above the largest report that a proxy keeps.
const MAX_SIZE: u64 = 128 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The proxy's admin port
    #[arg(long, env = "REDFENCE_ADMIN", value_name = "ADDR", default_value = "127.0.0.1:9380")]
    admin: String,

    /// Its token, if it has one
    #[arg(long, env = "REDFENCE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<Secret>,

    /// A file that holds that token
    #[arg(long, env = "REDFENCE_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,

    /// Only what has happened since the rules last changed
    #[arg(long)]
    since_reload: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let address = args.admin.trim().trim_start_matches("http://").trim_end_matches('/');
    let token = AdminToken::load(args.admin_token, args.admin_token_file, Path::new(""))?;
    let mut report =
        fetch(address, token).with_context(|| format!("cannot get a report from {address}"))?;
    if args.since_reload {
        report.keep_since_reload();
    }
    stdout().write_all(report.to_rule_file().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn fetch(address: &str, token: Option<AdminToken>) -> anyhow::Result<Report> {
    const DOUBT: &str = "is that the admin port of a running proxy?";
    let mut request = ureq::get(format!("http://{address}/api/report"));
    if let Some(token) = token {
        request = request.header(AUTHORIZATION, token.header());
    }
    // An HTTP proxy in the environment is for the internet, and not for this port.
    let request = request.config().proxy(None).max_redirects(0).timeout_global(Some(TIMEOUT));
    let body = match request.build().call() {
        Err(ureq::Error::StatusCode(401)) => {
            bail!("it needs its admin token, in REDFENCE_ADMIN_TOKEN or --admin-token-file")
        }
        Err(ureq::Error::StatusCode(403)) => {
            bail!("it has no admin_token, so it answers only at localhost, on its own host")
        }
        response => response.context(DOUBT)?.into_body(),
    };
    serde_json::from_slice(&body.into_with_config().limit(MAX_SIZE).read_to_vec()?).context(DOUBT)
}
