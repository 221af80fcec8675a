//! The metrics of Redis's memory, and of quotas.

use prometheus::{GaugeVec, IntGauge, Opts, Registry};

use super::metrics::register;
use crate::keyspace::Forecast;
use crate::rules::Rules;

#[derive(Clone)]
pub struct MemoryMetrics {
    measured: IntGauge,
    used: GaugeVec,
    limit: GaugeVec,
    growth: GaugeVec,
    full_in: GaugeVec,
    quota: GaugeVec,
    quota_used: GaugeVec,
    quota_measured: GaugeVec,
}

impl MemoryMetrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let gauges = |label| {
            move |name, help| register(registry, GaugeVec::new(Opts::new(name, help), &[label]))
        };
        let (by_node, by_rule) = (gauges("node"), gauges("rule"));
        let measured =
            IntGauge::new("upstream_memory_measured", "1 while the proxy can read Redis's memory.");
        Ok(Self {
            measured: register(registry, measured)?,
            used: by_node("upstream_memory_used_bytes", "Memory that counts against maxmemory.")?,
            limit: by_node("upstream_memory_max_bytes", "maxmemory, or 0 if there is none.")?,
            growth: by_node(
                "upstream_memory_growth_bytes_per_second",
                "Growth over the last minute.",
            )?,
            full_in: by_node(
                "upstream_memory_full_in_seconds",
                "Time until maxmemory at that rate.",
            )?,
            quota: by_rule("quota_bytes", "A rule's memory quota.")?,
            quota_used: by_rule("quota_used_bytes", "Memory that the keys under a quota take.")?,
            quota_measured: by_rule(
                "quota_measured",
                "1 while a quota is measured, and so enforced.",
            )?,
        })
    }

    pub fn record_server(&self, node: &str, used: u64, limit: u64, forecast: &Forecast) {
        set(&self.used, node, Some(used as f64));
        set(&self.limit, node, Some(limit as f64));
        set(&self.growth, node, Some(forecast.growth()));
        set(&self.full_in, node, forecast.seconds_until(limit));
        self.measured.set(1);
    }

    pub fn forget_servers(&self) {
        self.measured.set(0);
        [&self.used, &self.limit, &self.growth, &self.full_in]
            .into_iter()
            .for_each(GaugeVec::reset);
    }

    pub fn list_quotas(&self, rules: &Rules) {
        [&self.quota, &self.quota_used, &self.quota_measured].into_iter().for_each(GaugeVec::reset);
        for (rule, quota) in rules.quotas() {
            set(&self.quota, rules.name(rule), Some(quota.bytes as f64));
            self.record_quota(rules.name(rule), None);
        }
    }

    pub fn record_quota(&self, rule: &str, used: Option<u64>) {
        set(&self.quota_used, rule, used.map(|used| used as f64));
        set(&self.quota_measured, rule, Some(u8::from(used.is_some()).into()));
    }
}

/// An unknown value has no series, so that no alert takes it for 0.
fn set(gauges: &GaugeVec, label: &str, value: Option<f64>) {
    match value {
        Some(value) => gauges.with_label_values(&[label]).set(value),
        None => drop(gauges.remove_label_values(&[label])),
    }
}
