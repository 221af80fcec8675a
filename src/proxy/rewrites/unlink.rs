//! DEL as UNLINK, for the users who may run both.

use std::time::{Duration, Instant};

use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, frame};
use crate::rewrite::absent_key;
use crate::rewrite::cluster::Redirect;
use crate::rules::{Action, Concern, RuleId, Rules};

/// How long after an ACL change a DEL may still be rewritten.
const GRANTED_FOR: Duration = Duration::from_secs(1);
/// Longer, since each denial is an entry in Redis's ACL log.
const DENIED_FOR: Duration = Duration::from_secs(60);

pub(in crate::proxy) struct UnlinkRight {
    granted: bool,
    expires: Instant,
}

impl UnlinkRight {
    pub(in crate::proxy) fn is_current(&self, now: Instant) -> bool {
        now < self.expires
    }
}

impl Client {
    pub(super) fn may_unlink(&self, hub: &Hub) -> Option<bool> {
        let right = hub.unlink_rights.get(&self.session.effective_profile().login)?;
        right.is_current(hub.now()).then_some(right.granted)
    }

    pub(in crate::proxy) fn unlink(
        &mut self,
        hub: &mut Hub,
        rules: &Rules,
        rule: RuleId,
        call: Call<'_>,
    ) -> Step {
        match self.may_unlink(hub) {
            Some(true) => {
                let unlink = call.request.with_arg(0, b"UNLINK");
                let step = self.forward(hub, Call { request: unlink.as_request(), ..call });
                if step == Step::Taken {
                    self.record_outcome(hub, rules, call, (rule, Action::Rewrite, Concern::Action));
                }
                step
            }
            Some(false) => self.forward(hub, call),
            None => {
                let key = call.request.arg(1).unwrap_or_default();
                // No such key exists, so the probe is harmless even to a user who is denied MULTI.
                self.probe(hub, &["DEL", "UNLINK"], absent_key(key));
                Step::Waits
            }
        }
    }

    /// Tries each of `commands` on `key`, and remembers whether all were allowed.
    fn probe(&mut self, hub: &mut Hub, commands: &'static [&str], key: Vec<u8>) {
        let Some((command, others)) = commands.split_first() else {
            return self.remember_right(hub, true, GRANTED_FOR);
        };
        let request = OwnedRequest::new([command.as_bytes(), &key]);
        let _ = self.ask_gate(
            hub,
            &[OwnedRequest::new(["MULTI"])],
            request.as_request(),
            move |client, hub, reply| {
                // A node checks the ACL before it looks at the slot.
                if !frame::is_error(reply) || Redirect::parse(reply).is_some() {
                    client.probe(hub, others, key);
                } else {
                    let is_lasting = reply.starts_with(b"-NOPERM") || reply.starts_with(b"-ERR");
                    client.remember_right(
                        hub,
                        false,
                        if is_lasting { DENIED_FOR } else { GRANTED_FOR },
                    );
                }
            },
        );
    }

    fn remember_right(&self, hub: &mut Hub, granted: bool, lasting: Duration) {
        let right = UnlinkRight { granted, expires: hub.now() + lasting };
        hub.unlink_rights.insert(self.session.effective_profile().login.clone(), right);
    }
}
