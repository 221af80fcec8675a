//! One worker's links: opening, sharing, lending and closing them.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::{Registry, Token};
use slotmap::SlotMap;

use super::{Link, LinkError, LinkKey, Node, Role, Topology, Upstream};
use crate::config::PoolLimits;
use crate::net::Socket;
use crate::session::{ClientKey, Profile};

/// Redis reads nothing more from a link while it runs a script from it. After this long, new
/// requests take a new link, where they get BUSY as they would directly.
const SCRIPT_PATIENCE: Duration = Duration::from_millis(100);
/// How long a node that has left the topology has to answer what it was sent.
const DEPARTURE_GRACE: Duration = Duration::from_millis(300);
/// How long an unused shared link is kept, and a retired one that a WAIT may still need.
const IDLE_LIFE: Duration = Duration::from_secs(60);

pub struct Pool {
    pub links: SlotMap<LinkKey, Link>,
    /// This worker's view, so that routing takes no lock.
    pub topology: Arc<Topology>,
    pub limits: PoolLimits,
    registry: Registry,
    token: fn(LinkKey) -> Token,
    // These three are hints: each use checks that the link is still there in that role.
    pub(super) shared: HashMap<(Node, Rc<Profile>), LinkKey>,
    pub(super) spares: HashMap<(Node, Rc<Profile>), Vec<LinkKey>>,
    pub(super) gates: Vec<LinkKey>,
    /// Links with something to send at the end of this turn.
    dirty: Vec<LinkKey>,
    pub(super) permits: HashMap<Node, Rc<()>>,
    pub(super) tended_at: Instant,
    pub(super) top_up_from: Instant,
}

impl Pool {
    pub fn new(upstream: &Upstream, registry: Registry, token: fn(LinkKey) -> Token) -> Self {
        Self {
            links: SlotMap::default(),
            topology: upstream.topology(),
            limits: upstream.dialer.limits,
            registry,
            token,
            shared: HashMap::default(),
            spares: HashMap::default(),
            gates: Vec::new(),
            dirty: Vec::new(),
            permits: HashMap::default(),
            tended_at: Instant::now(),
            top_up_from: Instant::now(),
        }
    }

    pub fn home(&self) -> Node {
        self.topology.home().clone()
    }

    /// Ends the links to nodes that `topology` lacks. Returns those that must fail at once.
    pub fn set_topology(&mut self, topology: Arc<Topology>, now: Instant) -> Vec<LinkKey> {
        // A link that was opening as the cluster was found would carry requests past the router.
        let is_found = topology.is_cluster() && !self.topology.is_cluster();
        self.topology = topology;
        let departed = self.links.iter().filter(|(_, link)| {
            is_misplaced(link, &self.topology) || (is_found && link.role != Role::Gate)
        });
        let mut departed: Vec<_> = departed.map(|(key, _)| key).collect();
        departed.retain(|&key| {
            let link = &mut self.links[key];
            link.trail.lost.set(true);
            let awaits_replies = !link.is_idle() && link.socket.outbox.is_empty();
            if !link.is_ending() {
                link.used_at = now;
            }
            if matches!(link.role, Role::Shared | Role::Spare | Role::Clogged) {
                link.role = Role::Retired;
            }
            self.end(key);
            !awaits_replies
        });
        departed
    }

    /// Whether `key` is a shared link that takes requests.
    #[inline]
    pub fn is_open_to_all(&self, key: LinkKey, now: Instant) -> bool {
        self.links.get(key).is_some_and(|link| {
            let waits =
                || link.front().is_some_and(|batch| now - batch.queued_at > SCRIPT_PATIENCE);
            link.role == Role::Shared && !(link.carries_script && link.is_ready() && waits())
        })
    }

    /// The shared link for `profile`. A link is shared only from birth, so its profile never changes.
    pub fn shared(
        &mut self,
        node: &Node,
        profile: &Rc<Profile>,
        now: Instant,
    ) -> io::Result<LinkKey> {
        let place = (node.clone(), profile.clone());
        let known = self.shared.get(&place).copied().unwrap_or_default();
        if self.is_open_to_all(known, now) {
            return Ok(known);
        }
        if let Some(stalled) = self.links.get_mut(known).filter(|link| link.role == Role::Shared) {
            stalled.role = Role::Retired;
        }
        let key = match self.unclog(node, profile) {
            Some(key) => key,
            None => self.open(node, Role::Shared, profile.clone(), now)?,
        };
        self.shared.insert(place, key);
        Ok(key)
    }

    /// Shares a link again that was clogged, so that large replies cost no new connections.
    fn unclog(&mut self, node: &Node, profile: &Rc<Profile>) -> Option<LinkKey> {
        let (key, link) = self.links.iter_mut().find(|(_, link)| {
            let is_clear = link.role == Role::Clogged && link.is_idle() && link.reusable;
            is_clear && link.node == *node && link.profile == *profile
        })?;
        link.role = Role::Shared;
        Some(key)
    }

    /// A link that stays until it fails, or the cache removes it.
    pub fn tracking(
        &mut self,
        node: &Node,
        profile: &Rc<Profile>,
        now: Instant,
    ) -> io::Result<LinkKey> {
        self.open(node, Role::Tracking, profile.clone(), now)
    }

    /// Fails with `QuotaExceeded` while the node has as many lent links as it may.
    pub fn lend(
        &mut self,
        node: &Node,
        profile: &Rc<Profile>,
        client: ClientKey,
        now: Instant,
    ) -> io::Result<LinkKey> {
        let place = (node.clone(), profile.clone());
        while let Some(key) = self.spares.get_mut(&place).and_then(Vec::pop) {
            if let Some(link) = self.links.get_mut(key).filter(|link| link.role == Role::Spare) {
                link.role = Role::Private(client);
                return Ok(key);
            }
        }
        self.make_room(node, now)?;
        self.open(node, Role::Private(client), profile.clone(), now)
    }

