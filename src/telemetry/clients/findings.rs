//! The latest of each kind of trouble, and a log of it that no client can flood.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::Identity;
use crate::rules::Now;

const KEPT_PER_KIND: usize = 32;
/// How many lines of one kind are logged in how long.
const LOG_LIMIT: (u32, Duration) = (10, Duration::from_secs(60));

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    Stalled,
    OverBudget,
    Interleaved,
    Malformed,
    Churn,
    Leak,
    OverLimit,
    TimedOut,
}

impl Trouble {
    pub(super) const ALL: [Self; 8] = [
        Self::Stalled,
        Self::OverBudget,
        Self::Interleaved,
        Self::Malformed,
        Self::Churn,
        Self::Leak,
        Self::OverLimit,
        Self::TimedOut,
    ];

    pub(super) fn as_str(self) -> &'static str {
        self.words().0
    }

    /// Its name, and its line in the log.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Stalled => ("stalled", "a client has stopped reading"),
            Self::OverBudget => ("over_budget", "closed a client to free memory"),
            Self::Interleaved => ("interleaved", "a client's requests are garbled"),
            Self::Malformed => ("malformed", "a client sent what is not a request"),
            Self::Churn => ("churn", "a host keeps reconnecting"),
            Self::Leak => ("leak", "a host's connections are piling up"),
            Self::OverLimit => ("over_limit", "turned a client away"),
            Self::TimedOut => ("timed_out", "closed a client that timed out"),
        }
    }
}

/// One kind of trouble with the clients of one host, user, name and library.
#[derive(Clone, Serialize)]
pub struct Finding {
    kind: &'static str,
    /// The latest, as is `detail`.
    client: Identity,
    detail: String,
    count: u64,
    first: Timestamp,
    last: Timestamp,
}

#[derive(Default)]
pub(super) struct Findings([Shelf; Trouble::ALL.len()]);

/// The findings of one kind.
#[derive(Default)]
struct Shelf {
    newest_first: VecDeque<Finding>,
    period_began: Option<Instant>,
    logged: u32,
    left_out: u64,
}

impl Findings {
    pub(super) fn add(&mut self, trouble: Trouble, client: Identity, detail: String, now: Now) {
        let (shelf, (kind, message)) = (&mut self.0[trouble as usize], trouble.words());
        if shelf.may_log(now.monotonic) {
            let given = |text| Some(text).filter(|text: &&str| !text.is_empty());
            tracing::warn!(
                client = %client.address,
                user = client.user,
                name = given(&client.name),
                library = given(&client.library),
                detail,
                others_left_out = Some(std::mem::take(&mut shelf.left_out)).filter(|&it| it > 0),
                "{message}"
            );
        }
        let findings = &mut shelf.newest_first;
        let place = findings.iter().position(|earlier| is_alike(&earlier.client, &client));
        let earlier = place.and_then(|place| findings.remove(place));
        let (count, first) = earlier.map_or((1, now.wall), |it| (it.count + 1, it.first));
        findings.push_front(Finding { kind, client, detail, count, first, last: now.wall });
        findings.truncate(KEPT_PER_KIND);
    }

    pub(super) fn list(&self) -> Vec<Finding> {
        let mut all: Vec<_> =
            self.0.iter().flat_map(|shelf| &shelf.newest_first).cloned().collect();
        all.sort_by_key(|finding| std::cmp::Reverse(finding.last));
        all
    }
}

impl Shelf {
    fn may_log(&mut self, now: Instant) -> bool {
        if self.period_began.is_none_or(|began| now - began >= LOG_LIMIT.1) {
            (self.period_began, self.logged) = (Some(now), 0);
        }
        let has_room = self.logged < LOG_LIMIT.0;
        self.logged += u32::from(has_room);
        self.left_out += u64::from(!has_room);
        has_room
    }
}

fn is_alike(one: &Identity, other: &Identity) -> bool {
    one.address.ip() == other.address.ip()
        && (&one.user, &one.name, &one.library) == (&other.user, &other.name, &other.library)
}
