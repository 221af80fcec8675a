//! The last quarter of an hour, so that a page opened after an alert shows what led to it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::sleep;

use crate::proxy::{Services, Workers};
use crate::telemetry::Snapshot;

const INTERVAL: Duration = Duration::from_secs(2);
pub(super) const KEPT: Duration = Duration::from_secs(15 * 60);

/// Oldest first.
pub(super) type History = VecDeque<Sample>;

/// One interval.
#[derive(Clone)]
pub(super) struct Sample {
    pub ended: Instant,
    pub seconds: f64,
    pub commands: f64,
    /// `None` until a rule caches.
    pub cached: Option<f64>,
    pub refused: f64,
    pub would_refuse: f64,
    /// Those two since the start.
    pub denials: [f64; 2],
    /// In seconds. `None` if nothing was answered.
    pub median: Option<f64>,
    pub p99: Option<f64>,
    /// Of all primaries together.
    pub memory_used: Option<f64>,
    pub memory_limit: Option<f64>,
}

pub(super) async fn record(services: Arc<Services>, workers: Workers, to: watch::Sender<History>) {
    let (mut began, mut before) = (Instant::now(), services.metrics.snapshot());
    loop {
        sleep(INTERVAL).await;
        workers.publish().await;
        let (ended, after) = (Instant::now(), services.metrics.snapshot());
        to.send_modify(|history| {
            history.retain(|sample| ended - sample.ended < KEPT);
            history.push_back(Sample::between((began, &before), (ended, &after)));
        });
        (began, before) = (ended, after);
    }
}

impl Sample {
    fn between(
        (began, before): (Instant, &Snapshot),
        (ended, after): (Instant, &Snapshot),
    ) -> Self {
        let increase = |name, labels: &[_]| {
            Some(after.sum(name, labels)? - before.sum(name, labels).unwrap_or(0.0))
        };
        let [earlier, denials] = [before, after].map(denials);
        let (refused, would_refuse) = (denials[0] - earlier[0], denials[1] - earlier[1]);
        let cached =
            ["hit", "stale"].map(|result| increase("cache_reads_total", &[("result", result)]));
        let has_cached = after.sum("cache_reads_total", &[]).is_some_and(|reads| reads > 0.0);
        let [earlier, mut latencies] =
            [before, after].map(|it| it.buckets("command_duration_seconds"));
        latencies.iter_mut().zip(earlier).for_each(|((_, count), (_, earlier))| *count -= earlier);
        Self {
            ended,
            seconds: (ended - began).as_secs_f64(),
            commands: increase("commands_total", &[]).unwrap_or(0.0),
            cached: has_cached.then(|| cached.into_iter().flatten().sum()),
            refused,
            would_refuse,
            denials,
            median: quantile(&latencies, 0.5),
            p99: quantile(&latencies, 0.99),
            memory_used: after.sum("upstream_memory_used_bytes", &[]),
            memory_limit: after.sum("upstream_memory_max_bytes", &[]).filter(|&limit| limit > 0.0),
        }
    }
}

/// Since the start: by rules that enforce, and by rules that observe.
pub(super) fn denials(metrics: &Snapshot) -> [f64; 2] {
    let sum = |mode| metrics.sum("rule_hits_total", &[("action", "deny"), ("mode", mode)]);
    ["enforce", "observe"].map(|mode| sum(mode).unwrap_or(0.0))
}

/// Estimates as Prometheus's `histogram_quantile` does: evenly within a bucket, and at most the
/// highest finite bound.
fn quantile(buckets: &[(f64, u64)], share: f64) -> Option<f64> {
    let rank = share * buckets.last().filter(|(_, total)| *total > 0)?.1 as f64;
    let at = buckets.iter().position(|&(_, count)| count as f64 >= rank)?;
    let ((low, below), (high, count)) =
        (at.checked_sub(1).map_or((0.0, 0), |at| buckets[at]), buckets[at]);
    let within = (rank - below as f64) / (count - below) as f64;
    Some(if high.is_finite() { low + (high - low) * within } else { low })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_evenly_within_its_bucket() {
        let buckets = |counts: [u64; 3]| {
            [1.0, 3.0, f64::INFINITY].into_iter().zip(counts).collect::<Vec<_>>()
        };
        assert_eq!(quantile(&buckets([10, 10, 10]), 0.5), Some(0.5));
        assert_eq!(quantile(&buckets([10, 20, 20]), 0.75), Some(2.0));
        assert_eq!(quantile(&buckets([0, 1, 20]), 0.5), Some(3.0));
        assert_eq!(quantile(&buckets([0, 0, 0]), 0.5), None);
    }
}
