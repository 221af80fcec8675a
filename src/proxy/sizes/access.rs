//! Who may probe: the client's user, or else the proxy's own, or else nobody.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::Limits;
use crate::session::Login;

/// Each denial is an entry in Redis's ACL log, and each warning a line in ours.
const DENIED_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Asker {
    #[default]
    Client,
    Proxy,
    Nobody,
}

/// Whether Redis would let a client run a request.
pub(super) enum Right<'a> {
    Granted,
    Denied(&'a [u8]),
    Unknown,
}

/// The probes that Redis has lately refused to each user.
#[derive(Default)]
pub(super) struct Denials {
    by_login: HashMap<Option<Login>, HashMap<&'static str, Instant>>,
    logged_at: Option<Instant>,
}

impl Asker {
    pub(super) fn next(self) -> Self {
        if self == Self::Client { Self::Proxy } else { Self::Nobody }
    }
}

impl Denials {
    pub(super) fn tidy(&mut self, now: Instant) {
        self.by_login.retain(|_, names| {
            names.retain(|_, at| now - *at < DENIED_FOR);
            !names.is_empty()
        });
        self.logged_at.take_if(|at| now - *at >= DENIED_FOR);
    }

    #[inline]
    fn has(&self, login: &Option<Login>, name: &str) -> bool {
        !self.by_login.is_empty()
            && self.by_login.get(login).is_some_and(|names| names.contains_key(name))
    }
}

impl Client {
    /// The first who may be let to send all the wanted probes.
    pub(super) fn first_asker(&self, hub: &Hub) -> Asker {
        let (login, sizes) = (&self.session.effective_profile().login, &hub.sizes);
        let is_denied = sizes.wanted.probes.iter().any(|want| sizes.denials.has(login, want.name));
        if is_denied { Asker::Proxy } else { Asker::Client }
    }

    /// Who is to send the wanted probes, from `least` on. Takes out those that nobody may, and
    /// gives their digests.
    pub(super) fn choose_asker(&self, hub: &mut Hub, least: Asker) -> (Asker, Vec<u64>) {
        if least == Asker::Client && self.first_asker(hub) == Asker::Client {
            return (Asker::Client, Vec::new());
        }
        let (theirs, ours) =
            (&self.session.effective_profile().login, &hub.services.upstream.url.login);
        let (asker, login) = match least {
            Asker::Client | Asker::Proxy if ours.is_some() && ours != theirs => {
                (Asker::Proxy, ours)
            }
            Asker::Client => (Asker::Client, theirs),
            _ => (Asker::Nobody, theirs),
        };
        let (wanted, denials) = (&mut hub.sizes.wanted.probes, &hub.sizes.denials);
        let barred =
            wanted.extract_if(.., |it| asker == Asker::Nobody || denials.has(login, it.name));
        (asker, barred.map(|want| want.id).collect())
    }

    pub(super) fn note_denial(&self, hub: &mut Hub, asker: Asker, name: &'static str) {
        let login = match asker {
            Asker::Client => &self.session.effective_profile().login,
            _ => &hub.services.upstream.url.login,
        };
        hub.sizes
            .denials
            .by_login
            .entry(login.clone())
            .or_default()
            .insert(name, hub.clock.monotonic);
    }

    #[cold]
    pub(super) fn note_unguarded(&mut self, hub: &mut Hub, call: Call<'_>) {
        if self.sizing(hub).batch.is_key_denied && !call.command.may_write() {
            // Redis denies it the request as well.
            return;
        }
        hub.counts.unguarded += 1;
        if hub.sizes.denials.logged_at.is_none() {
            hub.sizes.denials.logged_at = Some(hub.now());
            tracing::warn!(
                command = call.command.title(),
                user = %self.session.effective_profile().user().escape_ascii(),
                "unguarded: neither this user nor the proxy's own may ask Redis for the key's size"
            );
        }
    }

    pub(super) fn check_right(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
        then: impl FnOnce(&mut Client, &mut Hub, Right) + 'static,
    ) -> Step {
        if !self.may_step_aside(hub) {
            return Step::Waits;
        }
        let request = Limits::UNAUTHENTICATED.allow(call.request).then(|| call.request.to_owned());
        self.ask_if_allowed(hub, request, |client, hub, reply| {
            let right = match reply {
                Some(error) if error.starts_with(b"-NOPERM") => Right::Denied(error),
                Some(_) => Right::Granted,
                None => Right::Unknown,
            };
            then(client, hub, right)
        })
    }
}
