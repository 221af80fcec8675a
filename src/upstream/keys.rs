//! Answers KEYS from SCAN. Callers who wait at the same time share one pass over the database.
//!
//! A caller never joins a pass that has begun: it could miss a key that it has just written.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::walk::Walk;
use super::{CallError, Connection, Node, Upstream};
use crate::resp::{OwnedRequest, frame};
use crate::rewrite::{KeySet, KeysBudget, OverBudget};
use crate::rules::glob;
use crate::session::{Profile, Protocol};

/// Bounds a pass's memory, and the matching that it does for each key.
const PATTERNS_PER_PASS: usize = 32;
/// How long a connection waits for the next KEYS.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum KeysError {
    OverBudget(OverBudget),
    /// The user's ACL does not allow KEYS.
    Denied,
    /// Redis's error text.
    Refused(String),
    Unreachable(String),
}

type Outcome = Result<Bytes, KeysError>;

pub struct KeysJob {
    pub profile: Profile,
    pub pattern: Vec<u8>,
    /// Nobody knows yet whether the user may run KEYS.
    pub is_unchecked: bool,
    /// Dead once the client has gone.
    pub wanted: Weak<()>,
    pub asked_at: Instant,
    /// Gets the encoded reply.
    pub done: Box<dyn FnOnce(Outcome) + Send + Sync>,
}

/// Takes jobs from any thread. A client has one at a time, which bounds the queue.
pub struct KeysQueue(UnboundedSender<KeysJob>);

impl KeysQueue {
    /// Starts serving on the current runtime.
    pub fn start(upstream: Arc<Upstream>, budget: KeysBudget) -> Self {
        let (sender, jobs) = mpsc::unbounded_channel();
        tokio::spawn(sort_by_profile(upstream, budget, jobs));
        Self(sender)
    }

    pub fn submit(&self, job: KeysJob) {
        // It fails only while the process exits.
        let _ = self.0.send(job);
    }
}

async fn sort_by_profile(
    upstream: Arc<Upstream>,
    budget: KeysBudget,
    mut jobs: UnboundedReceiver<KeysJob>,
) {
    let mut queues = HashMap::<Profile, KeysQueue>::default();
    while let Some(job) = jobs.recv().await {
        queues.retain(|_, queue| !queue.0.is_closed());
        let profile = Profile { protocol: Protocol::Resp2, ..job.profile.clone() };
        let queue = queues.entry(profile).or_insert_with_key(|profile| {
            let (sender, jobs) = mpsc::unbounded_channel();
            let scans = Scans {
                upstream: upstream.clone(),
                profile: profile.clone(),
                budget,
                connections: HashMap::default(),
            };
            tokio::spawn(scans.serve(jobs));
            KeysQueue(sender)
        });
        queue.submit(job);
    }
}

/// One pattern, and all who asked for it.
struct Search {
    pattern: Vec<u8>,
    keys: KeySet,
    /// The oldest first.
    jobs: Vec<KeysJob>,
}

impl Search {
    fn finish(&mut self, outcome: &Outcome) {
        self.jobs.drain(..).for_each(|job| (job.done)(outcome.clone()));
    }

    /// Drops the callers who have gone or are over budget. False if that leaves none.
    fn goes_on(&mut self, budget: &KeysBudget) -> bool {
        self.jobs.retain(|job| job.wanted.strong_count() > 0);
        while let Some(Err(over)) =
            self.jobs.first().map(|job| self.keys.check(budget, job.asked_at.elapsed()))
        {
            (self.jobs.remove(0).done)(Err(KeysError::OverBudget(over)));
        }
        !self.jobs.is_empty()
    }
}

/// The passes over one database as one user.
struct Scans {
    upstream: Arc<Upstream>,
    profile: Profile,
    budget: KeysBudget,
    connections: HashMap<Node, Connection>,
}

