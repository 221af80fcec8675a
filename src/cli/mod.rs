//! The command line: one file for each subcommand.

mod run;

use std::process::ExitCode;

use clap::Parser;

/// A Redis safety proxy: refuses or rewrites what is dangerous, and names the client responsible.
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Run the proxy
    Run(run::Args),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse() {
        Cli::Run(args) => run::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("redfence: {error:#}");
        ExitCode::FAILURE
    })
}
