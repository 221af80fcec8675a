//! Where clients come in: TCP, TLS or a Unix socket.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use anyhow::Context;
use mio::net::{TcpListener, UnixListener};
use mio::{Interest, Registry, Token};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustls::{ServerConfig, ServerConnection};

use super::{Ports, Reloading, Stream, Tls, certificates, tune};
use crate::config::{Config, Listen};

/// What rules and protected mode take a client of a Unix socket for.
const THIS_HOST: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub enum Listener {
    Tcp(TcpPort),
    Unix(UnixListener, Arc<String>),
}

pub struct TcpPort {
    listener: TcpListener,
    address: SocketAddr,
    certificates: Option<Arc<Reloading<ServerConfig>>>,
    /// Clients inherit the listener's options, but for those that came before it had them.
    has_early_clients: bool,
}

impl Listener {
    pub fn open_all(config: &Config, ports: &mut Ports) -> anyhow::Result<Vec<Self>> {
        let uses_tls = config.listen.iter().any(|address| matches!(address, Listen::Tls(_)));
        let certificates = uses_tls.then(|| certificates::for_clients(&config.tls));
        let certificates = certificates.transpose()?.map(Arc::new);
        let tcp = config.listen.iter().filter_map(|address| match address {
            Listen::Tcp(address) | Listen::Tls(address) => Some(address.as_str()),
            Listen::Unix(_) => None,
        });
        let tcp: Vec<_> = tcp.collect();
        let mut open = |address: &Listen| {
            anyhow::Ok(match address {
                Listen::Tcp(address) => Self::Tcp(TcpPort::new(ports.tcp(address, &tcp)?, None)?),
                Listen::Tls(address) => {
                    Self::Tcp(TcpPort::new(ports.tcp(address, &tcp)?, certificates.clone())?)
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
            Self::Tcp(port) => registry.register(&mut port.listener, token, Interest::READABLE),
            Self::Unix(listener, _) => registry.register(listener, token, Interest::READABLE),
        }
    }

    pub fn path(&self) -> Option<Arc<String>> {
        if let Self::Unix(_, path) = self { Some(path.clone()) } else { None }
    }

    /// A new client, its address, and the address that it connected to.
    pub fn accept(&mut self) -> io::Result<(Stream, SocketAddr, SocketAddr)> {
        match self {
            Self::Tcp(port) => port.accept(),
            Self::Unix(listener, _) => {
                Ok((Stream::Unix(listener.accept()?.0), THIS_HOST, THIS_HOST))
            }
        }
    }
}

impl TcpPort {
    fn new(
        listener: std::net::TcpListener,
        certificates: Option<Arc<Reloading<ServerConfig>>>,
    ) -> io::Result<Self> {
        tune(&listener)?;
        let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener));
        Ok(Self { listener, address, certificates, has_early_clients: true })
    }

    fn accept(&mut self) -> io::Result<(Stream, SocketAddr, SocketAddr)> {
        // To accept in vain costs ten times this: the kernel builds a socket first.
        let mut listener = [PollFd::new(&self.listener, PollFlags::IN)];
        if rustix::event::poll(&mut listener, Some(&Timespec::default()))? == 0 {
            self.has_early_clients = false;
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let (stream, address) = self.listener.accept()?;
        if self.has_early_clients {
            tune(&stream)?;
        }
        let tls = self.certificates.as_ref().map(|it| ServerConnection::new(it.current()));
        let tls = tls.transpose().map_err(io::Error::other)?.map(Tls::new);
        let is_wildcard = self.address.ip().is_unspecified();
        let local_address = if is_wildcard { stream.local_addr()? } else { self.address };
        Ok((Stream::Tcp(stream, tls), canonical(address), canonical(local_address)))
    }
}

/// As `listen` takes it, with the port that the kernel chose.
impl fmt::Display for Listener {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(TcpPort { address, certificates, .. }) => {
                let scheme = if certificates.is_some() { "tls://" } else { "" };
                write!(out, "{scheme}{address}")
            }
            Self::Unix(_, path) => write!(out, "unix://{path}"),
        }
    }
}

/// An IPv4 client of an IPv6 listener keeps its IPv4 address, in rules and in logs.
fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use socket2::SockRef;

    use super::*;

    #[test]
    fn a_client_is_tuned_whether_it_came_before_the_proxy_or_after() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut client = TcpStream::connect(address).unwrap();
        let mut port = TcpPort::new(listener, None).unwrap();
        for _ in 0..2 {
            let accepted = std::iter::repeat_with(|| port.accept()).find_map(Result::ok);
            let Some((Stream::Tcp(stream, _), from, to)) = accepted else { panic!("not TCP") };
            assert_eq!((from, to), (client.local_addr().unwrap(), address));
            assert!(stream.nodelay().unwrap() && SockRef::from(&stream).keepalive().unwrap());
            assert!(port.accept().is_err());
            client = TcpStream::connect(address).unwrap();
        }
    }
}
