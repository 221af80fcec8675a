//! Standard output and standard error, for a reader that may leave early, as `head` does.

use std::io::{self, ErrorKind, Write};

/// What nobody reads is dropped, so the exit status still tells how the command itself went.
pub(super) fn stdout() -> impl Write {
    Unread(io::stdout().lock())
}

/// `eprintln!`, which would panic if it could not write.
macro_rules! remark {
    ($($text:tt)*) => {
        drop(std::io::Write::write_fmt(
            &mut std::io::stderr(),
            format_args!("{}\n", format_args!($($text)*)),
        ))
    };
}
pub(super) use remark;

struct Unread<W>(W);

impl<W: Write> Write for Unread<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_gone(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_gone(self.0.flush(), ())
    }
}

fn unless_gone<T>(result: io::Result<T>, done: T) -> io::Result<T> {
    result
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(done) } else { Err(error) })
}
