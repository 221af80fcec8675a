//! Redis Cluster behind the same interface as one server.
//!
//! In front of a cluster, a client's link is [`ROUTED`]. What is sent there goes to the client's
//! [`Router`], which sends each request to the nodes that it concerns, follows redirects, and hands
//! back replies in order. The rest of the proxy does not know.
//!
//! ```text
//! requests ──plan──> job ──┬─> part ──> lane ──> link to a node ─┐
//!                          └─> part ──> lane ──> link to a node ─┴─merge──> reply
//! ```
//!
//! Whenever order is in doubt, the router starts no job until it has none left.

mod client;
mod lanes;
mod plan;
mod pubsub;
mod receive;
mod redirected;
mod stream;
mod transaction;

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use lanes::Lane;

use crate::command::Kind;
use crate::net::Buffer;
use crate::resp::Parser;
use crate::rewrite::cluster::Merge;
use crate::session::{ClientKey, Confirmations, Profile, Session};
use crate::upstream::{LinkKey, Node, Topology};

/// Stands for all of a client's links to the cluster. No link in the pool has this key.
pub(super) const ROUTED: LinkKey = LinkKey::RESERVED;

pub(super) struct Router {
    /// The map that the jobs were planned by.
    topology: Arc<Topology>,
    /// Every unanswered request, kept in case it is redirected. Offsets count from the first ever.
    requests: Buffer,
    answered: usize,
    planned: usize,
    parser: Parser,
    jobs: VecDeque<Job>,
    /// The parts of all jobs, in order.
    parts: VecDeque<Part>,
    /// How many parts are on their way, and how many hold a reply that is not yet delivered.
    flying: usize,
    landed: usize,
    /// Where the search for the last reply's part ended, and on which link.
    bookmark: (LinkKey, usize),
    /// The link whose reply is being passed on piece by piece, if there is one.
    stream: LinkKey,
    lanes: Vec<Lane>,
    /// Whether the lanes have links of the client's own.
    own: bool,
    /// No job is started until there are none.
    stalled: bool,
    /// The last job of a batch has ended since the client was last written to.
    has_ended_batch: bool,
    /// Whether any job concerns a node other than home.
    spread: bool,
    /// The slots in which a job might have to be sent again, and whether one of those writes.
    fences: HashMap<u16, bool>,
    pause: Pause,
    /// The answer to all that is not yet planned.
    failure: Option<Vec<u8>>,
    /// The nodes no longer hold what the client takes them to, so it must be closed.
    is_broken: bool,
    /// Pushes that must not overtake a reply that came before them.
    pushes: Vec<u8>,
    /// The offsets of the unplanned reads that a rule sends to a replica.
    replica_reads: VecDeque<usize>,
    /// The profile under which Redis has accepted a MULTI.
    may_multi: Option<Rc<Profile>>,
    /// The profile under which its ACL has denied one.
    lacks_multi: Option<Rc<Profile>>,
    /// What the connection would remember. Most clients need none of it.
    state: Option<Box<State>>,
}

#[derive(Default)]
struct State {
    transaction: Option<transaction::Block>,
    watch: Option<transaction::Watch>,
    /// The node that has all of the client's classic subscriptions.
    anchor: Option<Node>,
    shard_channels: indexmap::IndexSet<Vec<u8>>,
    /// The client needs to hear from every primary, so it cannot outlive a change of them.
    hears_all: bool,
    /// The argument that CLIENT CACHING takes under the client's tracking mode.
    caching_word: Option<&'static str>,
    /// A CLIENT CACHING that waits for the command that it belongs to.
    caching: Option<Vec<u8>>,
    /// The next request names a client: the argument's place, and that client's id on each node.
    ids: Option<(usize, Vec<(Node, u64)>)>,
}

/// Whether the redirected parts wait for a timer before they are sent again.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    No,
    Wanted,
    Running,
}

/// One request.
struct Job {
    /// Its length in `requests`.
    len: usize,
    parts: usize,
    /// It is the first of the jobs that started together.
    opens_batch: bool,
    /// `None` if its one part's reply is the reply.
    finish: Option<Box<Finish>>,
}

enum Finish {
    Merge(Merge),
    /// It changes the connection, so it must succeed on every node or on none.
    Alike(Kind),
    /// The slot, and the keys.
    Watch(u16, Vec<Vec<u8>>),
    /// An EXEC whose first element is the proxy's own.
    Guarded,
    ShardSubscriptions,
}

