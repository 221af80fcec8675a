//! Revoking a login has the same effect as on a direct connection.
//!
//! In Redis, a changed password spares those who are logged in, and deleting the user closes them.
//! So each login has a shared link as its witness, even while its clients are idle. If Redis closes
//! the witness and refuses the next one, the clients are closed too.

use crate::proxy::client::{Client, Gait};
use crate::proxy::hub::Hub;
use crate::proxy::worker::Worker;
use crate::session::ClientKey;
use crate::upstream::Link;

/// The clients that may lack a witness.
#[derive(Default)]
pub(in crate::proxy) struct Unwitnessed {
    newcomers: Vec<ClientKey>,
    /// A link that was logged in has gone, so it may be any of them.
    anyone: bool,
}

impl Client {
    pub(in crate::proxy) fn ask_for_witness(&self, hub: &mut Hub) {
        let newcomers = &mut hub.unwitnessed.newcomers;
        if self.session.profile.login.is_some() && newcomers.last() != Some(&self.key) {
            newcomers.push(self.key);
        }
    }

    fn needs_witness(&self) -> bool {
        let has_its_own = self.keeps_own_link && self.own_link.is_some();
        self.session.profile.login.is_some() && !has_its_own && self.gait != Gait::Closing
    }
}

impl Worker {
    pub(in crate::proxy) fn post_witnesses(&mut self) {
        let Unwitnessed { mut newcomers, anyone } = std::mem::take(&mut self.hub.unwitnessed);
        let (home, now) = (self.hub.pool.home(), self.hub.now());
        if home.is_down() {
            self.hub.unwitnessed.anyone = anyone || !newcomers.is_empty();
            return;
        }
        if anyone {
            newcomers = self.clients.keys().collect();
        }
        let clients = newcomers.into_iter().filter_map(|key| self.clients.get(key));
        for client in clients.filter(|client| client.needs_witness()) {
            if self.hub.pool.shared(&home, &client.session.profile, now).is_err() {
                self.hub.unwitnessed.anyone = true;
                return;
            }
        }
    }

    /// `link` has failed. `answer` is what its clients get, and `None` if Redis refused its login.
    pub(in crate::proxy) fn lose_witness(&mut self, link: &Link, answer: Option<&[u8]>) {
        if link.profile.login.is_none() || !link.trail.lost.get() {
            return;
        }
        if let Some(answer) = answer {
            // Any other refusal, such as of its database, would only come again.
            self.hub.unwitnessed.anyone |= answer.starts_with(b"-LOADING");
            return;
        }
        let login = &link.profile.login;
        let vouches = |other: &Link| {
            other.node == link.node && other.is_ready() && other.profile.login == *login
        };
        // Witnesses are on the home node. Elsewhere in a cluster, no link is no sign of anything.
        if link.node == self.hub.pool.home() && !self.hub.pool.links.values().any(vouches) {
            let is_revoked = |client: &&mut Client| {
                client.session.profile.login == *login
                    && client.own_link.is_none()
                    && client.owed.is_empty()
            };
            self.clients
                .values_mut()
                .filter(is_revoked)
                .for_each(|client| client.cut_off(&mut self.hub));
        }
    }
}
