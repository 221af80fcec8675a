//! Telling operators about clients: what one has done wrong, and how all of them are.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;

use crate::proxy::client::Client;
use crate::proxy::hub::Hub;
use crate::proxy::mailbox::Workers;
use crate::proxy::worker::Worker;
use crate::resp::{ProtocolError, Request, parse_integer};
use crate::telemetry::{Identity, Stall, Trouble};

const SHARED_BETWEEN_THREADS: &str = "This is what a connection shared between threads looks like: \
    their writes interleave. Give each thread a connection of its own, from a pool";
/// A client that has been silent for this long, and waits for nothing, counts as idle.
const IDLE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub struct ClientView {
    #[serde(flatten)]
    identity: Identity,
    db: u32,
    state: &'static str,
    last_command: Option<String>,
    age_seconds: u64,
    idle_seconds: u64,
    unanswered: usize,
    held_bytes: usize,
    stall: Option<Stall>,
    #[serde(skip)]
    rank: Rank,
}

/// The stalled come first, then those that the proxy holds most for, then the newest.
type Rank = Reverse<(bool, usize, u64)>;

impl Client {
    #[cold]
    pub(in crate::proxy) fn report(&self, hub: &Hub, trouble: Trouble, detail: String) {
        hub.services.clients.report(trouble, (&self.session).into(), detail, hub.clock);
    }

    pub(in crate::proxy) fn report_malformed(&self, hub: &Hub, error: ProtocolError) {
        use ProtocolError::*;
        let is_spliced = match error {
            InvalidCount | InvalidLength | NotBulk(_) | InvalidCrlf => true,
            // What is left of a value reads as an inline request.
            UnbalancedQuotes | InlineTooBig => self.last_command.is_some(),
            _ => false,
        };
        if is_spliced {
            let detail = format!("closed for a protocol error ({error}). {SHARED_BETWEEN_THREADS}");
            self.report(hub, Trouble::Interleaved, detail);
        } else {
            self.report(hub, Trouble::Malformed, format!("closed for a protocol error ({error})"));
        }
    }

    /// An argument's header that has lost its request reads as an inline command, such as `$5`.
    pub(in crate::proxy) fn report_stray_header(&self, hub: &Hub, request: Request<'_>) {
        if request.name().strip_prefix(b"$").and_then(parse_integer).is_some() {
            let detail =
                format!("it sent an argument outside any request. {SHARED_BETWEEN_THREADS}");
            self.report(hub, Trouble::Interleaved, detail);
        }
    }

    fn rank(&self) -> Rank {
        Reverse((self.is_stalled(), self.held(), self.session.id))
    }

    fn state(&self) -> &'static str {
        match &self.session {
            _ if !self.seat.has_greeted() => "connected",
            _ if self.blocking => "blocked",
            session if session.subscriptions.any() || session.monitoring => "subscribed",
            session if session.transaction.is_some() || session.watching => "transaction",
            _ if self.owed.is_empty() && self.input.is_at_rest() && !self.has_unread() => "ready",
            _ => "busy",
        }
    }

    fn view(&self, hub: &Hub) -> ClientView {
        ClientView {
            identity: (&self.session).into(),
            db: self.session.profile.db,
            state: self.state(),
            last_command: self.last_command(&hub.policy.rules).map(|command| command.title()),
            age_seconds: (hub.now() - self.session.connected_at).as_secs(),
            idle_seconds: (hub.now() - self.heard_at).as_secs(),
            unanswered: self.owed.len(),
            held_bytes: self.held(),
            stall: self.stall(hub.now()),
            rank: self.rank(),
        }
    }
}

impl Workers {
    /// How many clients there are, from `source` or anywhere, and the `limit` that matter most.
    pub async fn clients(&self, source: Option<IpAddr>, limit: usize) -> (usize, Vec<ClientView>) {
        let list = move |worker: &mut Worker| {
            let mut clients: Vec<_> = worker.clients.values().collect();
            clients.retain(|client| source.is_none_or(|ip| client.session.address.ip() == ip));
            clients.sort_by_cached_key(|client| client.rank());
            let views = clients.iter().take(limit).map(|client| client.view(&worker.hub));
            (clients.len(), views.collect::<Vec<_>>())
        };
        let parts = self.on_each(list).await;
        let total = parts.iter().map(|(count, _)| count).sum();
        let mut views: Vec<_> = parts.into_iter().flat_map(|(_, views)| views).collect();
        views.sort_unstable_by_key(|view| view.rank);
        views.truncate(limit);
        (total, views)
    }

    pub async fn idle_clients_by_source(&self) -> HashMap<IpAddr, usize> {
        let list = |worker: &mut Worker| {
            let idle = worker.clients.values().filter(|client| {
                worker.hub.now() - client.heard_at >= IDLE
                    && matches!(client.state(), "connected" | "ready")
            });
            idle.map(|client| client.session.address.ip()).collect::<Vec<_>>()
        };
        let mut counts = HashMap::default();
        for source in self.on_each(list).await.into_iter().flatten() {
            *counts.entry(source).or_default() += 1;
        }
        counts
    }
}
