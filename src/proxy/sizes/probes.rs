//! Sending probes where they disturb nothing, and reading their replies.
//!
//! A probe goes in line with the client's own requests, where it sees the client's earlier writes.
//! Where it would be queued in a MULTI, be tracked, use up a CLIENT CACHING or be denied, it goes
//! aside: down a shared link, once all that the client has in flight is answered.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashSet;
use memchr::memmem;

use super::access::Asker;
use crate::command::{Decoder, Probe, Reading};
use crate::keyspace::{Growth, KeyId, Mark, Size};
use crate::proxy::client::{Client, Gait};
use crate::proxy::cluster::ROUTED;
use crate::proxy::hub::Hub;
use crate::resp::frame;
use crate::rewrite::cluster::{Redirect, slot_of};
use crate::session::{Entry, Profile};
use crate::upstream::{LinkKey, Node, Topology};

/// What is read in place of a reply, when Redis will not let the link for a probe log in.
const LOCKED_OUT: &[u8] = b"-NOPERM no permissions to run the command\r\n";

/// Probes that are to be sent, each once.
#[derive(Default)]
pub(super) struct Wanted {
    encoded: Vec<u8>,
    pub probes: Vec<Want>,
    ids: HashSet<u64>,
}

pub(super) struct Want {
    pub id: u64,
    pub name: &'static str,
    key: KeyId,
    bytes: Range<usize>,
    key_bytes: Range<usize>,
    decoder: Decoder,
    is_kept: bool,
}

pub(super) enum Answer<'a> {
    Read(Reading, Mark),
    Denied {
        because_of_key: bool,
    },
    /// The key is on its way to another node, where a probe aside does not follow it.
    Moved,
    /// Redis is loading, busy or the like.
    Failed(&'a [u8]),
}

#[inline]
pub(super) fn digest(growth: &Growth, key: KeyId, db: u32, probe: Probe) -> u64 {
    growth.digest((key, db, probe.name, probe.args))
}

impl Wanted {
    pub(super) fn add(&mut self, id: u64, key: KeyId, probe: Probe) {
        if self.ids.insert(id) {
            let start = self.encoded.len();
            let key_bytes = probe.encode(&mut self.encoded);
            let (bytes, is_kept) = (start..self.encoded.len(), probe.counts_elements());
            self.probes.push(Want {
                id,
                name: probe.name,
                key,
                bytes,
                key_bytes,
                decoder: probe.decoder(),
                is_kept,
            });
        }
    }

    /// Drops the probes that are for another node than the first. They will be wanted again.
    fn keep_one_node(&mut self, topology: &Topology) -> Node {
        let Self { encoded, probes, .. } = self;
        let owner = |want: &Want| topology.owner(slot_of(&encoded[want.key_bytes.clone()]));
        let first = probes.first().filter(|_| topology.is_cluster());
        let Some(node) = first.map(owner) else { return topology.home().clone() };
        probes.retain(|want| owner(want) == node);
        node.clone()
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        if !self.encoded.is_empty() {
            self.encoded.clear();
            self.probes.clear();
            self.ids.clear();
        }
    }
}

