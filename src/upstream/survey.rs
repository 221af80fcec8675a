//! A walk that finds out each key's type, size and whether it has a TTL.

use std::time::{Duration, Instant};

use super::walk::Walk;
use super::{CallError, Connection, Node, Pipeline, Upstream, number_or_absent};
use crate::command::Collection;
use crate::keyspace::{Found, printable};
use crate::resp::frame;
use crate::rules::units::Percent;

/// Timers are no finer.
const SHORTEST_REST: Duration = Duration::from_millis(1);

/// Takes the keys of a survey.
pub trait Surveyor {
    /// Asking for a length counts as using the key, which keeps it from eviction. So few are asked.
    fn wants_length(&self, found: &Found) -> bool;

    fn take(&mut self, page: &[Found]);
}

pub struct Survey<'a> {
    pub upstream: &'a Upstream,
    pub pattern: &'a [u8],
    /// How much of the time it may keep the server busy.
    pub pace: Percent,
}

impl Survey<'_> {
    pub async fn walk(
        &self,
        node: &Node,
        db: u32,
        surveyor: &mut impl Surveyor,
    ) -> Result<(), CallError> {
        let (mut scanning, mut asking) =
            (self.upstream.connect(node, db).await?, self.upstream.connect(node, db).await?);
        let mut walk = Walk::new(self.upstream, &mut scanning);
        let mut rest = Duration::ZERO;
        while !walk.is_done() {
            let (started, mut keys) = (Instant::now(), Vec::new());
            let collect = |found: &[&[u8]]| {
                keys.extend(found.iter().map(|key| key.to_vec()));
                Vec::new()
            };
            walk.step(self.pattern, collect).await?;
            let mut page = inspect(&mut asking, db, keys).await?;
            measure(&mut asking, page.iter_mut().filter(|it| surveyor.wants_length(it))).await?;
            rest += started.elapsed().mul_f64(100.0 / self.pace.0 - 1.0);
            surveyor.take(&page);
            if rest >= SHORTEST_REST {
                tokio::time::sleep(std::mem::take(&mut rest)).await;
            }
        }
        Ok(())
    }
}

/// Leaves out the keys that have gone since they were listed.
async fn inspect(
    connection: &mut Connection,
    db: u32,
    keys: Vec<Vec<u8>>,
) -> Result<Vec<Found>, CallError> {
    let mut pipeline = Pipeline::default();
    for key in &keys {
        pipeline.push(&[b"MEMORY", b"USAGE", key]);
        pipeline.push(&[b"PTTL", key]);
        pipeline.push(&[b"TYPE", key]);
    }
    let (mut replies, mut page) =
        (connection.ask_all(&pipeline).await?, Vec::with_capacity(keys.len()));
    for key in keys {
        let [bytes, ttl, kind] = [(); 3].map(|()| replies.next().unwrap_or_default());
        let (Some(bytes), Some(ttl @ -1..), _) =
            (number_or_absent(bytes)?, number_or_absent(ttl)?, number_or_absent(kind)?)
        else {
            continue;
        };
        if let Some(kind) = frame::text(kind).filter(|&it| it != b"none" && !frame::is_error(kind))
        {
            let kind = printable(kind);
            page.push(Found {
                db,
                key,
                kind,
                bytes: bytes.max(0) as u64,
                has_ttl: ttl >= 0,
                length: None,
            });
        }
    }
    Ok(page)
}

async fn measure(
    connection: &mut Connection,
    keys: impl Iterator<Item = &mut Found>,
) -> Result<(), CallError> {
    let (mut pipeline, mut asked) = (Pipeline::default(), Vec::new());
    for found in keys {
        if let Some(collection) = Collection::named(found.kind.as_bytes()) {
            pipeline.push(&[collection.length(&found.key).name.as_bytes(), &found.key]);
            asked.push(found);
        }
    }
    for (found, reply) in asked.into_iter().zip(connection.ask_all(&pipeline).await?) {
        found.length = number_or_absent(reply)?.map(|length| length.max(0) as u64);
    }
    Ok(())
}
