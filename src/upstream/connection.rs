//! A plain request-and-reply connection, for the proxy's own commands.

use std::io::{self, ErrorKind};
use std::time::Duration;

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::Node;
use super::node::Origin;
use crate::net;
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

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Always RESP2. After an I/O error, or a call that was dropped half way, it must be dropped too.
///
/// It fails from the moment that its node stops being a primary.
pub struct Connection {
    node: Node,
    departures: watch::Receiver<()>,
    stream: Box<dyn Stream>,
    reply: Vec<u8>,
}

impl Connection {
    /// Resolves the node's name anew, and tells the workers where it leads.
    pub async fn connect(node: &Node) -> io::Result<Self> {
        let mut departures = node.departures().subscribe();
        let stream = unless_departed(&mut departures, dial(node)).await?;
        Ok(Self { node: node.clone(), departures, stream, reply: Vec::new() })
    }

    /// Connects as the user of `profile`, in its database.
    pub async fn open(node: &Node, profile: &Profile) -> Result<Self, CallError> {
        let mut connection = Self::connect(node).await?;
        for request in (Profile { protocol: Protocol::Resp2, ..profile.clone() }).handshake() {
            node.check_role(connection.call_raw(&request).await?)?;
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
        let patience = self.node.dialer().limits.reply_timeout;
        let send = async {
            self.stream.write_all(bytes).await?;
            self.stream.flush().await
        };
        unless_departed(&mut self.departures, within(patience, send)).await?;
        self.reply.clear();
        let (mut scanner, mut missing) = (Scanner::default(), requests);
        while missing > 0 {
            let start = self.reply.len();
            within(patience, self.read_more()).await?;
            missing -=
                scanner.scan(&self.reply[start..], missing).map_err(io::Error::other)?.replies;
        }
        Ok(&self.reply)
    }

    /// Sees that the node answers, and has the role that it should.
    pub(super) async fn ping(&mut self) -> Result<(), CallError> {
        if self.node.origin() == Origin::Elected {
            let node = self.node.clone();
            node.check_role(self.call_raw(&OwnedRequest::new(["HELLO", "2"])).await?)?;
        }
        self.call_raw(&OwnedRequest::new(["PING"])).await.map(drop)
    }

    /// Waits until the server says anything, and drops it.
    pub(super) async fn hear(&mut self) -> io::Result<()> {
        self.reply.clear();
        self.read_more().await
    }

    /// Waits until the server closes the connection.
    pub async fn closed(&mut self) -> io::Error {
        self.hear().await.err().unwrap_or_else(closed)
    }

    async fn read_more(&mut self) -> io::Result<()> {
        self.reply.reserve(READ_SIZE);
        match unless_departed(&mut self.departures, self.stream.read_buf(&mut self.reply)).await? {
            0 => Err(closed()),
            _ => Ok(()),
        }
    }
}

async fn dial(node: &Node) -> io::Result<Box<dyn Stream>> {
    let stream = match node.origin() {
        Origin::Unknown => return Err(io::Error::other("no sentinel has named a primary")),
        Origin::Unix => return Ok(Box::new(UnixStream::connect(node.host()).await?)),
        Origin::Tcp | Origin::Elected => dial_tcp(node).await?,
    };
    net::tune(&stream)?;
    let Some((config, name)) = node.dialer().tls(node.host())? else { return Ok(Box::new(stream)) };
    // A server that accepts and then says nothing is busy, not unreachable.
    let handshake = TlsConnector::from(config).connect(name, stream);
    Ok(Box::new(within(node.dialer().limits.reply_timeout, handshake).await?))
}

async fn dial_tcp(node: &Node) -> io::Result<TcpStream> {
    let known = node.address();
    let mut addresses = match node.dialer().resolve(node.endpoint()).await {
        Ok(addresses) => addresses,
        // An outage of the resolver is not one of Redis.
        Err(error) => vec![known.ok_or(error)?],
    };
    addresses.sort_by_key(|&address| Some(address) != known);
    let mut failure = io::Error::other("its name resolves to no address");
    for address in addresses {
        if node.address().is_none() {
            node.set_address(address);
        }
        match within(node.dialer().limits.connect_timeout, TcpStream::connect(address)).await {
            Ok(stream) => {
                node.set_address(address);
                return Ok(stream);
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Fails `step` if it takes longer than `patience`.
pub async fn within<T, E: From<io::Error>>(
    patience: Duration,
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    timeout(patience, step).await.map_err(|_| io::Error::from(ErrorKind::TimedOut))?
}

async fn unless_departed<T>(
    departures: &mut watch::Receiver<()>,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::select! {
        biased;
        _ = departures.changed() => {
            departures.mark_changed();
            Err(io::Error::other("the server has been replaced"))
        }
        result = step => result,
    }
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the server closed the connection")
}
