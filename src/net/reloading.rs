//! A value that is made from files, and made again when they change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::config::text_file;

/// Files are read, not watched, since mounted secrets change by a swap of links or folders.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Reloading<T>(watch::Receiver<Arc<T>>);

impl<T: Send + Sync + 'static> Reloading<T> {
    /// Makes the first value now. A later failure leaves the last one in place.
    pub fn start(
        files: Vec<PathBuf>,
        make: impl Fn() -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let names =
            files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(" ");
        let read = move || files.iter().map(|file| text_file::read(file).ok()).collect::<Vec<_>>();
        let mut tried = read();
        let (sender, receiver) = watch::channel(Arc::new(make()?));
        // A thread of its own, because a read from a network mount can hang.
        std::thread::Builder::new().name("certificates".into()).spawn(move || {
            let mut last_seen = tried.clone();
            while !sender.is_closed() {
                std::thread::sleep(POLL_INTERVAL);
                let seen = read();
                // A certificate and its key are seldom replaced at the same instant.
                if seen == last_seen && seen != tried {
                    tried = seen.clone();
                    match make() {
                        Ok(value) => {
                            sender.send_replace(Arc::new(value));
                            tracing::info!(files = names, "reloaded certificates");
                        }
                        Err(error) => tracing::warn!(
                            error = format!("{error:#}"),
                            "keeping the old certificates"
                        ),
                    }
                }
                last_seen = seen;
            }
        })?;
        Ok(Self(receiver))
    }

    pub fn current(&self) -> Arc<T> {
        self.0.borrow().clone()
    }
}
