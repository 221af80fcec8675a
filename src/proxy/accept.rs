//! Takes new clients, numbers them, and deals them out to the workers.

use std::io::{self, ErrorKind};

use mio::Registry;

use super::client::Client;
use super::worker::{LISTENER, Worker, client_token};
use crate::net::{Listener, Socket};
use crate::session::Session;

/// The low bits of a client's id count. The rest are random, so that ids differ from Redis's own
/// and from another proxy's, yet fit a JavaScript number.
const ID_COUNTER_BITS: u32 = 36;
const ID_BITS: u32 = 53;

pub(super) struct Acceptor {
    listeners: Vec<Listener>,
    last_id: u64,
    /// The last attempt failed, most likely for want of file descriptors.
    failing: bool,
}

impl Acceptor {
    pub(super) fn new(mut listeners: Vec<Listener>, registry: &Registry) -> io::Result<Self> {
        listeners.iter_mut().try_for_each(|listener| listener.register(registry, LISTENER))?;
        let last_id = fastrand::u64(1..(1 << (ID_BITS - ID_COUNTER_BITS)) - 1) << ID_COUNTER_BITS;
        Ok(Self { listeners, last_id, failing: false })
    }

    /// No event will come for the clients that are already waiting.
    pub(super) fn needs_retry(&self) -> bool {
        self.failing
    }
}

impl Worker {
    pub(super) fn accept(&mut self) {
        // All listeners have one token, so each is asked until it has no client left.
        let mut place = 0;
        while let Some(acceptor) = &mut self.acceptor {
            let Some(listener) = acceptor.listeners.get_mut(place) else {
                acceptor.failing = false;
                return;
            };
            let (stream, address, local_address) = match listener.accept() {
                Ok(accepted) => accepted,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    place += 1;
                    continue;
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ConnectionAborted | ErrorKind::Interrupted
                    ) =>
                {
                    continue;
                }
                Err(error) => {
                    if !std::mem::replace(&mut acceptor.failing, true) {
                        tracing::warn!(%error, "cannot accept clients for now");
                    }
                    return;
                }
            };
            acceptor.last_id += 1;
            let (id, socket_path) = (acceptor.last_id, listener.path());
            let adopt = move |worker: &mut Worker| {
                let adopted = worker.clients.try_insert_with_key(|key| {
                    let session = Session::new(id, address, local_address, worker.hub.now());
                    let session = Session { socket_path, ..session };
                    let socket = Socket::new(stream, worker.poll.registry(), client_token(key))?;
                    io::Result::Ok(Client::new(key, socket, session, &worker.hub.services.config))
                });
                worker.hub.counts.connections += u64::from(adopted.is_ok());
                if let Ok(key) = adopted {
                    worker.clients[key].take_seat(&mut worker.hub);
                }
            };
            match id as usize % self.hub.workers.count() {
                0 => adopt(self),
                index => self.hub.workers.post(index, adopt),
            }
        }
    }
}