    /// Takes back a lent link that holds nothing of its client's, and now has `profile`.
    pub fn take_back(&mut self, key: LinkKey, profile: &Rc<Profile>, now: Instant) {
        let Some(link) = self.links.get_mut(key) else { return };
        if link.reusable {
            (link.role, link.profile, link.used_at) = (Role::Spare, profile.clone(), now);
            link.permit = Some(self.permits.entry(link.node.clone()).or_default().clone());
            self.spares.entry((link.node.clone(), profile.clone())).or_default().push(key);
        } else {
            self.abandon(key, now);
        }
    }

    /// Has Redis drop a lent link, with all that it keeps for it. What is queued on it still runs.
    pub fn abandon(&mut self, key: LinkKey, now: Instant) {
        if let Some(link) = self.links.get_mut(key) {
            (link.role, link.used_at) = (Role::Retired, now);
        }
        self.end(key);
    }

    /// Keeps new writes off a link, so that each WAIT on it asks about the same point in the
    /// stream. False if it is gone, or some client's own.
    pub fn retire_for_wait(&mut self, key: LinkKey) -> bool {
        let is_free =
            |link: &&mut Link| !matches!(link.role, Role::Private(_)) && !link.is_ending();
        self.links.get_mut(key).filter(is_free).map(|link| link.role = Role::Retired).is_some()
    }

    pub fn is_ending(&self, key: LinkKey) -> bool {
        self.links.get(key).is_some_and(Link::is_ending)
    }

    /// Closes the sending side of a link.
    pub fn end(&mut self, key: LinkKey) {
        if let Some(link) = self.links.get_mut(key) {
            link.end();
            self.mark_dirty(key);
        }
    }

    /// Queues one request on a link, to be written at the end of the turn.
    #[inline(always)]
    pub fn send(&mut self, key: LinkKey, client: ClientKey, bytes: &[u8], now: Instant) {
        self.links[key].queue(client, bytes, now);
        self.mark_dirty(key);
    }

    #[inline]
    pub fn mark_dirty(&mut self, key: LinkKey) {
        if let Some(link) = self.links.get_mut(key).filter(|link| !link.dirty) {
            link.dirty = true;
            self.dirty.push(key);
        }
    }

    pub fn has_unsent(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Writes to each link that has something to send, stopping at one that fails.
    pub fn flush(&mut self, now: Instant) -> Result<(), (LinkKey, LinkError)> {
        while let Some(key) = self.dirty.pop() {
            if let Some(link) = self.links.get_mut(key) {
                link.dirty = false;
                if !link.can_hold_back(now) {
                    link.flush().map_err(|error| (key, error.into()))?;
                }
            }
        }
        Ok(())
    }

    /// The links that Redis has failed to accept in time, or to finish with after their EOF.
    pub fn unreachable(&self, now: Instant) -> Vec<LinkKey> {
        let late = self.links.iter().filter(|(_, link)| {
            let lingers = link.is_ending() && now - link.used_at > DEPARTURE_GRACE;
            // Its age would also count a long turn, in which the worker saw no event.
            let waited =
                if link.is_ending() { link.age(now) } else { link.still_for().min(link.age(now)) };
            (!link.is_connected() && waited > self.limits.connect_timeout)
                || (lingers && is_misplaced(link, &self.topology))
                || (lingers && link.role == Role::Retired && now - link.used_at > IDLE_LIFE)
        });
        late.map(|(key, _)| key).collect()
    }

    /// Closes the links that nobody needs.
    ///
    /// A shared link stays while any client has its profile: the password may have changed since,
    /// which in Redis does not affect those already connected.
    pub fn reclaim(&mut self, now: Instant, is_in_use: impl Fn(&Profile) -> bool) {
        self.top_up(now);
        self.links.retain(|key, link| {
            let unused_for = now - link.used_at;
            match link.role {
                _ if !link.is_idle() || link.is_ending() => true,
                Role::Private(_) | Role::Tracking => true,
                Role::Gate if self.gates.first() == Some(&key) => true,
                Role::Spare | Role::Gate => unused_for < self.limits.idle_timeout,
                Role::Retired => unused_for < IDLE_LIFE && Rc::strong_count(&link.trail) > 1,
                Role::Clogged => unused_for < IDLE_LIFE,
                Role::Shared if unused_for < IDLE_LIFE => true,
                Role::Shared => {
                    link.used_at = now;
                    is_in_use(&link.profile)
                }
            }
        });
        self.shared.retain(|_, key| self.links.contains_key(*key));
        self.spares.retain(|_, keys| {
            keys.retain(|&key| self.links.contains_key(key));
            !keys.is_empty()
        });
    }

    pub(super) fn open(
        &mut self,
        node: &Node,
        role: Role,
        profile: Rc<Profile>,
        now: Instant,
    ) -> io::Result<LinkKey> {
        let stream = node.dial()?;
        let is_limited = matches!(role, Role::Private(_) | Role::Spare);
        let permit = is_limited.then(|| self.permits.entry(node.clone()).or_default().clone());
        self.links.try_insert_with_key(|key| {
            let socket = Socket::new(stream, &self.registry, (self.token)(key))?;
            let mut link = Link::new(key, node.clone(), socket, role, profile, now);
            link.permit = permit;
            Ok(link)
        })
    }
}

/// Its node has left or, for a gate, has stopped being the home node, most likely by not answering.
fn is_misplaced(link: &Link, topology: &Topology) -> bool {
    !topology.contains(&link.node) || (link.role == Role::Gate && link.node != *topology.home())
}
