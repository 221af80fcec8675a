//! When the proxy stops: on a signal, or once another process has taken over its ports.

use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval};

use super::leaving::LAST_ENTRY;
use super::worker::Worker;
use super::{Services, Workers};

/// The grace period after SIGINT or a second SIGTERM.
const HURRIED: Duration = Duration::from_secs(1);
/// After a takeover, the time for the HTTP requests that were accepted last.
const SETTLING: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_millis(20);

pub struct Shutdown {
    interrupt: Signal,
    terminate: Signal,
}

impl Shutdown {
    /// From here on, a signal waits for `run`.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Returns when the process is to exit. `http` accepts for as long as it is polled, and
    /// `replaced` keeps the ports open for as long as it exists.
    pub async fn run(
        mut self,
        services: &Services,
        workers: &Workers,
        http: impl Future<Output = io::Result<()>>,
        replaced: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let (delay, grace) = (services.config.shutdown_delay, services.config.shutdown_grace);
        let (mut http, mut replaced) = (pin!(http), Some(Box::pin(replaced)));
        let (mut countdown, mut was_replaced, mut is_planned) =
            (Countdown::default(), false, false);
        let mut sweeps = interval(SWEEP_INTERVAL);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                result = &mut http, if !was_replaced => return result,
                Some(()) = async { replaced.as_mut()?.await; Some(()) } => {
                    (replaced, was_replaced) = (None, true);
                    workers.on_each(Worker::stop_accepting).await;
                    countdown.start("another process has taken over", SETTLING, grace);
                }
                _ = self.terminate.recv() => match services.stopping.swap(true, Ordering::Relaxed) {
                    false => countdown.start("SIGTERM", delay, grace),
                    true => countdown.start("a second signal", Duration::ZERO, HURRIED),
                },
                _ = self.interrupt.recv() => {
                    services.stopping.store(true, Ordering::Relaxed);
                    countdown.start("SIGINT", Duration::ZERO, HURRIED);
                }
                _ = sweeps.tick(), if countdown.has_started() => {
                    let Some(progress) = countdown.progress() else { continue };
                    if !std::mem::replace(&mut is_planned, true) {
                        workers.on_each(Worker::plan_leaving).await;
                    }
                    let counts = workers.on_each(move |worker| worker.see_off(progress)).await;
                    let clients: usize = counts.iter().sum();
                    if (clients == 0 || progress >= LAST_ENTRY) && replaced.take().is_some() {
                        // The next sweep counts those that came in last.
                        workers.on_each(Worker::stop_accepting).await;
                    } else if clients == 0 {
                        tracing::info!("stopped");
                        return Ok(());
                    } else if progress >= 1.0 {
                        tracing::warn!(clients, "stopped before all replies were delivered");
                        return Ok(());
                    }
                }
            }
        }
    }
}

/// Each cause starts a grace period, and the one that is furthest along counts.
#[derive(Default)]
struct Countdown(Vec<GracePeriod>);

struct GracePeriod {
    caused_at: Instant,
    delay: Duration,
    length: Duration,
}

impl Countdown {
    fn start(&mut self, cause: &str, delay: Duration, length: Duration) {
        tracing::info!(cause, grace = ?length, "draining");
        let length = length.max(SWEEP_INTERVAL);
        self.0.push(GracePeriod { caused_at: Instant::now(), delay, length });
    }

    fn has_started(&self) -> bool {
        !self.0.is_empty()
    }

    /// The share of the grace period that has passed, once its delay is over.
    fn progress(&self) -> Option<f64> {
        let shares = self.0.iter().filter_map(|period| {
            let passed = period.caused_at.elapsed().checked_sub(period.delay)?;
            Some(passed.div_duration_f64(period.length))
        });
        shares.reduce(f64::max)
    }
}
