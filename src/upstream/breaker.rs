//! A node's circuit breaker. While it is open no link is opened, and requests get LOADING at once.
//!
//! A worker that sees trouble only asks for a check. The control thread probes, and opens the breaker
//! if the probe fails too, so one bad link never shuts out a healthy node.

use std::io;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::node::Origin;
use super::{CallError, Connection, Node};
use crate::resp::frame;

/// The pause between failed probes doubles from the first to the second.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(500));
/// The least time between probes of a node that answers.
const REST: Duration = Duration::from_millis(300);
/// How long a probe's answer says anything of the present.
const RECENT: Duration = Duration::from_secs(3);
/// Probing ends when nobody has asked for the node for this long.
const FORGET_AFTER: Duration = Duration::from_secs(30);
/// After an outage a worker may have this many lent links, and twice as many with each step.
const RAMP_LINKS: usize = 32;
const RAMP_STEP: Duration = Duration::from_millis(50);
const RAMP_STEPS: u128 = 8;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Closed,
    Unreachable,
    /// It was to be the primary, and says that it is a replica.
    Demoted,
}

#[derive(Default)]
pub(super) struct Breaker {
    state: State,
    /// When a check was last asked for. It is set for as long as a task probes.
    wanted_at: Option<Instant>,
    closed_at: Option<Instant>,
    /// When it last answered, and whether with BUSY.
    answer: Option<(Instant, bool)>,
}

/// `delay`, or up to half less, so that proxies that lost a node together do not return together.
pub(super) fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 2.0)
}

impl Node {
    pub fn is_down(&self) -> bool {
        self.breaker().state != State::Closed
    }

    /// Has the control thread resolve the node's name again, and see whether it answers.
    pub fn check(&self) {
        let is_new = self.origin() != Origin::Unknown
            && self.breaker().wanted_at.replace(Instant::now()).is_none();
        if is_new {
            self.dialer().control.spawn(self.clone().probe_until_departure());
        }
    }

    pub(super) fn is_demoted(&self) -> bool {
        self.breaker().state == State::Demoted
    }

    /// Whether a running script explains a link's silence.
    pub(super) fn is_busy(&self, link_carries_script: bool, now: Instant) -> bool {
        let answer = self.breaker().answer;
        answer
            .is_some_and(|(at, said_busy)| now - at < RECENT && (said_busy || link_carries_script))
    }

    /// The most lent links for a node that has just come back.
    pub(super) fn ramp(&self, now: Instant) -> usize {
        let steps =
            self.breaker().closed_at.map(|at| (now - at).as_millis() / RAMP_STEP.as_millis());
        steps.filter(|&steps| steps < RAMP_STEPS).map_or(usize::MAX, |steps| RAMP_LINKS << steps)
    }

    /// Fails if `reply` is HELLO's, and shows that a sentinel's primary is not one.
    pub(super) fn check_role(&self, reply: &[u8]) -> io::Result<()> {
        let role = || frame::field_text(reply, "role");
        if self.origin() == Origin::Elected && role() == Some(b"replica") {
            self.set_state(State::Demoted);
            self.check();
            return Err(io::Error::other(format!("{self} is a replica now")));
        }
        Ok(())
    }

    pub(super) fn note_answer(&self, said_busy: bool) {
        self.breaker().answer = Some((Instant::now(), said_busy));
        if self.set_state(State::Closed) == State::Unreachable {
            tracing::info!(node = %self, "closed the breaker");
        }
    }

    /// Returns the state before.
    fn set_state(&self, state: State) -> State {
        let (mut breaker, metrics) = (self.breaker(), &self.dialer().metrics);
        let before = std::mem::replace(&mut breaker.state, state);
        if before == State::Closed && state != State::Closed {
            metrics.breaker_trips.inc();
            metrics.open_breakers.inc();
            self.doubt();
        } else if before != State::Closed && state == State::Closed {
            metrics.open_breakers.dec();
            breaker.closed_at = Some(Instant::now());
        }
        before
    }

    async fn probe_until_departure(self) {
        let mut departures = self.departures().subscribe();
        tokio::select! {
            biased;
            _ = departures.changed() => {
                self.set_state(State::Closed);
                self.breaker().wanted_at = None;
            }
            () = self.probe_while_wanted() => {}
        }
    }

    async fn probe_while_wanted(&self) {
        let mut backoff = BACKOFF.0;
        loop {
            let started = Instant::now();
            if let Err(error) = self.probe().await {
                if !self.is_demoted() && self.set_state(State::Unreachable) == State::Closed {
                    tracing::info!(node = %self, %error, "opened the breaker");
                }
                sleep(jitter(backoff)).await;
                backoff = BACKOFF.1.min(backoff * 2);
            } else {
                sleep(REST).await;
                backoff = BACKOFF.0;
            }
            if self.breaker().wanted_at.is_some_and(|at| started - at > FORGET_AFTER) {
                // Nothing would close it. The next link finds out for itself.
                self.set_state(State::Closed);
            }
            let mut breaker = self.breaker();
            let is_settled = breaker.state == State::Closed;
            if breaker.wanted_at.take_if(|at| is_settled && *at < started).is_some() {
                return;
            }
        }
    }

    async fn probe(&self) -> io::Result<()> {
        let mut connection = Connection::connect(self).await?;
        let ping = async {
            if let Some(login) = &self.dialer().login {
                connection.call_raw(&login.auth()).await?;
            }
            connection.ping().await
        };
        match ping.await {
            Err(CallError::Io(error)) => return Err(error),
            Err(CallError::Refused(text)) => self.note_answer(text.starts_with("BUSY")),
            Ok(()) => self.note_answer(false),
        }
        Ok(())
    }
}
