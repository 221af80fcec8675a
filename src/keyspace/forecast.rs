//! How soon a server will be full.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Long enough to even out buffers that come and go, short enough to show a runaway at once.
const SPAN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Forecast {
    readings: VecDeque<(Instant, u64)>,
}

impl Forecast {
    pub fn record(&mut self, now: Instant, used: u64) {
        self.readings.push_back((now, used));
        while self.readings.pop_front_if(|(at, _)| now - *at > SPAN).is_some() {}
    }

    /// In bytes a second.
    pub fn growth(&self) -> f64 {
        match self.readings.front().zip(self.readings.back()) {
            Some((first, last)) if last.0 > first.0 => {
                (last.1 as f64 - first.1 as f64) / (last.0 - first.0).as_secs_f64()
            }
            _ => 0.0,
        }
    }

    /// `None` if there is no limit, or memory is not growing towards it.
    pub fn seconds_until(&self, limit: u64) -> Option<f64> {
        let (_, used) = self.readings.back().filter(|_| limit > 0)?;
        match limit.saturating_sub(*used) {
            0 => Some(0.0),
            room => (self.growth() > 0.0).then(|| room as f64 / self.growth()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_minute_counts() {
        let (start, mut forecast) = (Instant::now(), Forecast::default());
        let mut record = |second, used| {
            forecast.record(start + Duration::from_secs(second), used);
            (forecast.seconds_until(1000), forecast.seconds_until(0))
        };
        assert_eq!(record(0, 100), (None, None));
        assert_eq!(record(10, 200), (Some(80.0), None));
        assert_eq!(record(70, 200), (None, None));
        assert_eq!(record(71, 1200), (Some(0.0), None));
    }
}
