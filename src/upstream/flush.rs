//! A flush narrowed to a key pattern: SCAN and UNLINK, as the client's own user.

use super::walk::Walk;
use super::{CallError, Connection, Upstream};
use crate::resp::OwnedRequest;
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
        let first = Profile { db: if all_dbs { 0 } else { profile.db }, ..profile.clone() };
        let mut connection = Connection::open(upstream.topology().home(), &first).await?;
        for next_db in 1.. {
            let mut walk = Walk::new(upstream, &mut connection);
            while !walk.is_done() {
                let unlink = |keys: &[&[u8]]| {
                    started |= !keys.is_empty();
                    (!keys.is_empty())
                        .then(|| OwnedRequest::new([&[&b"UNLINK"[..]], keys].concat()))
                };
                walk.step(scope, unlink).await?;
            }
            if !all_dbs || !select(&mut connection, next_db).await? {
                break;
            }
        }
        Ok(())
    };
    flush.await.map_err(|cause| FlushError { cause, started })
}

/// False past the last database. Counting them this way needs no right to CONFIG or INFO.
async fn select(connection: &mut Connection, db: u32) -> Result<bool, CallError> {
    match connection.call_raw(&OwnedRequest::new(["SELECT", &db.to_string()])).await {
        Ok(_) => Ok(true),
        Err(CallError::Refused(text)) if text.contains("out of range") => Ok(false),
        Err(error) => Err(error),
    }
}
