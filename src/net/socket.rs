//! A stream with its readiness and its unsent bytes. It makes no system call that it knows will fail.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use mio::event::Event;
use mio::net::{TcpStream, UnixStream};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::{SockRef, TcpKeepalive};

use super::{Buffer, Tls};

/// Finds a peer that vanished without a word, and keeps NAT entries alive for blocked clients.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));
/// To copy this much costs about as much as one more write.
const WORTH_A_WRITE: usize = 64 * 1024;

pub enum Received<'a> {
    Bytes(&'a [u8]),
    Nothing,
    End,
}

/// A connection that has just been opened or accepted, and is [tuned](tune).
pub enum Stream {
    Tcp(TcpStream, Option<Box<Tls>>),
    Unix(UnixStream),
}

impl Stream {
    pub fn connect(address: SocketAddr, tls: Option<Box<Tls>>) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        tune(&stream)?;
        Ok(Self::Tcp(stream, tls))
    }
}

/// Sets a TCP connection up for short requests and long silences.
pub fn tune(stream: &impl AsFd) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)
}

pub struct Socket {
    stream: socket2::Socket,
    tls: Option<Box<Tls>>,
    /// How many reads have brought bytes. It wraps.
    reads: u32,
    pub outbox: Buffer,
    readable: bool,
    writable: bool,
    hung_up: bool,
    broken: bool,
}

impl Socket {
    /// Registers `stream` once and for all: events are edge-triggered.
    pub fn new(stream: Stream, registry: &Registry, token: Token) -> io::Result<Self> {
        let (stream, tls) = match stream {
            Stream::Tcp(stream, tls) => (OwnedFd::from(stream), tls),
            Stream::Unix(stream) => (stream.into(), None),
        };
        let interest = Interest::READABLE | Interest::WRITABLE;
        registry.register(&mut SourceFd(&stream.as_raw_fd()), token, interest)?;
        Ok(Self {
            stream: stream.into(),
            tls,
            reads: 0,
            outbox: Buffer::default(),
            readable: false,
            writable: false,
            hung_up: false,
            broken: false,
        })
    }

    #[inline]
    pub fn note(&mut self, event: &Event) {
        self.broken |= event.is_error();
        self.hung_up |= event.is_read_closed() || self.broken;
        self.readable |= event.is_readable() || self.hung_up;
        self.writable |= event.is_writable() || event.is_error();
    }

    #[inline]
    pub fn is_readable(&self) -> bool {
        self.readable
    }

    /// A new connection becomes so once the peer has accepted it.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Changes whenever bytes are read.
    pub fn reads(&self) -> u32 {
        self.reads
    }

    /// Whether the peer has finished sending, though some of it may be unread.
    #[inline]
    pub fn has_hung_up(&self) -> bool {
        self.hung_up
    }

    pub fn take_for_hung_up(&mut self) {
        self.hung_up = true;
    }

    /// Asks the kernel, since bytes may have come after the last event.
    pub fn has_input(&self) -> bool {
        self.readable || self.stream.peek(&mut [MaybeUninit::uninit()]).is_ok()
    }

    /// Keeps the last of what is flushed back, until `finish_sending` or `cork(false)`, where TCP can.
    pub fn cork(&self, corked: bool) {
        #[cfg(target_os = "linux")]
        let _ = self.stream.set_tcp_cork(corked);
    }

    /// Whether the peer is known to have gone.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    #[inline]
    pub fn read<'a>(&mut self, scratch: &'a mut [u8]) -> io::Result<Received<'a>> {
        if self.tls.is_some() { self.read_encrypted(scratch) } else { self.read_raw(scratch) }
    }

    #[inline(never)]
    fn read_encrypted<'a>(&mut self, scratch: &'a mut [u8]) -> io::Result<Received<'a>> {
        let (cipher, plain) = Tls::divide(scratch);
        let (received, Some(tls)) = (self.read_raw(cipher)?, &mut self.tls) else {
            return Ok(Received::End);
        };
        let count = match received {
            Received::Bytes(cipher) => tls.decrypt(cipher, plain)?,
            Received::Nothing => 0,
            Received::End => return Ok(Received::End),
        };
        if tls.peer_has_closed() {
            // The end comes with the next read, as it does without TLS.
            (self.readable, self.hung_up) = (count > 0, true);
        }
        Ok(match count {
            0 if tls.peer_has_closed() => Received::End,
            0 => Received::Nothing,
            _ => Received::Bytes(&plain[..count]),
        })
    }

    #[inline(always)]
    fn read_raw<'a>(&mut self, scratch: &'a mut [u8]) -> io::Result<Received<'a>> {
        if !self.readable {
            return Ok(Received::Nothing);
        }
        // rustix calls the kernel itself, where libc would also make each call a cancellation point.
        let received = recv(&self.stream, &mut *scratch, RecvFlags::empty());
        match received.map(|(count, _)| count).map_err(io::Error::from) {
            Ok(0) => {
                (self.readable, self.hung_up) = (false, true);
                Ok(Received::End)
            }
            Ok(count) => {
                // A short read emptied the socket, and new bytes will bring a new event.
                self.readable = count == scratch.len() || self.hung_up;
                self.reads = self.reads.wrapping_add(1);
                Ok(Received::Bytes(&scratch[..count]))
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(Received::Nothing),
            Err(error) => {
                self.readable = false;
                if error.kind() == ErrorKind::WouldBlock {
                    Ok(Received::Nothing)
                } else {
                    Err(error)
                }
            }
        }
    }

    /// Sends what it can of the outbox's first `limit` bytes, and says how many that was.
    #[inline]
    pub fn flush(&mut self, limit: usize) -> io::Result<usize> {
        let outbox = std::mem::take(&mut self.outbox);
        let sent = self.write(&outbox.bytes()[..outbox.len().min(limit)]);
        self.outbox = outbox;
        if let Ok(sent @ 1..) = sent {
            self.outbox.consume(sent);
        }
        sent
    }

    /// Queues `bytes`. If they are many and nothing is ahead of them, it first sends what it can,
    /// to save copying that, and says how much it was.
    #[inline]
    pub fn send(&mut self, bytes: &[u8]) -> usize {
        let goes_now = bytes.len() >= WORTH_A_WRITE && self.outbox.is_empty();
        // The error will come again.
        let sent = if goes_now { self.write(bytes).unwrap_or(0) } else { 0 };
        self.outbox.push(&bytes[sent..]);
        sent
    }

    #[inline]
    fn write(&mut self, all: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        while self.writable {
            let bytes = &all[sent..];
            let written = match &mut self.tls {
                None if bytes.is_empty() => break,
                None => send(&self.stream, bytes, SendFlags::empty()).map_err(io::Error::from),
                // It may have handshake messages to send.
                Some(tls) => tls.write(&mut self.stream, bytes),
            };
            match written {
                Ok(0) => break,
                Ok(count) => sent += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // What did go out must be counted. The error will come again.
                Err(_) if sent > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok(sent)
    }

    /// Tells the peer that nothing more is coming.
    pub fn finish_sending(&mut self) -> io::Result<()> {
        self.close_tls();
        self.stream.shutdown(Shutdown::Write)
    }

    fn close_tls(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.close(&mut self.stream);
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close_tls();
    }
}
