//! Keeps each quota's usage true, in three ways of falling speed and rising cost.
//!
//! | What is measured | When | What that follows |
//! |---|---|---|
//! | Keys just written | At once if a write waits | This proxy's writes |
//! | The sample | Every second, and before a quota is called full | Deletes and expiry |
//! | All keys | Again and again, slowly | Keys that others made, or that were there before |

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::meter::{Meter, is_denial, patiently};
use super::{MemoryWatch, REMEDY};
use crate::keyspace::Sample;
use crate::rules::{Location, RuleId, Rules};
use crate::upstream::walk::Walk;
use crate::upstream::{CallError, Connection};

const SETTLE_INTERVAL: Duration = Duration::from_millis(100);
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// While a quota is full, so that its writes pass again soon after a clean-up.
const FULL_REFRESH_INTERVAL: Duration = Duration::from_millis(200);
const WALK_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long writes wait for the first walk. After that, they are judged by what it has found so far.
const FIRST_WALK_GRACE: Duration = Duration::from_millis(500);
/// A walk rests this many times as long as it works, so it takes 3% of Redis's time.
const REST: u32 = 32;
/// The same for the first walk, and while Redis grows by a tenth of a quota during one.
const URGENT_REST: u32 = 2;
/// It works for this long between two rests, in steps that other clients' commands come between.
const STINT: Duration = Duration::from_millis(5);

struct Account {
    rule: RuleId,
    sample: Sample,
    refreshed_at: Option<Instant>,
    is_full: bool,
}

struct Auditor<'a> {
    watch: &'a MemoryWatch,
    rules: &'a Rules,
    accounts: &'a mut [Account],
    meter: Meter,
    /// Nothing is reported before then.
    silent_until: Instant,
    /// Whether a walk has come round.
    has_walked: &'a mut bool,
}

pub(super) async fn watch(watch: Arc<MemoryWatch>) {
    let (mut changes, mut topologies) = (watch.rules.subscribe(), watch.upstream.topologies());
    let mut accounts = Vec::new();
    loop {
        let rules = changes.borrow_and_update().clone();
        let audit = async {
            if let Some(rules) = &rules {
                accounts = open_accounts(rules, std::mem::take(&mut accounts));
                watch.metrics.list_quotas(rules);
                if !accounts.is_empty() {
                    keep_auditing(&watch, rules, &mut accounts).await;
                }
            }
            std::future::pending::<()>().await
        };
        tokio::select! {
            () = audit => {}
            _ = changes.changed() => {}
            _ = topologies.changed() => {}
        }
    }
}

fn open_accounts(rules: &Rules, mut old: Vec<Account>) -> Vec<Account> {
    let open = |(rule, quota)| {
        let kept = old.iter().position(|it| Arc::ptr_eq(&it.sample.quota, quota));
        let sample =
            kept.map_or_else(|| Sample::new(Arc::clone(quota)), |at| old.swap_remove(at).sample);
        Account { rule, sample, refreshed_at: None, is_full: false }
    };
    rules.quotas().map(open).collect()
}

async fn keep_auditing(watch: &MemoryWatch, rules: &Rules, accounts: &mut [Account]) {
    let mut is_logged = false;
    loop {
        let mut has_walked = false;
        let Err(error) = async {
            let meter = Meter::open(&watch.upstream).await?;
            let silent_until = Instant::now() + FIRST_WALK_GRACE;
            Auditor { watch, rules, accounts, meter, silent_until, has_walked: &mut has_walked }
                .run()
                .await
        }
        .await;
        for account in &mut *accounts {
            account.sample.quota.report_failure();
            watch.metrics.record_quota(rules.name(account.rule), None);
        }
        is_logged &= !has_walked;
        if is_denial(&error) && !std::mem::replace(&mut is_logged, true) {
            tracing::warn!(%error, "cannot measure keys, so no quota is enforced: {REMEDY}");
        }
        sleep(RETRY_INTERVAL).await;
    }
}

