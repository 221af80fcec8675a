//! One client's state: what Redis would remember about it, had it connected directly.

mod effect;
pub mod listing;
mod owed;
mod passwords;
mod profile;
mod subscriptions;
mod transaction;
mod window;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub use effect::{hello_id, is_cluster_hello};
pub use owed::{Entry, Owed};
pub use passwords::Passwords;
pub use profile::{Login, Profile, Protocol};
pub use subscriptions::{Confirmations, Sense, Subscriptions};
pub use transaction::{OwedTtl, Sequel, Transaction};
pub use window::{WIDEST_WINDOW, Window};

use crate::rules::Caller;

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
