//! Carrying out the verdicts that put other commands in a request's place.
//!
//! A rewrite must not gain a user what its ACL denies. To find that out without running a command,
//! the gate queues it in a MULTI that is never executed.

mod expiry;
mod flush;
mod keys;
mod unlink;

pub(super) use expiry::Expiries;
pub(super) use keys::Scanning;
pub(super) use unlink::UnlinkRight;

use super::client::Client;
use super::dispatch::Call;
use super::hub::Hub;
use crate::rules::Rules;

impl Client {
    /// Whether the proxy would have to ask Redis something before it could send `call`.
    pub(super) fn needs_preparing(&self, hub: &Hub, rules: &Rules, call: Call<'_>) -> bool {
        rules.concerns(call.command, call.request)
            && match call.command.name() {
                "keys" => true,
                "del" => self.may_unlink(hub).is_none(),
                _ => rules.may_expire(call.command),
            }
    }
}
