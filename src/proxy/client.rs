//! One client: its socket, what it is owed, and what it is waiting for.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::cache::Reader;
use super::cluster::Router;
use super::conduct::backlog::Backlog;
use super::conduct::seat::Seat;
use super::conduct::slow::Stopwatch;
use super::conduct::stall::Uptake;
use super::failure::Failing;
use super::hub::Hub;
use super::input::Input;
use super::leaving::Leaving;
use super::rewrites::Scanning;
use super::sizes::Sizing;
use super::upkeep::Upkeep;
use crate::command::{Command, CommandId};
use crate::config::{Config, Pooling};
use crate::net::Socket;
use crate::rules::{Rules, Verdict};
use crate::session::{ClientKey, Entry, Owed, Session, Window};
use crate::upstream::{LinkKey, Written};

/// This much of a cluster's replies is worth a write, though more of their batch are to come.
const PARTIAL_BATCH: usize = 16 * 1024;

/// What goes on when a reply that the proxy asked for has come.
pub(super) type Then = Box<dyn FnOnce(&mut Client, &mut Hub, &[u8])>;

/// Whether the client's next request can be handled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gait {
    Running,
    /// Not until all earlier ones are answered.
    Draining,
    /// Not until the proxy has found out something that it needs to know first.
    Preparing,
    /// Not until the cache has heard from Redis. Earlier ones may be in flight.
    Awaiting,
    /// Not until the proxy has answered the last one, which takes steps of its own.
    Answering,
    /// Never. The connection closes once what is owed has been sent.
    Closing,
}

pub(super) struct Client {
    pub(super) key: ClientKey,
    pub(super) socket: Socket,
    pub(super) input: Input,
    pub(super) session: Session,
    pub(super) owed: Owed<Then>,
    pub(super) gait: Gait,
    pub(super) window: Window,
    pub(super) backlog: Backlog,
    pub(super) uptake: Uptake,
    pub(super) stopwatch: Stopwatch,
    pub(super) seat: Seat,
    /// The sweeps look at it.
    pub(super) watched: bool,
    /// Where its requests in flight are, or the last ones were.
    pub(super) link: LinkKey,
    /// The link lent to it, which then carries all its requests.
    pub(super) own_link: Option<LinkKey>,
    /// It uses no shared link: by configuration, or because it uses WAIT.
    pub(super) keeps_own_link: bool,
    /// The bytes that it has sent since nothing was in flight.
    pub(super) burst_bytes: usize,
    /// Something in flight may be blocked.
    pub(super) blocking: bool,
    /// CLIENT REPLY has switched off the reply to the request in hand.
    pub(super) muted: bool,
    /// The verdict on the request in hand, if it had to wait. No request is judged twice.
    pub(super) verdict: Option<Box<Verdict>>,
    /// When a rate limit's delay ends. It is served before the next request that can wait.
    pub(super) delayed_until: Option<Instant>,
    pub(super) written: Written,
    /// It is from another host, and may come in only if Redis has a password.
    pub(super) unscreened: bool,
    /// In front of a cluster: what stands behind `ROUTED`.
    pub(super) router: Option<Box<Router>>,
    /// A rule lets the request in hand go to a replica.
    pub(super) reads_from_replica: bool,
    pub(super) reader: Option<Box<Reader>>,
    pub(super) failing: Option<Box<Failing>>,
    pub(super) scanning: Option<Box<Scanning>>,
    pub(super) leaving: Option<Box<Leaving>>,
    pub(super) upkeep: Option<Box<Upkeep>>,
    /// How much of a reply that is still arriving has been passed on.
    pub(super) reply_so_far: usize,
    pub(super) sizing: Option<Box<Sizing>>,
    /// A write is among its requests in flight.
    pub(super) is_writing: bool,
    pub(super) last_command: Option<CommandId>,
    pub(super) heard_at: Instant,
    /// Writing to it failed. What it sent still runs, and the replies are dropped.
    pub(super) deaf: bool,
    scheduled: bool,
}

impl Client {
    pub(super) fn new(key: ClientKey, socket: Socket, session: Session, config: &Config) -> Self {
        Self {
            key,
            socket,
            input: Input::default(),
            owed: Owed::default(),
            gait: Gait::Running,
            window: Window::default(),
            backlog: Backlog::default(),
            uptake: Uptake::default(),
            stopwatch: Stopwatch::new(session.connected_at),
            seat: Seat::default(),
            watched: false,
            link: LinkKey::default(),
            own_link: None,
            keeps_own_link: config.pooling == Pooling::Dedicated,
            burst_bytes: 0,
            blocking: false,
            muted: false,
            verdict: None,
            delayed_until: None,
            written: Written::default(),
            unscreened: config.protected_mode
                && !super::access::admission::is_local(session.address.ip()),
            router: None,
            reads_from_replica: false,
            reader: None,
            failing: None,
            scanning: None,
            leaving: None,
            upkeep: None,
            reply_so_far: 0,
            sizing: None,
            is_writing: false,
            last_command: None,
            heard_at: session.connected_at,
            deaf: false,
            scheduled: false,
            session,
        }
    }

    /// Has the worker serve and flush this client in this turn or the next.
    #[inline]
    pub(super) fn schedule(&mut self, hub: &mut Hub) {
        if !std::mem::replace(&mut self.scheduled, true) {
            hub.ready_clients.push(self.key);
        }
    }

