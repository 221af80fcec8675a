//! Lets the first event of a kind through at once, and its repeats ever more rarely, as sums.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use prometheus::IntCounter;

use super::event::{Event, Kind};
use super::shares::Shares;

const FIRST_GAP: Duration = Duration::from_secs(1);
/// Also how long a kind must be quiet to count as new again.
const LONGEST_GAP: Duration = Duration::from_secs(60);

pub(super) struct Digest {
    series: IndexMap<Kind, Series>,
    shares: Shares,
    dropped: IntCounter,
}

#[derive(Default)]
struct Series {
    unwritten: Option<Event>,
    /// When the last line went out, and how long the next one waits.
    written: Option<(Instant, Duration)>,
}

impl Digest {
    pub fn new(shares: Shares, dropped: IntCounter) -> Self {
        Self { series: IndexMap::new(), shares, dropped }
    }

    pub fn add(&mut self, event: &Event) {
        match self.series.get_mut(&event.kind) {
            Some(Series { unwritten: Some(sum), .. }) => sum.merge(event),
            Some(series) => series.unwritten = Some(event.clone()),
            None if self.shares.take(&event.kind.rule) => {
                let series = Series { unwritten: Some(event.clone()), written: None };
                self.series.insert(event.kind.clone(), series);
            }
            None => self.dropped.inc_by(event.count),
        }
    }

    /// Offers `write` what is due by `now`, or else all. What it declines goes on being summed up.
    /// True if it declined nothing.
    pub fn release(&mut self, now: Option<Instant>, mut write: impl FnMut(&Event) -> bool) -> bool {
        let mut has_room = true;
        self.series.retain(|kind, series| {
            let has_waited = |more| match now.zip(series.written) {
                Some((now, (written, gap))) => now >= written + gap + more,
                None => true,
            };
            match &series.unwritten {
                Some(event) if has_room && has_waited(Duration::ZERO) => {
                    has_room = write(event);
                    if has_room {
                        let gap = series.written.map_or(FIRST_GAP, |(_, gap)| gap * 4);
                        let written = now.map(|now| (now, gap.min(LONGEST_GAP)));
                        *series = Series { unwritten: None, written };
                    }
                }
                None if has_waited(LONGEST_GAP) => {
                    self.shares.give_back(&kind.rule);
                    return false;
                }
                _ => {}
            }
            true
        });
        has_room
    }
}