impl Auditor<'_> {
    async fn run(mut self) -> Result<Infallible, CallError> {
        let smallest = self.accounts.iter().map(|it| it.sample.quota.bytes).min().unwrap_or(0);
        let (mut walker, mut alarming_total) = (Meter::open(&self.watch.upstream).await?, 0);
        loop {
            let total = self.watch.total.load(Ordering::Relaxed);
            self.accounts.iter_mut().for_each(|it| it.sample.begin_walk());
            for place in 0..walker.connections.len() {
                let keyspace = patiently(walker.connections[place].0.info("keyspace")).await?;
                for db in keyspace.databases().into_iter().map(|it| it.number) {
                    self.walk(walker.connection(place, db).await?, db, alarming_total).await?;
                }
            }
            self.accounts.iter_mut().for_each(|it| it.sample.end_walk());
            (*self.has_walked, self.silent_until) = (true, Instant::now());
            alarming_total = total + smallest / 10;
            self.settle_for(WALK_INTERVAL).await?;
        }
    }

    async fn walk(
        &mut self,
        connection: &mut Connection,
        db: u32,
        alarming_total: u64,
    ) -> Result<(), CallError> {
        let (watch, rules) = (self.watch, self.rules);
        let mut walk = Walk::new(&watch.upstream, connection);
        let mut stint_began = Instant::now();
        while !walk.is_done() {
            let (mut keys, mut owners) = (Vec::new(), Vec::new());
            let collect = |found: &[&[u8]]| {
                for (key, quotas) in found.iter().map(|key| (key, rules.quotas_of(db, key))) {
                    if !quotas.is_empty() {
                        keys.push((db, key.to_vec()));
                        owners.push(quotas);
                    }
                }
                Vec::new()
            };
            patiently(walk.step(rules.quota_scope(), collect)).await?;
            let sizes = self.meter.sizes(&keys).await?;
            for ((key, owners), bytes) in keys.iter().zip(owners).zip(sizes) {
                let accounts = self.accounts.iter_mut().filter(|it| owners.contains(&it.rule));
                accounts.for_each(|account| account.sample.record(key, bytes));
            }

            let worked = stint_began.elapsed();
            if worked >= STINT && Instant::now() >= self.silent_until {
                let is_urgent = watch.total.load(Ordering::Relaxed) >= alarming_total;
                self.settle_for(worked.min(2 * STINT) * if is_urgent { URGENT_REST } else { REST })
                    .await?;
                stint_began = Instant::now();
            }
        }
        Ok(())
    }

    async fn settle_for(&mut self, time: Duration) -> Result<(), CallError> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            for at in 0..self.accounts.len() {
                self.settle(at).await?;
            }
            let _ =
                timeout_at(end.min(Instant::now() + SETTLE_INTERVAL), self.watch.hurry.notified())
                    .await;
        }
        Ok(())
    }

    async fn settle(&mut self, at: usize) -> Result<(), CallError> {
        let Self { accounts, meter, .. } = self;
        let account = &mut accounts[at];
        let quota = account.sample.quota.clone();
        let mut landed = quota.take_landed();
        measure(meter, &mut account.sample, landed.keys.drain().collect()).await?;

        let is_full = account.sample.used() >= quota.bytes;
        let interval = if is_full { FULL_REFRESH_INTERVAL } else { REFRESH_INTERVAL };
        if is_full && !account.is_full
            || account.refreshed_at.is_none_or(|at| at.elapsed() >= interval)
        {
            let keys = account.sample.keys().cloned().collect();
            measure(meter, &mut account.sample, keys).await?;
            account.refreshed_at = Some(Instant::now());
        }
        let used = account.sample.report();
        account.is_full = used >= quota.bytes;
        self.watch.metrics.record_quota(self.rules.name(account.rule), Some(used));
        Ok(())
    }
}

async fn measure(
    meter: &mut Meter,
    sample: &mut Sample,
    mut keys: Vec<Location>,
) -> Result<(), CallError> {
    keys.sort_unstable_by_key(|(db, _)| *db);
    let sizes = meter.sizes(&keys).await?;
    keys.iter().zip(sizes).for_each(|(key, bytes)| sample.record(key, bytes));
    Ok(())
}
