//! All refusals since the start, by rule, client and key pattern.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::IpAddr;

use indexmap::IndexMap;
use jiff::Timestamp;
use prometheus::IntCounter;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::patterns::Patterns;
use super::shares::Shares;
use crate::rules::{Mode, Remedy};

const MOST_ADDRESSES: usize = 8;

/// The answer to `/api/report`.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub(super) since: Timestamp,
    pub(super) rules_changed: Timestamp,
    /// Hits that there was no room for.
    pub(super) dropped: u64,
    /// The most frequent first.
    pub(super) groups: Vec<Group>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Group {
    pub rule: String,
    pub mode: Mode,
    #[serde(flatten)]
    pub traffic: Traffic,
    #[serde(flatten)]
    pub seen: Seen,
}

/// What one exception would be about.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Traffic {
    pub concern: String,
    pub remedy: Option<Remedy>,
    pub command: String,
    /// A glob.
    pub user: String,
    /// A glob, which is empty for a client without a name.
    pub name: String,
    /// Globs, if the command is about what its arguments name.
    #[serde(default)]
    pub args: Vec<String>,
    pub db: u32,
    pub has_keys: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Seen {
    pub count: u64,
    pub last: Timestamp,
    pub largest: Option<u64>,
    /// `None` once there are too many to list.
    pub addresses: Option<BTreeSet<IpAddr>>,
    pub patterns: Patterns,
}

impl Seen {
    pub fn merge(&mut self, more: &Self) {
        self.count += more.count;
        self.last = self.last.max(more.last);
        self.largest = self.largest.max(more.largest);
        let both = self.addresses.as_ref().zip(more.addresses.as_ref());
        self.addresses = both.map(|(a, b)| a | b).filter(|all| all.len() <= MOST_ADDRESSES);
        self.patterns.merge(&more.patterns);
    }
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Leaves out what has not happened since the rules last changed.
    pub fn keep_since_reload(&mut self) {
        self.since = self.rules_changed;
        self.groups.retain(|group| group.seen.last >= self.since);
    }
}

pub(super) struct Tally {
    since: Timestamp,
    groups: IndexMap<(String, Mode, Traffic), Seen>,
    shares: Shares,
    dropped: IntCounter,
}

impl Tally {
    pub fn new(dropped: IntCounter) -> Self {
        let shares = Shares::new(512, 4096);
        Self { since: Timestamp::now(), groups: IndexMap::new(), shares, dropped }
    }

    pub fn add(&mut self, event: &Event) {
        let kind = &event.kind;
        let traffic = Traffic {
            concern: kind.concern.into(),
            remedy: kind.remedy,
            command: kind.command.clone(),
            user: kind.user_glob.clone(),
            name: kind.name_glob.clone(),
            args: kind.arg_globs.clone(),
            db: kind.db,
            has_keys: kind.has_keys,
        };
        let seen = Seen {
            count: event.count,
            last: event.last,
            largest: event.largest,
            addresses: Some([kind.host].into()),
            patterns: event.patterns.clone(),
        };
        let group = (kind.rule.clone(), kind.mode, traffic);
        match self.groups.get_mut(&group) {
            Some(known) => known.merge(&seen),
            None if self.shares.take(&kind.rule) => drop(self.groups.insert(group, seen)),
            None => self.dropped.inc_by(event.count),
        }
    }

    pub fn report(&self, rules_changed: Timestamp, dropped_earlier: u64) -> Report {
        let group = |((rule, mode, traffic), seen)| Group { rule, mode, traffic, seen };
        let mut groups: Vec<_> = self.groups.clone().into_iter().map(group).collect();
        groups.sort_by_key(|group| Reverse(group.seen.count));
        let dropped = dropped_earlier + self.dropped.get();
        Report { since: self.since, rules_changed, dropped, groups }
    }
}
