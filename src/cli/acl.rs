//! `redfence acl`: the commands on stdout, ready for redis-cli, and the remarks on stderr.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use redis_protocol::resp2::types::OwnedFrame;

use super::common;
use super::console::{remark, stdout};
use crate::command::Table;
use crate::config::{UpstreamArgs, UpstreamConfig};
use crate::resp::OwnedRequest;
use crate::rules::Acl;
use crate::upstream::{Upstream, within};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A rule file, or a folder of them [default: the built-in `default` pack]
    #[arg(long, env = "REDFENCE_RULES", value_name = "PATH")]
    rules: Option<PathBuf>,

    /// An ACL user; may be repeated [default: `default`, and each user that a rule names]
    #[arg(long = "user", value_name = "NAME")]
    users: Vec<String>,

    /// A server to ask which commands it has. Nothing on it is changed
    #[arg(long, env = "REDFENCE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    upstream: Option<String>,

    #[command(flatten)]
    reach: UpstreamArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let upstream = args.upstream.map(|url| args.reach.with_url(&url)).transpose()?;
    let reply = upstream.map(ask_for_commands).transpose()?;
    let table = reply.as_ref().map_or_else(Table::builtin, Table::learn);
    let on_server = reply.as_ref().map(Table::reported);
    let rules = common::load_rules(args.rules.as_deref(), table, false)?;
    let now = common::now();

    let mut users: BTreeSet<_> = args.users.iter().map(String::as_str).collect();
    if users.is_empty() {
        users = rules.named_users();
    }
    if on_server.is_none() {
        remark!("# A server rejects the line for a command that it lacks, which does no harm.");
        remark!("# With --upstream, only its own commands are printed, in one line for each user.");
    }
    for user in users {
        print(user, rules.acl(user, now), on_server.as_ref())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(user: &str, mut acl: Acl, on_server: Option<&BTreeSet<Box<str>>>) -> anyhow::Result<()> {
    if let Some(names) = on_server {
        acl.denied.retain(|&name| names.contains(name));
        if !names.iter().any(|name| name.contains('|')) {
            acl.gaps.push("this server's ACL cannot deny a single subcommand".into());
        }
    }
    let user = quote(user);
    if !acl.gaps.is_empty() {
        remark!("# For {user}, the ACL leaves this to the proxy:");
        acl.gaps.iter().for_each(|gap| remark!("#   {gap}"));
    }
    for names in acl.denied.chunks(if on_server.is_some() { usize::MAX } else { 1 }) {
        writeln!(stdout(), "ACL SETUSER {user} -{}", names.join(" -"))?;
    }
    Ok(())
}

fn ask_for_commands(config: UpstreamConfig) -> anyhow::Result<OwnedFrame> {
    let failure = format!("cannot ask {} for its commands", config.url);
    let ask = async {
        let upstream = Upstream::start(config).await?;
        let mut connection = upstream.connect(upstream.topology().home(), 0).await?;
        anyhow::Ok(connection.call(&OwnedRequest::new(["COMMAND"])).await?)
    };
    common::block_on(within(PATIENCE, ask)).context(failure)
}

/// As redis-cli reads a word.
fn quote(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:@".contains(&byte);
    if word.bytes().all(is_plain) {
        word.into()
    } else {
        format!("\"{}\"", word.as_bytes().escape_ascii())
    }
}
