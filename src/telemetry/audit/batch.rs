//! One worker's events since the last hand-over. A repeat allocates nothing.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;
use jiff::Timestamp;

use super::event::{Event, Kind, glob_for, globs_for};
use super::ids;
use super::patterns::Patterns;
use super::shares::Shares;
use crate::command::Command;
use crate::keyspace::{self, kept, printable};
use crate::resp::Request;
use crate::rules::{Action, Hit, Rules, glob};
use crate::session::Session;

pub struct AuditBatch {
    /// By a hash of their kind.
    events: IndexMap<u64, Event, RandomState>,
    shares: Shares,
    dropped: u64,
    /// Scratch space.
    pattern: String,
}

impl Default for AuditBatch {
    fn default() -> Self {
        let shares = Shares::new(512, 2048);
        Self { events: IndexMap::default(), shares, dropped: 0, pattern: String::new() }
    }
}

impl AuditBatch {
    /// Keeps refusals, warnings, and the operator's exceptions for admin commands.
    pub fn record(
        &mut self,
        hit: &Hit,
        rules: &Rules,
        command: &Command,
        request: Request<'_>,
        session: &Session,
        time: Timestamp,
    ) {
        if !matches!(hit.action, Action::Deny | Action::Warn) && !rules.is_exception(hit, command) {
            return;
        }
        let caller = session.caller();
        let key = hit.key.and_then(|at| request.arg(at));
        let spelling = rules.spelling(hit.rule, command, request);
        let subjects = || Rules::subjects(hit, command, request);
        let mut hasher = self.events.hasher().build_hasher();
        subjects().for_each(|subject| subject.hash(&mut hasher));
        let hash = self.events.hasher().hash_one((
            (hit.rule, hit.action, hit.mode, hit.concern),
            (command.id, spelling, key.is_some(), hasher.finish()),
            (caller.address, caller.db),
            [caller.user, caller.name, session.library.as_bytes()].map(kept),
        ));
        let event = match self.events.entry(hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if !self.shares.take(rules.name(hit.rule)) => {
                return self.dropped += 1;
            }
            Entry::Vacant(place) => place.insert(Event {
                time,
                kind: Kind {
                    rule: rules.name(hit.rule).into(),
                    verdict: hit.action,
                    mode: hit.mode,
                    concern: hit.concern.as_str(),
                    command: spelling.map_or_else(|| command.title(), |words| words.join(" ")),
                    user: printable(caller.user),
                    name: printable(caller.name),
                    library: printable(session.library.as_bytes()),
                    db: caller.db,
                    host: caller.address.to_canonical(),
                    user_glob: glob_for(caller.user),
                    name_glob: keyspace::pattern(caller.name),
                    arg_globs: subjects().flat_map(globs_for).collect(),
                    has_keys: key.is_some(),
                    remedy: rules.remedy(hit, command, request),
                },
                address: session.address,
                key: key.map(printable),
                patterns: Patterns::default(),
                largest: None,
                count: 0,
                last: time,
            }),
        };
        (event.count, event.last) = (event.count + 1, time);
        event.largest = event.largest.max(hit.amount);

        let mut is_first = true;
        rules.for_each_culprit(hit, command, request, |key, amount| {
            // The keys of one request are mostly alike, and to match costs less than to work out.
            if std::mem::take(&mut is_first) || !glob::matches(self.pattern.as_bytes(), key) {
                keyspace::write_pattern(key, &mut self.pattern);
            }
            if self.pattern == "*" {
                // It matches the next key too, whatever that is.
                is_first = true;
                event.patterns.add(ids::glob(key), amount);
            } else {
                event.patterns.add(&self.pattern, amount);
            }
            event.largest = event.largest.max(amount);
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// The events, and how many hits there was no room for.
    pub(super) fn take(&mut self) -> (impl Iterator<Item = Event>, u64) {
        self.shares.clear();
        (self.events.drain(..).map(|(_, event)| event), std::mem::take(&mut self.dropped))
    }
}
