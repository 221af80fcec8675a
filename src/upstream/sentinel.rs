//! Follows the primary that the sentinels name.
//!
//! Each sentinel is asked regularly, whenever it announces a change, and whenever the primary is in
//! doubt. Every failover raises an epoch, so a sentinel that missed one cannot lead the proxy back.
//! Sentinels that are set up anew count from zero again, so a dead one's answer must not stand for ever.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::breaker::jitter;
use super::node::Origin;
use super::{CallError, Connection, Node, Upstream, addresses, within};
use crate::config::Endpoint;
use crate::resp::OwnedRequest;
use crate::session::Login;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// However many doubts and events there are, a sentinel is not asked more often than this.
const LEAST_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(2);
/// How long the first choice waits for slow sentinels, since a fast one may be out of date.
const FIRST_ROUND: Duration = Duration::from_millis(500);
/// How long a silent sentinel's answer stands in any case. The others hear of a failover within 2 s.
const LEAST_LIFE: Duration = Duration::from_secs(5);
/// The leader of a failover announces the first well before the second.
const EVENTS: [&str; 3] = ["SUBSCRIBE", "+promoted-slave", "+switch-master"];

#[derive(Clone, PartialEq)]
struct Opinion {
    epoch: i64,
    primary: Endpoint,
}

#[derive(Clone, Default)]
struct Report {
    opinion: Option<Opinion>,
    /// Since when it could not be asked.
    silent_since: Option<Instant>,
    /// Why it could not be asked the last time.
    complaint: Option<String>,
}

/// Returns once the sentinels have had the time to name a primary, and goes on following them.
pub(super) async fn follow(
    upstream: &Arc<Upstream>,
    sentinels: &[Endpoint],
    name: &str,
    login: Option<Login>,
) {
    let (sender, mut reports) = watch::channel(vec![Report::default(); sentinels.len()]);
    for (place, endpoint) in sentinels.iter().enumerate() {
        let node = upstream.node(&endpoint.host, endpoint.port);
        let sentinel = Sentinel {
            node,
            name: name.into(),
            login: login.clone(),
            reports: sender.clone(),
            place,
        };
        tokio::spawn(sentinel.watch());
    }
    let has_spoken = |report: &Report| report.opinion.is_some() || report.complaint.is_some();
    drop(timeout(FIRST_ROUND, reports.wait_for(|all| all.iter().all(has_spoken))).await);
    let upstream = upstream.clone();
    elect(&upstream, &mut reports);
    tokio::spawn(async move {
        let mut down_since = None;
        while reports.changed().await.is_ok() {
            let (now, is_down) = (Instant::now(), upstream.topology().home().is_down());
            down_since = is_down.then(|| down_since.unwrap_or(now));
            sender.send_if_modified(|reports| forget_the_dead(reports, down_since, now));
            elect(&upstream, &mut reports);
        }
    });
}

/// Drops the answers of sentinels that have long been silent, if most others answer or the primary
/// is long gone too. A few that were cut off during a failover must not outvote them otherwise.
fn forget_the_dead(reports: &mut [Report], down_since: Option<Instant>, now: Instant) -> bool {
    let is_long = |since: Option<Instant>| since.is_some_and(|since| now - since >= LEAST_LIFE);
    let answering = reports.iter().filter(|it| it.opinion.is_some() && it.complaint.is_none());
    let needed = if is_long(down_since) { 1 } else { reports.len() / 2 + 1 };
    if answering.count() < needed {
        return false;
    }
    let dead = reports.iter_mut().filter(|report| is_long(report.silent_since));
    dead.filter_map(|report| report.opinion.take()).count() > 0
}

/// The old primary is left at once. Whether the new one really is one, each link checks for itself.
fn elect(upstream: &Upstream, reports: &mut watch::Receiver<Vec<Report>>) {
    let current = upstream.topology().home().clone();
    let newest = newest(&reports.borrow_and_update(), current.endpoint());
    if let Some(primary) = newest.filter(|primary| primary != current.endpoint()) {
        upstream.move_to(Node::new(primary, Origin::Elected, &upstream.dialer));
    }
}

