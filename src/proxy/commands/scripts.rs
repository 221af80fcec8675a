//! Scripts that run inside a guard, while their clients go on using their own SHAs.
//!
//! Redis must have a form of a script before an EVALSHA names it. So the first use on each link
//! goes behind a SCRIPT LOAD, on the same link. Nothing is retried, and a NOSCRIPT passes unchanged.

use std::rc::Rc;

use memchr::memmem;

use crate::proxy::client::Client;
use crate::proxy::cluster::ROUTED;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::{Hub, Policy};
use crate::resp::{OwnedRequest, Request, frame};
use crate::rules::{Action, Concern, Form, Handling, Hit, Mode};
use crate::script::Sha;
use crate::session::Entry;
use crate::upstream::LinkKey;

/// How many scripts a link remembers having loaded. Past it, they are loaded again.
const MAX_LOADED: usize = 1024;
/// More than a SCRIPT LOAD takes besides its script.
const FRAMING: usize = 64;

impl Client {
    pub(in crate::proxy) fn handle_script(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        handling: &Handling,
        call: Call<'_>,
    ) -> Step {
        let is_queued = self.session.transaction.is_some();
        let (link, form, request) = match handling {
            Handling::Eval(form) => {
                let request = call.request.with_arg(1, form.body());
                let Some(link) = self.link_for(hub, request.bytes().len()) else {
                    return Step::Waits;
                };
                (link, form, request)
            }
            Handling::EvalSha(form) => {
                let len = call.request.bytes().len() + form.body().len();
                let Some(link) = self.link_for(hub, len) else { return Step::Waits };
                // A SCRIPT LOAD would add to EXEC's reply, use up an ASKING or CLIENT CACHING, or need every node.
                let cannot_load = is_queued || self.session.pinned || link == ROUTED;
                let request = if cannot_load && !is_loaded(hub, link, form) {
                    with_body(call.request, form)
                } else {
                    self.load_form(hub, link, form);
                    call.request.with_arg(1, form.sha().as_bytes())
                };
                (link, form, request)
            }
            Handling::Load(_) if is_queued => return self.forward(hub, call),
            // Now, because SCRIPT EXISTS asks about it, and whoever runs it may lack the right to load it.
            Handling::Load(form) => {
                let Some(link) = self.link_for(hub, form.body().len() + FRAMING) else {
                    return Step::Waits;
                };
                self.load_form(hub, link, form);
                return self.forward_on(hub, Some(link), call);
            }
            Handling::Unread => {
                let request = call.request.with_arg(1, Sha::NONE.as_bytes());
                return self.forward(hub, Call { request: request.as_request(), ..call });
            }
            Handling::Flush => return self.flush_scripts(hub, policy, call),
        };
        self.run_form(hub, policy, link, form, Call { request: request.as_request(), ..call })
    }

    fn load_form(&mut self, hub: &mut Hub, link: LinkKey, form: &Form) {
        if is_loaded(hub, link, form) {
            return;
        }
        let sha = form.sha();
        if let Some(link) = hub.pool.links.get_mut(link) {
            if link.scripts.len() >= MAX_LOADED {
                link.scripts.clear();
            }
            link.scripts.insert(sha, form.script.edition());
        }
        let note_failure = move |_: &mut Client, hub: &mut Hub, reply: &[u8]| {
            // Unlike BUSY or LOADING, the ACL would only refuse it again.
            if frame::is_error(reply)
                && !reply.starts_with(b"-NOPERM")
                && let Some(link) = hub.pool.links.get_mut(link)
            {
                link.scripts.remove(&sha);
            }
        };
        let load = OwnedRequest::new([b"SCRIPT", &b"LOAD"[..], form.body()]);
        self.send(hub, link, load.bytes(), Entry::Capture(Box::new(note_failure)));
    }

    fn run_form(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        link: LinkKey,
        form: &Form,
        call: Call<'_>,
    ) -> Step {
        if self.muted || self.session.transaction.is_some() {
            return self.forward_on(hub, Some(link), call);
        }
        let (policy, form, command) = (policy.clone(), form.clone(), call.command.id);
        let pass_on = move |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
            if !frame::is_error(reply) {
                return client.socket.outbox.push(reply);
            }
            client.socket.outbox.push(&with_own_sha(reply, &form));
            // After a reload, its number would name another rule.
            if let Some(rule) = form.refused_by(reply).filter(|_| Rc::ptr_eq(&policy, &hub.policy))
            {
                let (action, mode, concern) = (Action::Deny, Mode::Enforce, Concern::Script);
                hub.hits.push(Hit { rule, action, mode, concern, key: None, amount: None });
                let name =
                    OwnedRequest::new([policy.rules.table().commands()[command.index()].name()]);
                client.record_hits(hub, &policy.rules, Call::new(&policy.rules, name.as_request()));
            }
        };
        self.send(hub, link, call.request.bytes(), Entry::Watch(Box::new(pass_on)));
        self.note_sent(hub, call);
        Step::Taken
    }

    /// The proxy must not load again what Redis has been told to forget.
    fn flush_scripts(&mut self, hub: &mut Hub, policy: &Rc<Policy>, call: Call<'_>) -> Step {
        if self.session.transaction.is_some() {
            policy.rules.forget_scripts();
            return self.forward(hub, call);
        }
        let Some(link) =
            self.drain().then(|| self.link_for(hub, call.request.bytes().len())).flatten()
        else {
            return Step::Waits;
        };
        self.ask(hub, link, call.request, |client, hub, reply| {
            if reply == frame::OK {
                hub.policy.rules.forget_scripts();
            }
            client.answer(reply);
        });
        self.note_sent(hub, call);
        Step::Taken
    }
}

fn is_loaded(hub: &Hub, link: LinkKey, form: &Form) -> bool {
    hub.pool.links.get(link).and_then(|link| link.scripts.get(&form.sha()))
        == Some(&form.script.edition())
}

/// An EVALSHA or EVALSHA_RO as the EVAL that does the same.
fn with_body(request: Request<'_>, form: &Form) -> OwnedRequest {
    let name = [b"EVAL", &request.name()["EVALSHA".len()..]].concat();
    request.with_arg(0, &name).as_request().with_arg(1, form.body())
}

/// Redis names the script in its errors.
fn with_own_sha(error: &[u8], form: &Form) -> Vec<u8> {
    let (mut error, own) = (error.to_vec(), form.script.sha());
    if let Some(at) = memmem::rfind(&error, form.sha().as_bytes()) {
        error[at..at + own.as_bytes().len()].copy_from_slice(own.as_bytes());
    }
    error
}
