//! The listening sockets, which can outlive a process: systemd or a running proxy hands them on.
//!
//! Handing on the socket itself keeps its queue of waiting connections. With SO_REUSEPORT each
//! process has a queue of its own, which is reset when it leaves, and a proxy that is started by
//! mistake takes half of the clients without a word.
//!
//! ```text
//! old ── offers ──┬── sends its sockets ── still serves ──────────┬── stops accepting, drains
//! new ── connects ┘   loads its rules, reaches Redis, accepts ── says READY
//! ```
//!
//! A successor that is late with that is sent DISMISSED as soon as another connects.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use listenfd::ListenFd;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

/// The kernel lowers it to `somaxconn`. A pool that starts up connects all at once.
const BACKLOG: i32 = 65_535;
/// Room for as many sockets as Linux passes in one message.
const MESSAGE_SPACE: usize = rustix::cmsg_space!(ScmRights(253));
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a successor has the offer to itself. The next must not run out of patience meanwhile.
const HEAD_START: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const READY: u8 = b'!';
const DISMISSED: u8 = b'x';

#[derive(Default)]
pub struct Ports {
    /// Handed to this process, and not yet claimed.
    inherited: Vec<Socket>,
    /// A second handle on each socket in use, for a successor.
    claimed: Vec<Socket>,
    predecessor: Option<UnixStream>,
    /// Each name is looked up once, since a second answer may differ.
    resolved: HashMap<String, SocketAddr>,
}

impl Ports {
    /// Starts with the sockets that systemd passed, if any. Call it before any thread starts.
    pub fn from_systemd() -> anyhow::Result<Self> {
        let mut passed = ListenFd::from_env();
        let mut inherited = Vec::new();
        for index in 0..passed.len() {
            let socket = match passed.take_tcp_listener(index) {
                Ok(listener) => listener.map(Socket::from),
                Err(_) => passed.take_unix_listener(index)?.map(Socket::from),
            };
            inherited.extend(socket);
        }
        Ok(Self { inherited, ..Self::default() })
    }

    /// Gets the sockets of the proxy whose admin port is `admin`, and says whether there is one.
    pub async fn take_over(&mut self, admin: &str) -> anyhow::Result<bool> {
        let Ok(stream) = UnixStream::connect(meeting_point(self.resolve(admin)?)).await else {
            return Ok(false);
        };
        check_user(&stream)?;
        let sockets = stream.async_io(Interest::READABLE, || receive(&stream));
        let sockets = timeout(PATIENCE, sockets).await.context("it does not answer")??;
        ensure!(!sockets.is_empty(), "it is about to exit");
        self.inherited.extend(sockets);
        self.predecessor = Some(stream);
        Ok(true)
    }

    /// `[::]` takes IPv4 clients too, unless one of the addresses `beside` it is for them.
    pub fn tcp(&mut self, address: &str, beside: &[&str]) -> anyhow::Result<TcpListener> {
        let address = self.resolve(address)?;
        let is_twin = |other: SocketAddr| other.is_ipv4() && other.port() == address.port();
        let is_only_v6 = address.is_ipv6()
            && address.port() != 0
            && beside.iter().any(|other| self.resolve(other).is_ok_and(is_twin));
        let address = SockAddr::from(address);
        let bind = || {
            let socket = Socket::new(address.domain(), Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            if is_only_v6 {
                socket.set_only_v6(true)?;
            }
            socket.bind(&address)?;
            socket.listen(BACKLOG)?;
            Ok(socket)
        };
        match self.claim(&address, bind) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => anyhow::bail!(
                "{error}. To replace a running redfence, give its admin address and --takeover"
            ),
            socket => Ok(socket?.into()),
        }
    }

    /// Takes the place of a socket that a dead process left, and of nothing else.
    pub fn unix(&mut self, path: &Path) -> io::Result<std::os::unix::net::UnixListener> {
        let address = SockAddr::unix(path)?;
        let is_dead = || {
            let refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
            path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
                && mio::net::UnixStream::connect(path).is_err_and(refused)
        };
        let bind = || {
            if is_dead() {
                std::fs::remove_file(path)?;
            }
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.bind(&address)?;
            socket.listen(BACKLOG)?;
            Ok(socket)
        };
        self.claim(&address, bind).map(Into::into)
    }

    fn resolve(&mut self, name: &str) -> anyhow::Result<SocketAddr> {
        if let Some(&address) = self.resolved.get(name) {
            return Ok(address);
        }
        let addresses = name.to_socket_addrs().context("expected HOST:PORT")?;
        // `localhost` means 127.0.0.1 to most clients.
        let address =
            addresses.min_by_key(SocketAddr::is_ipv6).context("the name has no address")?;
        self.resolved.insert(name.into(), address);
        Ok(address)
    }

