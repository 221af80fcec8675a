//! Who was refused or warned about, by which rule.

use std::net::SocketAddr;

use indexmap::IndexMap;

use crate::command::Command;
use crate::resp::Request;
use crate::rules::{Action, Hit, Mode, Rules};
use crate::session::Session;

/// How many different events a worker keeps between two hand-overs.
const EVENTS_PER_BATCH: usize = 64;

#[derive(PartialEq, Eq, Hash)]
struct Event {
    rule: String,
    action: Action,
    mode: Mode,
    command: String,
    user: Vec<u8>,
    address: SocketAddr,
    name: Box<str>,
    library: Box<str>,
}

/// One worker's events since the last hand-over, with repeats summed up.
#[derive(Default)]
pub struct AuditBatch {
    events: IndexMap<Event, u64>,
}

impl AuditBatch {
    pub fn record(
        &mut self,
        hit: &Hit,
        rules: &Rules,
        command: &Command,
        _: Request<'_>,
        session: &Session,
        _: jiff::Timestamp,
    ) {
        if !matches!(hit.action, Action::Deny | Action::Warn) {
            return;
        }
        let event = Event {
            rule: rules.name(hit.rule).to_owned(),
            action: hit.action,
            mode: hit.mode,
            command: command.title(),
            user: session.effective_profile().user().to_vec(),
            address: session.address,
            name: session.name.clone(),
            library: session.library.clone(),
        };
        if self.events.len() < EVENTS_PER_BATCH || self.events.contains_key(&event) {
            *self.events.entry(event).or_default() += 1;
        }
    }
}

#[derive(Default)]
pub struct Audit;

impl Audit {
    pub fn submit(&self, batch: &mut AuditBatch) {
        for (event, count) in batch.events.drain(..) {
            let what = match (event.action, event.mode) {
                (Action::Deny, Mode::Enforce) => "refused",
                (Action::Deny, Mode::Observe) => "would refuse",
                _ => "warned",
            };
            tracing::warn!(
                rule = event.rule,
                command = event.command,
                client = %event.address,
                user = %event.user.escape_ascii(),
                name = &*event.name,
                library = &*event.library,
                count,
                "{what}"
            );
        }
    }
}
