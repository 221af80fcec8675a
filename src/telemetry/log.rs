//! The log on standard error.

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

/// Lines wait here for a slow reader. Beyond it they are dropped: logging never holds up a worker.
const BUFFERED_LINES: usize = 4096;

/// Starts logging. Dropping the guard writes out what is buffered.
pub fn start() -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(std::io::stderr());
    let filter = EnvFilter::builder()
        .with_env_var("REDFENCE_LOG")
        .with_default_directive(LevelFilter::INFO.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_target(false)
        .with_writer(writer)
        .init();
    guard
}