impl Scans {
    async fn serve(mut self, mut jobs: UnboundedReceiver<KeysJob>) {
        let mut waiting = Vec::new();
        loop {
            if waiting.is_empty() {
                match tokio::time::timeout(LINGER, jobs.recv()).await {
                    Ok(Some(job)) => waiting.push(job),
                    _ => return,
                }
            }
            waiting.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
            if waiting.iter().any(|job| job.is_unchecked) && self.is_denied().await == Some(true) {
                waiting.drain(..).for_each(|job| (job.done)(Err(KeysError::Denied)));
                continue;
            }
            let mut searches = group(&mut waiting);
            let was_idle = !self.connections.is_empty();
            let mut result = self.pass(&mut searches).await;
            if was_idle && matches!(result, Err(CallError::Io(_))) {
                // The server may have restarted since the last pass.
                searches.iter_mut().for_each(|search| search.keys = KeySet::default());
                result = self.pass(&mut searches).await;
            }
            let result = result.map_err(|error| match error {
                CallError::Refused(text) => KeysError::Refused(text),
                CallError::Io(error) => KeysError::Unreachable(error.to_string()),
            });
            for mut search in searches {
                let keys = std::mem::take(&mut search.keys);
                search.finish(&result.clone().map(|()| keys.into_reply().into()));
            }
        }
    }

    /// `None` if the proxy's own user may not ask. The scan then tells only what the user's own would.
    async fn is_denied(&self) -> Option<bool> {
        let own = Profile { login: self.upstream.url.login.clone(), ..Profile::default() };
        let mut connection = Connection::open(self.upstream.topology().home(), &own).await.ok()?;
        let dry_run =
            OwnedRequest::new([&b"ACL"[..], b"DRYRUN", self.profile.user(), b"KEYS", b"*"]);
        Some(connection.call_raw(&dry_run).await.ok()? != frame::OK)
    }

    async fn pass(&mut self, searches: &mut Vec<Search>) -> Result<(), CallError> {
        let mut idle = std::mem::take(&mut self.connections);
        for topology in self.upstream.clone().topologies_until_stable() {
            for node in topology.primaries() {
                let mut connection = match idle.remove(node) {
                    Some(connection) => connection,
                    None => Connection::open(node, &self.profile).await?,
                };
                self.search(&mut connection, searches).await?;
                self.connections.insert(node.clone(), connection);
            }
        }
        Ok(())
    }

    async fn search(
        &self,
        connection: &mut Connection,
        searches: &mut Vec<Search>,
    ) -> Result<(), CallError> {
        let mut walk = Walk::new(&self.upstream, connection);
        loop {
            searches.retain_mut(|search| search.goes_on(&self.budget));
            if walk.is_done() || searches.is_empty() {
                break;
            }
            // Redis matches one pattern best. Several are matched here, on every key.
            let alone = searches.len() == 1;
            let pattern = if alone { searches[0].pattern.clone() } else { b"*".to_vec() };
            let collect = |keys: &[&[u8]]| {
                for search in searches.iter_mut() {
                    let matching =
                        keys.iter().filter(|key| alone || glob::matches(&search.pattern, key));
                    for key in matching {
                        search.keys.insert(key);
                    }
                }
                Vec::new()
            };
            walk.step(&pattern, collect).await?;
        }
        Ok(())
    }
}

/// Takes the jobs for the next pass out of `waiting`.
fn group(waiting: &mut Vec<KeysJob>) -> Vec<Search> {
    let mut searches = Vec::<Search>::new();
    for job in std::mem::take(waiting) {
        if let Some(search) = searches.iter_mut().find(|search| search.pattern == job.pattern) {
            search.jobs.push(job);
        } else if searches.len() < PATTERNS_PER_PASS {
            searches.push(Search {
                pattern: job.pattern.clone(),
                keys: KeySet::default(),
                jobs: vec![job],
            });
        } else {
            waiting.push(job);
        }
    }
    searches
}
