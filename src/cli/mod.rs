//! The command line: one file for each subcommand.

mod acl;
mod check;
mod completions;
mod explain;
mod report;
mod run;
mod schema;

use std::process::ExitCode;

use clap::Parser;

/// A Redis safety proxy: refuses or rewrites what is dangerous, and names the client responsible.
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Run the proxy
    Run(Box<run::Args>),
    /// Validate rule files and run their tests
    Check(check::Args),
    /// Show which rule decides a command, and what would be sent
    Explain(explain::Args),
    /// Print what a running proxy refused, or would refuse, as rules to paste
    Report(report::Args),
    /// Print the JSON Schema of a rule file or of the config file
    Schema(schema::Args),
    /// Print the Redis ACL that backs the rules up on the server
    Acl(acl::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse() {
        Cli::Run(args) => run::run(*args),
        Cli::Check(args) => check::run(args),
        Cli::Explain(args) => explain::run(args),
        Cli::Report(args) => report::run(args),
        Cli::Schema(args) => schema::run(args),
        Cli::Acl(args) => acl::run(args),
        Cli::Completions(args) => completions::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("redfence: {error:#}");
        ExitCode::FAILURE
    })
}
