//! Where clients come in: TCP, TLS or a Unix socket.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use anyhow::Context;
use mio::net::{TcpListener, UnixListener};
use mio::{Interest, Registry, Token};
use rustls::{ServerConfig, ServerConnection};

use super::{Ports, Reloading, Stream, Tls, certificates};
use crate::config::{Config, Listen};

/// What rules and protected mode take a client of a Unix socket for.
const THIS_HOST: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub enum Listener {
    Tcp(TcpListener, Option<Arc<Reloading<ServerConfig>>>),
    Unix(UnixListener, Arc<String>),
}

impl Listener {
    pub fn open_all(config: &Config, ports: &mut Ports) -> anyhow::Result<Vec<Self>> {
        let uses_tls = config.listen.iter().any(|address| matches!(address, Listen::Tls(_)));
        let certificates = uses_tls.then(|| certificates::for_clients(&config.tls));
        let certificates = certificates.transpose()?.map(Arc::new);
        let mut open = |address: &Listen| {
            anyhow::Ok(match address {
                Listen::Tcp(address) => Self::Tcp(TcpListener::from_std(ports.tcp(address)?), None),
                Listen::Tls(address) => {
                    Self::Tcp(TcpListener::from_std(ports.tcp(address)?), certificates.clone())
                }
                Listen::Unix(path) => Self::Unix(
                    UnixListener::from_std(ports.unix(path)?),
                    address.to_string().into(),
                ),
            })
        };
        let listeners = config.listen.iter().map(|address| {
            open(address).with_context(|| format!("cannot listen for clients on {address}"))
        });
        listeners.collect()
    }

    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        match self {
            Self::Tcp(listener, _) => registry.register(listener, token, Interest::READABLE),
            Self::Unix(listener, _) => registry.register(listener, token, Interest::READABLE),
        }
    }

    pub fn path(&self) -> Option<Arc<String>> {
        if let Self::Unix(_, path) = self { Some(path.clone()) } else { None }
    }

    /// A new client, its address, and the address that it connected to.
    pub fn accept(&self) -> io::Result<(Stream, SocketAddr, SocketAddr)> {
        match self {
            Self::Tcp(listener, certificates) => {
                let (stream, address) = listener.accept()?;
                let tls = certificates.as_ref().map(|it| ServerConnection::new(it.current()));
                let tls = tls.transpose().map_err(io::Error::other)?.map(Tls::new);
                let local_address = canonical(stream.local_addr()?);
                Ok((Stream::Tcp(stream, tls), canonical(address), local_address))
            }
            Self::Unix(listener, _) => {
                Ok((Stream::Unix(listener.accept()?.0), THIS_HOST, THIS_HOST))
            }
        }
    }
}

/// As `listen` takes it, with the port that the kernel chose.
impl fmt::Display for Listener {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(listener, certificates) => {
                let scheme = if certificates.is_some() { "tls://" } else { "" };
                listener.local_addr().map_or(Ok(()), |address| write!(out, "{scheme}{address}"))
            }
            Self::Unix(_, path) => write!(out, "unix://{path}"),
        }
    }
}

/// An IPv4 client of an IPv6 listener keeps its IPv4 address, in rules and in logs.
fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}
