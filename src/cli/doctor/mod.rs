//! `redfence doctor`: looks at a server before a rollout, and changes nothing on it.

mod history;
mod rights;
mod server;
mod visit;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::common;
use super::console::stdout;
use crate::config::{Config, Settings, UpstreamArgs, UpstreamConfig};
use crate::upstream::{ClusterWatch, Upstream};

#[derive(clap::Args)]
pub struct Args {
    /// The proxy's config file, for its upstream and credentials
    #[arg(long, env = "REDFENCE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// The Redis to check [default: redis://127.0.0.1:6379]
    #[arg(long, env = "REDFENCE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    upstream: Option<String>,

    /// Fail on warnings too, and on checks that could not be made
    #[arg(long)]
    deny_warnings: bool,

    #[command(flatten)]
    reach: UpstreamArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    /// The server would not tell.
    Unknown,
    Warning,
    /// The proxy will not work, or Redis is about to refuse work.
    Problem,
}

struct Finding {
    level: Level,
    topic: &'static str,
    text: String,
    fix: Option<String>,
}

/// The findings on one topic.
struct Topic<'a> {
    name: &'static str,
    findings: &'a mut Vec<Finding>,
}

impl Topic<'_> {
    fn ok(&mut self, text: impl Into<String>) {
        let (topic, text) = (self.name, text.into());
        self.findings.push(Finding { level: Level::Ok, topic, text, fix: None });
    }

    fn add(&mut self, level: Level, text: impl Into<String>, fix: impl Into<String>) {
        let (topic, text, fix) = (self.name, text.into(), Some(fix.into()));
        self.findings.push(Finding { level, topic, text, fix });
    }

    fn unknown(&mut self, command: &str) {
        let text = format!("not checked, because Redis refused {command}");
        self.add(Level::Unknown, text, format!("run this as a user who may run {command}"));
    }
}

type Check = fn(&visit::Facts, &mut Topic);

const CHECKS: [(&str, Check); 8] = [
    ("version", server::version),
    ("topology", server::topology),
    ("rights", rights::check),
    ("memory", server::memory),
    ("lazyfree", server::lazy_freeing),
    ("clients", server::clients),
    ("commands", history::statistics),
    ("slow log", history::slow_log),
];

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let given = Settings { upstream: args.upstream, ..args.reach.into() };
    let config = Config::load(given, args.config.as_deref())?;
    let (nodes, mut out) = (common::block_on(examine(config.upstream))?, stdout());
    for (title, findings) in &nodes {
        writeln!(out, "{}", printable(title))?;
        findings.iter().try_for_each(|finding| print(&mut out, finding))?;
        writeln!(out)?;
    }
    let [problems, warnings, unknown] = [Level::Problem, Level::Warning, Level::Unknown]
        .map(|level| nodes.iter().flat_map(|node| &node.1).filter(|it| it.level == level).count());
    writeln!(out, "problems: {problems}, warnings: {warnings}, not checked: {unknown}")?;
    let fails = problems > 0 || (args.deny_warnings && warnings + unknown > 0);
    Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Finds the nodes as the proxy would, and checks each.
async fn examine(config: UpstreamConfig) -> anyhow::Result<Vec<(String, Vec<Finding>)>> {
    let upstream = Upstream::start(config).await?;
    ClusterWatch::start(upstream.clone()).await;
    let topology = upstream.topology();
    let primaries = topology.primaries().iter().map(|node| (node, false));
    let mut nodes = Vec::new();
    for (node, is_replica) in primaries.chain(topology.all_replicas().map(|node| (node, true))) {
        let mut findings = Vec::new();
        match visit::visit(node, &upstream.url, is_replica).await {
            Ok(facts) if facts.hello.text("mode") == "sentinel" => {
                let fix = "give the upstream URL as redis+sentinel://HOST:PORT,HOST:PORT/NAME";
                let mut topic = Topic { name: "topology", findings: &mut findings };
                topic.add(Level::Problem, "this is a sentinel, and holds no data", fix);
            }
            Ok(facts) => CHECKS.iter().for_each(|&(name, check)| {
                check(&facts, &mut Topic { name, findings: &mut findings })
            }),
            Err(error) => {
                visit::explain(&error, &mut Topic { name: "access", findings: &mut findings })
            }
        }
        let role = if is_replica { ", a replica" } else { "" };
        nodes.push((format!("{node}{role}"), findings));
    }
    Ok(nodes)
}

fn print(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let level = match finding.level {
        Level::Ok => "ok",
        Level::Unknown => "unknown",
        Level::Warning => "warning",
        Level::Problem => "PROBLEM",
    };
    writeln!(out, "  {level:8} {:9} {}", finding.topic, printable(&finding.text))?;
    finding.fix.iter().try_for_each(|fix| writeln!(out, "{:21}fix: {}", "", printable(fix)))
}

/// Names come from clients, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
