//! A plain request-and-reply connection, for the proxy's own commands.

use std::io;

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{CONNECT_TIMEOUT, Node};
use crate::resp::{OwnedRequest, Scanner, frame};
use crate::session::{Profile, Protocol};

const READ_SIZE: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Redis's error text.
    #[error("{0}")]
    Refused(String),
}

impl CallError {
    /// `reply`, unless it is an error.
    pub fn check(reply: &[u8]) -> Result<&[u8], Self> {
        match frame::text(reply).filter(|_| frame::is_error(reply)) {
            Some(text) => Err(Self::Refused(String::from_utf8_lossy(text).into_owned())),
            None => Ok(reply),
        }
    }
}

/// Always RESP2. After an I/O error, or a call that was dropped half way, it must be dropped too.
pub struct Connection {
    stream: TcpStream,
    reply: Vec<u8>,
}

impl Connection {
    /// Resolves the node's name anew, and tells the workers where it leads.
    pub async fn connect(node: &Node) -> io::Result<Self> {
        let mut failure = io::Error::other("its name resolves to no address");
        for address in tokio::net::lookup_host((node.host(), node.port())).await? {
            if node.address().is_none() {
                node.set_address(address);
            }
            match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    stream.set_nodelay(true)?;
                    node.set_address(address);
                    return Ok(Self { stream, reply: Vec::new() });
                }
                Ok(Err(error)) => failure = error,
                Err(elapsed) => failure = elapsed.into(),
            }
        }
        Err(failure)
    }

    /// Connects as the user of `profile`, in its database.
    pub async fn open(node: &Node, profile: &Profile) -> Result<Self, CallError> {
        let mut connection = Self::connect(node).await?;
        for request in (Profile { protocol: Protocol::Resp2, ..profile.clone() }).handshake() {
            connection.call_raw(&request).await?;
        }
        Ok(connection)
    }

    pub async fn call(&mut self, request: &OwnedRequest) -> Result<OwnedFrame, CallError> {
        let decoded = decode(self.call_raw(request).await?).map_err(io::Error::other)?;
        Ok(decoded.ok_or(io::Error::from(io::ErrorKind::InvalidData))?.0)
    }

    /// The reply as it came, for those too large to be worth decoding.
    pub async fn call_raw(&mut self, request: &OwnedRequest) -> Result<&[u8], CallError> {
        self.call_all(std::slice::from_ref(request)).await
    }

    /// Pipelines requests. Gives their replies, one after the other, or the first error among them.
    pub async fn call_all(&mut self, requests: &[OwnedRequest]) -> Result<&[u8], CallError> {
        let bytes = requests.iter().map(OwnedRequest::bytes).collect::<Vec<_>>().concat();
        let replies = self.exchange(&bytes, requests.len()).await?;
        if requests.len() > 1 {
            frame::split(replies).try_for_each(|reply| CallError::check(reply).map(drop))?;
        }
        CallError::check(replies)
    }

    /// Sends encoded requests, and gives their replies one after the other, errors included.
    pub(super) async fn exchange(&mut self, bytes: &[u8], requests: usize) -> io::Result<&[u8]> {
        self.stream.write_all(bytes).await?;
        self.reply.clear();
        let (mut scanner, mut missing) = (Scanner::default(), requests);
        while missing > 0 {
            let start = self.reply.len();
            self.reply.reserve(READ_SIZE);
            if self.stream.read_buf(&mut self.reply).await? == 0 {
                return Err(closed());
            }
            missing -=
                scanner.scan(&self.reply[start..], missing).map_err(io::Error::other)?.replies;
        }
        Ok(&self.reply)
    }

    /// Waits until the server closes the connection.
    pub async fn closed(&mut self) -> io::Error {
        self.stream.read(&mut [0]).await.err().unwrap_or_else(closed)
    }
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection")
}
