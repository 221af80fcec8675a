//! Picks events in proportion to their bytes, for the price of one subtraction each.

/// So many recent events are all picked, so that a quiet proxy shows everything.
const UNSAMPLED: f64 = 1000.0;
/// Bounds the error at the highest loads.
const LONGEST_STRIDE: f64 = 256.0 * 1024.0;
/// An event this large is always picked.
const LONGEST_GAP: f64 = 1024.0 * 1024.0;

pub struct Countdown {
    left: usize,
    /// The mean number of bytes between two picks.
    stride: f64,
    /// How much each pick lengthens the stride. So the picks grow with the root of the traffic.
    step: f64,
    recent_picks: f64,
}

impl Countdown {
    pub fn new(step: f64) -> Self {
        Self { left: 0, stride: 1.0, step, recent_picks: 0.0 }
    }

    /// Counts `bytes`, unless a pick falls among them.
    #[inline(always)]
    pub fn passes(&mut self, bytes: usize) -> bool {
        let passes = bytes < self.left;
        self.left -= if passes { bytes } else { 0 };
        passes
    }

    /// Picks an event that did not pass, and says how many like it that stands for.
    pub fn pick(&mut self, bytes: usize) -> f64 {
        let chance = -(-(bytes as f64) / self.stride).exp_m1();
        self.recent_picks += 1.0;
        self.restart();
        1.0 / chance
    }

    /// Notes that the last pick took the work of `picks`, so that such picks come more seldom.
    pub fn charge(&mut self, picks: usize) {
        self.recent_picks += picks.saturating_sub(1) as f64;
    }

    pub fn fade(&mut self, factor: f64) {
        self.recent_picks *= factor;
        self.restart();
    }

    /// A gap of random length cannot fall into step with any rhythm in the traffic.
    fn restart(&mut self) {
        self.stride = ((self.recent_picks - UNSAMPLED) * self.step).clamp(1.0, LONGEST_STRIDE);
        self.left = (-self.stride * (1.0 - fastrand::f64()).ln()).min(LONGEST_GAP).ceil() as usize;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_picks_stand_for_all_events_and_miss_no_large_one() {
        fastrand::seed(1);
        let (mut countdown, mut picks, mut events) = (Countdown::new(1.0), 0, 0.0);
        for _ in 0..1_000_000 {
            if !countdown.passes(200) {
                (picks, events) = (picks + 1, events + countdown.pick(200));
            }
        }
        assert!(picks < 25_000 && (970_000.0..1_030_000.0).contains(&events), "{picks} {events}");
        assert!(!countdown.passes(1 << 20));
    }
}
