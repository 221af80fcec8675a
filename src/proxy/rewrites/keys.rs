//! KEYS as a SCAN loop, which the control thread runs while the client is held.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::{Hub, Policy};
use crate::resp::{OwnedRequest, encode, frame};
use crate::rules::{Action, Concern, RuleId, SMALL_DATABASE};
use crate::session::Profile;
use crate::upstream::{KeysError, KeysJob};

/// How long a scan goes on for a client that has hung up, before the proxy checks that it still listens.
const HANG_UP_GRACE: Duration = Duration::from_millis(20);

/// A KEYS that is being answered.
pub(in crate::proxy) struct Scanning {
    keys: Keys,
    /// The scan stops when this is dropped.
    wanted: Arc<()>,
    /// Redis has confirmed that the user may run KEYS, so the proxy's own user may scan for it.
    may_borrow: bool,
    hang_up: HangUp,
}

#[derive(PartialEq)]
enum HangUp {
    Unseen,
    Seen,
    /// The reply's first byte has been sent.
    Probed,
}

/// A KEYS request, and the rule that rewrites it.
struct Keys {
    policy: Rc<Policy>,
    rule: RuleId,
    request: OwnedRequest,
    asked_at: Instant,
}

impl Keys {
    fn call(&self) -> Call<'_> {
        Call::new(&self.policy.rules, self.request.as_request())
    }
}

impl Client {
    pub(in crate::proxy) fn scan_keys(
        &mut self,
        hub: &mut Hub,
        policy: &Rc<Policy>,
        rule: RuleId,
        call: Call<'_>,
    ) -> Step {
        if !self.drain() {
            return Step::Waits;
        }
        if self.session.in_subscribed_mode() {
            // Redis refuses it unrun.
            return self.forward(hub, call);
        }
        let keys = Keys {
            policy: policy.clone(),
            rule,
            request: call.request.to_owned(),
            asked_at: hub.now(),
        };
        if self.session.transaction.is_some() {
            return self.pass_if_database_is_small(hub, keys);
        }
        let probe = OwnedRequest::new(["KEYS", "redfence-probe"]);
        self.ask_if_allowed(hub, Some(probe), |client, hub, reply| match reply {
            // Out of memory, Redis 7.0 queues nothing, but it checks the ACL first.
            Some(error) if frame::is_error(error) && !error.starts_with(b"-OOM") => {
                client.answer(error)
            }
            _ => client.start_scan(hub, keys, reply.is_some()),
        })
    }

    fn pass_if_database_is_small(&mut self, hub: &mut Hub, keys: Keys) -> Step {
        self.ask_gate(hub, &[], OwnedRequest::new(["DBSIZE"]).as_request(), move |client, hub, reply| {
            let why = match frame::integer(reply) {
                Some(..=SMALL_DATABASE) => {
                    let step = client.forward(hub, keys.call());
                    return client.or_fail(hub, step);
                }
                Some(_) => format!("inside MULTI it cannot be a SCAN loop, and the database has over {SMALL_DATABASE} keys"),
                None => "inside MULTI it passes only on a small database, and Redis refused DBSIZE".to_owned(),
            };
            client.refuse_keys(hub, &keys, &why, "Send it outside the transaction");
        })
    }

    fn start_scan(&mut self, hub: &mut Hub, keys: Keys, may_borrow: bool) {
        let scanning =
            Scanning { keys, wanted: Arc::default(), may_borrow, hang_up: HangUp::Unseen };
        self.submit_scan(hub, Box::new(scanning), (*self.session.profile).clone());
    }

    fn submit_scan(&mut self, hub: &mut Hub, scanning: Box<Scanning>, profile: Profile) {
        let (ticket, wanted) = (hub.ticket(self.key), Arc::downgrade(&scanning.wanted));
        hub.services.keys.submit(KeysJob {
            pattern: scanning.keys.request.as_request().arg(1).unwrap_or_default().to_vec(),
            is_unchecked: !scanning.may_borrow && profile == *self.session.profile,
            profile,
            wanted: wanted.clone(),
            asked_at: scanning.keys.asked_at,
            done: Box::new(move |outcome| {
                ticket.run(move |client, hub| {
                    // A scan that was called off must not end a later hold.
                    if wanted.strong_count() > 0 {
                        client.resume(hub, |client, hub| client.finish_scan(hub, outcome));
                    }
                });
            }),
        });
        self.scanning = Some(scanning);
        self.hold();
    }

    fn finish_scan(&mut self, hub: &mut Hub, outcome: Result<Bytes, KeysError>) {
        let Some(mut scanning) = self.scanning.take() else { return };
        match outcome {
            Ok(reply) => self.answer(&reply[usize::from(scanning.hang_up == HangUp::Probed)..]),
            Err(KeysError::Refused(text))
                if text.starts_with("NO") && std::mem::take(&mut scanning.may_borrow) =>
            {
                let login = hub.services.upstream.url.login.clone();
                self.submit_scan(
                    hub,
                    scanning,
                    Profile { login, ..(*self.session.profile).clone() },
                );
            }
            Err(_) if scanning.hang_up == HangUp::Probed => self.cut_off(hub),
            Err(KeysError::Refused(text)) if text.starts_with("NO") => {
                let why = "it runs as SCAN, which this user may not use";
                self.refuse_keys(
                    hub,
                    &scanning.keys,
                    why,
                    "Grant SCAN to this user, or to the proxy's own",
                );
            }
            Err(KeysError::Refused(text)) => self.answer(&encode::error(text)),
            Err(KeysError::Denied) => self.answer(&encode::error(
                "NOPERM this user has no permissions to run the 'keys' command",
            )),
            Err(KeysError::OverBudget(over)) => {
                self.refuse_keys(
                    hub,
                    &scanning.keys,
                    &over.to_string(),
                    "Use SCAN, or a narrower pattern",
                );
            }
            Err(KeysError::Unreachable(cause)) => {
                self.fail_for_outage(hub, &cause);
                self.or_fail(hub, Step::Waits);
            }
        }
    }

    fn refuse_keys(&mut self, hub: &mut Hub, keys: &Keys, why: &str, instead: &str) {
        let (rules, call) = (&keys.policy.rules, keys.call());
        // After a reload, its numbers would name another rule.
        if Rc::ptr_eq(&keys.policy, &hub.policy) {
            self.record_outcome(hub, rules, call, (keys.rule, Action::Deny, Concern::Action));
        }
        let _ = self.refuse(
            hub,
            Kind::Plain,
            &rules.refusal(keys.rule, call.command, why, instead).reply(),
        );
    }

    /// Stops the scan of a client that has gone.
    ///
    /// One that has only finished sending looks the same until it is written to. So it is sent the
    /// `*` that its reply will start with, which a closed socket answers with a reset.
    pub(in crate::proxy) fn check_scan_is_wanted(&mut self, hub: &mut Hub) {
        let Some(scanning) = &mut self.scanning else { return };
        if self.deaf || self.socket.is_broken() {
            self.scanning = None;
            self.resume(hub, |client, hub| client.go_deaf(hub));
        } else if scanning.hang_up == HangUp::Unseen {
            scanning.hang_up = HangUp::Seen;
            hub.after(HANG_UP_GRACE, self.key, |client, _| {
                // Nothing else may be written in between.
                let is_quiet = !client.muted && !client.session.has_link_state();
                if let Some(scanning) = client
                    .scanning
                    .as_mut()
                    .filter(|scanning| is_quiet && scanning.hang_up == HangUp::Seen)
                {
                    scanning.hang_up = HangUp::Probed;
                    client.socket.outbox.push(b"*");
                }
            });
        }
    }
}
