//! All of a worker but its clients, so that one client at a time can borrow it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::Registry;

use super::Services;
use super::access::revocation::Unwitnessed;
use super::cache::ReadCache;
use super::client::Client;
use super::conduct::slow::Timing;
use super::conduct::sweep::Watched;
use super::link_queue::LinkQueue;
use super::mailbox::{Ticket, Workers};
use super::rewrites::UnlinkRight;
use super::sizes::Surveyor;
use super::worker::link_token;
use crate::keyspace::{Journal, Traffic};
use crate::rewrite::Dialect;
use crate::rules::{Hit, Now, Rules};
use crate::session::{ClientKey, Login};
use crate::telemetry::{AuditBatch, Counts};
use crate::upstream::{LinkKey, Pool};

type Alarm = (ClientKey, Box<dyn FnOnce(&mut Client, &mut Hub)>);

/// A worker's own handle on the shared rules. Cloning the `Rc` around it touches no shared memory.
pub(super) struct Policy {
    pub(super) rules: Arc<Rules>,
}

pub(super) struct Hub {
    pub(super) services: Arc<Services>,
    pub(super) workers: Workers,
    pub(super) index: usize,
    pub(super) pool: Pool,
    pub(super) policy: Rc<Policy>,
    /// Read once a turn.
    pub(super) clock: Now,
    pub(super) cache: ReadCache,
    pub(super) counts: Counts,
    pub(super) audit: AuditBatch,
    pub(super) traffic: Traffic,
    pub(super) journal: Journal<ClientKey>,
    /// Scratch space for judging.
    pub(super) hits: Vec<Hit>,
    pub(super) unlink_rights: HashMap<Option<Login>, UnlinkRight>,
    /// How Redis takes a conditional TTL, and when it was asked.
    pub(super) dialect: Option<(Dialect, Instant)>,
    pub(super) sizes: Surveyor,
    /// Clients with something to read, handle or write.
    pub(super) ready_clients: Vec<ClientKey>,
    /// Links with something to read.
    pub(super) ready_links: Vec<LinkKey>,
    pub(super) link_queue: LinkQueue,
    pub(super) unwitnessed: Unwitnessed,
    /// Links that are left unread until a client has read more.
    pub(super) paused_links: Vec<(ClientKey, LinkKey)>,
    pub(super) watched: Watched,
    pub(super) timing: Timing,
    /// Whether the last link failure has been logged, and no link has opened since.
    pub(super) outage_logged: bool,
    alarms: BTreeMap<Instant, Vec<Alarm>>,
}

impl Hub {
    pub(super) fn new(
        services: Arc<Services>,
        rules: Arc<Rules>,
        workers: Workers,
        index: usize,
        registry: Registry,
    ) -> Self {
        services.memory.follow(&rules);
        Self {
            clock: read_clock(&services),
            pool: Pool::new(&services.upstream, registry, link_token),
            cache: ReadCache::new(&services.config, &rules, Instant::now()),
            counts: Counts::new(&rules),
            sizes: Surveyor::new(services.growth.clone(), &rules),
            policy: Rc::new(Policy { rules }),
            services,
            workers,
            index,
            audit: AuditBatch::default(),
            traffic: Traffic::new(Instant::now()),
            journal: Journal::default(),
            hits: Vec::new(),
            unlink_rights: HashMap::default(),
            dialect: None,
            ready_clients: Vec::new(),
            ready_links: Vec::new(),
            link_queue: LinkQueue::new(),
            unwitnessed: Unwitnessed::default(),
            paused_links: Vec::new(),
            watched: Watched::default(),
            timing: Timing::default(),
            outage_logged: false,
            alarms: BTreeMap::new(),
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Instant {
        self.clock.monotonic
    }

    pub(super) fn start_turn(&mut self) {
        self.clock = read_clock(&self.services);
        self.timing.start_turn(self.now(), self.services.config.clients.slower_than);
    }

    pub(super) fn ticket(&self, client: ClientKey) -> Ticket {
        Ticket { workers: self.workers.clone(), worker: self.index, client }
    }

    /// Runs `then` after `delay`, unless the client has gone by then.
    pub(super) fn after(
        &mut self,
        delay: Duration,
        client: ClientKey,
        then: impl FnOnce(&mut Client, &mut Hub) + 'static,
    ) {
        self.alarms.entry(self.clock.monotonic + delay).or_default().push((client, Box::new(then)));
    }

    pub(super) fn take_due_alarms(&mut self) -> Option<Vec<Alarm>> {
        let now = self.now();
        self.alarms.first_entry().filter(|first| *first.key() <= now).map(|first| first.remove())
    }

    /// How long the event loop may sleep.
    pub(super) fn idle_time(&self) -> Option<Duration> {
        if !self.ready_clients.is_empty()
            || !self.ready_links.is_empty()
            || self.pool.has_unsent()
            || self.cache.has_readers_to_wake()
        {
            return Some(Duration::ZERO);
        }
        self.alarms.keys().next().map(|due| due.saturating_duration_since(self.now()))
    }
}

fn read_clock(services: &Services) -> Now {
    Now {
        wall: jiff::Timestamp::now(),
        monotonic: Instant::now(),
        memory_used: services.memory.fullest(),
    }
}
