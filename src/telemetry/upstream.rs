//! Metrics of the pool, of failures and of logins. What they count is rare, so any thread counts directly.

use prometheus::{IntCounter, IntGauge, IntGaugeVec, Opts, Registry};

pub struct UpstreamMetrics {
    pub pinned_links: IntGaugeVec,
    pub waiting_clients: IntGauge,
    pub link_waits: IntCounter,
    pub link_wait_timeouts: IntCounter,
    pub reply_timeouts: IntCounter,
    pub abandoned_transactions: IntCounter,
    pub open_breakers: IntGauge,
    pub breaker_trips: IntCounter,
    pub failovers: IntCounter,
    pub login_failures: IntCounter,
    pub tls_failures: IntCounter,
}

impl UpstreamMetrics {
    pub fn new() -> prometheus::Result<Self> {
        let (counter, gauge) = (IntCounter::new, IntGauge::new);
        let pinned = Opts::new("pinned_links", "Links lent to one client, by why it needs one.");
        Ok(Self {
            pinned_links: IntGaugeVec::new(pinned, &["reason"])?,
            waiting_clients: gauge("waiting_clients", "Clients that wait for a link.")?,
            link_waits: counter("link_waits_total", "Times that a client had to wait for a link.")?,
            link_wait_timeouts: counter(
                "link_wait_timeouts_total",
                "Waits that ended without a link.",
            )?,
            reply_timeouts: counter(
                "reply_timeouts_total",
                "Links closed because Redis did not answer.",
            )?,
            abandoned_transactions: counter(
                "abandoned_transactions_total",
                "Clients closed for silence inside MULTI or WATCH.",
            )?,
            open_breakers: gauge("open_breakers", "Nodes to which no link is opened for now.")?,
            breaker_trips: counter("breaker_trips_total", "Times that a node's breaker opened.")?,
            failovers: counter(
                "failovers_total",
                "Moves to the new primary that a sentinel or a name gave.",
            )?,
            login_failures: counter(
                "login_failures_total",
                "Wrong passwords among those that the proxy checks.",
            )?,
            tls_failures: counter("tls_failures_total", "Clients closed for a TLS error.")?,
        })
    }

    pub(super) fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.pinned_links.clone()))?;
        for gauge in [&self.waiting_clients, &self.open_breakers] {
            registry.register(Box::new(gauge.clone()))?;
        }
        let counters = [
            &self.link_waits,
            &self.link_wait_timeouts,
            &self.reply_timeouts,
            &self.abandoned_transactions,
            &self.breaker_trips,
            &self.failovers,
            &self.login_failures,
            &self.tls_failures,
        ];
        counters.into_iter().try_for_each(|counter| registry.register(Box::new(counter.clone())))
    }
}
