//! The metrics at one moment, to be read by name. The dashboard so shows what Prometheus sees.

use prometheus::proto::{Metric, MetricFamily};

pub struct Snapshot(pub(super) Vec<MetricFamily>);

impl Snapshot {
    /// The sum of the counters or gauges that have all of `labels`, if there are any.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let has = |series: &Metric, label: &(&str, &str)| {
            series.get_label().iter().any(|it| (it.name(), it.value()) == *label)
        };
        self.series(name)
            .filter(|series| labels.iter().all(|label| has(series, label)))
            .map(|series| series.get_counter().get_value() + series.get_gauge().get_value())
            .reduce(|sum, value| sum + value)
    }

    /// A histogram's upper bounds, each with the count up to it. The last is infinite.
    pub fn buckets(&self, name: &str) -> Vec<(f64, u64)> {
        let histograms = self.series(name).map(Metric::get_histogram);
        histograms
            .flat_map(|histogram| {
                let buckets = histogram.get_bucket().iter();
                let buckets = buckets.map(|it| (it.upper_bound(), it.cumulative_count()));
                buckets.chain([(f64::INFINITY, histogram.get_sample_count())])
            })
            .collect()
    }

    fn series(&self, name: &str) -> impl Iterator<Item = &Metric> {
        let family = self.0.iter().find(|it| it.name().strip_prefix("redfence_") == Some(name));
        family.into_iter().flat_map(MetricFamily::get_metric)
    }
}
