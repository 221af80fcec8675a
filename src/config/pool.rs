//! How many links there are, and how long each thing may take.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::rules::units::Period;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolSettings {
    /// Spare links that each worker keeps open, for each user, database and protocol in use [default: 0]
    pub min_idle: Option<usize>,
    /// The most links to one node that are lent to single clients or spare [default: no limit]
    pub max_links: Option<NonZeroUsize>,
    /// How long a client waits for such a link before it gets LOADING [default: 1s]
    pub wait: Option<Period>,
    /// How long a spare link is kept [default: 10s]
    pub idle_timeout: Option<Period>,
    /// How long a link may be quiet before the proxy sends something over it [default: 10s]
    pub heartbeat: Option<Period>,
    /// How long a TCP connection may take to open [default: 2s]
    pub connect_timeout: Option<Period>,
    /// How long Redis may leave a link's requests unanswered; 0 for no limit [default: 60s]
    pub reply_timeout: Option<Period>,
    /// How long a client may be silent inside MULTI or WATCH; 0 for no limit [default: 5m]
    pub transaction_timeout: Option<Period>,
}

#[derive(Clone, Copy)]
pub struct PoolLimits {
    pub min_idle: usize,
    /// One worker's share.
    pub max_links: usize,
    pub wait: Duration,
    pub idle_timeout: Duration,
    pub heartbeat: Duration,
    pub connect_timeout: Duration,
    pub reply_timeout: Duration,
    pub transaction_timeout: Duration,
}

impl PoolSettings {
    pub(super) fn limits(&self, workers: usize) -> anyhow::Result<PoolLimits> {
        let period =
            |given: Option<Period>, seconds| given.map_or(Duration::from_secs(seconds), |it| it.0);
        let or_never = |period: Duration| if period.is_zero() { Duration::MAX } else { period };
        let limits = PoolLimits {
            min_idle: self.min_idle.unwrap_or(0),
            max_links: self.max_links.map_or(usize::MAX, |links| links.get() / workers),
            wait: period(self.wait, 1),
            idle_timeout: period(self.idle_timeout, 10),
            heartbeat: or_never(period(self.heartbeat, 10)),
            connect_timeout: or_never(period(self.connect_timeout, 2)),
            // A time-out closes clients, and many then send again what may have run. So it is for
            // a Redis that has hung, long after the clients that have time-outs of their own gave up.
            reply_timeout: or_never(period(self.reply_timeout, 60)),
            transaction_timeout: or_never(period(self.transaction_timeout, 300)),
        };
        ensure!(
            limits.max_links >= limits.min_idle.max(1),
            "pool.max_links is divided among the {workers} workers, and must leave each a link, and at least pool.min_idle"
        );
        Ok(limits)
    }
}
