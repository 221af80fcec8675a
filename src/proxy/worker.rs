//! The event loop.

use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use mio::{Events, Poll, Token};
use slotmap::{Key, KeyData, SlotMap};

use super::accept::Acceptor;
use super::client::Client;
use super::hub::{Hub, Policy};
use super::mailbox::Job;
use crate::rules::Rules;
use crate::session::ClientKey;
use crate::telemetry::Counts;
use crate::upstream::{LinkError, LinkKey};

/// The most that is read from one socket in one turn, so that none can starve the others.
const READ_SIZE: usize = 256 * 1024;
const EVENTS_PER_TURN: usize = 1024;

// Other tokens are slot map keys: a version, never zero, above a 32-bit index.
pub(super) const LISTENER: Token = Token(0);
pub(super) const MAILBOX: Token = Token(1);
const LINK_BIT: u64 = 1 << 31;

pub(super) fn client_token(key: ClientKey) -> Token {
    Token(key.data().as_ffi() as usize)
}

pub(super) fn link_token(key: LinkKey) -> Token {
    Token((key.data().as_ffi() | LINK_BIT) as usize)
}

/// What a worker has at one moment.
pub struct Census {
    pub clients: usize,
    pub cache_bytes: u64,
    pub link_roles: Vec<&'static str>,
    pub pin_reasons: Vec<&'static str>,
    pub waiting_clients: usize,
}

pub(super) struct Worker {
    pub(super) clients: SlotMap<ClientKey, Client>,
    pub(super) hub: Hub,
    pub(super) poll: Poll,
    pub(super) acceptor: Option<Acceptor>,
    jobs: mpsc::Receiver<Job>,
}

impl Worker {
    pub(super) fn new(
        poll: Poll,
        jobs: mpsc::Receiver<Job>,
        acceptor: Option<Acceptor>,
        hub: Hub,
    ) -> Self {
        Self { clients: SlotMap::default(), hub, poll, acceptor, jobs }
    }

    /// Each turn reads all that is ready, then writes once to each link and once to each client.
    pub(super) fn run(mut self) -> ! {
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        let mut scratch = vec![0; READ_SIZE];
        let (mut links, mut clients) = (Vec::new(), Vec::new());
        loop {
            match self.poll.poll(&mut events, self.hub.idle_time()) {
                Err(error) if error.kind() != ErrorKind::Interrupted => {
                    panic!("cannot poll: {error}")
                }
                _ => self.hub.start_turn(),
            }
            events.iter().for_each(|event| self.note(event));
            self.ring_alarms();

            std::mem::swap(&mut links, &mut self.hub.ready_links);
            for key in links.drain(..) {
                if let Err(error) = self.read_link(key, &mut scratch) {
                    self.fail_link(key, &error);
                }
            }

            self.wake_readers();
            std::mem::swap(&mut clients, &mut self.hub.ready_clients);
            for &key in &clients {
                if let Some(client) = self.clients.get_mut(key) {
                    client.serve(&mut self.hub, &mut scratch);
                }
            }

            // Links go first, so that Redis works while the clients are written to.
            while let Err((key, error)) = self.hub.pool.flush(self.hub.clock.monotonic) {
                self.fail_link(key, &error);
            }
            for key in clients.drain(..) {
                let flushed = self.clients.get_mut(key).map(|client| match client.leaving {
                    None => client.flush(&mut self.hub),
                    Some(_) => client.flush_and_leave(&mut self.hub),
                });
                if flushed.is_some_and(|flushed| flushed.is_break()) {
                    self.remove_client(key);
                }
            }

            if !self.hub.link_queue.is_empty() {
                self.serve_link_queue();
            }

            self.hub.timing.end_turn(self.hub.clock.monotonic);
        }
    }

    #[inline]
    fn note(&mut self, event: &mio::event::Event) {
        let token = event.token().0 as u64;
        match event.token() {
            LISTENER => self.accept(),
            MAILBOX => {
                // What comes meanwhile waits for the next turn, or the clients might never get one.
                let jobs: Vec<_> = self.jobs.try_iter().collect();
                jobs.into_iter().for_each(|job| job(self));
            }
            _ if token & LINK_BIT == 0 => {
                if let Some(client) = self.clients.get_mut(KeyData::from_ffi(token).into()) {
                    client.socket.note(event);
                    client.schedule(&mut self.hub);
                }
            }
            _ => {
                let key = KeyData::from_ffi(token ^ LINK_BIT).into();
                if let Some(link) = self.hub.pool.links.get_mut(key) {
                    let was_readable = link.socket.is_readable();
                    link.socket.note(event);
                    if link.socket.is_readable() && !was_readable {
                        self.hub.ready_links.push(key);
                    }
                    if !link.socket.outbox.is_empty() {
                        self.hub.pool.mark_dirty(key);
                    }
                }
            }
        }
    }

    fn ring_alarms(&mut self) {
        while let Some(alarms) = self.hub.take_due_alarms() {
            for (key, then) in alarms {
                if let Some(client) = self.clients.get_mut(key) {
                    then(client, &mut self.hub);
                    client.schedule(&mut self.hub);
                }
            }
        }
    }

    pub(super) fn remove_client(&mut self, key: ClientKey) {
        if let Some(mut client) = self.clients.remove(key) {
            client.give_up_link(&mut self.hub);
            client.leave_seat(&self.hub);
        }
    }

    pub(super) fn tick(&mut self) {
        let now = self.hub.now();
        for key in self.hub.pool.unreachable(now) {
            self.fail_link(key, &LinkError::Io(ErrorKind::TimedOut.into()));
        }
        self.hub.pool.reclaim(now, |profile| {
            self.clients.values().any(|client| *client.session.profile == *profile)
        });
        self.hub.traffic.fade(now);
        self.tend_links();
        self.tend_cache();
        self.hub.unlink_rights.retain(|_, right| right.is_current(now));
        self.hub.sizes.tick(now);
        if self.acceptor.as_ref().is_some_and(Acceptor::needs_retry) {
            self.accept();
        }
        self.hub.services.audit.submit(&mut self.hub.audit);
    }

    pub(super) fn publish(&mut self) -> Census {
        let Hub { services, counts, policy, pool, audit, cache, .. } = &mut self.hub;
        services.metrics.absorb(counts, &policy.rules);
        services.audit.submit(audit);
        Census {
            clients: self.clients.len(),
            cache_bytes: cache.bytes(),
            link_roles: pool.links.values().map(|link| link.role.as_str()).collect(),
            pin_reasons: self.pin_reasons(),
            waiting_clients: self.hub.link_queue.len(),
        }
    }

    pub(super) fn set_rules(&mut self, rules: Arc<Rules>) {
        // Counts and verdicts refer to commands and rules by numbers that are about to change.
        self.publish();
        self.hub.services.memory.follow(&rules);
        self.clients.values_mut().for_each(Client::forget_verdict);
        self.hub.counts = Counts::new(&rules);
        self.hub.sizes.follow(&rules);
        self.hub.policy = Rc::new(Policy { rules });
        self.give_cache_new_rules();
    }
}