impl Client {
    /// Sends the wanted probes, and holds the client for their answers. False if there is nothing
    /// to wait for, because nobody may ask them.
    pub(super) fn send_batch(&mut self, hub: &mut Hub) -> bool {
        let least = self.sizing(hub).batch.asker;
        let (asker, barred) = self.choose_asker(hub, least);
        let (now, batch) = (hub.now(), &mut self.sizing(hub).batch);
        batch.readings.extend(barred.into_iter().map(|id| (id, None)));
        batch.answered_at = Some(now);
        if hub.sizes.wanted.probes.is_empty() {
            batch.in_hand.rounds += 1;
            return false;
        }
        let link = if asker == Asker::Client && self.can_probe_in_line() {
            self.usual_link(hub)
        } else {
            self.link_aside(hub, asker)
        };
        let Some(link) = link else { return true };
        let batch = &mut self.sizing(hub).batch;
        (batch.asker, batch.in_hand.rounds) = (asker, batch.in_hand.rounds + 1);
        self.hold();
        self.send_probes(hub, link, asker, move |client, hub, id, answer, is_last| {
            let (now, batch) = (hub.now(), &mut client.sizing(hub).batch);
            match answer {
                Answer::Read(reading, mark) => {
                    batch.readings.insert(id, Some((reading, mark)));
                }
                Answer::Denied { because_of_key } => {
                    (batch.asker, batch.is_key_denied) = (asker.next(), because_of_key)
                }
                Answer::Moved => drop(batch.readings.insert(id, None)),
                Answer::Failed(error) => batch.error = Some(error.to_vec()),
            }
            if is_last {
                batch.answered_at = Some(now);
                client.resume(hub, |_, _| {});
            }
        });
        true
    }

    /// Asks again about hot keys whose sizes will soon be too old, if that holds nothing up. Once
    /// for each request: one that waits for a drain would find a slow Redis's answer due again.
    #[inline]
    pub(super) fn refresh_sizes(&mut self, hub: &mut Hub) {
        if !hub.sizes.wanted.probes.is_empty()
            && self.first_asker(hub) == Asker::Client
            && let Some(link) = self.link_at_hand(hub)
            && !std::mem::replace(&mut self.sizing(hub).batch.in_hand.has_refreshed, true)
        {
            hub.sizes.wanted.probes.iter().for_each(|want| hub.sizes.known.note_asked(want.id));
            self.send_probes(hub, link, Asker::Client, |_, _, _, _, _| {});
        }
    }

    fn can_probe_in_line(&self) -> bool {
        let session = &self.session;
        !session.pinned
            && !session.monitoring
            && session.transaction.is_none()
            && !session.in_subscribed_mode()
    }

    /// The link for probes in line, if the client has it without waiting.
    pub(super) fn link_at_hand(&self, hub: &mut Hub) -> Option<LinkKey> {
        let is_free = self.gait == Gait::Running && self.failing.is_none();
        let pool = &mut hub.pool;
        match self.own_link {
            _ if !is_free || !self.can_probe_in_line() => None,
            Some(own) if pool.is_ending(own) => None,
            Some(own) => (own == self.link || self.owed.is_empty()).then_some(own),
            None if self.keeps_own_link => None,
            None if self.link == ROUTED => Some(ROUTED),
            None if self.router.is_none()
                && pool.is_open_to_all(self.link, hub.clock.monotonic) =>
            {
                Some(self.link)
            }
            None if !self.owed.is_empty() => None,
            None if pool.topology.is_cluster() => Some(ROUTED),
            None => pool.shared(&pool.home(), &self.session.profile, hub.clock.monotonic).ok(),
        }
    }

    /// True once nothing is in flight, and an open transaction has a link to come back to.
    pub(super) fn may_step_aside(&mut self, hub: &mut Hub) -> bool {
        (self.session.transaction.is_none() || self.private_link(hub).is_some()) && self.drain()
    }

    /// The client must be held until the probes that it sends there are answered.
    pub(super) fn link_aside(&mut self, hub: &mut Hub, asker: Asker) -> Option<LinkKey> {
        self.may_step_aside(hub).then_some(())?;
        let mut profile = self.session.effective_profile().clone();
        if asker == Asker::Proxy {
            let login = hub.services.upstream.url.login.clone();
            profile = Rc::new(Profile { login, ..(*profile).clone() });
        }
        let node = hub.sizes.wanted.keep_one_node(&hub.pool.topology);
        let link = hub.pool.shared(&node, &profile, hub.clock.monotonic);
        let link = self.opened(hub, link)?;
        self.sizing(hub).is_aside = true;
        Some(link)
    }

