//! `redfence schema`: the JSON Schema of a kind of file, for editors.

use std::io::Write;
use std::process::ExitCode;

use super::console::stdout;
use crate::config::Settings;
use crate::rules::{Rules, yaml};

#[derive(clap::Args)]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// A rule file
    Rules,
    /// The file given to `run --config`
    Config,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let schema = match args.file {
        File::Rules => Rules::schema(),
        File::Config => yaml::schema::<Settings>(),
    };
    writeln!(stdout(), "{}", serde_json::to_string_pretty(&schema)?)?;
    Ok(ExitCode::SUCCESS)
}
