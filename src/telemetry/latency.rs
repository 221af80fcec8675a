//! The latency histogram. The `prometheus` crate's own cannot take a whole batch in one step.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus::core::{Collector, Desc};
use prometheus::proto::{Bucket, Histogram, Metric, MetricFamily, MetricType};

const BOUNDS_MICROS: [u64; 15] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 10_000_000,
];

#[derive(Default)]
pub(super) struct Latencies {
    /// One more than the bounds, for what is above them all.
    buckets: [u64; BOUNDS_MICROS.len() + 1],
    sum_micros: u64,
}

impl Latencies {
    #[inline]
    pub(super) fn observe(&mut self, elapsed: Duration, count: u64) {
        let micros = elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros());
        self.buckets[BOUNDS_MICROS.iter().take_while(|&&bound| bound < micros).count()] += count;
        self.sum_micros += micros * count;
    }
}

#[derive(Clone)]
pub(super) struct LatencyHistogram {
    description: Desc,
    total: Arc<Mutex<Latencies>>,
}

impl LatencyHistogram {
    pub(super) fn new(name: &str, help: &str) -> prometheus::Result<Self> {
        let description = Desc::new(name.into(), help.into(), Vec::new(), Default::default())?;
        Ok(Self { description, total: Arc::default() })
    }

    pub(super) fn add(&self, more: &Latencies) {
        let mut total = self.total.lock().expect("adding does not panic");
        total.buckets.iter_mut().zip(more.buckets).for_each(|(bucket, count)| *bucket += count);
        total.sum_micros += more.sum_micros;
    }
}

impl Collector for LatencyHistogram {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.description]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let total = self.total.lock().expect("adding does not panic");
        let seconds = |micros| Duration::from_micros(micros).as_secs_f64();
        let buckets = BOUNDS_MICROS.iter().enumerate().map(|(index, &bound)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(seconds(bound));
            bucket.set_cumulative_count(total.buckets[..=index].iter().sum());
            bucket
        });
        let mut histogram = Histogram::default();
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(total.buckets.iter().sum());
        histogram.set_sample_sum(seconds(total.sum_micros));

        let mut metric = Metric::default();
        metric.set_histogram(histogram);
        let mut family = MetricFamily::default();
        family.set_name(self.description.fq_name.clone());
        family.set_help(self.description.help.clone());
        family.set_field_type(MetricType::HISTOGRAM);
        family.set_metric(vec![metric]);
        vec![family]
    }
}
