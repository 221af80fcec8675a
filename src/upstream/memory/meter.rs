//! Connections to all primaries, for questions about memory.

use std::sync::Arc;
use std::time::Duration;

use crate::rewrite::cluster::slot_of;
use crate::rules::Location;
use crate::upstream::{
    CallError, Connection, Pipeline, Topology, Upstream, number_or_absent, within,
};

/// A server that is silent for this long may be gone, and writes must not wait for it.
const PATIENCE: Duration = Duration::from_secs(3);
/// Redis takes about half a millisecond to measure so many keys.
const KEYS_PER_STEP: usize = 400;

pub(super) struct Meter {
    pub topology: Arc<Topology>,
    /// For each primary, with the database that it is in.
    pub connections: Vec<(Connection, u32)>,
}

impl Meter {
    pub async fn open(upstream: &Upstream) -> Result<Self, CallError> {
        let (topology, mut connections) = (upstream.topology(), Vec::new());
        for node in topology.primaries() {
            connections.push((patiently(upstream.connect(node, 0)).await?, 0));
        }
        Ok(Self { topology, connections })
    }

    /// The connection to the primary at `place`, in database `db`.
    pub async fn connection(
        &mut self,
        place: usize,
        db: u32,
    ) -> Result<&mut Connection, CallError> {
        let (connection, selected) = &mut self.connections[place];
        if std::mem::replace(selected, db) != db {
            patiently(connection.select(db)).await?;
        }
        Ok(connection)
    }

    /// The size of each key, or 0 if it does not exist. Keys of one database should be together.
    pub async fn sizes(&mut self, keys: &[Location]) -> Result<Vec<u64>, CallError> {
        let (topology, mut sizes) = (self.topology.clone(), vec![0; keys.len()]);
        for (place, node) in topology.primaries().iter().enumerate() {
            let is_here = |&at: &usize| topology.owner(slot_of(&keys[at].1)) == node;
            let here: Vec<_> = (0..keys.len()).filter(is_here).collect();
            let by_db = here.chunk_by(|&a, &b| keys[a].0 == keys[b].0);
            for step in by_db.flat_map(|places| places.chunks(KEYS_PER_STEP)).collect::<Vec<_>>() {
                let mut pipeline = Pipeline::default();
                step.iter().for_each(|&at| pipeline.push(&[b"MEMORY", b"USAGE", &keys[at].1]));
                let connection = self.connection(place, keys[step[0]].0).await?;
                for (&at, reply) in step.iter().zip(patiently(connection.ask_all(&pipeline)).await?)
                {
                    sizes[at] = number_or_absent(reply)?.unwrap_or(0).max(0) as u64;
                }
            }
        }
        Ok(sizes)
    }
}

pub(super) async fn patiently<T>(
    call: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    within(PATIENCE, call).await
}

/// Whether it lasts until an operator does something. The monitor reports the other failures.
pub(super) fn is_denial(error: &CallError) -> bool {
    matches!(error, CallError::Refused(text) if ["NO", "WRONGPASS", "ERR"].iter().any(|it| text.starts_with(it)))
}
