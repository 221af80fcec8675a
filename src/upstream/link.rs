//! One connection to Redis, and whose requests are on it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::upkeep::Stillness;
use super::{AfterLogin, Node, Trail};
use crate::net::{Buffer, Socket};
use crate::resp::{MalformedReply, OwnedRequest, Scanner, frame};
use crate::session::{ClientKey, Profile, hello_id};

/// Redis is behind when a request has waited this much longer than two round trips.
const BEHIND: Duration = Duration::from_micros(100);
/// So much is worth a write of its own in any case.
const FULL_WRITE: usize = 32 * 1024;

slotmap::new_key_type! {
    pub struct LinkKey;
}

impl LinkKey {
    /// A key that no pool is large enough to give out.
    pub const RESERVED: Self = Self(slotmap::KeyData::from_ffi(u64::MAX - 1));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Carries the ordinary requests of every client that has its profile.
    Shared,
    /// Tries logins and other connection commands. Each use starts with RESET.
    Gate,
    /// Lent to one client.
    Private(ClientKey),
    /// Waits to be lent.
    Spare,
    /// Was shared until one client's large replies filled it, and can be again once they have gone.
    Clogged,
    /// Takes no new requests, but for a WAIT on the writes that it carried.
    Retired,
    /// Tells the cache which keys have changed.
    Tracking,
}

impl Role {
    pub const NAMES: [&str; 7] =
        ["shared", "gate", "private", "spare", "clogged", "retired", "tracking"];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Gate => "gate",
            Self::Private(_) => "private",
            Self::Spare => "spare",
            Self::Clogged => "clogged",
            Self::Retired => "retired",
            Self::Tracking => "tracking",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the server closed the connection")]
    Closed,
    #[error(transparent)]
    Malformed(#[from] MalformedReply),
    #[error("the server sent a reply that nothing asked for")]
    Unexpected,
    #[error("the server is a cluster node, and the slot map is not known yet")]
    Undiscovered,
    #[error("the server has been replaced")]
    Departed,
    #[error("the server does not answer")]
    Silent,
    /// Holds the error reply.
    #[error("the server refused the handshake: {}", frame::text(.0).unwrap_or_default().escape_ascii())]
    Rejected(Vec<u8>),
}

/// Requests that one client added in one turn.
pub struct Batch {
    pub client: ClientKey,
    /// How many of them are unanswered.
    pub replies: usize,
    pub queued_at: Instant,
    /// Where they begin among all the bytes ever queued on the link.
    start: u64,
    /// Set while the first of them is a login that may get no reply.
    after_login: Option<AfterLogin>,
}

pub struct Link {
    pub node: Node,
    pub socket: Socket,
    pub role: Role,
    pub profile: Rc<Profile>,
    /// What Redis calls this connection.
    pub id: Option<u64>,
    pub trail: Rc<Trail>,
    /// False once it may differ from a new link in a way that its profile does not show.
    pub reusable: bool,
    /// A script is among the unanswered requests.
    pub carries_script: bool,
    /// The scripts that the proxy has loaded over it, and which edition of each.
    pub scripts: foldhash::HashMap<crate::script::Sha, u64>,
    pub scanner: Scanner,
    /// The start of a reply that is wanted whole.
    pub partial_frame: Buffer,
    /// The least time that a reply has taken, which tells how far away the server is.
    pub round_trip: Option<Duration>,
    pub(super) opened_at: Instant,
    pub(super) used_at: Instant,
    pub(super) dirty: bool,
    /// For a gate: it has carried a login, or been asked for one.
    pub(super) met_password: bool,
    pub(super) stillness: Stillness,
    /// Held while it counts towards the limit on lent links.
    pub(super) permit: Option<Rc<()>>,
    batches: VecDeque<Batch>,
    sent: u64,
    replied_at: Instant,
    /// The last write left no request half sent.
    is_whole: bool,
    /// Requests wait until these are answered, or they might run as the wrong user.
    handshake_replies: usize,
    handshake_bytes: u64,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    No,
    AfterFlush,
    Done,
}

impl Link {
    pub(super) fn new(
        key: LinkKey,
        node: Node,
        mut socket: Socket,
        role: Role,
        profile: Rc<Profile>,
        now: Instant,
    ) -> Self {
        // The gate is safe only on a server that has RESET.
        let handshake = if role == Role::Gate {
            vec![OwnedRequest::new(["RESET"])]
        } else {
            profile.handshake()
        };
        handshake.iter().for_each(|request| socket.outbox.push(request.bytes()));
        Self {
            handshake_replies: handshake.len(),
            handshake_bytes: socket.outbox.len() as u64,
            node,
            socket,
            role,
            profile,
            id: None,
            trail: Rc::new(Trail { link: key, lost: Cell::new(false) }),
            reusable: true,
            carries_script: false,
            scripts: Default::default(),
            scanner: Scanner::default(),
            partial_frame: Buffer::default(),
            round_trip: None,
            opened_at: now,
            used_at: now,
            dirty: false,
            met_password: false,
            stillness: Stillness::default(),
            permit: None,
            batches: VecDeque::new(),
            sent: 0,
            replied_at: now,
            is_whole: true,
            ending: Ending::No,
        }
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.handshake_replies == 0
    }

