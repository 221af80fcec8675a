//! `redfence report`: what a running proxy refused, as the rules that would let it pass.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use crate::telemetry::Report;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Above the largest report that a proxy keeps.
const MAX_SIZE: u64 = 128 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The proxy's admin port
    #[arg(long, env = "REDFENCE_ADMIN", value_name = "ADDR", default_value = "127.0.0.1:9380")]
    admin: String,

    /// Only what has happened since the rules last changed
    #[arg(long)]
    since_reload: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let address = args.admin.trim().trim_start_matches("http://").trim_end_matches('/');
    let mut report = fetch(address).with_context(|| {
        format!("cannot get a report from {address}; is that the admin port of a running proxy?")
    })?;
    if args.since_reload {
        report.keep_since_reload();
    }
    io::stdout().write_all(report.to_rule_file().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn fetch(address: &str) -> anyhow::Result<Report> {
    let request = ureq::get(format!("http://{address}/api/report")).config();
    // An HTTP proxy in the environment is for the internet, and not for this port.
    let request = request.proxy(None).max_redirects(0).timeout_global(Some(TIMEOUT)).build();
    let body = request.call()?.into_body().into_with_config().limit(MAX_SIZE).read_to_vec()?;
    Ok(serde_json::from_slice(&body)?)
}
