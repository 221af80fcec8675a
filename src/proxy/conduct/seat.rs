//! Limits on how many clients there are, and on how long one may leave something unfinished.

use crate::proxy::client::{Client, Gait};
use crate::proxy::hub::Hub;
use crate::session::Admission;
use crate::telemetry::Trouble;

/// In Redis's words, which some clients match exactly.
const FULL: &[u8] = b"-ERR max number of clients reached\r\n";
/// File descriptors that clients may not take: they are for new links, rule files and HTTP.
const RESERVED_FILES: usize = 64;

/// What a client has been counted as.
#[derive(Default)]
pub(in crate::proxy) struct Seat {
    is_taken: bool,
    /// Set once it has been admitted.
    user: Option<Box<[u8]>>,
    /// It was found to need a password after its time for logging in had run out.
    is_overdue: bool,
}

impl Seat {
    pub(in crate::proxy) fn has_greeted(&self) -> bool {
        self.user.is_some()
    }
}

/// How many clients the limit on open files allows beside `links`.
pub(in crate::proxy) fn room_for_clients(links: usize) -> usize {
    let files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX) as usize;
    files.saturating_sub(links + RESERVED_FILES)
}

impl Client {
    /// Counts a new client, or turns it away.
    pub(in crate::proxy) fn take_seat(&mut self, hub: &mut Hub) {
        let entered = hub.services.clients.sources().enter(self.session.address.ip());
        self.seat.is_taken = entered.is_ok();
        match entered {
            Ok(None) => {}
            Ok(Some(detail)) => self.report(hub, Trouble::Leak, detail),
            Err(detail) => self.refuse_seat(hub, detail),
        }
        self.watch(hub);
    }

    /// Counts the client as its user's, if that has changed. False if it has been turned away.
    pub(in crate::proxy) fn take_user_seat(&mut self, hub: &mut Hub) -> bool {
        let user = self.session.caller().user;
        if self.session.admission != Admission::Admitted || self.seat.user.as_deref() == Some(user)
        {
            return true;
        }
        let changed = hub.services.clients.sources().change_user(self.seat.user.as_deref(), user);
        let is_seated = changed.is_ok();
        match changed {
            Ok(()) => self.seat.user = Some(user.into()),
            Err(detail) => self.refuse_seat(hub, detail),
        }
        is_seated
    }

    pub(in crate::proxy) fn leave_seat(&self, hub: &Hub) {
        if self.seat.is_taken {
            let (address, age) = (self.session.address.ip(), hub.now() - self.session.connected_at);
            let churn =
                hub.services.clients.sources().leave(address, self.seat.user.as_deref(), age);
            churn.into_iter().for_each(|detail| self.report(hub, Trouble::Churn, detail));
        }
    }

    fn refuse_seat(&mut self, hub: &mut Hub, detail: String) {
        self.report(hub, Trouble::OverLimit, detail);
        self.answer(FULL);
        self.gait = Gait::Closing;
        self.schedule(hub);
    }

    pub(in crate::proxy) fn check_time_limits(&mut self, hub: &mut Hub) {
        let (limits, now) = (&hub.services.config.clients, hub.now());
        let (silence, age) = (now - self.heard_at, now - self.session.connected_at);
        if self.input.is_half_sent() && silence > limits.request_timeout {
            self.time_out(
                hub,
                "it sent part of a request, and no more within clients.request_timeout",
            );
        } else if !self.seat.has_greeted() && age > limits.handshake_timeout {
            self.check_handshake(hub);
        }
    }

    /// Where Redis has no password, a silent client has no handshake to finish, and may stay.
    fn check_handshake(&mut self, hub: &mut Hub) {
        let is_idle = self.gait == Gait::Running && self.owed.is_empty() && self.failing.is_none();
        if self.seat.is_overdue || self.gait == Gait::Closing || self.socket.is_handshaking() {
            self.time_out(hub, "it did not log in within clients.handshake_timeout");
        } else if is_idle && hub.services.monitor.is_up() {
            self.stopwatch.excuse(hub.now());
            self.check_admission(hub);
            self.wait_to_retry();
        }
    }

    /// Notes that the client needs a password, and has given none.
    pub(in crate::proxy) fn lock_out(&mut self, hub: &Hub) {
        (self.session.admission, self.unscreened) = (Admission::Locked, false);
        let age = hub.now() - self.session.connected_at;
        self.seat.is_overdue = age > hub.services.config.clients.handshake_timeout;
    }

    fn time_out(&mut self, hub: &mut Hub, detail: &str) {
        self.report(hub, Trouble::TimedOut, detail.to_owned());
        self.kill(hub);
    }
}
