//! A SCAN over one database, in steps too short for other clients to feel.

use std::io;
use std::time::Instant;

use super::{CallError, Connection, Upstream};
use crate::resp::{OwnedRequest, frame};
use crate::rewrite::Pace;

pub(super) struct Walk<'a> {
    upstream: &'a Upstream,
    connection: &'a mut Connection,
    pace: Pace,
    /// `None` once the walk has come round.
    cursor: Option<Vec<u8>>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(upstream: &'a Upstream, connection: &'a mut Connection) -> Self {
        Self { upstream, connection, pace: Pace::default(), cursor: Some(b"0".to_vec()) }
    }

    pub(super) fn is_done(&self) -> bool {
        self.cursor.is_none()
    }

    /// Takes one step. `visit` gets the keys found, and may return requests to run as part of the step.
    pub(super) async fn step(
        &mut self,
        pattern: &[u8],
        visit: impl FnOnce(&[&[u8]]) -> Vec<OwnedRequest>,
    ) -> Result<(), CallError> {
        let Some(cursor) = self.cursor.take() else { return Ok(()) };
        let count = self.pace.count().to_string();
        let scan = OwnedRequest::new([
            &b"SCAN"[..],
            &cursor,
            b"MATCH",
            pattern,
            b"COUNT",
            count.as_bytes(),
        ]);

        let _turn = self.upstream.scan_turn.lock().await;
        let started = Instant::now();
        let page = self.connection.call_raw(&scan).await?;
        let mut elapsed = started.elapsed();
        let (cursor, keys) =
            read_page(page).ok_or(io::Error::other("SCAN's reply is malformed"))?;
        self.cursor = (cursor != b"0").then(|| cursor.to_vec());
        let requests = visit(&keys);
        if !requests.is_empty() {
            let started = Instant::now();
            self.connection.call_all(&requests).await?;
            elapsed = elapsed.max(started.elapsed());
        }
        self.pace.record(elapsed);
        Ok(())
    }
}

fn read_page(page: &[u8]) -> Option<(&[u8], Vec<&[u8]>)> {
    let (cursor, keys) = frame::page(page)?;
    Some((cursor, frame::elements(keys).map(frame::text).collect::<Option<_>>()?))
}
