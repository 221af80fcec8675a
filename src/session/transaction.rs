//! What the proxy must remember of an open MULTI.

use std::rc::Rc;

use super::Profile;
use crate::command::{Kind, Success};
use crate::resp::OwnedRequest;
use crate::rewrite::Dialect;
use crate::rules::Location;

/// The TTL that a key written in a transaction is to get before it ends.
#[derive(Clone)]
pub struct OwedTtl {
    /// By name, which outlasts a reload.
    pub rule: String,
    /// `None` while the client has yet to give it.
    pub millis: Option<i64>,
    pub cap: Option<i64>,
    pub dialect: Dialect,
}

/// What to send after a transaction, if the reply at `place` in it shows success.
#[derive(Clone)]
pub struct Sequel {
    pub place: usize,
    pub success: Success,
    pub requests: Vec<OwnedRequest>,
}

/// An open MULTI.
#[derive(Clone, Default)]
pub struct Transaction {
    /// It is whole in the input, up to its EXEC, so it travels in one piece on a shared link.
    pub shared: bool,
    /// How many elements EXEC's reply will have so far.
    pub queued: usize,
    /// Queued commands that concern the session, by their place in EXEC's reply.
    pub effects: Vec<(usize, Kind, OwnedRequest)>,
    /// The user and database that the next queued command will run as, if a queued one changes them.
    pub profile: Option<Rc<Profile>>,
    pub ttls: foldhash::HashMap<Location, OwedTtl>,
    /// The places of the proxy's own commands in EXEC's reply.
    pub hidden: Vec<usize>,
    pub sequels: Vec<Sequel>,
}

impl Transaction {
    /// Whether the proxy must read EXEC's reply.
    pub fn needs_reading(&self) -> bool {
        !(self.effects.is_empty() && self.hidden.is_empty() && self.sequels.is_empty())
    }

    pub fn count_hidden(&mut self) {
        self.hidden.push(self.queued);
        self.queued += 1;
    }

    /// Notes a command that was sent inside it. A nested MULTI or a WATCH gets an error, and is not queued.
    pub fn count(&mut self, kind: Kind) {
        self.queued += usize::from(!matches!(kind, Kind::Multi | Kind::Watch));
    }
}
