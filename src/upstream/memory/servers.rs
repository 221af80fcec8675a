//! How full each primary is.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::meter::{Meter, is_denial, patiently};
use super::{MemoryWatch, REMEDY};
use crate::keyspace::Forecast;
use crate::upstream::CallError;

const INTERVAL: Duration = Duration::from_secs(1);
/// While a rule sheds writes by it. Redis can take in a megabyte each millisecond.
const SHORT_INTERVAL: Duration = Duration::from_millis(20);
/// Each denial is an entry in Redis's ACL log.
const DENIED_INTERVAL: Duration = Duration::from_secs(60);

struct Servers {
    watch: Arc<MemoryWatch>,
    /// The last complaint in the log, while it holds.
    complaint: Option<&'static str>,
}

pub(super) async fn watch(watch: Arc<MemoryWatch>) {
    let (mut rules, mut topologies) = (watch.rules.subscribe(), watch.upstream.topologies());
    let mut servers = Servers { watch: watch.clone(), complaint: None };
    let _ = rules.wait_for(Option::is_some).await;
    loop {
        let failure = tokio::select! {
            Err(error) = servers.measure() => Some(error),
            _ = topologies.changed() => None,
        };
        watch.fullest.store(0, Ordering::Relaxed);
        watch.metrics.forget_servers();
        match failure {
            Some(error) if is_denial(&error) && servers.is_needed() => {
                if servers.complain("denied") {
                    tracing::warn!(%error, "cannot read Redis's memory, so `memory_above` never holds: {REMEDY}");
                }
                sleep(INTERVAL).await;
            }
            Some(error) if is_denial(&error) => {
                if servers.complain("no metrics") {
                    tracing::info!(%error, "cannot read Redis's memory, so it has no metrics: {REMEDY}");
                }
                let _ = timeout(DENIED_INTERVAL, rules.changed()).await;
            }
            Some(_) => sleep(INTERVAL).await,
            None => {}
        }
    }
}

impl Servers {
    fn is_needed(&self) -> bool {
        self.watch.rules.borrow().as_ref().is_some_and(|rules| rules.watches_memory())
    }

    /// True if it is news.
    fn complain(&mut self, complaint: &'static str) -> bool {
        self.complaint.replace(complaint) != Some(complaint)
    }

    async fn measure(&mut self) -> Result<Infallible, CallError> {
        let Meter { topology, mut connections } = Meter::open(&self.watch.upstream).await?;
        let mut forecasts: Vec<_> = connections.iter().map(|_| Forecast::default()).collect();
        loop {
            let (mut fullest, mut total) = (None::<f64>, 0);
            let each = topology.primaries().iter().zip(&mut connections).zip(&mut forecasts);
            for ((node, (connection, _)), forecast) in each {
                let info = patiently(connection.info("memory")).await?;
                let (used, limit) = (info.memory_used(), info.number("maxmemory"));
                forecast.record(Instant::now(), used);
                self.watch.metrics.record_server(&node.to_string(), used, limit, forecast);
                total += used;
                if limit > 0 {
                    fullest = Some(fullest.unwrap_or(0.0).max(100.0 * used as f64 / limit as f64));
                }
            }
            self.watch.fullest.store(fullest.unwrap_or(0.0).to_bits(), Ordering::Relaxed);
            self.watch.total.store(total, Ordering::Relaxed);
            let is_needed = self.is_needed();
            if fullest.is_some() || !is_needed {
                self.complaint = None;
            } else if self.complain("no limit") {
                tracing::warn!("Redis has no maxmemory, so `memory_above` never holds");
            }
            sleep(if is_needed { SHORT_INTERVAL } else { INTERVAL }).await;
        }
    }
}
