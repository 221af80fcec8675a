//! Connections counted by host and by user: for the limits, and to find churn and leaks.
//!
//! A `String` that comes back is what to tell the operator.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde::Serialize;

use crate::config::ClientLimits;

const PERIOD: Duration = Duration::from_secs(10);
/// A connection that closes sooner was most likely opened for one request.
const SHORT_LIFE: Duration = Duration::from_secs(2);
/// So many of those in a period are churn. Health checks stay well below it.
const CHURN: u64 = 100;
/// While churn goes on, it is reported once in this many periods.
const PERIODS_BETWEEN_REPORTS: u32 = 6;
/// Few pools are this large. A host is reported when it gets here, and again at each doubling.
const LEAK: usize = 500;
/// A host without a connection is forgotten after this many periods, or at once if there are too many.
const PERIODS_KEPT: u32 = 60;
const HOSTS_KEPT: usize = 10_000;

/// One host's connections.
#[derive(Clone, Default, Serialize)]
pub struct Source {
    pub open: usize,
    opened: u64,
    refused: u64,
    short_lived: u64,
    churning: bool,
    piling_up: bool,
    #[serde(skip)]
    short_lived_in_period: u64,
    #[serde(skip)]
    periods_until_report: u32,
    #[serde(skip)]
    periods_empty: u32,
    /// How many were open when a leak was last reported.
    #[serde(skip)]
    reported_open: usize,
}

impl Source {
    /// Whether it deserves a look.
    pub fn is_suspect(&self) -> bool {
        self.churning || self.piling_up || self.refused > 0
    }
}

pub struct Sources {
    limits: ClientLimits,
    /// How many clients there are file descriptors for.
    room: usize,
    open: usize,
    hosts: HashMap<IpAddr, Source>,
    users: HashMap<Box<[u8]>, usize>,
    period_began: Option<Instant>,
}

impl Sources {
    pub(super) fn new(limits: ClientLimits) -> Self {
        let (hosts, users) = Default::default();
        Self { limits, room: usize::MAX, open: 0, hosts, users, period_began: None }
    }

    /// Counts a new connection, which may reveal a leak, or refuses it.
    pub fn enter(&mut self, host: IpAddr) -> Result<Option<String>, String> {
        let source = self.hosts.entry(host).or_default();
        source.periods_empty = 0;
        let limits = [
            (source.open, self.limits.max_per_address, "clients.max_per_address"),
            (self.open, self.limits.max, "clients.max"),
            (self.open, self.room, "the limit on open files"),
        ];
        if let Some((_, limit, name)) = limits.into_iter().find(|(open, limit, _)| open >= limit) {
            source.refused += 1;
            return Err(format!("{name} allows {limit}, and its host has {}", source.open));
        }
        self.open += 1;
        source.open += 1;
        source.opened += 1;
        if source.open < LEAK.max(2 * source.reported_open) {
            return Ok(None);
        }
        (source.piling_up, source.reported_open) = (true, source.open);
        Ok(Some(format!(
            "{} are open, of {} that it has opened. Unless its pools are that large, it leaks them",
            source.open, source.opened
        )))
    }

    pub fn change_user(&mut self, from: Option<&[u8]>, to: &[u8]) -> Result<(), String> {
        let open = self.users.entry(to.into()).or_default();
        if *open >= self.limits.max_per_user {
            return Err(format!("clients.max_per_user allows {open}"));
        }
        *open += 1;
        self.leave_user(from);
        Ok(())
    }

    /// Counts a connection as closed, which may reveal churn.
    pub fn leave(&mut self, host: IpAddr, user: Option<&[u8]>, age: Duration) -> Option<String> {
        self.leave_user(user);
        let source = self.hosts.get_mut(&host)?;
        self.open -= 1;
        source.open -= 1;
        if source.open < LEAK / 2 {
            (source.piling_up, source.reported_open) = (false, 0);
        }
        source.short_lived += u64::from(age < SHORT_LIFE);
        source.short_lived_in_period += u64::from(age < SHORT_LIFE);
        source.churning |= source.short_lived_in_period >= CHURN;
        if source.short_lived_in_period < CHURN || source.periods_until_report > 0 {
            return None;
        }
        source.periods_until_report = PERIODS_BETWEEN_REPORTS;
        Some(format!(
            "{} of its connections have lasted under {SHORT_LIFE:?}, {CHURN} of them within {PERIOD:?}. \
             It probably connects for each request: use a pool, or persistent connections",
            source.short_lived
        ))
    }

    /// Lets time pass. `room` is how many clients there are file descriptors for.
    pub fn tend(&mut self, now: Instant, room: usize) {
        self.room = room;
        if now - *self.period_began.get_or_insert(now) < PERIOD {
            return;
        }
        self.period_began = Some(now);
        let periods_kept = if self.hosts.len() > HOSTS_KEPT { 0 } else { PERIODS_KEPT };
        self.hosts.retain(|_, source| {
            source.churning = std::mem::take(&mut source.short_lived_in_period) >= CHURN;
            source.periods_until_report = source.periods_until_report.saturating_sub(1);
            source.periods_empty += u32::from(source.open == 0);
            source.periods_empty <= periods_kept
        });
    }

    pub fn list(&self) -> Vec<(IpAddr, Source)> {
        self.hosts.iter().map(|(host, source)| (*host, source.clone())).collect()
    }

    fn leave_user(&mut self, user: Option<&[u8]>) {
        if let Some((user, open)) = user.and_then(|user| Some((user, self.users.get_mut(user)?))) {
            *open -= 1;
            if *open == 0 {
                self.users.remove(user);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Settings};

    const HOST: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    fn sources() -> Sources {
        Sources::new(Config::load(Settings::default(), None).unwrap().clients)
    }

    #[test]
    fn by_default_nobody_is_refused_and_a_leak_is_reported_at_each_doubling() {
        let mut sources = sources();
        let reports: Vec<_> =
            (1..=20_000).filter(|_| sources.enter(HOST).unwrap().is_some()).collect();
        assert_eq!(reports, [500, 1000, 2000, 4000, 8000, 16_000]);
    }

    #[test]
    fn churn_is_reported_once_a_minute_and_a_host_that_has_gone_is_forgotten() {
        let (mut sources, start) = (sources(), Instant::now());
        let mut reports = Vec::new();
        for period in 0..80 {
            sources.tend(start + PERIOD * period, usize::MAX);
            for _ in 0..if period < 13 { 1000 } else { 0 } {
                sources.enter(HOST).unwrap();
                reports.extend(sources.leave(HOST, None, Duration::ZERO).map(|_| period));
            }
        }
        assert_eq!(reports, [0, 6, 12]);
        assert!(sources.list().is_empty());
    }
}
