//! TLS on a non-blocking socket.
//!
//! Bytes count as sent exactly when the peer can read them. That holds because one record is sealed
//! at a time, and half a record cannot be decrypted. So a failed link still knows what may have run.

use std::io::{self, ErrorKind, Read, Write};

use rustls::Connection;

/// The most plaintext in one record.
const RECORD: usize = 16 * 1024;

pub struct Tls {
    connection: Connection,
    /// How much plaintext is in the record that is partly written.
    sealed: usize,
    has_closed: bool,
    peer_has_closed: bool,
}

impl Tls {
    pub fn new(connection: impl Into<Connection>) -> Box<Self> {
        Box::new(Self {
            connection: connection.into(),
            sealed: 0,
            has_closed: false,
            peer_has_closed: false,
        })
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    /// Room for ciphertext, and for all that it can decrypt to, with a record begun earlier.
    pub(super) fn divide(scratch: &mut [u8]) -> (&mut [u8], &mut [u8]) {
        scratch.split_at_mut(scratch.len() / 2 - RECORD)
    }

    pub(super) fn peer_has_closed(&self) -> bool {
        self.peer_has_closed
    }

    /// Takes all of `cipher`, and says how much of `plain` it filled.
    pub(super) fn decrypt(&mut self, mut cipher: &[u8], plain: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while !cipher.is_empty() && !self.peer_has_closed {
            self.connection.read_tls(&mut cipher)?;
            let state = self.connection.process_new_packets();
            let state = state.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            let end = filled + state.plaintext_bytes_to_read();
            let room = plain.get_mut(filled..end).ok_or(ErrorKind::OutOfMemory)?;
            self.connection.reader().read_exact(room)?;
            (filled, self.peer_has_closed) = (end, state.peer_has_closed());
        }
        Ok(filled)
    }

    /// As a plain write, but after `WouldBlock` the next call must begin with the same bytes.
    /// Zero means that nothing can be sent for now.
    pub(super) fn write(&mut self, wire: &mut impl Write, plain: &[u8]) -> io::Result<usize> {
        if self.has_closed && !plain.is_empty() {
            return Err(ErrorKind::BrokenPipe.into());
        }
        if self.sealed == 0 && !plain.is_empty() && !self.connection.is_handshaking() {
            self.sealed = self.connection.writer().write(&plain[..plain.len().min(RECORD)])?;
        }
        self.drain(wire)?;
        // The outbox of a client that has been given up is emptied.
        Ok(std::mem::take(&mut self.sealed).min(plain.len()))
    }

    /// Tells the peer that the connection ends, or why. It never completes a record that counts as unsent.
    pub(super) fn close(&mut self, wire: &mut impl Write) {
        if !std::mem::replace(&mut self.has_closed, true) && self.sealed == 0 {
            self.connection.send_close_notify();
            // The end of the stream says the same.
            let _ = self.drain(wire);
        }
    }

    fn drain(&mut self, wire: &mut impl Write) -> io::Result<()> {
        while self.connection.wants_write() {
            self.connection.write_tls(wire)?;
        }
        Ok(())
    }
}
