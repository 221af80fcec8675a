//! With `client_passwords` or `anonymous_clients`, the proxy checks who comes in, and logs in to Redis for them.
//!
//! No client's password then reaches Redis, and Redis's own view of who may come in counts for nothing.

use std::sync::Arc;

use super::admission::is_local;
use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, Request, encode, frame, is_keyword};
use crate::session::Admission;
use crate::upstream::{LinkKey, WRONG_PASSWORD};

const NO_HELLO: &str = "NOAUTH HELLO must be called with the client already authenticated. To log in with it, \
    send HELLO <protocol> AUTH <user> <password>.";

/// A user and a password.
type Credentials<'a> = (&'a [u8], &'a [u8]);

impl Hub {
    pub(in crate::proxy) fn checks_passwords(&self) -> bool {
        self.services.config.client_passwords.is_some()
    }
}

impl Client {
    /// Decides on a client that has given no password. The request in hand is then dispatched again.
    pub(in crate::proxy) fn admit_without_password(&mut self, hub: &mut Hub) {
        let config = &hub.services.config;
        let anonymous =
            config.client_passwords.as_ref().and_then(|passwords| passwords.anonymous.clone());
        match anonymous.filter(|_| !config.protected_mode || is_local(self.session.address.ip())) {
            Some(user) => _ = self.act_as(hub, user),
            None => self.lock_out(hub),
        }
        self.unscreened = false;
        self.schedule(hub);
    }

    /// Deals with a command that goes differently while the proxy checks passwords.
    #[inline]
    pub(in crate::proxy) fn execute_with_own_passwords(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
    ) -> Option<Step> {
        match call.kind {
            Kind::Auth | Kind::Hello if hub.checks_passwords() => self.log_in_here(hub, call),
            Kind::Revealing if hub.checks_passwords() => Some(self.keep_secrets(hub, call)),
            _ => None,
        }
    }

    /// `None` leaves a HELLO without credentials to Redis.
    fn log_in_here(&mut self, hub: &mut Hub, call: Call<'_>) -> Option<Step> {
        let request = call.request;
        let (credentials, hello) = match (call.kind, request.arg(1), request.arg(2)) {
            (Kind::Hello, ..) => match split_hello(request) {
                Ok((credentials, hello)) => (credentials, Some(hello)),
                Err(error) => return Some(self.refuse_login(hub, &encode::error(error))),
            },
            (_, Some(password), None) => (Some((&b"default"[..], password)), None),
            (_, Some(user), Some(password)) if request.argc() == 3 => {
                (Some((user, password)), None)
            }
            _ => return Some(self.refuse_login(hub, &encode::error("ERR syntax error"))),
        };
        let Some((user, password)) = credentials else {
            return match self.session.admission {
                Admission::Admitted => None,
                Admission::Locked => Some(self.refuse_login(hub, &encode::error(NO_HELLO))),
                Admission::Unchecked => {
                    self.admit_without_password(hub);
                    Some(Step::Waits)
                }
            };
        };
        if self.session.transaction.is_some() || self.session.in_subscribed_mode() {
            return Some(self.refuse_unsupported(
                hub,
                call,
                "as a login inside MULTI or while subscribed",
            ));
        }
        if !self.drain() {
            return Some(Step::Waits);
        }
        let passwords = hub.services.config.client_passwords.as_ref();
        let Some(user) = passwords.and_then(|passwords| passwords.check(user, password)) else {
            hub.services.upstream.metrics().login_failures.inc();
            return Some(self.refuse_login(hub, WRONG_PASSWORD));
        };
        if !self.act_as(hub, user) {
            return Some(Step::Taken);
        }
        Some(match hello {
            Some(hello) => self.change_profile(hub, Call { request: hello.as_request(), ..call }),
            None => {
                self.answer(frame::OK);
                Step::Taken
            }
        })
    }

    /// As in Redis, the client goes on as who it was.
    fn refuse_login(&mut self, hub: &mut Hub, error: &[u8]) -> Step {
        self.refuse(hub, Kind::Plain, error)
    }

    /// False if the user has all the clients that it may.
    fn act_as(&mut self, hub: &mut Hub, user: Arc<String>) -> bool {
        if self.session.admission != Admission::Admitted {
            // A link that it has by now was logged out by its RESET.
            self.give_up_link(hub);
            (self.link, self.session.pinned) = (LinkKey::default(), false);
        }
        self.session.act_as(user, hub.services.upstream.url.login.clone());
        self.ask_for_witness(hub);
        self.take_user_seat(hub)
    }
}

/// HELLO's credentials, and the HELLO without them. What Redis would not parse is an error here,
/// so that no reading of the rest can find a login in it.
fn split_hello(
    request: Request<'_>,
) -> Result<(Option<Credentials<'_>>, OwnedRequest), &'static str> {
    if !matches!(request.arg(1), None | Some(b"2" | b"3")) {
        return Err("NOPROTO unsupported protocol version");
    }
    let mut args = request.args();
    let (mut credentials, mut rest) = (None, args.by_ref().take(2).collect::<Vec<_>>());
    let syntax = "ERR Syntax error in HELLO option";
    while let Some(word) = args.next() {
        if is_keyword(word, "AUTH") {
            credentials = Some(args.next().zip(args.next()).ok_or(syntax)?);
        } else {
            rest.extend([word, args.next().filter(|_| is_keyword(word, "SETNAME")).ok_or(syntax)?]);
        }
    }
    Ok((credentials, OwnedRequest::new(rest)))
}
