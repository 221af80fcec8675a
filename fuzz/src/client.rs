//! A connection to a scratch Redis, or to the proxy.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use redfence::resp::OwnedRequest;

use crate::{PATIENCE, Reply};

pub struct Client(BufReader<UnixStream>);

impl Client {
    pub(crate) fn connect(socket: &Path) -> io::Result<Self> {
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// That the other side has closed shows in what is read.
    pub fn send(&mut self, bytes: &[u8]) {
        let _ = self.0.get_mut().write_all(bytes);
    }

    pub fn read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.0)
    }

    pub fn call(&mut self, args: &[&str]) -> Reply {
        self.send(OwnedRequest::new(args).bytes());
        self.read().expect("a reply")
    }

    /// The replies that have begun to come, without waiting for more.
    pub fn read_arrived(&mut self) -> Vec<Reply> {
        let next = || {
            self.0.get_ref().set_nonblocking(true).unwrap();
            let has_begun = self.0.fill_buf().is_ok_and(|bytes| !bytes.is_empty());
            self.0.get_ref().set_nonblocking(false).unwrap();
            has_begun.then(|| self.read().expect("a whole reply"))
        };
        std::iter::from_fn(next).collect()
    }

    /// Calls `meanwhile` every few milliseconds until the reply begins.
    pub fn read_while(&mut self, mut meanwhile: impl FnMut()) -> io::Result<Reply> {
        let start = Instant::now();
        self.0.get_ref().set_read_timeout(Some(Duration::from_millis(2)))?;
        while let Err(error) = self.0.fill_buf() {
            let may_come = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
            if !may_come || start.elapsed() > PATIENCE {
                return Err(error);
            }
            meanwhile();
        }
        self.0.get_ref().set_read_timeout(Some(PATIENCE))?;
        self.read()
    }

    /// Closes the sending half, and reads until the other side closes too.
    pub fn finish(mut self) -> io::Result<Reply> {
        let _ = self.0.get_ref().shutdown(Shutdown::Write);
        let mut rest = Vec::new();
        match self.0.read_to_end(&mut rest) {
            Err(error) if error.kind() != ErrorKind::ConnectionReset => Err(error),
            _ => Ok(Reply(rest)),
        }
    }
}
