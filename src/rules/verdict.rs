//! What goes into a judgement, and what comes out.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::units::Percent;
use super::{Expiring, Handling, Receipt, Refusal};
use crate::resp::OwnedRequest;

/// Who sent a request.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub id: u64,
    pub user: &'a [u8],
    pub db: u32,
    pub address: IpAddr,
    pub name: &'a [u8],
    pub in_transaction: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For `until`.
    pub wall: jiff::Timestamp,
    /// For rates.
    pub monotonic: Instant,
    /// For `memory_above`.
    pub memory_used: Percent,
}

pub struct Judgement {
    pub verdict: Verdict,
    /// How long the request must wait to keep within a rate. It is already paid for.
    pub delay: Option<Duration>,
    /// What it has been charged against quotas.
    pub receipts: Vec<Receipt>,
    /// A replica may answer it.
    pub from_replica: bool,
}

pub enum Verdict {
    Pass,
    Refuse(Refusal),
    /// Send this in its place.
    Replace(OwnedRequest),
    /// Send a DEL as UNLINK, if the user's ACL allows that. No hit is recorded yet.
    Unlink(RuleId),
    /// Answer a KEYS from a SCAN loop or, in a transaction, pass it if the database is small.
    ScanKeys(RuleId),
    /// Read a hash or set in pages, if it turns out to be large. No hit is recorded yet.
    Page(RuleId),
    /// In place of a flush, scan for the keys that match `scope` and unlink them.
    ScopedFlush {
        rule: RuleId,
        scope: Vec<u8>,
    },
    Script(Handling),
    /// Send a write so that its keys get their TTLs.
    Expire(Box<Expiring>),
    /// Judge it again once this rule's quota has been measured. Nothing is recorded or charged.
    Postpone(RuleId),
}

/// A rule's place in the [`Rules`](super::Rules) that it came from. Earlier rules are less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(pub(super) u32);

impl RuleId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A rule acted on a request or, if it only observes, would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    pub rule: RuleId,
    pub action: Action,
    pub mode: Mode,
    pub concern: Concern,
    /// The argument index of the key at fault, or else of the first key.
    pub key: Option<usize>,
    /// The size or count that was measured.
    pub amount: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    /// Passed and recorded. For a rate, delayed.
    Warn,
    Deny,
    Rewrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforce,
    Observe,
}

/// A question about a request that is decided on its own, by the first rule that answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Concern {
    Action,
    LazyFree,
    ValueSize,
    TouchedElements,
    PatternSize,
    Elements,
    ReplySize,
    Rate,
    Ttl,
    Memory,
    /// A call inside a script, and not the command that carries it.
    Script,
    UncheckedScripts,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::Allow, Self::Warn, Self::Deny, Self::Rewrite];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Warn => "warn",
            Self::Deny => "deny",
            Self::Rewrite => "rewrite",
        }
    }
}

impl Mode {
    pub const ALL: [Self; 2] = [Self::Enforce, Self::Observe];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Observe => "observe",
        }
    }
}

impl Concern {
    /// Its key in a rule file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Action => "action",
            Self::LazyFree => "lazy_free",
            Self::ValueSize => "value_size",
            Self::TouchedElements => "touched_elements",
            Self::PatternSize => "pattern_size",
            Self::Elements => "elements",
            Self::ReplySize => "reply_size",
            Self::Rate => "rate",
            Self::Ttl => "ttl",
            Self::Memory => "memory",
            Self::Script => "script",
            Self::UncheckedScripts => "unchecked_scripts",
        }
    }
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, receipts: Vec::new(), delay: None, from_replica: false }
    }
}
