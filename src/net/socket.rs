//! A stream with its readiness and its unsent bytes. It makes no system call that it knows will fail.

use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::time::Duration;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use socket2::{SockRef, TcpKeepalive};

use super::Buffer;

/// Finds a peer that vanished without a word, and keeps NAT entries alive for blocked clients.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));

pub enum Received<'a> {
    Bytes(&'a [u8]),
    Nothing,
    End,
}

pub struct Socket {
    stream: TcpStream,
    pub outbox: Buffer,
    readable: bool,
    writable: bool,
    hung_up: bool,
    broken: bool,
}

impl Socket {
    /// Registers `stream` once and for all: events are edge-triggered.
    pub fn new(mut stream: TcpStream, registry: &Registry, token: Token) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            stream,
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
        self.readable || SockRef::from(&self.stream).peek(&mut [MaybeUninit::uninit()]).is_ok()
    }

    /// Keeps the last of what is flushed back, until `finish_sending` or `cork(false)`, where TCP can.
    pub fn cork(&self, corked: bool) {
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&self.stream).set_tcp_cork(corked);
    }

    /// Whether the peer is known to have gone.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    #[inline]
    pub fn read<'a>(&mut self, scratch: &'a mut [u8]) -> io::Result<Received<'a>> {
        if !self.readable {
            return Ok(Received::Nothing);
        }
        match self.stream.read(scratch) {
            Ok(0) => {
                (self.readable, self.hung_up) = (false, true);
                Ok(Received::End)
            }
            Ok(count) => {
                // A short read emptied the socket, and new bytes will bring a new event.
                self.readable = count == scratch.len() || self.hung_up;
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
        let wanted = self.outbox.len().min(limit);
        let mut sent = 0;
        while self.writable && sent < wanted {
            match self.stream.write(&self.outbox.bytes()[sent..wanted]) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // What did go out must be counted. The error will come again.
                Err(_) if sent > 0 => break,
                Err(error) => return Err(error),
            }
        }
        if sent > 0 {
            self.outbox.consume(sent);
        }
        Ok(sent)
    }

    /// Tells the peer that nothing more is coming.
    pub fn finish_sending(&self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Write)
    }
}
