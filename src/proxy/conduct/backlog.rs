//! What the proxy holds for a client that reads slowly or not at all.
//!
//! | The client has unread | What happens |
//! |---|---|
//! | about 1 MiB | Its requests wait, but are still read: it may be writing a whole pipeline before it reads. Others leave its link, which is then left unread |
//! | its budget, with the requests that wait | Nothing more is read from it, and `stall` closes it unless it reads |
//! | its budget of messages | It is closed at once, since nothing slows their publishers down |

use foldhash::HashMap;

use crate::proxy::client::Client;
use crate::proxy::hub::Hub;
use crate::proxy::worker::Worker;
use crate::session::ClientKey;
use crate::telemetry::Trouble;
use crate::upstream::{LinkKey, Role};

const BACKLOG: usize = 1024 * 1024;
/// With this much still to come for one client, a shared link takes no more requests.
const CLOG: usize = 8 * 1024 * 1024;

/// Counts since the client's outbox was last empty.
#[derive(Default)]
pub(in crate::proxy) struct Backlog {
    /// The bytes of requests that have been handled. As many may be held as replies instead, so
    /// that a long pipeline of writes is held in its smaller form.
    credit: usize,
    /// The bytes of requests handled in this turn.
    pub(in crate::proxy) handled: usize,
    /// The bytes of messages and other pushes.
    pub(in crate::proxy) pushed: usize,
}

impl Client {
    #[inline]
    pub(in crate::proxy) fn is_backlogged(&self) -> bool {
        self.socket.outbox.len() > BACKLOG + self.backlog.credit
    }

    /// Follows each write to the client, and takes up what was waiting for it to read.
    #[inline]
    pub(in crate::proxy) fn review_backlog(&mut self, hub: &mut Hub, was_backlogged: bool) {
        if self.socket.outbox.is_empty() {
            self.backlog = Backlog::default();
        } else {
            let credit = self.backlog.credit + std::mem::take(&mut self.backlog.handled);
            self.backlog.credit = credit.min(hub.services.config.clients.buffer / 2);
        }
        if was_backlogged && !self.is_backlogged() {
            let links = hub.paused_links.extract_if(.., |(client, _)| *client == self.key);
            hub.ready_links.extend(links.map(|(_, link)| link));
            self.stopwatch.excuse(hub.now());
            self.schedule(hub);
        }
    }

    /// The bytes that the proxy holds for it.
    pub(in crate::proxy) fn held(&self) -> usize {
        let routed = self.router.as_ref().map_or(0, |router| router.held());
        self.socket.outbox.len() + self.input.len() + routed
    }

    pub(in crate::proxy) fn is_within_budget(&self, hub: &Hub) -> bool {
        self.socket.outbox.len() + self.input.len() < hub.services.config.clients.buffer
    }

    #[inline]
    pub(in crate::proxy) fn limit_pushes(&mut self, hub: &mut Hub) {
        let unread = self.backlog.pushed.min(self.socket.outbox.len());
        if unread > 0 && unread > hub.services.config.clients.buffer {
            self.close_over_budget(hub, "clients.buffer");
        }
    }

    #[cold]
    pub(in crate::proxy) fn close_over_budget(&mut self, hub: &mut Hub, setting: &str) {
        let detail = format!(
            "the proxy held {} bytes for it, and {setting} was exceeded. {}",
            self.held(),
            self.likely_cause(hub.now())
        );
        self.report(hub, Trouble::OverBudget, detail);
        self.kill(hub);
    }

    /// Redis sends it what it has not asked for, and would keep all that the proxy left unread.
    pub(in crate::proxy) fn gets_pushes(&self) -> bool {
        self.session.subscriptions.any() || self.session.monitoring || self.session.pinned
    }
}

impl Worker {
    /// For each client, the bytes that links have gathered of replies that are wanted whole.
    pub(in crate::proxy) fn gathered(&self) -> HashMap<ClientKey, usize> {
        let mut gathered = HashMap::default();
        for link in self.hub.pool.links.values().filter(|link| !link.partial_frame.is_empty()) {
            if let Some(batch) = link.front() {
                *gathered.entry(batch.client).or_default() += link.partial_frame.len();
            }
        }
        gathered
    }

    /// For a link that is in the middle of a reply: keeps other clients from queueing behind a
    /// large one, and says whether to leave the rest in Redis until its client has read more.
    #[inline(never)]
    pub(in crate::proxy) fn pause_link(&mut self, key: LinkKey) -> bool {
        let link = &mut self.hub.pool.links[key];
        let Some(batch) = link.front() else { return false };
        let Some(client) = self.clients.get(batch.client) else {
            if link.is_ready() && !matches!(link.role, Role::Gate | Role::Tracking) {
                // Nobody waits for it any more, and the rest is dropped as it comes.
                link.partial_frame.clear();
            }
            return false;
        };
        let is_heavy = client.window.reply_bytes() * batch.replies > CLOG;
        if link.role == Role::Shared && (is_heavy || client.is_backlogged()) {
            link.role = Role::Clogged;
        }
        let pauses = client.is_backlogged()
            && !client.gets_pushes()
            && link.role != Role::Gate
            && link.unanswered().all(|(other, _)| other == client.key);
        if pauses {
            self.hub.paused_links.push((client.key, key));
            self.hub.cache.release_joiners();
        }
        pauses
    }
}
