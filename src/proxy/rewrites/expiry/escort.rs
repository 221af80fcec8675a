//! Sending a write with the commands that give its TTL, and passing on its own reply alone.

use std::cell::Cell;
use std::rc::Rc;

use crate::command::{Command, Kind};
use crate::proxy::client::{Client, Then};
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::failure::unreachable_error;
use crate::proxy::hub::{Hub, Policy};
use crate::resp::{OwnedRequest, encode, frame};
use crate::rewrite::first_element;
use crate::rules::{Expiring, RuleId};
use crate::session::Entry;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
const ABORTED: &[u8] = b"-EXECABORT Transaction discarded because of previous errors";

/// The commands that go with a write.
#[derive(Default)]
pub(super) struct Escort {
    /// In its transaction or, if it blocks, right behind it.
    pub beside: Vec<OwnedRequest>,
    /// Once it has succeeded.
    pub after: Vec<OwnedRequest>,
}

impl Client {
    /// An MSET over several slots is not atomic in any case, and no transaction can hold it.
    pub(super) fn set_one_by_one(
        &mut self,
        hub: &mut Hub,
        expiring: &Expiring,
        call: Call<'_>,
    ) -> Step {
        let Some(link) = self.usual_link(hub) else { return Step::Waits };
        let mut duties = expiring.duties.iter().peekable();
        let outcome = Rc::new((Cell::new(None), Cell::new(false)));
        for key in call.command.keys(call.request) {
            let need = duties.next_if(|duty| duty.key == key).map(|duty| duty.need);
            let millis = need.and_then(|need| self.ttl_for(need, call)).map(|it| it.to_string());
            let pair = call.request.args().skip(key).take(2);
            let ttl = millis.iter().flat_map(|millis| [b"PX", millis.as_bytes()]);
            let set = OwnedRequest::new(
                [&b"SET"[..]].into_iter().chain(pair).chain(ttl).collect::<Vec<_>>(),
            );
            let (outcome, is_last) = (outcome.clone(), key + 2 == call.request.argc());
            let note = Box::new(move |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
                let (failure, has_begun) = &*outcome;
                if has_begun.get() && reply == unreachable_error() {
                    // It would say that nothing was sent.
                    return client.cut_off(hub);
                }
                has_begun.set(has_begun.get() || !frame::is_error(reply));
                failure.set(failure.take().or(frame::is_error(reply).then(|| reply.to_vec())));
                if is_last {
                    client.socket.outbox.push(failure.take().as_deref().unwrap_or(reply));
                }
            });
            let entry = match (self.muted, is_last) {
                (true, _) => Entry::Muted(1),
                (false, true) => Entry::Amend(note as Then),
                (false, false) => Entry::Capture(note as Then),
            };
            self.send(hub, link, set.bytes(), entry);
        }
        self.note_sent(hub, call);
        Step::Taken
    }

    pub(super) fn send_escorted(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        rule: RuleId,
        call: Call<'_>,
        Escort { beside, after }: Escort,
    ) -> Step {
        let link = match call.kind {
            Kind::Blocking if self.deaf || after.is_empty() => {
                return self.block_with(hub, call, &beside);
            }
            Kind::Blocking => self.private_link(hub),
            // On its own link, the proxy's EXEC would end the client's WATCH.
            _ if self.session.watching && !beside.is_empty() => self.side_link(hub, &[]),
            _ => self.link_for(hub, call.request.bytes().len()),
        };
        let is_wrapped = !beside.is_empty();
        // A full Redis may queue nothing, and yet run this write on its own.
        let bare = (is_wrapped && call.command.runs_when_full()).then(|| call.request.to_owned());
        // The client's later requests must not overtake what comes after.
        let holds = !after.is_empty() || bare.is_some();
        let Some(link) = link.filter(|_| !holds || self.drain()) else { return Step::Waits };

        // Redis refuses the write at once, or runs it at once if the user may not use MULTI.
        let unqueued = Rc::new(Cell::new(None));
        let (policy, command, muted) = (policy.clone(), call.command.id, self.muted);
        let success = call.command.success(call.request);
        if is_wrapped {
            let unqueued = unqueued.clone();
            let note = move |_: &mut Client, _: &mut Hub, reply: &[u8]| {
                unqueued.set((reply != b"+QUEUED\r\n").then(|| reply.to_vec()));
            };
            self.send(hub, link, MULTI, if muted { Entry::Muted(1) } else { Entry::Ignore(1) });
            self.send(hub, link, call.request.bytes(), Entry::Capture(Box::new(note)));
            beside.iter().for_each(|it| self.send(hub, link, it.bytes(), Entry::Ignore(1)));
        }
        let finish = move |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
            let command = &policy.rules.table().commands()[command.index()];
            let own = if is_wrapped {
                unqueued.take().or_else(|| first_element(reply))
            } else {
                Some(reply.to_vec())
            };
            let own = own.unwrap_or_else(|| match reply.starts_with(ABORTED) {
                true => lacking_rights(&policy, rule, command),
                false => unwrap_rejection(reply),
            });
            if let Some(bare) = bare.filter(|_| own.starts_with(b"-OOM")) {
                let escort = Escort { beside: Vec::new(), after: [beside, after].concat() };
                return client.resume(hub, |client, hub| {
                    let call = Call::new(&policy.rules, bare.as_request());
                    let step = client.send_escorted(hub, &policy, rule, call, escort);
                    client.or_fail(hub, step);
                });
            }
            if muted {
                client.take_muted(reply);
            } else {
                client.socket.outbox.push(&own);
            }
            if holds {
                if success.is_shown_by(&own) {
                    client.send_sequels(hub, &after);
                }
                client.resume(hub, |_, _| {});
            }
        };
        let last = if is_wrapped { EXEC } else { call.request.bytes() };
        // If the link fails, a client that is held is answered for that reason.
        let entry = if holds || muted { Entry::Capture } else { Entry::Amend };
        self.send(hub, link, last, entry(Box::new(finish) as Then));
        self.note_sent(hub, call);
        self.blocking |= call.kind == Kind::Blocking;
        if holds {
            self.hold();
        }
        Step::Taken
    }

    /// Nothing blocks in a transaction, so `behind` waits in Redis's input instead. It then runs
    /// even if the client has hung up, and its link with it, by the time the reply is read.
    fn block_with(&mut self, hub: &mut Hub, call: Call<'_>, behind: &[OwnedRequest]) -> Step {
        let step = self.forward_blocking(hub, call);
        if step == Step::Taken && !self.deaf {
            self.send_sequels(hub, behind);
        }
        step
    }
}

/// EXEC passes on why Redis would not run it, such as OOM.
fn unwrap_rejection(reply: &[u8]) -> Vec<u8> {
    let cause = frame::text(reply)
        .and_then(|it| it.strip_prefix(b"EXECABORT Transaction discarded because of: "));
    cause.map_or_else(|| reply.to_vec(), encode::error)
}

pub(super) fn lacking_rights(policy: &Policy, rule: RuleId, command: &Command) -> Vec<u8> {
    let why = "Redis will not let this user give the key its TTL";
    let instead = "Grant it the key, PTTL and PEXPIRE, and on Redis 6.2 also EVAL";
    policy.rules.refusal(rule, command, why, instead).reply()
}
