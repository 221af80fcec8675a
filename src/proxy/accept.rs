//! Takes new clients, numbers them, and deals them out to the workers.

use std::io::{self, ErrorKind};

use mio::net::TcpListener;
use mio::{Interest, Registry};

use super::client::Client;
use super::worker::{LISTENER, Worker, client_token};
use crate::net::Socket;
use crate::session::Session;

/// The low bits of a client's id count. The rest are random, so that ids differ from Redis's own
/// and from another proxy's, yet fit a JavaScript number.
const ID_COUNTER_BITS: u32 = 36;
const ID_BITS: u32 = 53;

pub(super) struct Acceptor {
    listener: TcpListener,
    last_id: u64,
    /// The last attempt failed, most likely for want of file descriptors.
    failing: bool,
}

impl Acceptor {
    pub(super) fn new(listener: std::net::TcpListener, registry: &Registry) -> io::Result<Self> {
        let mut listener = TcpListener::from_std(listener);
        registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        let last_id = fastrand::u64(1..(1 << (ID_BITS - ID_COUNTER_BITS)) - 1) << ID_COUNTER_BITS;
        Ok(Self { listener, last_id, failing: false })
    }

    /// No event will come for the clients that are already waiting.
    pub(super) fn needs_retry(&self) -> bool {
        self.failing
    }
}

impl Worker {
    pub(super) fn accept(&mut self) {
        while let Some(acceptor) = &mut self.acceptor {
            let (stream, address) = match acceptor.listener.accept() {
                Ok(accepted) => accepted,
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ConnectionAborted | ErrorKind::Interrupted
                    ) =>
                {
                    continue;
                }
                Err(error) => {
                    let was_failing = std::mem::replace(
                        &mut acceptor.failing,
                        error.kind() != ErrorKind::WouldBlock,
                    );
                    if acceptor.failing && !was_failing {
                        tracing::warn!(%error, "cannot accept clients for now");
                    }
                    return;
                }
            };
            acceptor.last_id += 1;
            let id = acceptor.last_id;
            let adopt = move |worker: &mut Worker| {
                let adopted = worker.clients.try_insert_with_key(|key| {
                    let session = Session::new(
                        id,
                        canonical(address),
                        canonical(stream.local_addr()?),
                        worker.hub.now(),
                    );
                    let socket = Socket::new(stream, worker.poll.registry(), client_token(key))?;
                    io::Result::Ok(Client::new(key, socket, session, &worker.hub.services.config))
                });
                worker.hub.counts.connections += u64::from(adopted.is_ok());
            };
            match id as usize % self.hub.workers.count() {
                0 => adopt(self),
                index => self.hub.workers.post(index, adopt),
            }
        }
    }
}

/// An IPv4 client of an IPv6 listener keeps its IPv4 address, in rules and in logs.
fn canonical(address: std::net::SocketAddr) -> std::net::SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}
