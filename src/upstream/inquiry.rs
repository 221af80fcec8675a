//! The questions that the proxy and its tools put to a server about its data.

use super::{CallError, Connection, Info, Node, Upstream};
use crate::resp::{OwnedRequest, encode, frame};
use crate::session::Profile;

/// Requests to send in one write.
#[derive(Default)]
pub struct Pipeline {
    bytes: Vec<u8>,
    requests: usize,
}

impl Pipeline {
    pub fn push(&mut self, args: &[&[u8]]) {
        encode::header(&mut self.bytes, b'*', args.len());
        args.iter().for_each(|arg| encode::bulk(&mut self.bytes, arg));
        self.requests += 1;
    }
}

impl Upstream {
    /// Connects as the user in the URL.
    pub async fn connect(&self, node: &Node, db: u32) -> Result<Connection, CallError> {
        Connection::open(node, &Profile { login: self.url.login.clone(), db, ..Profile::default() })
            .await
    }
}

impl Connection {
    /// The reply to each request, errors included.
    pub async fn ask_all(
        &mut self,
        pipeline: &Pipeline,
    ) -> Result<impl Iterator<Item = &[u8]> + use<'_>, CallError> {
        Ok(frame::split(self.exchange(&pipeline.bytes, pipeline.requests).await?))
    }

    pub async fn info(&mut self, section: &str) -> Result<Info, CallError> {
        let reply = self.call_raw(&OwnedRequest::new(["INFO", section])).await?;
        Ok(Info::of_lines(reply))
    }

    pub async fn select(&mut self, db: u32) -> Result<(), CallError> {
        self.call_raw(&OwnedRequest::new(["SELECT", &db.to_string()])).await.map(drop)
    }
}

/// The number in a reply about one key. `None` if the key is gone, is on another node, or has
/// changed its type.
pub fn number_or_absent(reply: &[u8]) -> Result<Option<i64>, CallError> {
    let is_absent = [&b"-MOVED"[..], b"-ASK", b"-WRONGTYPE"].iter().any(|it| reply.starts_with(it));
    if is_absent { Ok(None) } else { CallError::check(reply).map(frame::integer) }
}
