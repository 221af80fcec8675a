//! What several subcommands begin with.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use crate::command::Table;
use crate::config::rule_files;
use crate::rules::{Now, Rules};

/// The rules at `path`, or else the `default` pack.
pub(super) fn load_rules(
    path: Option<&Path>,
    table: Table,
    observe: bool,
) -> anyhow::Result<Rules> {
    Ok(Rules::compile(&rule_files::read_any(path)?, Arc::new(table), observe)?)
}

/// This moment, on a server with memory to spare.
pub(super) fn now() -> Now {
    Now { wall: jiff::Timestamp::now(), monotonic: Instant::now(), memory_used: Default::default() }
}

/// Runs `work` on this thread.
pub(super) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
