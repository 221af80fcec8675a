//! A client's way to each node, and sending parts down it.

use std::time::{Duration, Instant};

use super::plan::Plan;
use super::{Owner, Progress, ROUTED, Router};
use crate::net::Buffer;
use crate::proxy::commands::wait::Writes;
use crate::proxy::dispatch::Call;
use crate::proxy::failure::unreachable_error;
use crate::proxy::hub::Hub;
use crate::rewrite::cluster::{Merge, SLOTS};
use crate::session::{Protocol, Subscriptions};
use crate::upstream::{Doubt, LinkKey, Node, Role, Written};

/// Nothing is sent on a link before it is open, or later requests could run while it fails. This
/// request, which no ACL denies, tells when it is.
const WARM_UP: &[u8] = b"*1\r\n$5\r\nHELLO\r\n";
const WARM_UP_REPLICA: &[u8] = b"*1\r\n$8\r\nREADONLY\r\n";
const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";
/// How long a replica that failed is left alone.
const REPLICA_REST: Duration = Duration::from_secs(1);

pub(super) struct Lane {
    pub(super) node: Node,
    pub(super) link: Option<LinkKey>,
    pub(super) warming: bool,
    pub(super) subscriptions: Subscriptions,
    pub(super) is_replica: bool,
    resting_until: Option<Instant>,
    waiting_since: Option<Instant>,
    written: Written,
}

impl Lane {
    pub(super) fn rest(&mut self, now: Instant) {
        self.resting_until = Some(now + REPLICA_REST);
    }
}

impl Router {
    /// The lane to a slot's primary, or else to the home node.
    #[inline]
    pub(super) fn lane_of_slot(&mut self, slot: Option<u16>) -> usize {
        let node = slot.map_or_else(|| self.topology.home(), |slot| self.topology.owner(slot));
        match self.lanes.iter().position(|lane| lane.node == *node) {
            Some(lane) => lane,
            None => self.lane_of(&node.clone()),
        }
    }

    pub(super) fn lane_of(&mut self, node: &Node) -> usize {
        self.lanes.iter().position(|lane| lane.node == *node).unwrap_or_else(|| {
            self.lanes.push(Lane {
                node: node.clone(),
                link: None,
                warming: false,
                subscriptions: Subscriptions::default(),
                is_replica: self.topology.all_replicas().any(|replica| replica == node),
                resting_until: None,
                waiting_since: None,
                written: Written::default(),
            });
            self.lanes.len() - 1
        })
    }

    /// A client keeps to one replica of a shard, so that its reads never go back in time.
    pub(super) fn replica_lane(&mut self, hub: &Hub, slot: u16) -> Option<usize> {
        let replicas = self.topology.replicas(slot);
        let known = self.lanes.iter().position(|lane| replicas.contains(&lane.node));
        let lane = match known {
            _ if self.own => return None,
            Some(lane) => lane,
            None => self.lane_of(&fastrand::choice(replicas)?.clone()),
        };
        self.lanes[lane].resting_until.is_none_or(|until| until < hub.now()).then_some(lane)
    }

    pub(super) fn subscribed_lane(&self, owner: Owner<'_>) -> Option<usize> {
        let is_resp2 = owner.session.profile.protocol == Protocol::Resp2;
        self.lanes.iter().position(|lane| is_resp2 && lane.subscriptions.any())
    }

    pub(super) fn links(&self) -> impl Iterator<Item = LinkKey> {
        self.lanes.iter().filter_map(|lane| lane.link)
    }

    #[inline]
    pub(super) fn is_warming(&self) -> bool {
        self.lanes.iter().any(|lane| lane.warming)
    }

    pub(in crate::proxy) fn waits_for_link(&self) -> bool {
        self.lanes.iter().any(|lane| lane.waiting_since.is_some())
    }

    /// Whether the lane can carry a part now. If not, something has been done about it.
    #[inline]
    pub(super) fn prepare_lane(&mut self, hub: &mut Hub, owner: Owner<'_>, index: usize) -> bool {
        let lane = &self.lanes[index];
        let is_open = lane.link.is_some_and(|link| {
            if self.own {
                !hub.pool.links[link].is_ending()
            } else {
                hub.pool.is_open_to_all(link, hub.now())
            }
        });
        if is_open { !lane.warming } else { self.open_lane(hub, owner, index) }
    }

    fn open_lane(&mut self, hub: &mut Hub, owner: Owner<'_>, index: usize) -> bool {
        let (is_stateful, hears_all) = (self.is_stateful(owner.session), self.hears_all());
        let lane = &mut self.lanes[index];
        if lane.link.is_some() && self.flying > 0 {
            // What is on the old link must not be overtaken on the new one.
            self.stalled = true;
            return false;
        }
        if is_stateful && (lane.link.is_some() || hears_all) {
            // A new link would lack the watches, subscriptions or tracking.
            (self.is_broken, self.stalled) = (true, true);
            return false;
        }
        if let Some(ending) = lane.link.take().filter(|_| self.own) {
            hub.pool.abandon(ending, hub.clock.monotonic);
        }
        let link = if self.own {
            hub.lend(&lane.node, owner.key, owner.session)
        } else {
            hub.pool.shared(&lane.node, &owner.session.profile, hub.clock.monotonic)
        };
        match link {
            Ok(link) => {
                (lane.link, lane.waiting_since) = (Some(link), None);
                lane.warming = lane.is_replica || !hub.pool.links[link].is_ready();
                if lane.warming {
                    let request = if lane.is_replica { WARM_UP_REPLICA } else { WARM_UP };
                    hub.pool.send(link, owner.key, request, hub.clock.monotonic);
                }
                return !lane.warming;
            }
            Err(_) if lane.is_replica => lane.rest(hub.now()),
            Err(error) if error.kind() == std::io::ErrorKind::QuotaExceeded => {
                self.failure = hub.queue_router(owner.key, &lane.node, &mut lane.waiting_since);
                self.stalled |= self.failure.is_none();
            }
            Err(error) => {
                hub.note_outage(&error);
                self.failure = Some(unreachable_error());
            }
        }
        false
    }

