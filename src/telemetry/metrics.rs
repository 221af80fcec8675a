//! The Prometheus metrics. `docs/metrics.md` lists them.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

use super::cache::CacheMetrics;
use super::latency::LatencyHistogram;
use super::{Counts, MemoryMetrics};
use crate::rewrite::cluster::Redirect;
use crate::rules::Rules;

/// Series are created at zero for this many rules, counted from the last, which are the pack's.
const RULES_EXPECTED: usize = 1000;

pub struct Metrics {
    registry: Registry,
    commands: IntCounterVec,
    durations: LatencyHistogram,
    rule_hits: IntCounterVec,
    reloads: IntCounterVec,
    reload_success: IntGauge,
    pub(super) audit_dropped: IntCounterVec,
    log_dropped: IntCounter,
    connections: IntCounter,
    bytes_in: IntCounter,
    bytes_out: IntCounter,
    protocol_errors: IntCounter,
    turned_away: IntCounter,
    link_failures: IntCounter,
    unavailable: IntCounter,
    size_probes: IntCounter,
    unguarded: IntCounter,
    redirects: IntCounterVec,
    pub cache: CacheMetrics,
    pub memory: MemoryMetrics,
    pub clients: IntGauge,
    pub links: IntGaugeVec,
    pub upstream_up: IntGauge,
}

pub(super) fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

impl Metrics {
    pub fn new(upstream: &super::UpstreamMetrics) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("redfence".into()), None)?;
        upstream.register(&registry)?;
        let counter = |name, help| register(&registry, IntCounter::new(name, help));
        let counters = |name, help, labels| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauge = |name, help| register(&registry, IntGauge::new(name, help));
        let gauges = |name, help, labels| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let histogram = |name, help| register(&registry, LatencyHistogram::new(name, help));
        let metrics = Self {
            commands: counters(
                "commands_total",
                "Commands received, refused ones included.",
                &["command"],
            )?,
            durations: histogram(
                "command_duration_seconds",
                "Time from forwarding a command to its reply.",
            )?,
            rule_hits: counters(
                "rule_hits_total",
                "Times that a rule applied.",
                &["rule", "action", "mode"],
            )?,
            reloads: counters("rules_reloads_total", "Attempts to reload the rules.", &["result"])?,
            reload_success: gauge(
                "rules_reload_success",
                "0 while a failed reload leaves older rules in force.",
            )?,
            audit_dropped: counters(
                "audit_dropped_total",
                "Rule hits that are missing from an output of the audit.",
                &["from"],
            )?,
            log_dropped: counter(
                "log_dropped_lines_total",
                "Lines dropped because standard error was not read.",
            )?,
            connections: counter("connections_total", "Clients accepted.")?,
            bytes_in: counter("received_bytes_total", "Bytes read from clients.")?,
            bytes_out: counter("sent_bytes_total", "Bytes written to clients.")?,
            protocol_errors: counter(
                "protocol_errors_total",
                "Clients closed for malformed input.",
            )?,
            turned_away: counter(
                "protected_mode_refusals_total",
                "Clients turned away by protected mode.",
            )?,
            link_failures: counter(
                "link_failures_total",
                "Links to Redis that broke or failed to open.",
            )?,
            unavailable: counter(
                "unsent_commands_total",
                "Commands that failed because no link could carry them.",
            )?,
            size_probes: counter("size_probes_total", "Commands sent to find out a key's size.")?,
            unguarded: counter(
                "unguarded_commands_total",
                "Commands that passed because no user may ask for their key's size.",
            )?,
            redirects: counters("redirects_total", "Cluster redirects followed.", &["kind"])?,
            memory: MemoryMetrics::new(&registry)?,
            cache: CacheMetrics::new(&registry)?,
            clients: gauge("clients", "Connected clients.")?,
            links: gauges("links", "Links to Redis.", &["role"])?,
            upstream_up: gauge("upstream_up", "1 while Redis answers.")?,
            registry,
        };
        metrics.reload_success.set(1);
        for result in ["success", "failure"] {
            metrics.reloads.with_label_values(&[result]);
        }
        Ok(metrics)
    }

    pub fn count_reload(&self, has_succeeded: bool) {
        self.reloads.with_label_values(&[if has_succeeded { "success" } else { "failure" }]).inc();
        self.reload_success.set(has_succeeded.into());
    }

    /// Starts the rules' series at zero, without which `increase()` misses the first hit.
    pub fn expect_hits(&self, rules: &Rules) {
        for rule in rules.ids().skip(rules.ids().len().saturating_sub(RULES_EXPECTED)) {
            for action in rules.actions(rule) {
                self.rule_hits.with_label_values(&[
                    rules.name(rule),
                    action.as_str(),
                    rules.mode(rule).as_str(),
                ]);
            }
        }
    }

    /// By the rule's name, and then by action.
    pub fn hits_by_rule(&self) -> BTreeMap<String, BTreeMap<String, u64>> {
        let mut hits = BTreeMap::<_, BTreeMap<_, _>>::new();
        for series in self.rule_hits.collect().iter().flat_map(|family| family.get_metric()) {
            let label = |name| {
                let label = series.get_label().iter().find(|label| label.name() == name);
                label.map(|label| label.value().to_owned()).unwrap_or_default()
            };
            *hits.entry(label("rule")).or_default().entry(label("action")).or_default() +=
                series.get_counter().get_value() as u64;
        }
        hits
    }

    /// Adds a worker's counts, which were made under `rules`, and zeroes them.
    pub fn absorb(&self, counts: &mut Counts, rules: &Rules) {
        let counts = std::mem::replace(counts, Counts::new(rules));
        for (command, count) in
            rules.table().commands().iter().zip(counts.commands).filter(|(_, count)| *count > 0)
        {
            self.commands.with_label_values(&[command.name()]).inc_by(count);
        }
        for ((rule, action, mode), count) in counts.hits {
            self.rule_hits
                .with_label_values(&[rules.name(rule), action.as_str(), mode.as_str()])
                .inc_by(count);
        }
        for (kind, count) in Redirect::KINDS.into_iter().zip(counts.redirects) {
            self.redirects.with_label_values(&[kind]).inc_by(count);
        }
        self.cache.add(&counts.cache);
        self.durations.add(&counts.latencies);
        self.connections.inc_by(counts.connections);
        self.bytes_in.inc_by(counts.bytes_in);
        self.bytes_out.inc_by(counts.bytes_out);
        self.protocol_errors.inc_by(counts.protocol_errors);
        self.turned_away.inc_by(counts.turned_away);
        self.link_failures.inc_by(counts.link_failures);
        self.unavailable.inc_by(counts.unavailable);
        self.size_probes.inc_by(counts.size_probes);
        self.unguarded.inc_by(counts.unguarded);
    }

    /// Adds a metric that is kept elsewhere.
    pub(super) fn register<M: Collector + Clone + 'static>(
        &self,
        metric: prometheus::Result<M>,
    ) -> prometheus::Result<M> {
        register(&self.registry, metric)
    }

    pub fn snapshot(&self) -> super::Snapshot {
        super::Snapshot(self.registry.gather())
    }

    pub fn render(&self) -> prometheus::Result<String> {
        self.log_dropped.inc_by(super::log::dropped_lines() - self.log_dropped.get());
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