    pub fn is_idle(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn is_ending(&self) -> bool {
        self.ending != Ending::No
    }

    pub fn age(&self, now: Instant) -> Duration {
        now.duration_since(self.opened_at)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.sent > 0 || self.socket.is_writable()
    }

    /// Changes when a reply comes in, or the oldest unanswered requests go out.
    pub(super) fn progress(&self) -> (u32, u64) {
        (
            self.socket.reads(),
            self.batches.get(1).map_or(self.sent, |next| self.sent.min(next.start)),
        )
    }

    /// The requests that the next reply belongs to.
    #[inline]
    pub fn front(&self) -> Option<&Batch> {
        self.batches.front()
    }

    /// Each client with unanswered requests, and whether any byte of them went out.
    pub fn unanswered(&self) -> impl ExactSizeIterator<Item = (ClientKey, bool)> {
        self.batches.iter().map(|batch| (batch.client, batch.start < self.sent))
    }

    #[inline(always)]
    pub(super) fn queue(&mut self, client: ClientKey, bytes: &[u8], now: Instant) {
        match self.batches.back_mut() {
            Some(batch) if batch.client == client && batch.queued_at == now => batch.replies += 1,
            _ => self.begin_batch(client, 1, now, None),
        }
        self.socket.outbox.push(bytes);
    }

    #[inline]
    fn begin_batch(
        &mut self,
        client: ClientKey,
        replies: usize,
        now: Instant,
        after_login: Option<AfterLogin>,
    ) {
        let start = self.sent + self.socket.outbox.len() as u64;
        self.batches.push_back(Batch { client, replies, queued_at: now, start, after_login });
        self.used_at = now;
    }

    /// Says that the next request to be queued is a login of this client's, and what follows it.
    pub fn expect_login(&mut self, client: ClientKey, after: AfterLogin, now: Instant) {
        self.met_password = true;
        self.begin_batch(client, 0, now, Some(after));
    }

    /// Whether a login's reply is due, and `reply` is the one after it. Ask once for each reply.
    pub fn login_was_skipped(&mut self, reply: &[u8]) -> bool {
        let after = self.batches.front_mut().and_then(|batch| batch.after_login.take());
        after.is_some_and(|after| after.is_answered_by(reply))
    }

    /// Notes that the server has been heard from.
    #[inline]
    pub fn note_round_trip(&mut self, now: Instant) {
        self.replied_at = now;
        if let Some(batch) = self.batches.front().filter(|_| self.is_ready()) {
            let elapsed = now - batch.queued_at;
            self.round_trip = Some(self.round_trip.map_or(elapsed, |least| least.min(elapsed)));
        }
    }

    /// Whether new requests may as well wait for the next reply, and then go in one write: Redis
    /// has yet to get through those before them.
    #[inline]
    pub(super) fn can_hold_back(&self, now: Instant) -> bool {
        let is_worth_awaiting = |batch: &Batch| match self.role {
            Role::Shared => {
                self.round_trip.is_some_and(|least| now - batch.queued_at > 2 * least + BEHIND)
            }
            // Its questions are few, unless clients connect in crowds.
            role => role == Role::Gate,
        };
        self.replied_at != now
            && self.socket.outbox.len() < FULL_WRITE
            && self.is_whole
            && self.front().is_some_and(|batch| batch.start < self.sent && is_worth_awaiting(batch))
    }

    /// Notes that `replies` of the front batch have come.
    #[inline]
    pub fn settle(&mut self, replies: usize) {
        if let Some(batch) = self.batches.front_mut() {
            batch.replies -= replies;
            if batch.replies == 0 {
                self.batches.pop_front();
                self.carries_script &= !self.batches.is_empty();
            }
        }
    }

    /// Its id, once it is open. Other clients may then refer to it, so it is never lent again.
    pub fn disclose(&mut self) -> Option<(Node, u64)> {
        self.reusable = false;
        self.id.filter(|_| self.is_ready()).map(|id| (self.node.clone(), id))
    }

    pub fn note_id(&mut self, reply: &[u8]) {
        self.id = self.id.or_else(|| hello_id(reply));
        self.met_password |= reply.starts_with(b"-NOAUTH");
    }

    pub fn receive_handshake(&mut self, reply: &[u8]) -> Result<(), LinkError> {
        // Redis 6.2 refuses RESET to a connection that is logged out, and so has nothing to reset.
        let is_reset = self.role == Role::Gate && reply.starts_with(b"-NOAUTH");
        if frame::is_error(reply) && !is_reset {
            return Err(LinkError::Rejected(reply.to_vec()));
        }
        self.node.check_role(reply)?;
        self.note_id(reply);
        self.handshake_replies -= 1;
        Ok(())
    }

    /// Passes a client's EOF on to Redis, once what is queued has gone.
    pub(super) fn end(&mut self) {
        self.reusable = false;
        if self.ending == Ending::No {
            self.ending = Ending::AfterFlush;
        }
    }

    fn start_of_second_client(&self) -> Option<u64> {
        let mut batches = self.batches.iter().filter(|batch| batch.client != ClientKey::default());
        let first = batches.next()?.client;
        batches.find(|batch| batch.client != first).map(|batch| batch.start)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let end = match self.role {
            _ if !self.is_ready() => Some(self.handshake_bytes),
            // Until a HELLO has succeeded, there may be a password.
            Role::Gate if self.met_password || self.id.is_none() => self.start_of_second_client(),
            _ => None,
        };
        let limit = end.map_or(usize::MAX, |end| end.saturating_sub(self.sent) as usize);
        self.sent += self.socket.flush(limit)? as u64;
        self.is_whole = self.socket.outbox.is_empty();
        if self.ending == Ending::AfterFlush && self.socket.outbox.is_empty() {
            self.ending = Ending::Done;
            self.socket.finish_sending()?;
        }
        Ok(())
    }
}
