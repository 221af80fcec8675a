//! Asking Redis what giving a TTL depends on, for a whole pipeline at once.

use std::time::Duration;

use crate::command::{Kind, Lifetime};
use crate::proxy::client::Client;
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::resp::{Lookahead, OwnedRequest, frame};
use crate::rewrite::Dialect;
use crate::rewrite::cluster::{Redirect, slot_of};
use crate::rules::{Expiring, Location, Need, Rules};
use crate::session::Entry;
use crate::upstream::LinkKey;

/// How many requests are looked at, behind the one in hand.
const LOOK_AHEAD: usize = 200;
/// How long after a failover to another version the wrong dialect may be used.
const DIALECT_LASTS: Duration = Duration::from_secs(1);

impl Client {
    /// The dialect, once it and the TTLs of the write's keys are known, or else Redis's error.
    /// `None` means that the write waits.
    pub(super) fn find_out(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        expiring: &Expiring,
        call: Call<'_>,
    ) -> Option<Result<Dialect, Vec<u8>>> {
        let may_fail = !call.command.cannot_fail(call.request);
        let wanted = expiring.duties.iter().flat_map(|duty| {
            let source = if let Need::Required(from) = duty.need { from } else { None };
            [Some(duty.key).filter(|_| may_fail), source.filter(|&from| from != duty.key)]
        });
        let mut unknown: Vec<_> = wanted.flatten().map(|key| self.locate(call, key)).collect();
        let expiries = &mut self.upkeep().expiries;
        let failure = |key| expiries.ttls.get(key)?.as_ref().err().cloned();
        if let Some(error) = unknown.iter().find_map(failure).or(expiries.dialect_error.take()) {
            return Some(Err(error));
        }
        unknown.retain(|key| !expiries.ttls.contains_key(key));
        let is_fresh = hub.dialect.is_some_and(|(_, at)| hub.now() - at < DIALECT_LASTS);
        match hub.dialect {
            Some((dialect, _)) if unknown.is_empty() && (is_fresh || may_fail) => {
                return Some(Ok(dialect));
            }
            _ => self.drain().then_some(())?,
        }

        let first_key = call.request.arg(expiring.duties[0].key).unwrap_or_default();
        // On its own link, the questions would be queued in its transaction, or have their keys tracked.
        let link = if self.session.transaction.is_some() || self.session.pinned {
            self.side_link(hub, first_key)
        } else {
            self.usual_link(hub)
        }?;
        // A side link reaches one node, and outside a transaction the next keys may be on others.
        if !(self.session.pinned && hub.pool.topology.is_cluster()) {
            self.add_later_keys(rules, call.following, &mut unknown);
        }
        let mut questions: Vec<_> = unknown.into_iter().map(Some).collect();
        if !is_fresh {
            questions.push(None);
        }
        let last = questions.len() - 1;
        for (number, key) in questions.into_iter().enumerate() {
            let request = match &key {
                Some((_, key)) => OwnedRequest::new([&b"PTTL"[..], key]),
                None => Dialect::question(first_key),
            };
            let note = move |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
                client.note_answer(hub, key, reply)
            };
            if number == last {
                self.ask(hub, link, request.as_request(), note);
            } else {
                self.send(hub, link, request.bytes(), Entry::Capture(Box::new(note)));
            }
        }
        None
    }

    /// A shared link to the node that has `key`, past whatever state the client's own link has.
    pub(super) fn side_link(&mut self, hub: &mut Hub, key: &[u8]) -> Option<LinkKey> {
        self.drain().then_some(())?;
        let node = hub.pool.topology.owner(slot_of(key)).clone();
        let link = hub.pool.shared(&node, self.session.effective_profile(), hub.clock.monotonic);
        self.opened(hub, link)
    }

    fn note_answer(&mut self, hub: &mut Hub, key: Option<Location>, reply: &[u8]) {
        let expiries = &mut self.upkeep().expiries;
        match (key, Dialect::from_answer(reply)) {
            (Some(key), _) => {
                // A key whose slot is on the move is handled with the most care.
                let ttl = frame::integer(reply).or(Redirect::parse(reply).map(|_| super::ENDLESS));
                expiries.ttls.entry(key).or_insert(ttl.ok_or_else(|| reply.to_vec()));
            }
            (None, Some(dialect)) => hub.dialect = Some((dialect, hub.now())),
            (None, None) => expiries.dialect_error = Some(reply.to_vec()),
        }
    }

    /// Adds the keys that the writes in `input` will probably be asked about.
    fn add_later_keys(&self, rules: &Rules, input: &[u8], keys: &mut Vec<Location>) {
        let (mut ahead, own) = (Lookahead::new(input, LOOK_AHEAD), keys.len());
        while let Some(request) = ahead.next_request() {
            let call = Call::new(rules, request);
            if call.kind != Kind::Plain || keys.len() > own + LOOK_AHEAD {
                break;
            }
            if rules.may_expire(call.command)
                && rules.concerns(call.command, request)
                && let Some(write) = call.command.write()
                && let Some(Lifetime::Kept | Lifetime::Cleared) =
                    write.lifetime(call.command, request)
                && !call.command.cannot_fail(request)
            {
                let written = call
                    .command
                    .keys(request)
                    .enumerate()
                    .filter(|(place, _)| write.writes(*place));
                keys.extend(written.map(|(_, key)| self.locate(call, key)));
            }
        }
        keys.sort_unstable();
        keys.dedup();
    }
}
