//! Letting clients in while Redis is down, so that those that reconnect get stale entries too.
//!
//! The proxy repeats what Redis last said to the very same handshake. A client that logs in this
//! way gets stale entries and nothing else, and is closed when Redis is back.

use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use super::tracker::is_outage;
use crate::command::Kind;
use crate::proxy::client::{Client, Then};
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{Request, frame};
use crate::session::{Admission, Profile};

const MOST_REMEMBERED: usize = 4096;
const LARGEST_REQUEST: usize = 4096;

/// A request, and the profile of the client that sent it if it was admitted.
type Greeting = (Option<Profile>, Vec<u8>);

/// What Redis last said to each greeting, and when. Shared by all workers.
pub struct Greetings(Cache<Greeting, (Vec<u8>, Instant)>);

impl Default for Greetings {
    fn default() -> Self {
        Self(Cache::new(MOST_REMEMBERED))
    }
}

impl Greetings {
    /// The ACL may have changed.
    pub(super) fn forget(&self) {
        self.0.clear();
    }
}

/// Whether libraries send it as they connect. The gate answers all of these.
pub(super) fn is_greeting(call: Call<'_>) -> bool {
    let is_about_client = matches!(call.kind, Kind::ClientSetName | Kind::ClientSetInfo)
        || call.command.name() == "client|maint_notifications";
    (is_about_client || matches!(call.kind, Kind::Auth | Kind::Hello | Kind::Select))
        && call.request.bytes().len() <= LARGEST_REQUEST
}

impl Client {
    /// Answers a question for the gate from memory, or gives `then` back, made to remember the reply.
    pub(in crate::proxy) fn recall(
        &mut self,
        hub: &mut Hub,
        request: Request<'_>,
        then: Then,
    ) -> Result<Step, Then> {
        let policy = hub.policy.clone();
        let call = Call::new(&policy.rules, request);
        if !hub.cache.serves_stale || !is_greeting(call) || self.session.transaction.is_some() {
            return Err(then);
        }
        let is_admitted = self.session.admission == Admission::Admitted;
        let greeting =
            (is_admitted.then(|| (*self.session.profile).clone()), request.bytes().to_vec());
        let has_password =
            call.kind == Kind::Auth || (call.kind == Kind::Hello && request.argc() > 2);
        if !hub.services.monitor.is_up()
            && let Some((reply, said_at)) = hub.services.greetings.0.get(&greeting)
            && let Some(reader) = &mut self.reader
        {
            if (has_password || !is_admitted) && !frame::is_error(&reply) {
                reader.vouched_at = Some(reader.vouched_at.map_or(said_at, |at| at.min(said_at)));
            }
            self.pause(hub, Duration::ZERO, move |client, hub| then(client, hub, &reply));
            return Ok(Step::Taken);
        }
        Err(Box::new(move |client, hub, reply| {
            let greetings = &hub.services.greetings.0;
            if is_outage(reply) {
                // It says nothing about the client.
            } else if has_password && frame::is_error(reply) {
                greetings.remove(&greeting);
            } else {
                greetings.insert(greeting, (reply.to_vec(), hub.now()));
            }
            then(client, hub, reply);
        }))
    }
}