    #[inline]
    pub(super) fn send_part(
        &mut self,
        hub: &mut Hub,
        owner: Owner<'_>,
        index: usize,
        requests: &Buffer,
    ) -> LinkKey {
        let part = &mut self.parts[index];
        let lane = &mut self.lanes[part.lane];
        let link = part.link().or(lane.link).expect("the lane has been prepared");
        let now = hub.clock.monotonic;
        if part.asking {
            hub.pool.send(link, owner.key, ASKING, now);
        }
        hub.pool.send(link, owner.key, part.bytes.get(requests, self.answered), now);
        // The bytes may be several requests, and the link counts replies by requests.
        (0..part.leading).for_each(|_| hub.pool.send(link, owner.key, &[], now));
        part.progress = Progress::Flying { link, leading: part.leading + usize::from(part.asking) };
        self.flying += 1;
        if part.writes {
            lane.written.note(&hub.pool.links[link].trail);
        }
        link
    }

    /// Makes the lanes use links of the client's own, or shared ones. Nothing may be in flight.
    pub(super) fn set_own(&mut self, own: bool) {
        self.own = own;
        self.forget_links();
    }

    pub(super) fn forget_links(&mut self) {
        for lane in &mut self.lanes {
            (lane.link, lane.warming, lane.subscriptions) = (None, false, Subscriptions::default());
        }
    }

    pub(super) fn forget_departed_lanes(&mut self) {
        let topology = &self.topology;
        let mut is_first_loss = true;
        // One lane with lost writes stays, for a WAIT to find.
        self.lanes.retain(|lane| {
            topology.contains(&lane.node)
                || lane.link.is_some_and(|_| self.own || lane.warming)
                || (lane.written.last.is_some() && std::mem::take(&mut is_first_loss))
        });
    }

    /// Readies the links that carried the client's writes for a WAIT.
    pub(in crate::proxy) fn find_writes(&mut self, hub: &mut Hub) -> Writes {
        for lane in &mut self.lanes {
            let Some(trail) = &lane.written.last else { continue };
            if trail.lost.get() || !hub.pool.topology.contains(&lane.node) {
                return Writes::Lost;
            }
            let is_own = self.own && lane.link == Some(trail.link);
            let is_split = lane.written.doubt == Doubt::Split;
            if is_split || !is_own && !hub.pool.retire_for_wait(trail.link) {
                // Any of them, since a write to one that is moving goes to another node.
                let start = fastrand::u16(..SLOTS);
                let mut slots = (start..SLOTS).chain(0..start);
                match slots.find(|&slot| *hub.pool.topology.owner(slot) == lane.node) {
                    Some(slot) if is_split => return Writes::Split(Some(slot)),
                    Some(slot) => return Writes::OutOfReach(Some(slot)),
                    None => lane.written.last = None,
                }
            }
        }
        Writes::On(ROUTED)
    }

    /// What is known of the writes to the owner of `slot`.
    pub(in crate::proxy) fn written(&mut self, slot: u16) -> &mut Written {
        let lane = self.lane_of_slot(Some(slot));
        &mut self.lanes[lane].written
    }

    /// Notes writes to every primary that went over no link of this worker's.
    pub(in crate::proxy) fn note_writes_elsewhere(&mut self) {
        for node in self.topology.clone().primaries() {
            let lane = self.lane_of(node);
            self.lanes[lane].written.note_elsewhere();
        }
    }

    pub(super) fn plan_wait(&mut self, hub: &Hub, owner: Owner<'_>, call: Call<'_>) -> Plan {
        let first_part = self.parts.len();
        for index in 0..self.lanes.len() {
            let Some(link) = self.lanes[index].written.last.as_ref().map(|trail| trail.link) else {
                continue;
            };
            let is_there = hub.pool.links.get(link).is_some_and(|link| {
                [Role::Retired, Role::Private(owner.key)].contains(&link.role) && !link.is_ending()
            });
            if !is_there {
                self.parts.truncate(first_part);
                return Plan::answer(unreachable_error());
            }
            self.plan_on(call, index);
            self.parts
                .back_mut()
                .into_iter()
                .for_each(|part| part.progress = Progress::Flying { link, leading: 0 });
        }
        if self.parts.len() == first_part {
            let home = self.lane_of_slot(None);
            self.plan_on(call, home);
        }
        Plan::merge(Merge::Min)
    }

    /// The id of the client's own link to each node that it has one to, or with `on_all` to every
    /// primary. `None` until they are all open.
    pub(super) fn disclose_links(
        &mut self,
        hub: &mut Hub,
        owner: Owner<'_>,
        on_all: bool,
    ) -> Option<Vec<(Node, u64)>> {
        if on_all {
            self.state().hears_all = true;
            for node in hub.pool.topology.clone().primaries() {
                let lane = self.lane_of(node);
                if self.lanes[lane].link.is_none() {
                    self.lanes[lane].link = Some(hub.lend(node, owner.key, owner.session).ok()?);
                }
            }
        }
        self.links().map(|link| hub.pool.links[link].disclose()).collect()
    }
}
