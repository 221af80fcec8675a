//! What the proxy tells its operators. Workers count on their own, and hand over now and then.

mod audit;
mod cache;
mod clients;
mod counts;
mod latency;
pub mod log;
mod memory;
mod metrics;
mod snapshot;
mod upstream;

pub use audit::{Audit, AuditBatch, Event, Report};
pub use clients::{Clients, Finding, Identity, SlowEntry, Source, Stall, Trouble};
pub use counts::Counts;
pub use memory::MemoryMetrics;
pub use metrics::Metrics;
pub use snapshot::Snapshot;
pub use upstream::UpstreamMetrics;

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("counting does not panic")
}
