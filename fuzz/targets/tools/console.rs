//! Keeps a tool's output apart from the fuzzer's.

use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::panic;
use std::sync::LazyLock;

use rustix::io::dup;
use rustix::stdio::{dup2_stderr, dup2_stdout};

static CONSOLE: LazyLock<[OwnedFd; 2]> = LazyLock::new(|| {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
    }));
    [dup(io::stdout()).unwrap(), dup(io::stderr()).unwrap()]
});

/// What `run` writes to standard output. Its remarks are dropped.
pub fn capture(run: impl FnOnce()) -> Vec<u8> {
    LazyLock::force(&CONSOLE);
    let [mut output, remarks] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    dup2_stdout(&output).unwrap();
    dup2_stderr(&remarks).unwrap();
    run();
    io::stdout().flush().unwrap();
    restore();
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut bytes)).unwrap();
    bytes
}

fn restore() {
    dup2_stdout(&CONSOLE[0]).unwrap();
    dup2_stderr(&CONSOLE[1]).unwrap();
}