/// What one node is sent for a job.
struct Part {
    bytes: Bytes,
    slot: Option<u16>,
    several_keys: bool,
    writes: bool,
    lane: usize,
    asking: bool,
    redirects: u16,
    /// The replies before its own: to MULTI and what is queued in it, or to CLIENT CACHING.
    leading: usize,
    expects: Expects,
    progress: Progress,
    /// Its reply. Until that has come, the first error among the leading ones.
    reply: Vec<u8>,
}

enum Bytes {
    Kept(Range<usize>),
    Built(Vec<u8>),
    /// Goes in place of a script that may have been redirected.
    Scout(Box<redirected::Scout>),
}

#[derive(Clone, Copy, PartialEq)]
enum Expects {
    Reply,
    /// It can be sent to the primary if the replica cannot answer.
    ReplicaReply,
    Confirmations(Confirmations),
    /// It is from a subscriber in RESP2. A link without its subscriptions would run it.
    SubscriberReply,
    /// A watched transaction cannot move to another node.
    Exec {
        watched: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unsent,
    Flying { link: LinkKey, leading: usize },
    Landed,
}

/// What the router needs to know of its client.
#[derive(Clone, Copy)]
struct Owner<'a> {
    key: ClientKey,
    session: &'a Session,
}

impl Router {
    fn new(topology: Arc<Topology>) -> Self {
        Self {
            topology,
            requests: Buffer::default(),
            answered: 0,
            planned: 0,
            parser: Parser::default(),
            jobs: VecDeque::new(),
            parts: VecDeque::new(),
            flying: 0,
            landed: 0,
            bookmark: Default::default(),
            stream: LinkKey::default(),
            lanes: Vec::new(),
            own: false,
            stalled: false,
            has_ended_batch: false,
            spread: false,
            fences: HashMap::default(),
            pause: Pause::No,
            failure: None,
            is_broken: false,
            pushes: Vec::new(),
            replica_reads: VecDeque::new(),
            may_multi: None,
            lacks_multi: None,
            state: None,
        }
    }

    fn state(&mut self) -> &mut State {
        self.state.get_or_insert_default()
    }

    /// Whether the client relies on what its own links hold. The session forgets a watch as soon
    /// as the EXEC is handed over, which may be before it is sent.
    fn is_stateful(&self, session: &Session) -> bool {
        let watches = self.state.as_ref().is_some_and(|state| state.watch.is_some());
        self.own && (session.has_link_state() || watches)
    }

    fn hears_all(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.hears_all)
    }

    /// The bytes of requests and replies that it keeps.
    pub(super) fn held(&self) -> usize {
        let replies: usize = self.parts.iter().map(|part| part.reply.len()).sum();
        let block = self.state.as_ref().and_then(|state| state.transaction.as_ref());
        let queued = block.map_or(0, |block| block.requests.len());
        self.requests.len() + queued + replies + self.pushes.len()
    }

    /// Whether the replies so far may wait for the rest of their batch. One server would send them
    /// together, and to write to the client for each node costs more than all the routing.
    #[inline]
    pub(super) fn gathers_batch(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.has_ended_batch) || self.stalled || self.own;
        !is_due && self.jobs.front().is_some_and(|job| !job.opens_batch)
    }

    /// Has the replies so far sent, though a node is slow with the rest.
    pub(super) fn hurry(&mut self) {
        self.has_ended_batch = true;
    }

    /// Gives back the room that a burst took.
    pub(super) fn shrink(&mut self) {
        self.jobs.shrink_to_fit();
        self.parts.shrink_to_fit();
        self.fences.shrink_to_fit();
        self.replica_reads.shrink_to_fit();
    }

    /// The offset that the next request will have.
    fn submitted(&self) -> usize {
        self.answered + self.requests.len()
    }
}

impl Bytes {
    /// `requests` begin at the offset `answered`.
    #[inline]
    fn get<'a>(&'a self, requests: &'a Buffer, answered: usize) -> &'a [u8] {
        match self {
            Self::Kept(range) => &requests.bytes()[range.start - answered..range.end - answered],
            Self::Built(bytes) => bytes,
            Self::Scout(scout) => &scout.request,
        }
    }
}

impl Part {
    /// The link that it is on.
    #[inline]
    fn link(&self) -> Option<LinkKey> {
        if let Progress::Flying { link, .. } = self.progress { Some(link) } else { None }
    }

    fn new(bytes: Bytes, lane: usize) -> Self {
        Self {
            bytes,
            slot: None,
            several_keys: false,
            writes: false,
            lane,
            asking: false,
            redirects: 0,
            leading: 0,
            expects: Expects::Reply,
            progress: Progress::Unsent,
            reply: Vec::new(),
        }
    }
}
