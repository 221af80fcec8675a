//! `redfence scan`: the biggest keys, memory by key pattern, and what the rules would refuse.

mod output;
mod refusals;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};

use super::common;
use crate::command::Table;
use crate::config::{UpstreamArgs, UpstreamConfig};
use crate::keyspace::{Census, Found};
use crate::rules::units::Percent;
use crate::upstream::{ClusterWatch, Survey, Surveyor, Upstream};
use output::Format;
use refusals::Refusals;

#[derive(clap::Args)]
pub struct Args {
    /// The Redis to scan. Of a cluster, any node
    #[arg(long, env = "REDFENCE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    upstream: String,

    /// A rule file, or a folder of them [default: the built-in `default` pack]
    #[arg(long, env = "REDFENCE_RULES", value_name = "PATH")]
    rules: Option<PathBuf>,

    /// The ACL user whose commands the rules are asked about
    #[arg(long, default_value = "default")]
    user: String,

    /// Only this database [default: all]
    #[arg(long, value_name = "N")]
    db: Option<u32>,

    /// Only the keys that match this glob
    #[arg(long = "match", value_name = "GLOB", default_value = "*")]
    pattern: String,

    /// How many keys of each type to list, and twice as many patterns
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    top: u16,

    /// How much of the server's time to take, from 1% to `full`
    #[arg(long, value_name = "PERCENT", default_value = "20%", value_parser = pace)]
    pace: Percent,

    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Table, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    reach: UpstreamArgs,
}

struct Tally<'a> {
    census: Census,
    refusals: Refusals<'a>,
    progress: ProgressBar,
}

impl Surveyor for Tally<'_> {
    fn wants_length(&self, found: &Found) -> bool {
        self.census.would_keep(found) || self.refusals.may_be_too_long(found)
    }

    fn take(&mut self, page: &[Found]) {
        for found in page {
            self.census.add(found);
            self.refusals.add(found);
        }
        self.progress.inc(page.len() as u64);
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let rules = common::load_rules(args.rules.as_deref(), Table::builtin(), false)?;
    let config = args.reach.clone().with_url(&args.upstream)?;
    let failure = format!("cannot scan {}", config.url);
    let top = usize::from(args.top);
    // It draws on standard error, and only if that is a terminal.
    let bar = if args.pattern == "*" {
        "{wide_bar} {human_pos} of {human_len} keys, {eta} left"
    } else {
        "{spinner} {human_pos} keys"
    };
    let progress = ProgressBar::new(0).with_style(ProgressStyle::with_template(bar)?);
    let mut tally = Tally {
        census: Census::new(top),
        refusals: Refusals::new(&rules, &args.user, top),
        progress,
    };

    let result = common::block_on(scan(config, &args, &mut tally));
    tally.progress.finish_and_clear();
    result.context(failure)?;
    output::print(&tally.census, &tally.refusals.finish(), 2 * top, args.format)?;
    Ok(ExitCode::SUCCESS)
}

async fn scan(config: UpstreamConfig, args: &Args, tally: &mut Tally<'_>) -> anyhow::Result<()> {
    let upstream = Upstream::start(config).await?;
    let _cluster = ClusterWatch::start(upstream.clone()).await;
    let survey = Survey { upstream: &upstream, pattern: args.pattern.as_bytes(), pace: args.pace };
    let (topology, mut walks) = (upstream.topology(), Vec::new());
    for node in topology.primaries() {
        let mut connection = upstream.connect(node, 0).await?;
        if !topology.is_cluster()
            && connection.info("cluster").await?.number("cluster_enabled") == 1
        {
            bail!(
                "it is one node of a cluster, and did not tell of the others: the user needs CLUSTER SLOTS"
            );
        }
        for db in connection.info("keyspace").await?.databases() {
            if args.db.is_none_or(|wanted| wanted == db.number) {
                tally.progress.inc_length(db.keys);
                walks.push((node, db));
            }
        }
    }
    for (node, db) in walks {
        survey.walk(node, db, tally).await?;
    }
    Ok(())
}

fn pace(text: &str) -> Result<Percent, String> {
    let pace =
        if text.trim().eq_ignore_ascii_case("full") { Percent(100.0) } else { text.parse()? };
    (1.0..=100.0).contains(&pace.0).then_some(pace).ok_or("it is from 1% to 100%, or `full`".into())
}
