//! Measuring a request that does not wait for the result, because no rule would refuse it.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::Surveyor;
use super::access::Asker;
use super::probes::{Answer, digest};
use super::sight::{Urgency, memory};
use crate::command::{Probe, Reading, Scale};
use crate::proxy::client::{Client, Gait};
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::resp::OwnedRequest;
use crate::rules::{Action, Measure};
use crate::session::{Profile, WIDEST_WINDOW};

/// Of an argument that is no key, a look keeps this much. The rest is only ever a value.
const KEPT_BYTES: usize = 1024;
/// A request that adds is recognised by this many arguments.
const KEPT_ARGS: usize = 8;

/// By the digest of the probe. `None` if it failed.
type Readings = HashMap<u64, Option<Reading>>;

/// Growth is looked at after its request. For a reply, it is what the keys take up.
pub(super) struct Look {
    measure: Measure,
    request: OwnedRequest,
    profile: Rc<Profile>,
    readings: Readings,
}

impl Client {
    /// False if the look is not worth its cost just now.
    pub(super) fn note_look(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
        measure: Measure,
        urgency: Urgency,
    ) -> bool {
        if let Urgency::Sampled(floor) = urgency {
            let is_grown = measure == Measure::Grown;
            if hub.sizes.samples_left == 0 || is_grown && !self.is_sample_due(hub, call, floor) {
                return false;
            }
            hub.sizes.samples_left -= 1;
        }
        let Call { command, request, .. } = call;
        let request = match measure {
            Measure::Grown => {
                let key = command.enlarged_key(request);
                let args = request.args().take(KEPT_ARGS).enumerate();
                let kept = |at, len: usize| if Some(at) == key { len } else { len.min(KEPT_BYTES) };
                OwnedRequest::new(args.map(|(at, arg)| &arg[..kept(at, arg.len())]))
            }
            _ => request.to_owned(),
        };
        let profile = self.session.effective_profile().clone();
        let looks = &mut self.sizing(hub).looks;
        let has_room = looks.len() < WIDEST_WINDOW;
        if has_room {
            looks.push(Look { measure, request, profile, readings: Readings::default() });
        }
        has_room
    }

    #[inline]
    fn is_sample_due(&self, hub: &mut Hub, call: Call<'_>, floor: u64) -> bool {
        let name = call.command.enlarged_key(call.request).and_then(|at| call.request.arg(at));
        let Some((name, collection)) = name.zip(call.command.collection()) else { return false };
        let (growth, db) = (&hub.sizes.growth, self.session.effective_profile().db);
        let key = growth.id(name);
        let id = digest(growth, key, db, collection.length(name));
        hub.sizes.known.takes_sample(id, floor, hub.clock.monotonic, |mark| growth.since(key, mark))
    }

    /// Takes the newest look now, between two requests, if that holds nothing up.
    pub(super) fn take_look_in_line(&mut self, hub: &mut Hub) {
        if self.link_at_hand(hub).is_some() {
            let look = self.sizing(hub).looks.pop();
            self.pursue(hub, Vec::from_iter(look), false);
        }
    }

    /// Takes the looks that are waiting. They may go aside if the client has nothing in flight.
    #[inline]
    pub(super) fn take_looks(&mut self, hub: &mut Hub) {
        if self.sizing.as_ref().is_some_and(|sizing| !sizing.looks.is_empty())
            && self.session.transaction.is_none()
            && self.failing.is_none()
        {
            let is_idle = self.owed.is_empty() && self.gait == Gait::Running;
            if is_idle || self.link_at_hand(hub).is_some() {
                let looks = std::mem::take(&mut self.sizing(hub).looks);
                self.pursue(hub, looks, is_idle);
            }
        }
    }

    /// Sends the probes that `looks` lack, and goes on with them when the last is answered.
    fn pursue(&mut self, hub: &mut Hub, mut looks: Vec<Look>, may_go_aside: bool) {
        hub.sizes.wanted.clear();
        looks.retain_mut(|look| !self.conclude(hub, look, &Readings::default()));
        let (asker, barred) = self.choose_asker(hub, Asker::Client);
        if hub.sizes.wanted.probes.is_empty() {
            return;
        }
        let in_line = if asker == Asker::Client { self.link_at_hand(hub) } else { None };
        let link = match in_line {
            Some(link) => link,
            None if !may_go_aside => return self.sizing(hub).looks.append(&mut looks),
            None => {
                let Some(link) = self.link_aside(hub, asker) else { return };
                self.gait = Gait::Preparing;
                link
            }
        };
        let readings: Readings = barred.into_iter().map(|id| (id, None)).collect();
        let round = Rc::new(RefCell::new((looks, readings)));
        self.send_probes(hub, link, asker, move |client, hub, id, answer, is_last| {
            let (looks, readings) = &mut *round.borrow_mut();
            match answer {
                Answer::Read(reading, _) => drop(readings.insert(id, Some(reading))),
                // The next round has another user ask.
                Answer::Denied { because_of_key: false } => {}
                _ => drop(readings.insert(id, None)),
            }
            if is_last {
                looks.retain_mut(|look| !client.conclude(hub, look, readings));
                client.sizing(hub).looks.append(looks);
                if in_line.is_none() {
                    client.resume(hub, |_, _| {});
                }
            }
        });
    }

    /// Acts on what a look has found. False if it needs further probes, which are then noted.
    fn conclude(&self, hub: &mut Hub, look: &mut Look, news: &Readings) -> bool {
        if !Rc::ptr_eq(&look.profile, &self.session.profile) {
            return true;
        }
        let policy = hub.policy.clone();
        let (rules, caller) = (&policy.rules, self.session.caller());
        let call = Call::new(rules, look.request.as_request());
        let Call { command, request, .. } = call;
        let Some(allowance) = rules.allowance(look.measure, command, request, &caller, hub.clock)
        else {
            return true;
        };
        if allowance.floor() == u64::MAX {
            return true;
        }

        let (Surveyor { growth, wanted, .. }, mut has_failed) = (&mut hub.sizes, false);
        let read = &mut |probe: Probe| {
            let key = growth.id(probe.key);
            let id = digest(growth, key, look.profile.db, probe);
            look.readings.extend(news.get_key_value(&id));
            let Some(&reading) = look.readings.get(&id) else {
                wanted.add(id, key, probe);
                return None;
            };
            has_failed |= reading.is_none();
            reading
        };
        let limit = allowance.most_observed();
        let amount = match look.measure {
            Measure::Touched => command.touched(request, &mut Scale { read, queued: None, limit }),
            Measure::Grown => command.size_after(request, &mut Scale { read, queued: None, limit }),
            Measure::Reply => memory(call, read),
        };
        let Some(amount) = amount else { return has_failed };
        if look.measure == Measure::Reply {
            hub.share_large_reply(look.profile.db, request, amount);
        } else {
            hub.hits.extend(allowance.hits(amount, Action::Warn));
            self.record_hits(hub, rules, call);
        }
        true
    }
}
