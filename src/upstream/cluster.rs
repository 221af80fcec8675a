//! Recognises a cluster, and keeps its slot map current.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::addresses::{self, Member, SlotRange};
use super::{CallError, Connection, Node, Shard, Topology, Upstream, within};
use crate::config::Endpoint;
use crate::resp::{OwnedRequest, frame};
use crate::session::{Login, Profile, is_cluster_hello};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// After a failure, a promotion may come at any moment, so the map is read often for a while.
const ALERT: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));
/// However many redirects there are, the map is not read more often than this.
const LEAST_INTERVAL: Duration = Duration::from_millis(20);
/// A node that takes longer is passed over.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a node that owns no slot is remembered after a redirect to it.
const NEWCOMER_LIFE: Duration = Duration::from_secs(60);

/// What a worker has seen.
pub enum Hint {
    /// A slot is not where the map says.
    Moved,
    Failure,
    /// A redirect to a node that the map lacks.
    Newcomer(String, u16),
    /// The server is a cluster node, as a client with this login found.
    Undiscovered(Option<Login>),
}

pub struct ClusterWatch(mpsc::Sender<Hint>);

impl ClusterWatch {
    /// Looks once, and then goes on watching on the current runtime.
    pub async fn start(upstream: Arc<Upstream>) -> Self {
        let (sender, hints) = mpsc::channel(64);
        let mut watcher = Watcher {
            seed: upstream.topology().home().clone(),
            profile: Profile { login: upstream.url.login.clone(), ..Profile::default() },
            upstream,
            source: None,
            named: HashSet::new(),
            newcomers: Vec::new(),
            failed_at: None,
            complaint: None,
        };
        let _ = watcher.refresh().await;
        tokio::spawn(watcher.watch(hints));
        Self(sender)
    }

    pub fn hint(&self, hint: Hint) {
        // With the queue full, a refresh is due anyway, and what matters will be hinted again.
        let _ = self.0.try_send(hint);
    }
}

struct Watcher {
    upstream: Arc<Upstream>,
    /// The address in the URL. It is the last resort, when all known nodes have gone.
    seed: Node,
    profile: Profile,
    source: Option<(Node, Connection)>,
    /// The addresses in redirects since the last refresh.
    named: HashSet<(String, u16)>,
    newcomers: Vec<(Node, Instant)>,
    failed_at: Option<Instant>,
    /// The last refusal that was logged.
    complaint: Option<String>,
}

impl Watcher {
    async fn watch(mut self, mut hints: mpsc::Receiver<Hint>) {
        loop {
            let is_cluster = self.upstream.topology().is_cluster();
            let is_alert = self.is_alert();
            tokio::select! {
                hint = hints.recv() => match hint {
                    Some(hint) => self.note(hint),
                    None => return,
                },
                () = sleep(if is_alert { ALERT.0 } else { POLL_INTERVAL }), if is_cluster => {}
                Some(_) = async { Some(self.source.as_mut()?.1.closed().await) } => self.note(Hint::Failure),
            }
            while let Ok(hint) = hints.try_recv() {
                self.note(hint);
            }
            if let Err(CallError::Refused(error)) = self.refresh().await
                && self.complaint.replace(error.clone()).as_ref() != Some(&error)
            {
                tracing::warn!(
                    error,
                    "cannot read the slot map: put a user who may run CLUSTER SLOTS in the upstream URL"
                );
            }
            sleep(LEAST_INTERVAL).await;
        }
    }

    fn is_alert(&self) -> bool {
        self.failed_at.is_some_and(|at| at.elapsed() < ALERT.1)
    }

    fn note(&mut self, hint: Hint) {
        match hint {
            Hint::Moved => {}
            Hint::Failure => self.failed_at = Some(Instant::now()),
            Hint::Newcomer(host, port) => drop(self.named.insert((host, port))),
            Hint::Undiscovered(login) => {
                self.profile.login = self.upstream.url.login.clone().or(login)
            }
        }
    }

    /// Reads the map from the first node that will tell it.
    async fn refresh(&mut self) -> Result<(), CallError> {
        let known = self.upstream.topology();
        let others = known
            .primaries()
            .iter()
            .filter(|node| *node != known.home())
            .chain(known.all_replicas());
        let seed = known.is_cluster().then(|| self.seed.clone());
        let mut result = Ok(());
        for node in [known.home()].into_iter().chain(others).chain(&seed) {
            result = within(PATIENCE, self.read_map(node, &known)).await;
            if result.is_ok() {
                break;
            }
            self.failed_at = Some(Instant::now());
        }
        result
    }

