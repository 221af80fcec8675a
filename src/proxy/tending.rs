//! A worker's regular look at its links, and at the clients that hold them.

use super::client::{Client, Gait};
use super::worker::Worker;
use crate::session::ClientKey;
use crate::upstream::{Link, Role, Tenancy};

/// Why a client has a link of its own.
pub const PIN_REASONS: [&str; 8] = [
    "subscribed",
    "monitor",
    "tracking",
    "transaction",
    "watch",
    "blocked",
    "dedicated",
    "request",
];

impl Client {
    /// The first of [`PIN_REASONS`] that holds.
    fn pin_reason(&self) -> &'static str {
        let session = &self.session;
        let holds = [
            session.subscriptions.any(),
            session.monitoring,
            session.pinned,
            session.transaction.is_some(),
            session.watching,
            self.blocking,
            self.keeps_own_link,
        ];
        PIN_REASONS[holds.into_iter().take_while(|holds| !holds).count()]
    }

    /// Whether it has its link only for a MULTI or a WATCH, and the next move is its own.
    fn sits_on_transaction(&self) -> bool {
        matches!(self.pin_reason(), "transaction" | "watch")
            && !self.keeps_own_link
            && self.gait == Gait::Running
            && self.owed.is_empty()
            && self.socket.outbox.is_empty()
    }
}

impl Worker {
    pub(super) fn tend_links(&mut self) {
        let now = self.hub.now();
        let tenancy = |owner| {
            self.clients.get(owner).map_or(Tenancy::default(), |client| Tenancy {
                blocking: client.blocking,
                stateful: client.session.has_link_state(),
            })
        };
        for (key, error) in self.hub.pool.tend(now, tenancy) {
            self.fail_link(key, &error);
        }
        self.close_abandoned_transactions();
        self.post_witnesses();
    }

    pub(super) fn pin_reasons(&self) -> Vec<&'static str> {
        self.tenants().map(|(client, _)| client.pin_reason()).collect()
    }

    fn close_abandoned_transactions(&mut self) {
        let (now, patience) = (self.hub.now(), self.hub.pool.limits.transaction_timeout);
        let abandoned = self.tenants().filter(|(client, link)| {
            // The link's stillness covers a WATCH that was silent because it was blocked.
            client.sits_on_transaction() && (now - client.heard_at).min(link.still_for()) > patience
        });
        for key in abandoned.map(|(client, _)| client.key).collect::<foldhash::HashSet<ClientKey>>()
        {
            self.hub.services.upstream.metrics().abandoned_transactions.inc();
            self.clients[key].close_for(&mut self.hub, "it fell silent inside MULTI or WATCH");
        }
    }

    /// Each lent link, with its client.
    fn tenants(&self) -> impl Iterator<Item = (&Client, &Link)> {
        self.hub.pool.links.values().filter_map(|link| match link.role {
            Role::Private(owner) => Some((self.clients.get(owner)?, link)),
            _ => None,
        })
    }
}
