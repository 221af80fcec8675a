//! One client's state: what Redis would remember about it, had it connected directly.

mod effect;
pub mod listing;
mod owed;
mod passwords;
mod profile;
mod subscriptions;
mod window;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub use effect::{hello_field, hello_id, is_cluster_hello, map_elements};
pub use owed::{Entry, Owed};
pub use passwords::Passwords;
pub use profile::{Login, Profile, Protocol};
pub use subscriptions::{Confirmations, Sense, Subscriptions};
pub use window::{WIDEST_WINDOW, Window};

use crate::command::{Kind, Success};
use crate::resp::OwnedRequest;
use crate::rewrite::Dialect;
use crate::rules::{Caller, Location};

slotmap::new_key_type! {
    /// A client's place in its worker. A key outlives its client without ever naming another.
    pub struct ClientKey;
}

/// Whether Redis would serve this client. Only Redis decides it: a warm link proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Unchecked,
    /// Redis wants a password first.
    Locked,
    Admitted,
}

/// What CLIENT REPLY asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    SkipNext,
}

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

#[derive(Clone)]
pub struct Session {
    pub id: u64,
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    /// The Unix socket that it came in by.
    pub socket_path: Option<Arc<String>>,
    pub connected_at: Instant,
    pub name: Box<str>,
    pub library: Box<str>,
    pub library_version: Box<str>,
    pub admission: Admission,
    pub profile: Rc<Profile>,
    /// Who it is, if the proxy checked its password. The profile then has the proxy's login.
    pub own_user: Option<Arc<String>>,
    pub reply_mode: ReplyMode,
    pub transaction: Option<Box<Transaction>>,
    pub subscriptions: Subscriptions,
    pub watching: bool,
    pub monitoring: bool,
    /// Its link has tracking or another lasting setting, or receives redirected invalidations.
    pub pinned: bool,
    /// The id of the client that receives its invalidations.
    pub redirect: Option<u64>,
}

impl Session {
    pub fn new(id: u64, address: SocketAddr, local_address: SocketAddr, now: Instant) -> Self {
        Self {
            id,
            address,
            local_address,
            socket_path: None,
            connected_at: now,
            name: Box::default(),
            library: Box::default(),
            library_version: Box::default(),
            admission: Admission::Unchecked,
            profile: Rc::default(),
            own_user: None,
            reply_mode: ReplyMode::On,
            transaction: None,
            subscriptions: Subscriptions::default(),
            watching: false,
            monitoring: false,
            pinned: false,
            redirect: None,
        }
    }

    /// Whether Redis keeps something for this client on the client's own link.
    pub fn has_link_state(&self) -> bool {
        self.pinned
            || self.watching
            || self.monitoring
            || self.transaction.is_some()
            || self.subscriptions.any()
    }

    #[inline]
    pub fn in_shared_transaction(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.shared)
    }

    /// Whether Redis accepts only the subscribe commands, PING and RESET for now.
    pub fn in_subscribed_mode(&self) -> bool {
        self.subscriptions.any() && self.profile.protocol == Protocol::Resp2
    }

    /// The profile that the next request will run under.
    pub fn effective_profile(&self) -> &Rc<Profile> {
        let queued = self.transaction.as_ref().and_then(|transaction| transaction.profile.as_ref());
        queued.unwrap_or(&self.profile)
    }

    /// The user that the next request comes from, as rules and operators know it.
    #[inline]
    pub fn user(&self) -> &[u8] {
        self.own_user
            .as_ref()
            .map_or_else(|| self.effective_profile().user(), |user| user.as_bytes())
    }

    pub fn caller(&self) -> Caller<'_> {
        let profile = self.effective_profile();
        Caller {
            id: self.id,
            user: self.user(),
            db: profile.db,
            address: self.address.ip(),
            name: self.name.as_bytes(),
            in_transaction: self.transaction.is_some(),
        }
    }

    /// Notes that a request, even a blank one, has been dealt with.
    pub fn finish_request(&mut self) {
        if self.reply_mode == ReplyMode::SkipNext {
            self.reply_mode = ReplyMode::On;
        }
    }
}
