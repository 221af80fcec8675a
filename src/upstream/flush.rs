//! A flush narrowed to a key pattern: SCAN and UNLINK, as the client's own user.

use super::walk::Walk;
use super::{CallError, Connection, Upstream};
use crate::resp::{OwnedRequest, encode};
use crate::rewrite::cluster::Redirect;
use crate::session::Profile;

pub struct FlushError {
    pub cause: CallError,
    /// Some keys may be gone already.
    pub started: bool,
}

/// Deletes the keys that match `scope`, in the profile's database or in all of them.
pub async fn flush_scope(
    upstream: &Upstream,
    profile: &Profile,
    scope: &[u8],
    all_dbs: bool,
) -> Result<(), FlushError> {
    let mut started = false;
    let flush = async {
        for topology in upstream.topologies_until_stable() {
            for node in topology.primaries() {
                let first = Profile { db: if all_dbs { 0 } else { profile.db }, ..profile.clone() };
                let mut connection = Connection::open(node, &first).await?;
                for next_db in 1.. {
                    let mut walk = Walk::new(upstream, &mut connection);
                    while !walk.is_done() {
                        let unlink = |keys: &[&[u8]]| {
                            started |= !keys.is_empty();
                            unlinks(keys, topology.is_cluster())
                        };
                        walk.step(scope, unlink).await?;
                    }
                    if !all_dbs || !select(&mut connection, next_db).await? {
                        break;
                    }
                }
            }
        }
        Ok(())
    };
    flush.await.map_err(|cause| FlushError { cause: without_address(cause), started })
}

/// In a cluster, the keys of one request must share a slot.
fn unlinks(keys: &[&[u8]], is_cluster: bool) -> Vec<OwnedRequest> {
    let groups = keys.chunks(if is_cluster { 1 } else { usize::MAX });
    groups.map(|keys| OwnedRequest::new([&[&b"UNLINK"[..]], keys].concat())).collect()
}

fn without_address(error: CallError) -> CallError {
    match error {
        CallError::Refused(text) if Redirect::parse(&encode::error(&text)).is_some() => {
            CallError::Refused("CLUSTERDOWN redfence: a slot is moving".to_owned())
        }
        error => error,
    }
}

/// False past the last database. Counting them this way needs no right to CONFIG or INFO.
async fn select(connection: &mut Connection, db: u32) -> Result<bool, CallError> {
    match connection.select(db).await {
        Ok(()) => Ok(true),
        Err(CallError::Refused(text))
            if text.contains("out of range") || text.contains("cluster mode") =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