    #[inline]
    pub(super) fn serve(&mut self, hub: &mut Hub, scratch: &mut [u8]) {
        self.scheduled = false;
        self.window.adjust(self.owed_but_probes(), !self.input.is_at_rest());
        if self.owed.is_empty() {
            self.stopwatch.forget_commands();
            self.settle_sizes();
        }
        self.read_requests(hub, scratch);
        self.window.note_in_flight(self.owed_but_probes());
        if self.sizing.is_some() {
            self.rest_sizing(hub);
        }
        if self.router.is_some() {
            self.run_router(hub);
        }
        if self.owed.is_empty() {
            self.release_link_if_unneeded(hub);
            self.close_upkeep();
        }
        if self.socket.has_hung_up() {
            self.pass_on_hang_up(hub);
        }
    }

    /// Writes what is ready. Breaks when the connection is over.
    #[inline]
    pub(super) fn flush(&mut self, hub: &mut Hub) -> ControlFlow<()> {
        let was_backlogged = self.is_backlogged();
        let gathers = self.socket.outbox.len() < PARTIAL_BATCH
            && self.router.as_mut().is_some_and(|router| router.gathers_batch());
        let is_held = self.failing.as_ref().is_some_and(|failing| failing.holds_replies());
        if (!is_held && !gathers) || was_backlogged {
            match self.socket.flush(usize::MAX) {
                Ok(sent) => self.count_sent(hub, sent),
                Err(_) => self.go_deaf(hub),
            }
        }
        if self.deaf {
            self.socket.outbox.clear();
        }
        self.review_backlog(hub, was_backlogged);
        self.watch(hub);
        if self.socket.is_readable() && self.wants_input(hub) {
            self.schedule(hub);
        }
        let is_over =
            self.gait == Gait::Closing && self.owed.is_empty() && self.socket.outbox.is_empty();
        if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Gives the client bytes of Redis's replies.
    #[inline]
    pub(super) fn pass_on(&mut self, hub: &mut Hub, bytes: &[u8]) {
        if self.failing.is_some() || self.leaving.is_some() || self.deaf {
            // `flush` decides when, and whether.
            return self.socket.outbox.push(bytes);
        }
        let sent = self.socket.send(bytes);
        self.count_sent(hub, sent);
    }

    #[inline]
    fn count_sent(&mut self, hub: &mut Hub, bytes: usize) {
        hub.counts.bytes_out += bytes as u64;
        self.uptake.sent += bytes as u64;
    }

    /// Answers the request in hand, after all earlier ones.
    pub(super) fn answer(&mut self, reply: &[u8]) {
        match (self.muted, self.owed.is_empty()) {
            (true, _) => self.take_muted(reply),
            (false, true) => self.socket.outbox.push(reply),
            (false, false) => self.owed.push(Entry::Local(reply.to_vec())),
        }
    }

    pub(super) fn last_command<'a>(&self, rules: &'a Rules) -> Option<&'a Command> {
        rules.table().commands().get(self.last_command?.index())
    }

    /// Takes no further request until `resume`.
    pub(super) fn hold(&mut self) {
        if self.gait != Gait::Closing {
            self.gait = Gait::Answering;
        }
    }

    /// Ends a hold by running `then`, which may hold the client again.
    pub(super) fn resume(&mut self, hub: &mut Hub, then: impl FnOnce(&mut Client, &mut Hub)) {
        let held = self.gait;
        if held != Gait::Closing {
            self.gait = Gait::Running;
            then(self, hub);
        }
        if self.gait == Gait::Answering && held == Gait::Preparing {
            self.gait = held;
        } else if self.gait == Gait::Running && held == Gait::Answering && self.owed.is_empty() {
            self.time_own_answer(hub);
        }
        self.schedule(hub);
    }

    /// Holds the client for `delay`.
    pub(super) fn pause(
        &mut self,
        hub: &mut Hub,
        delay: Duration,
        then: impl FnOnce(&mut Client, &mut Hub) + 'static,
    ) {
        self.hold();
        hub.after(delay, self.key, |client, hub| client.resume(hub, then));
    }

    /// Closes after the replies that have come, and waits for no others.
    pub(super) fn cut_off(&mut self, hub: &mut Hub) {
        self.gait = Gait::Closing;
        if self.session.in_shared_transaction() {
            // Other clients' requests would be queued in it.
            self.take_over_shared_link(hub);
        }
        self.give_up_link(hub);
        (self.owed, self.router) = (Owed::default(), None);
        (self.link, self.failing, self.scanning) = (LinkKey::default(), None, None);
        self.schedule(hub);
    }

    /// Closes now, and drops what is unsent.
    pub(super) fn kill(&mut self, hub: &mut Hub) {
        self.deaf = true;
        self.socket.outbox.clear();
        self.cut_off(hub);
    }

    pub(super) fn go_deaf(&mut self, hub: &mut Hub) {
        self.deaf = true;
        self.schedule(hub);
    }

    /// A client that has finished sending may still be listening, or may have gone.
    #[cold]
    fn pass_on_hang_up(&mut self, hub: &mut Hub) {
        if self.blocking && self.own_link == Some(self.link) {
            // Redis then answers what it can, and drops a blocked command before it takes anything.
            hub.pool.end(self.link);
        }
        self.check_scan_is_wanted(hub);
    }
}