    async fn read_map(&mut self, node: &Node, known: &Topology) -> Result<(), CallError> {
        let mut connection = match self.source.take() {
            Some((source, connection)) if source == *node => connection,
            _ => Connection::open(node, &self.profile).await?,
        };
        if !known.is_cluster()
            && !is_cluster_hello(connection.call_raw(&OwnedRequest::new(["HELLO", "2"])).await?)
        {
            return Ok(());
        }
        self.admit_newcomers(&mut connection, known).await?;
        let reply = connection.call_raw(&OwnedRequest::new(["CLUSTER", "SLOTS"])).await?;
        let ranges = addresses::slot_ranges(reply, node.host())
            .ok_or(io::Error::other("CLUSTER SLOTS is malformed"))?;
        let shards = self.shards(ranges, known);
        if shards.is_empty() && known.is_cluster() {
            return Err(io::Error::other("the node has left the cluster").into());
        }
        self.newcomers.retain(|(_, named_at)| named_at.elapsed() < NEWCOMER_LIFE);
        let newcomers: Vec<_> = self.newcomers.iter().map(|(node, _)| node.clone()).collect();
        let nodes = shards
            .iter()
            .flat_map(|shard| shard.replicas.iter().chain([&shard.primary]))
            .chain(&newcomers);
        let (old, new): (HashSet<_>, HashSet<_>) = nodes.partition(|node| known.contains(node));
        for node in old.into_iter().filter(|_| self.is_alert()) {
            tokio::spawn(node.clone().resolve());
        }
        // A request for a node that has no address yet would fail.
        let mut lookups: JoinSet<_> = new.into_iter().cloned().map(Node::resolve).collect();
        let _ = timeout(PATIENCE / 2, async { while lookups.join_next().await.is_some() {} }).await;
        lookups.detach_all();
        let topology = Topology::cluster(shards, node, newcomers);
        if topology.primaries() != known.primaries() || !known.is_cluster() {
            let primaries: Vec<_> = topology.primaries().iter().map(Node::to_string).collect();
            tracing::info!(primaries = primaries.join(" "), "following a cluster");
        }
        self.upstream.set_topology(topology);
        (self.source, self.complaint) = (Some((node.clone(), connection)), None);
        Ok(())
    }

    /// A module can word its error as a redirect, so only members of the cluster are believed.
    async fn admit_newcomers(
        &mut self,
        connection: &mut Connection,
        known: &Topology,
    ) -> io::Result<()> {
        if self.named.is_empty() {
            return Ok(());
        }
        let members = match connection.call_raw(&OwnedRequest::new(["CLUSTER", "NODES"])).await {
            Ok(reply) => String::from_utf8_lossy(frame::text(reply).unwrap_or_default()),
            Err(CallError::Refused(_)) => "".into(),
            Err(CallError::Io(error)) => return Err(error),
        };
        for (host, port) in std::mem::take(&mut self.named) {
            // Where nodes hide their addresses, a redirect takes that of the node that gave it.
            let is_known_host = known.primaries().iter().any(|node| node.host() == host);
            let is_it = |it: Member| {
                it.port == port && (is_known_host || it.ip == host || it.name == Some(&host))
            };
            if addresses::members(&members).any(is_it) {
                let node = self.primary(known, &host, port);
                self.newcomers.retain(|(known, _)| *known != node);
                self.newcomers.push((node, Instant::now()));
            }
        }
        Ok(())
    }

    /// A node that keeps its address and role keeps its handle, and with it its links.
    fn shards(&self, ranges: Vec<SlotRange>, known: &Topology) -> Vec<Shard> {
        let mut nodes = HashMap::new();
        let mut node_at = |Endpoint { host, port }, is_replica: bool| {
            let node = nodes.entry((host.clone(), port, is_replica)).or_insert_with(|| {
                if !is_replica {
                    return self.primary(known, &host, port);
                }
                let replica =
                    known.all_replicas().find(|node| node.host() == host && node.port() == port);
                replica.cloned().unwrap_or_else(|| self.upstream.node(&host, port))
            });
            node.clone()
        };
        let shards = ranges.into_iter().map(|SlotRange { slots, primary, replicas }| Shard {
            slots,
            primary: node_at(primary, false),
            replicas: replicas.into_iter().map(|replica| node_at(replica, true)).collect(),
        });
        shards.collect()
    }

    fn primary(&self, known: &Topology, host: &str, port: u16) -> Node {
        let newcomer = || {
            self.newcomers
                .iter()
                .map(|(node, _)| node)
                .find(|node| node.host() == host && node.port() == port)
        };
        known
            .primary_at(host, port)
            .or_else(newcomer)
            .cloned()
            .unwrap_or_else(|| self.upstream.node(host, port))
    }
}
