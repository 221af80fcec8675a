//! Sending redirected parts again: never twice, and never out of order.
//!
//! A script can return an error that reads like a redirect, after it has written. So its node is
//! asked again by a *scout*: the same request, but naming a script that cannot exist. Only if the
//! scout is sent away too has the script not run. The scout then goes on until a node takes it.

use foldhash::{HashMap, HashSet};

use super::transaction::watch_failed;
use super::{Bytes, Expects, Owner, Part, Progress, Router};
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::resp::{Lookahead, encode};
use crate::rewrite::cluster::Redirect;

/// Neither Lua, nor a SHA, nor a function's name.
const NO_SCRIPT: &[u8] = b"?";
const OVERTAKEN: &str = "CLUSTERDOWN redfence: the command was turned away while its slot was moving, and a later one on the same key was not. It did not run on the keys in that slot.";

pub(super) struct Scout {
    pub(super) request: Vec<u8>,
    /// The part's own bytes, and its leading replies.
    script: (Bytes, usize),
    /// What the script was answered, until that is known to be the node's redirect.
    claim: Option<Vec<u8>>,
}

impl Router {
    /// Puts a scout in the place of a part that got the redirect `claim`. False if it is no script.
    pub(super) fn doubt(&mut self, hub: &Hub, index: usize, claim: &[u8]) -> bool {
        let mut request = None;
        if self.parts[index].expects == Expects::Reply {
            self.visit_calls(hub, &self.parts[index].bytes, |call| {
                request = call.command.runs_script().then(|| call.request.with_arg(1, NO_SCRIPT));
            });
        }
        let Some(request) = request else { return false };
        let part = &mut self.parts[index];
        let script = (part.bytes.take(), std::mem::take(&mut part.leading));
        let scout = Scout { request: request.into_bytes(), script, claim: Some(claim.to_vec()) };
        (part.bytes, part.progress) = (Bytes::Scout(Box::new(scout)), Progress::Unsent);
        self.stalled = true;
        true
    }

    /// Deals with a scout's reply. False if it is a redirect that the scout must follow.
    pub(super) fn recall_scout(&mut self, index: usize, redirect: Option<&Redirect<'_>>) -> bool {
        let part = &mut self.parts[index];
        let Bytes::Scout(scout) = &mut part.bytes else { return false };
        let is_borne_out = |claim: &[u8]| {
            Redirect::parse(claim).zip(redirect).is_some_and(|(claim, now)| claim.can_become(now))
        };
        let own_reply = scout.claim.take().filter(|claim| !is_borne_out(claim));
        if own_reply.is_none() && redirect.is_some() {
            return false;
        }
        (part.leading, part.progress) = (scout.script.1, Progress::Unsent);
        part.bytes = scout.script.0.take();
        own_reply.inspect(|reply| self.land(index, reply));
        true
    }

    /// Sends the redirected parts again, holding back each that could overtake one in its slot.
    pub(super) fn resend(&mut self, hub: &mut Hub, owner: Owner<'_>) {
        self.refuse_overtaken(hub, owner);
        let unsent: Vec<_> = (0..self.parts.len())
            .filter(|&index| self.parts[index].progress == Progress::Unsent)
            .collect();
        if !unsent.iter().all(|&index| self.prepare_lane(hub, owner, self.parts[index].lane)) {
            return;
        }
        let requests = std::mem::take(&mut self.requests);
        // For each slot, the way that further parts may follow the first on.
        let mut ways = HashMap::<Option<u16>, Option<(usize, bool)>>::default();
        for index in unsent {
            let Part { slot, lane, asking, several_keys, .. } = self.parts[index];
            let (way, is_scout) = (Some((lane, asking)), self.parts[index].is_scout());
            let may_go = *ways.entry(slot).or_insert(way) == way;
            if may_go || is_scout {
                self.send_part(hub, owner, index, &requests);
            }
            if !may_go || several_keys || is_scout {
                ways.insert(slot, None);
            }
        }
        (self.requests, self.bookmark) = (requests, Default::default());
    }

    /// A node that gains a slot between two requests runs only the second. It is then too late for
    /// the first, if they share a key and either writes.
    fn refuse_overtaken(&mut self, hub: &Hub, owner: Owner<'_>) {
        let is_due = |part: &Part| part.progress == Progress::Unsent && !part.is_scout();
        let slots: HashSet<_> =
            self.parts.iter().filter(|part| is_due(part)).filter_map(|part| part.slot).collect();
        let nil = watch_failed(owner.session.profile.protocol);
        // The keys that later parts have used, and whether they wrote.
        let mut used = HashMap::<Vec<u8>, bool>::default();
        for index in (0..self.parts.len()).rev() {
            let part = &self.parts[index];
            if !part.slot.is_some_and(|slot| slots.contains(&slot)) {
                continue;
            }
            let has_run = match part.expects {
                _ if part.progress != Progress::Landed => false,
                _ if part.reply.starts_with(b"-CLUSTERDOWN") => false,
                Expects::Exec { .. } => part.reply != nil && !part.reply.starts_with(b"-"),
                expects => expects == Expects::Reply,
            };
            let mut is_overtaken = false;
            if has_run {
                self.visit_keys(hub, part, |key| {
                    *used.entry(key.to_vec()).or_default() |= part.writes;
                });
            } else if is_due(part) && !used.is_empty() {
                self.visit_keys(hub, part, |key| {
                    is_overtaken |= used.get(key).is_some_and(|wrote| *wrote || part.writes);
                });
            }
            if is_overtaken {
                self.land(index, &encode::error(OVERTAKEN));
            }
        }
    }

    fn visit_keys(&self, hub: &Hub, part: &Part, mut visit: impl FnMut(&[u8])) {
        self.visit_calls(hub, &part.bytes, |Call { command, request, .. }| {
            command.keys(request).filter_map(|place| request.arg(place)).for_each(&mut visit);
        });
    }

    pub(super) fn visit_calls(&self, hub: &Hub, bytes: &Bytes, mut visit: impl FnMut(Call<'_>)) {
        let mut requests = Lookahead::new(bytes.get(&self.requests, self.answered), usize::MAX);
        while let Some(request) = requests.next_request() {
            visit(Call::new(&hub.policy.rules, request));
        }
    }
}

impl Part {
    pub(super) fn is_scout(&self) -> bool {
        matches!(self.bytes, Bytes::Scout(_))
    }
}

impl Bytes {
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Built(Vec::new()))
    }
}
