//! Sizes each step of a SCAN loop by the time that the last one took.

use std::time::Duration;

/// How long one step may keep Redis from its other clients.
const STEP: Duration = Duration::from_micros(450);
/// Every so many steps, one of COUNT 1 measures the round trip, which is not work of ours.
const STEPS_PER_BASELINE: u32 = 32;
const FIRST_COUNT: f64 = 250.0;
const COUNTS: (f64, f64) = (16.0, 20_000.0);

pub struct Pace {
    count: f64,
    steps: u32,
    /// The last few measured round trips. The shortest counts, since noise only adds.
    baselines: [Duration; 3],
}

impl Default for Pace {
    fn default() -> Self {
        Self { count: FIRST_COUNT, steps: 0, baselines: [Duration::MAX; 3] }
    }
}

impl Pace {
    /// The COUNT for the next step.
    pub fn count(&self) -> usize {
        if self.is_baseline_step() { 1 } else { self.count as usize }
    }

    /// Notes how long that step took, from request to reply.
    pub fn record(&mut self, elapsed: Duration) {
        if self.is_baseline_step() {
            self.baselines.rotate_right(1);
            self.baselines[0] = elapsed;
        } else {
            let baseline = self.baselines.into_iter().min().unwrap_or_default();
            // Where every command waits longer than a step, a shorter step would spare nobody.
            let target = STEP.max(baseline);
            let work = elapsed.saturating_sub(baseline).max(Duration::from_micros(1));
            // The root damps the change, so that one slow round trip does not undo the estimate.
            let change = target.div_duration_f64(work).sqrt().clamp(0.5, 1.5);
            self.count = (self.count * change).clamp(COUNTS.0, COUNTS.1);
        }
        self.steps = self.steps.wrapping_add(1);
    }

    fn is_baseline_step(&self) -> bool {
        // More often at first, so that one slow measurement cannot let the steps grow.
        self.steps.is_multiple_of(if self.steps < 12 { 4 } else { STEPS_PER_BASELINE })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The work in a step once the pace has settled.
    fn settled_step(round_trip: Duration, per_key: Duration) -> Duration {
        let mut pace = Pace::default();
        for _ in 0..50 {
            pace.record(round_trip + per_key * pace.count() as u32);
        }
        per_key * pace.count() as u32
    }

    #[test]
    fn steps_settle_at_the_target_whatever_a_key_costs() {
        for nanos in [50, 1_000, 20_000] {
            let step = settled_step(Duration::from_micros(60), Duration::from_nanos(nanos));
            assert!(step.abs_diff(STEP) < STEP / 10, "{step:?} at {nanos} ns a key");
        }
    }

    #[test]
    fn a_long_round_trip_does_not_shrink_the_steps() {
        let round_trip = Duration::from_millis(2);
        assert!(
            settled_step(round_trip, Duration::from_micros(1)).abs_diff(round_trip)
                < round_trip / 10
        );
    }
}
