//! Who may come in. Redis is asked about every new client, since its password can change while
//! the links stay logged in.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::command::Kind;
use crate::proxy::client::{Client, Gait};
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{Limits, OwnedRequest, encode, frame};
use crate::session::Admission;

const DENIED: &str = "DENIED redfence: running in protected mode, because Redis has no password. Only clients on \
    this host are served. Set a password in Redis, or, if the network is trusted, start redfence with \
    --protected-mode false.";

/// The addresses that Redis's protected mode lets in.
pub fn is_local(address: IpAddr) -> bool {
    address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
}

impl Client {
    #[inline]
    pub(in crate::proxy) fn limits(&self) -> Limits {
        let is_stranger = self.session.admission != Admission::Admitted && self.failing.is_none();
        if is_stranger { Limits::UNAUTHENTICATED } else { Limits::AUTHENTICATED }
    }

    /// Deals with a request that must not go on before the client is admitted.
    pub(in crate::proxy) fn turn_away(&mut self, hub: &mut Hub, call: Call<'_>) -> Option<Step> {
        let needs_no_password =
            matches!(call.kind, Kind::Auth | Kind::Hello | Kind::Quit | Kind::Reset);
        match self.session.admission {
            Admission::Admitted => None,
            _ if needs_no_password && !self.unscreened => None,
            Admission::Unchecked => {
                self.check_admission(hub);
                Some(Step::Waits)
            }
            Admission::Locked => {
                self.answer(&encode::error(if call.command.accepts(call.request.argc()) {
                    "NOAUTH Authentication required.".to_owned()
                } else {
                    format!("ERR wrong number of arguments for '{}' command", call.command.name())
                }));
                Some(Step::Taken)
            }
        }
    }

    /// Finds out whether Redis serves a connection that has given no password.
    pub(in crate::proxy) fn check_admission(&mut self, hub: &mut Hub) {
        if hub.checks_passwords() {
            return self.admit_without_password(hub);
        }
        let hello = OwnedRequest::new(["HELLO", "2"]);
        let _ = self.ask_gate(hub, &[], hello.as_request(), |client, hub, reply| {
            if reply.starts_with(b"-NOAUTH") {
                client.lock_out(hub);
            } else if frame::is_error(reply) {
                client.start_failing(hub, reply.to_vec());
            } else if client.unscreened {
                hub.counts.turned_away += 1;
                client.answer(&encode::error(DENIED));
                client.gait = Gait::Closing;
            } else {
                client.session.admission = Admission::Admitted;
                client.take_user_seat(hub);
            }
        });
    }
}