    /// The inherited socket that has this address, or else a new one.
    fn claim(
        &mut self,
        address: &SockAddr,
        bind: impl FnOnce() -> io::Result<Socket>,
    ) -> io::Result<Socket> {
        let is_it = |socket: &mut Socket| socket.local_addr().is_ok_and(|it| it == *address);
        let socket = self.inherited.extract_if(.., is_it).next().map_or_else(bind, Ok)?;
        socket.set_nonblocking(true)?;
        self.claimed.push(socket.try_clone()?);
        Ok(socket)
    }

    /// A socket that systemd holds and nobody serves would leave its clients waiting for ever.
    pub fn check_all_claimed(&self) -> anyhow::Result<()> {
        ensure!(
            self.inherited.is_empty() || self.predecessor.is_some(),
            "systemd passed a socket that neither `listen` nor `admin` names: \
             give them the addresses of the socket unit"
        );
        Ok(())
    }

    /// Relieves the predecessor. The future ends once a successor has relieved this process in turn.
    pub fn offer(mut self, admin: SocketAddr) -> impl Future<Output = ()> {
        let meeting_point = self.open_meeting_point(admin).inspect_err(
            |error| tracing::warn!(%error, "no other process will be able to take over the ports"),
        );
        self.inherited.clear();
        async move {
            // If it has only exited, this process stays.
            if let Some(mut predecessor) = self.predecessor.take()
                && predecessor.write_u8(READY).await.is_err()
                && predecessor.read_u8().await.ok() == Some(DISMISSED)
            {
                return tracing::warn!("this process took too long to start, and lost its turn");
            }
            let Ok(listener) = meeting_point else { return std::future::pending().await };
            let mut next = None;
            while let Err(error) = self.hand_over(&listener, &mut next).await {
                tracing::warn!(%error, "a takeover failed, and this process goes on serving");
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    fn open_meeting_point(&mut self, admin: SocketAddr) -> io::Result<UnixListener> {
        let address = SockAddr::unix(meeting_point(admin))?;
        let socket = self.claim(&address, || {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.bind(&address)?;
            socket.listen(1)?;
            Ok(socket)
        })?;
        UnixListener::from_std(socket.into())
    }

    /// `next` is a successor that connected while the one before it was late.
    async fn hand_over(
        &self,
        listener: &UnixListener,
        next: &mut Option<UnixStream>,
    ) -> anyhow::Result<()> {
        let mut stream = match next.take() {
            Some(stream) => stream,
            None => accept(listener).await?,
        };
        stream.async_io(Interest::WRITABLE, || send(&stream, &self.claimed)).await?;
        let word = tokio::select! {
            word = stream.read_u8() => word,
            rival = rival(listener) => {
                *next = Some(rival);
                dismiss(stream).await
            }
        };
        ensure!(word.ok() == Some(READY), "the new process did not start");
        Ok(())
    }
}

async fn accept(listener: &UnixListener) -> anyhow::Result<UnixStream> {
    let (stream, _) = listener.accept().await?;
    check_user(&stream)?;
    Ok(stream)
}

/// The next successor, once the present one has had its head start.
async fn rival(listener: &UnixListener) -> UnixStream {
    sleep(HEAD_START).await;
    loop {
        match accept(listener).await {
            Ok(stream) => return stream,
            Err(_) => sleep(RETRY_INTERVAL).await,
        }
    }
}

/// Gives its last word. Either that is READY, or its attempt to say so fails, so both sides agree.
async fn dismiss(mut successor: UnixStream) -> io::Result<u8> {
    // It may have said READY and exited.
    let _ = successor.write_u8(DISMISSED).await;
    SockRef::from(&successor).shutdown(Shutdown::Read)?;
    successor.read_u8().await
}

/// An abstract socket needs no writable folder, leaves nothing behind, and has the scope of a port.
fn meeting_point(admin: SocketAddr) -> String {
    format!("\0redfence/{admin}")
}

/// An abstract socket has no permissions, and whoever holds the ports reads the clients' passwords.
fn check_user(stream: &UnixStream) -> anyhow::Result<()> {
    let user = stream.peer_cred()?.uid();
    ensure!(
        user == rustix::process::geteuid().as_raw(),
        "the other process runs as user {user}, and both must run as the same"
    );
    Ok(())
}

fn send(stream: &UnixStream, sockets: &[Socket]) -> io::Result<()> {
    let descriptors: Vec<_> = sockets.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); MESSAGE_SPACE];
    let mut message = SendAncillaryBuffer::new(&mut space);
    if !message.push(SendAncillaryMessage::ScmRights(&descriptors)) {
        return Err(io::Error::other("there are too many sockets"));
    }
    sendmsg(stream, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
    Ok(())
}

fn receive(stream: &UnixStream) -> io::Result<Vec<Socket>> {
    let mut space = [MaybeUninit::uninit(); MESSAGE_SPACE];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut message, RecvFlags::empty())?;
    Ok(match message.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(sockets)) => sockets.map(Socket::from).collect(),
        _ => Vec::new(),
    })
}
