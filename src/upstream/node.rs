//! One Redis process.

use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use mio::net::UnixStream;
use rustls::ClientConnection;
use tokio::sync::watch;

use super::breaker::Breaker;
use super::dialer::Dialer;
use crate::config::Endpoint;
use crate::net::{Stream, Tls};

/// A cheap handle. Two are equal only if one is a clone of the other.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Tcp,
    /// The host is the path of a socket.
    Unix,
    /// A sentinel said that it is the primary, which each connection checks.
    Elected,
    /// Stands in for the primary until a sentinel has named one.
    Unknown,
}

struct Shared {
    endpoint: Endpoint,
    origin: Origin,
    dialer: Arc<Dialer>,
    /// Where the host name last led. Workers never resolve names.
    address: Mutex<Option<SocketAddr>>,
    breaker: Mutex<Breaker>,
    /// Signalled when it stops being a primary.
    departures: watch::Sender<()>,
}

impl Node {
    pub(super) fn new(endpoint: Endpoint, origin: Origin, dialer: &Arc<Dialer>) -> Self {
        let address = endpoint.host.parse().ok().map(|ip| SocketAddr::new(ip, endpoint.port));
        Self(Arc::new(Shared {
            endpoint,
            origin,
            dialer: dialer.clone(),
            address: Mutex::new(address),
            breaker: Mutex::default(),
            departures: watch::Sender::new(()),
        }))
    }

    pub fn host(&self) -> &str {
        &self.0.endpoint.host
    }

    pub fn port(&self) -> u16 {
        self.0.endpoint.port
    }

    /// Has whatever finds the primary look again.
    pub fn doubt(&self) {
        self.0.dialer.doubts.send_replace(());
    }

    /// Looks its name up again.
    pub(super) async fn resolve(self) {
        if self.is_named() {
            let _ = super::Connection::connect(&self).await;
        }
    }

    pub(super) fn is_named(&self) -> bool {
        self.origin() != Origin::Unix && self.host().parse::<std::net::IpAddr>().is_err()
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    pub(super) fn origin(&self) -> Origin {
        self.0.origin
    }

    pub(super) fn dialer(&self) -> &Dialer {
        &self.0.dialer
    }

    pub(super) fn departures(&self) -> &watch::Sender<()> {
        &self.0.departures
    }

    pub(super) fn breaker(&self) -> MutexGuard<'_, Breaker> {
        self.0.breaker.lock().expect("nothing panics while it holds the breaker")
    }

    pub(super) fn address(&self) -> Option<SocketAddr> {
        *self.0.address.lock().expect("nothing panics while it holds the address")
    }

    pub(super) fn set_address(&self, address: SocketAddr) {
        *self.0.address.lock().expect("nothing panics while it holds the address") = Some(address);
    }

    /// Begins a worker's connection, or fails at once if the breaker is open.
    pub(super) fn dial(&self) -> io::Result<Stream> {
        let stream = if self.is_down() {
            Err(io::Error::other(format!("{self} is down")))
        } else {
            self.connect()
        };
        stream.inspect_err(|_| self.check())
    }

    fn connect(&self) -> io::Result<Stream> {
        if self.origin() == Origin::Unix {
            return UnixStream::connect(self.host()).map(Stream::Unix);
        }
        let address = self.address().ok_or_else(|| io::Error::other("its address is not known"))?;
        let tls = self
            .dialer()
            .tls(self.host())?
            .map(|(config, name)| ClientConnection::new(config, name));
        let tls = tls.transpose().map_err(io::Error::other)?.map(Tls::new);
        Stream::connect(address, tls)
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin() {
            Origin::Tcp | Origin::Elected => self.endpoint().fmt(out),
            Origin::Unix => self.host().fmt(out),
            Origin::Unknown => "the primary".fmt(out),
        }
    }
}
