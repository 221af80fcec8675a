//! What a pool does to stay healthy: heartbeats, time-outs, spare links, and a limit on lent ones.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::node::Origin;
use super::{Link, LinkError, LinkKey, Node, Pool, Role};
use crate::session::ClientKey;

/// No ACL can deny these, and they change nothing.
const HEARTBEAT: &[u8] = b"*1\r\n$5\r\nHELLO\r\n";
const GATE_HEARTBEAT: &[u8] = b"*1\r\n$5\r\nRESET\r\n";
/// A link that has waited this long has its node checked.
const SUSPICION: Duration = Duration::from_secs(1);
/// A longer gap between two rounds is the proxy's own stall, which does not count against Redis.
const LONGEST_ROUND: Duration = Duration::from_secs(1);
/// Spare links that Redis refuses are not opened again more often than this.
const TOP_UP_PAUSE: Duration = Duration::from_secs(10);

/// What the client that a link is lent to does with it.
#[derive(Clone, Copy, Default)]
pub struct Tenancy {
    /// A request of its may be waiting for something to happen.
    pub blocking: bool,
    /// Redis keeps something for it, and may send pushes. Redis's `timeout` applies as it would directly.
    pub stateful: bool,
}

/// How long nothing has moved on a link. Comparing counters each round costs a request nothing.
#[derive(Default)]
pub(super) struct Stillness {
    progress: (u32, u64),
    lasted: Duration,
}

impl Pool {
    /// One round. Returns the links that must fail.
    pub fn tend(
        &mut self,
        now: Instant,
        tenancy: impl Fn(ClientKey) -> Tenancy,
    ) -> Vec<(LinkKey, LinkError)> {
        let step = LONGEST_ROUND.min(now - std::mem::replace(&mut self.tended_at, now));
        let heartbeat = self.topology.home().dialer().heartbeat();
        let (mut failed, mut quiet) = (Vec::new(), Vec::new());
        for (key, link) in self.links.iter_mut().filter(|(_, link)| !link.is_ending()) {
            let tenancy = if let Role::Private(owner) = link.role {
                tenancy(owner)
            } else {
                Tenancy::default()
            };
            let still = link.stillness(step);
            if link.node.origin() == Origin::Elected && link.node.is_demoted() {
                failed.push((key, LinkError::Departed));
            } else if link.is_ready() && link.is_idle() {
                let pings_itself = link.role == Role::Tracking;
                quiet.extend(
                    (still >= heartbeat && !tenancy.stateful && !pings_itself).then_some(key),
                );
            } else if !(link.socket.is_readable() || (link.is_ready() && tenancy.blocking)) {
                let waited = link.front().map_or(still, |batch| still.min(now - batch.queued_at));
                failed.extend(link.endure(waited, now).map(|error| (key, error)));
            }
        }
        for key in quiet {
            let Link { used_at, role, .. } = self.links[key];
            let request = if role == Role::Gate { GATE_HEARTBEAT } else { HEARTBEAT };
            self.send(key, ClientKey::default(), request, now);
            self.links[key].used_at = used_at;
        }
        self.permits.retain(|_, permit| Rc::strong_count(permit) > 1);
        failed
    }

    /// Keeps `min_idle` spare links beside each shared one.
    pub(super) fn top_up(&mut self, now: Instant) {
        let wanted = self.limits.min_idle;
        let is_working = |key: &LinkKey| self.links.get(*key).is_some_and(Link::is_ready);
        let places = self.shared.iter().filter(|(_, key)| wanted > 0 && is_working(key));
        for place in places.map(|(place, _)| place.clone()).collect::<Vec<_>>() {
            let mut spares = self.spares.remove(&place).unwrap_or_default();
            spares.retain(|&key| self.links.contains_key(key));
            while spares.len() < wanted && now >= self.top_up_from && self.has_room(&place.0, now) {
                let Ok(key) = self.open(&place.0, Role::Spare, place.1.clone(), now) else { break };
                spares.push(key);
            }
            spares.iter().rev().take(wanted).for_each(|&key| self.links[key].used_at = now);
            self.spares.insert(place, spares);
        }
    }

    /// Draws the lessons from a link that has failed and been removed.
    pub fn note_failure(&mut self, link: &Link, error: &LinkError, now: Instant) {
        match error {
            LinkError::Rejected(_) if link.role == Role::Spare => {
                self.top_up_from = now + TOP_UP_PAUSE
            }
            LinkError::Rejected(_) | LinkError::Departed => {}
            _ => link.node.check(),
        }
    }

    /// Whether `lend` would get past the limit.
    pub fn can_lend(&self, node: &Node, now: Instant) -> bool {
        self.has_room(node, now) || self.any_spare(node).is_some()
    }

    /// Closes a spare link of another profile, if a new link needs its place.
    pub(super) fn make_room(&mut self, node: &Node, now: Instant) -> io::Result<()> {
        if !self.has_room(node, now) {
            let spare = self.any_spare(node).ok_or(io::ErrorKind::QuotaExceeded)?;
            self.links.remove(spare);
        }
        Ok(())
    }

    fn has_room(&self, node: &Node, now: Instant) -> bool {
        let lent = self.permits.get(node).map_or(0, |permit| Rc::strong_count(permit) - 1);
        lent < self.limits.max_links.min(node.ramp(now))
    }

    fn any_spare(&self, node: &Node) -> Option<LinkKey> {
        let spares =
            self.spares.iter().filter(|((at, _), _)| at == node).flat_map(|(_, keys)| keys);
        spares
            .copied()
            .find(|&key| self.links.get(key).is_some_and(|link| link.role == Role::Spare))
    }
}

impl Link {
    /// Looks among `replies`, some of which are errors, for the sign that its node was demoted.
    #[cold]
    pub fn look_for_demotion(&mut self, replies: &[u8]) {
        if memchr::memmem::find(replies, b"-READONLY You can't write").is_none() {
            return;
        }
        self.node.doubt();
        if self.node.origin() == Origin::Elected {
            // The probe may not be able to log in. The next link can, and learns the role.
            self.node.check();
            self.reusable = false;
            self.stop_sharing();
        }
    }

    pub fn still_for(&self) -> Duration {
        self.stillness.lasted
    }

    fn stillness(&mut self, step: Duration) -> Duration {
        let progress = self.progress();
        let moved = std::mem::replace(&mut self.stillness.progress, progress) != progress;
        self.stillness.lasted = if moved { Duration::ZERO } else { self.stillness.lasted + step };
        self.stillness.lasted
    }

    /// Deals with a link that has `waited` for a reply, and says whether it fails.
    fn endure(&mut self, waited: Duration, now: Instant) -> Option<LinkError> {
        let dialer = self.node.dialer();
        if waited < SUSPICION.min(dialer.limits.reply_timeout / 4) {
            return None;
        }
        self.node.check();
        if waited >= dialer.limits.reply_timeout && !self.node.is_busy(self.carries_script, now) {
            dialer.metrics.reply_timeouts.inc();
            return Some(LinkError::Silent);
        }
        if self.node.is_down() {
            // What has been sent keeps its chance. What has not fails fast.
            self.stop_sharing();
            return (!self.is_ready() || self.role == Role::Gate).then_some(LinkError::Silent);
        }
        None
    }

    fn stop_sharing(&mut self) {
        if self.role == Role::Shared {
            self.role = Role::Retired;
        }
    }
}