    /// Sends the wanted probes. `then` gets each one's digest and answer, and whether it is the last.
    pub(super) fn send_probes(
        &mut self,
        hub: &mut Hub,
        link: LinkKey,
        asker: Asker,
        then: impl FnOnce(&mut Client, &mut Hub, u64, Answer, bool) + Clone + 'static,
    ) {
        let mut wanted = std::mem::take(&mut hub.sizes.wanted);
        let (count, at) = (wanted.probes.len(), hub.now());
        hub.counts.size_probes += count as u64;
        self.sizing(hub).probes_out += count;
        let encoded = Rc::<[u8]>::from(&wanted.encoded[..]);
        for (index, want) in wanted.probes.drain(..).enumerate() {
            let Want { id, name, key, bytes, key_bytes, decoder, is_kept } = want;
            let counted = is_kept.then(|| encoded.clone());
            // A replica may be behind.
            let is_kept = is_kept && !self.reads_from_replica;
            let (mark, is_last, then) =
                (hub.sizes.growth.mark(key), index + 1 == count, then.clone());
            let receive = move |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
                let answer = read(reply, &decoder, mark);
                if let (Answer::Read(reading, _), Some(encoded)) = (&answer, counted) {
                    hub.traffic.note_length(
                        &encoded[key_bytes],
                        &client.session.caller(),
                        reading.amount,
                    );
                }
                match answer {
                    Answer::Read(reading, _) if is_kept && !frame::is_error(reply) => {
                        hub.sizes.known.insert(id, Size { length: reading.amount, mark, at })
                    }
                    Answer::Denied { because_of_key: false } => {
                        client.note_denial(hub, asker, name)
                    }
                    _ => {}
                }
                let sizing = client.sizing(hub);
                sizing.probes_out -= 1;
                if is_last && std::mem::take(&mut sizing.is_aside) {
                    // Or it would be taken for the client's usual link.
                    client.link = LinkKey::default();
                }
                then(client, hub, id, answer, is_last);
            };
            self.send(hub, link, &wanted.encoded[bytes], Entry::Capture(Box::new(receive)));
        }
        wanted.clear();
        hub.sizes.wanted = wanted;
    }

    /// How many replies it is owed, apart from those to probes.
    #[inline]
    pub(in crate::proxy) fn owed_but_probes(&self) -> usize {
        self.owed.len().saturating_sub(self.sizing.as_ref().map_or(0, |sizing| sizing.probes_out))
    }

    /// Deals with the loss of the link that the client's probes are on. True if it was one aside
    /// that failed for its password, which is no reason to close the client.
    pub(in crate::proxy) fn survives_lost_probes(
        &mut self,
        hub: &mut Hub,
        is_locked_out: bool,
    ) -> bool {
        let Some(sizing) = &mut self.sizing else { return false };
        if !sizing.is_aside || !is_locked_out {
            sizing.batch.end();
            (sizing.is_aside, sizing.probes_out) = (false, 0);
            return false;
        }
        while let Some(Entry::Capture(then)) = self.owed.pop() {
            then(self, hub, LOCKED_OUT);
        }
        self.note_drained();
        true
    }
}

fn read<'a>(reply: &'a [u8], decoder: &Decoder, mark: Mark) -> Answer<'a> {
    if !frame::is_error(reply) {
        Answer::Read(decoder.read(reply), mark)
    } else if reply.starts_with(b"-NOPERM") {
        Answer::Denied { because_of_key: memmem::find(reply, b"to run the").is_none() }
    } else if reply.starts_with(b"-ERR unknown") {
        Answer::Denied { because_of_key: false }
    } else if reply.starts_with(b"-WRONGTYPE") || reply.starts_with(b"-ERR") {
        // The request has the same key and bounds, so Redis will reject it too.
        Answer::Read(Reading::default(), mark)
    } else if Redirect::parse(reply).is_some() {
        Answer::Moved
    } else {
        Answer::Failed(reply)
    }
}
