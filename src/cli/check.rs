//! `redfence check`: validates rule files and runs their tests.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;

use super::common;
use super::console::{remark, stdout};
use crate::command::Table;
use crate::config::rule_files;
use crate::rules::Rules;

#[derive(clap::Args)]
pub struct Args {
    /// Rule files or folders, each checked on its own as `--rules` would load it
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let table = Arc::new(Table::builtin());
    let mut status = ExitCode::SUCCESS;
    for path in &args.paths {
        let summary = check(path, &table, args.deny_warnings).unwrap_or_else(|error| {
            remark!("{error}\n");
            status = ExitCode::FAILURE;
            "failed".into()
        });
        writeln!(stdout(), "{}: {summary}", path.display())?;
    }
    Ok(status)
}

fn check(path: &Path, table: &Arc<Table>, deny_warnings: bool) -> anyhow::Result<String> {
    let mut rules = Rules::compile(&rule_files::read(path)?, Arc::clone(table), false)?;
    let now = common::now();

    let mut warnings = 0;
    for found in [rules.warnings(), &rules.ended(now)].into_iter().filter(|it| !it.is_empty()) {
        remark!("{found}\n");
        warnings += found.len();
    }
    let tests = rules.run_tests(now)?;
    ensure!(warnings == 0 || !deny_warnings, "--deny-warnings allows no warning");
    Ok(format!("ok, {} passed, {}", counted(tests, "test"), counted(warnings, "warning")))
}

fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