/// Sentinels that agree on the epoch may still spell the address differently.
fn newest(reports: &[Report], current: &Endpoint) -> Option<Endpoint> {
    let opinions = reports.iter().filter_map(|report| report.opinion.as_ref());
    let newest = opinions.max_by_key(|opinion| (opinion.epoch, opinion.primary == *current));
    newest.map(|opinion| opinion.primary.clone())
}

struct Sentinel {
    node: Node,
    name: String,
    login: Option<Login>,
    reports: watch::Sender<Vec<Report>>,
    place: usize,
}

impl Sentinel {
    async fn watch(self) {
        loop {
            let Err(error) = self.watch_one_connection().await;
            self.report(Err(error.to_string()));
            sleep(jitter(RETRY_INTERVAL)).await;
        }
    }

    async fn watch_one_connection(&self) -> Result<Infallible, CallError> {
        let mut doubts = self.node.dialer().doubts.subscribe();
        let (mut questions, mut events) =
            (within(PATIENCE, self.open()).await?, within(PATIENCE, self.open()).await?);
        // If the user may not subscribe, nothing comes, and polling does the work.
        if let Err(CallError::Io(error)) =
            within(PATIENCE, events.call_raw(&OwnedRequest::new(EVENTS))).await
        {
            return Err(error.into());
        }
        loop {
            self.report(Ok(within(PATIENCE, self.ask(&mut questions)).await?));
            sleep(LEAST_INTERVAL).await;
            tokio::select! {
                heard = events.hear() => heard?,
                _ = doubts.changed() => {}
                () = sleep(POLL_INTERVAL) => {}
            }
        }
    }

    async fn open(&self) -> Result<Connection, CallError> {
        let mut connection = Connection::connect(&self.node).await?;
        if let Some(login) = &self.login {
            connection.call_raw(&login.auth()).await?;
        }
        Ok(connection)
    }

    /// The address in SENTINEL MASTER lags behind its epoch during a failover, so it takes a second question.
    async fn ask(&self, connection: &mut Connection) -> Result<Opinion, CallError> {
        let question = |subject| OwnedRequest::new(["SENTINEL", subject, &self.name]);
        let malformed = || io::Error::other("the sentinel's reply is malformed");
        let epoch = addresses::epoch(connection.call_raw(&question("MASTER")).await?)
            .ok_or_else(malformed)?;
        let address = connection.call_raw(&question("GET-MASTER-ADDR-BY-NAME")).await?;
        Ok(Opinion { epoch, primary: addresses::primary(address).ok_or_else(malformed)? })
    }

    fn report(&self, outcome: Result<Opinion, String>) {
        self.reports.send_modify(|reports| {
            let report = &mut reports[self.place];
            match outcome {
                Ok(opinion) => *report = Report { opinion: Some(opinion), ..Report::default() },
                Err(reason) if report.complaint.as_ref() != Some(&reason) => {
                    tracing::warn!(sentinel = %self.node, reason, "cannot ask a sentinel");
                    report.complaint = Some(reason);
                    report.silent_since.get_or_insert_with(Instant::now);
                }
                Err(_) => {}
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_sentinel_is_outvoted_only_by_most_others_or_once_its_primary_is_gone() {
        let start = Instant::now();
        let report = |silent_since: Option<Instant>| Report {
            opinion: Some(Opinion { epoch: 1, primary: Endpoint { host: "a".into(), port: 1 } }),
            complaint: silent_since.map(|_| "refused".into()),
            silent_since,
        };
        let forgets = |silences: &[Option<Instant>], down_since, after| {
            let mut reports: Vec<_> = silences.iter().copied().map(report).collect();
            forget_the_dead(&mut reports, down_since, start + after)
        };
        let (dead, alive) = (Some(start), None);
        assert!(forgets(&[dead, alive, alive], None, LEAST_LIFE));
        assert!(!forgets(&[dead, alive, alive], None, LEAST_LIFE / 2));
        assert!(!forgets(&[dead, dead, alive], None, LEAST_LIFE * 1000));
        assert!(forgets(&[dead, dead, alive], Some(start), LEAST_LIFE));
        assert!(!forgets(&[dead, dead, alive], Some(start + LEAST_LIFE), LEAST_LIFE));
        assert!(!forgets(&[dead, dead, dead], Some(start), LEAST_LIFE));
    }
}
