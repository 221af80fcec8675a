//! The audit log's file. A thread of its own writes it, because a disk or a pipe can block for good.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use prometheus::IntCounter;

use super::event::Event;

/// Beyond this, lines wait in the digest, where repeats take no more room.
const QUEUED_BYTES: usize = 1024 * 1024;
/// Keys can be personal data.
const MODE: u32 = 0o640;

pub(super) struct AuditFile {
    /// Each with the number of hits that it stands for.
    lines: Sender<(Vec<u8>, u64)>,
    queued_bytes: Arc<AtomicUsize>,
}

impl AuditFile {
    /// Fails if `path` cannot be written to.
    pub fn start(path: &Path, dropped: IntCounter) -> io::Result<Self> {
        // Opening a pipe waits for its reader.
        let is_pipe = fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo());
        let file = if is_pipe { None } else { Some(open(path)?) };
        let (lines, queue) = mpsc::channel();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let writer =
            Writer { path: path.into(), file, queued_bytes: queued_bytes.clone(), dropped };
        std::thread::Builder::new().name("audit".into()).spawn(|| writer.run(queue))?;
        Ok(Self { lines, queued_bytes })
    }

    /// False if there is no room for it now.
    pub fn offer(&self, event: &Event) -> bool {
        if self.queued_bytes.load(Ordering::Relaxed) > QUEUED_BYTES {
            return false;
        }
        let mut line = serde_json::to_vec(event).expect("an event is plain data");
        line.push(b'\n');
        self.queued_bytes.fetch_add(line.len(), Ordering::Relaxed);
        self.lines.send((line, event.count)).is_ok()
    }

    pub fn is_idle(&self) -> bool {
        self.queued_bytes.load(Ordering::Relaxed) == 0
    }
}

struct Writer {
    path: PathBuf,
    file: Option<File>,
    queued_bytes: Arc<AtomicUsize>,
    dropped: IntCounter,
}

impl Writer {
    fn run(mut self, queue: Receiver<(Vec<u8>, u64)>) {
        let mut was_failing = false;
        for (line, count) in queue {
            let result = self.append(&line);
            if let Err(error) = &result {
                self.dropped.inc_by(count);
                if !was_failing {
                    tracing::error!(path = ?self.path, %error, "cannot write the audit log");
                }
            }
            was_failing = result.is_err();
            self.queued_bytes.fetch_sub(line.len(), Ordering::Relaxed);
        }
    }

    /// Follows the path and not the file, so that a rotation needs no signal.
    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let identity = |it: io::Result<Metadata>| it.ok().map(|it| (it.dev(), it.ino()));
        let is_current =
            |file: &File| identity(file.metadata()) == identity(fs::metadata(&self.path));
        let mut file = self.file.take().filter(is_current).map_or_else(|| open(&self.path), Ok)?;
        let len = file.metadata()?.len();
        if let Err(error) = file.write_all(line) {
            // Half a line, on a full disk, would spoil the next one too.
            let _ = file.set_len(len);
            return Err(error);
        }
        self.file = Some(file);
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(MODE).open(path)
}
