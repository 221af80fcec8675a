//! The command line: one file for each subcommand.

mod acl;
mod check;
mod common;
mod completions;
mod console;
mod doctor;
mod examples;
mod explain;
mod report;
mod run;
mod scan;
mod schema;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// A Redis safety proxy: refuses or rewrites what is dangerous, and names the client responsible.
#[derive(Parser)]
#[command(version, after_help = examples::MAIN)]
enum Cli {
    /// Run the proxy
    #[command(after_help = examples::RUN)]
    Run(Box<run::Args>),
    /// Validate rule files and run their tests
    #[command(after_help = examples::CHECK)]
    Check(check::Args),
    /// Show which rule decides a command, and what would be sent
    #[command(after_help = examples::EXPLAIN)]
    Explain(explain::Args),
    /// Print what a running proxy refused, or would refuse, as rules to paste
    #[command(after_help = examples::REPORT)]
    Report(report::Args),
    /// Check a server before a rollout, and say how to fix each finding
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Args),
    /// Find the biggest keys, memory by key pattern, and what the rules would refuse
    #[command(after_help = examples::SCAN)]
    Scan(scan::Args),
    /// Print the JSON Schema of a rule file or of the config file
    #[command(after_help = examples::SCHEMA)]
    Schema(schema::Args),
    /// Print the Redis ACL that backs the rules up on the server
    #[command(after_help = examples::ACL)]
    Acl(acl::Args),
    /// Print a completion script for a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(completions::Args),
}

/// `args` begins with the program's name.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let result = match Cli::parse_from(args) {
        Cli::Run(args) => run::run(*args),
        Cli::Check(args) => check::run(args),
        Cli::Explain(args) => explain::run(args),
        Cli::Report(args) => report::run(args),
        Cli::Doctor(args) => doctor::run(args),
        Cli::Scan(args) => scan::run(args),
        Cli::Schema(args) => schema::run(args),
        Cli::Acl(args) => acl::run(args),
        Cli::Completions(args) => completions::run(args),
    };
    result.unwrap_or_else(|error| {
        console::remark!("redfence: {error:#}");
        ExitCode::FAILURE
    })
}
