//! A walk that finds out each key's type, size and whether it has a TTL.

use std::time::{Duration, Instant};

use super::walk::Walk;
use super::{CallError, Connection, Database, Node, Pipeline, Upstream, number_or_absent};
use crate::command::Collection;
use crate::keyspace::{Found, printable};
use crate::resp::frame;
use crate::rules::units::Percent;

/// Redis takes about a quarter of a millisecond over so many.
const KEYS_PER_GENTLE_STEP: usize = 100;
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
        db: Database,
        surveyor: &mut impl Surveyor,
    ) -> Result<(), CallError> {
        let connect = || self.upstream.connect(node, db.number);
        let (mut scanning, mut asking) = (connect().await?, connect().await?);
        let mut walk = Walk::new(self.upstream, &mut scanning);
        let step = if self.pace < Percent(100.0) { KEYS_PER_GENTLE_STEP } else { usize::MAX };
        let (mut rest, mut page) = (Duration::ZERO, Vec::new());
        while !walk.is_done() {
            let (started, mut keys) = (Instant::now(), Vec::new());
            let collect = |found: &[&[u8]]| {
                keys.extend(found.iter().map(|key| key.to_vec()));
                Vec::new()
            };
            walk.step(self.pattern, collect).await?;
            // The last page is taken while Redis works on this one.
            let take = async { surveyor.take(&std::mem::take(&mut page)) };
            let (inspected, ()) =
                tokio::join!(biased; inspect(&mut asking, db, &mut keys, step), take);
            page = inspected?;
            measure(&mut asking, page.iter_mut().filter(|it| surveyor.wants_length(it))).await?;
            rest += started.elapsed().mul_f64(100.0 / self.pace.0 - 1.0);
            if rest >= SHORTEST_REST {
                tokio::time::sleep(std::mem::take(&mut rest)).await;
            }
        }
        surveyor.take(&page);
        Ok(())
    }
}

/// Asks about `step` keys at a time. Leaves out those that have gone since they were listed.
async fn inspect(
    connection: &mut Connection,
    db: Database,
    keys: &mut [Vec<u8>],
    step: usize,
) -> Result<Vec<Found>, CallError> {
    // Where all keys had a TTL or none had, that saves one question in three.
    let all_have_ttl = (db.with_ttl == 0 || db.with_ttl == db.keys).then_some(db.with_ttl > 0);
    let mut page = Vec::with_capacity(keys.len());
    for keys in keys.chunks_mut(step) {
        let mut pipeline = Pipeline::default();
        for key in &*keys {
            pipeline.push(&[b"MEMORY", b"USAGE", key]);
            pipeline.push(&[b"TYPE", key]);
            if all_have_ttl.is_none() {
                pipeline.push(&[b"PTTL", key]);
            }
        }
        let mut replies = connection.ask_all(&pipeline).await?;
        let mut next = || replies.next().unwrap_or_default();
        for key in keys {
            let (bytes, kind) = (number_or_absent(next())?, next());
            let has_ttl = match all_have_ttl {
                None => number_or_absent(next())?.filter(|&ttl| ttl >= -1).map(|ttl| ttl >= 0),
                known => known,
            };
            number_or_absent(kind)?;
            let kind = frame::text(kind).filter(|&name| name != b"none" && !frame::is_error(kind));
            if let (Some(bytes), Some(kind), Some(has_ttl)) = (bytes, kind, has_ttl) {
                let (key, kind, bytes) =
                    (std::mem::take(key), printable(kind), bytes.max(0) as u64);
                page.push(Found { db: db.number, key, kind, bytes, has_ttl, length: None });
            }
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
