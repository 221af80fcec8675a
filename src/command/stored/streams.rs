//! Parts of streams. Redis cannot count a range of entries, so the proxy reads it in pages.

use super::scale::gather;
use super::touch::{ANY, Extent};
use super::{Collection, Probe, Scale};
use crate::command::Command;
use crate::command::options::{XREAD, has_any, has_word, leading_options, natural, options};
use crate::resp::Request;

/// A page of this many entries takes Redis a fraction of a millisecond.
const PAGE: u64 = 256;
/// Pages grow instead, if reaching the limit would take more.
const MAX_PAGES: u64 = 400;
/// What Redis drops at most when it trims with `~` and no LIMIT, in its default configuration.
const ROUGH_TRIM: u64 = 10_000;

/// The operand of XREAD's last `word`.
fn read_option(request: Request<'_>, word: &str) -> Option<usize> {
    let options = options(request, 1, XREAD).take_while(|&at| !has_word(request, at, "STREAMS"));
    options.filter(|&at| has_word(request, at, word)).last().map(|at| at + 1)
}

fn read_count(request: Request) -> u64 {
    let count = read_option(request, "COUNT").and_then(|at| natural(request, at));
    count.filter(|&count| count > 0).unwrap_or(ANY)
}

/// Whether XREAD gives only what is added later, or the last entry.
fn is_tail(id: &[u8]) -> bool {
    matches!(id, b"$" | b"+")
}

pub(super) fn most_unread(request: Request) -> u64 {
    let streams = options(request, 1, XREAD).find(|&at| has_word(request, at, "STREAMS"));
    let streams = streams.map_or(0, |at| (request.argc() - at) / 2);
    let ids = request.args().skip(request.argc() - streams);
    read_count(request).saturating_mul(ids.filter(|id| !is_tail(id)).count() as u64)
}

/// What XTRIM or XADD drops, and the most that this can be. `None` if it does not trim.
pub(super) fn trim(request: Request<'_>) -> Option<(Extent<'_>, u64)> {
    let last = |words| leading_options(request).filter(|&at| has_any(request, at, words)).last();
    let at = last(&["MAXLEN", "MINID"])?;
    let is_rough = has_word(request, at + 1, "~");
    let bound = at + 1 + usize::from(is_rough || has_word(request, at + 1, "="));
    let extent = if has_word(request, at, "MAXLEN") {
        Extent::Surplus(natural(request, bound)?)
    } else {
        Extent::Entries(b"-", request.arg(bound)?)
    };
    let most = match last(&["LIMIT"]).and_then(|at| natural(request, at + 1)) {
        None if is_rough => ROUGH_TRIM,
        None | Some(0) => ANY,
        Some(most) => most,
    };
    Some((extent, most))
}

impl Scale<'_> {
    /// How many entries a range has. One that cannot be over the limit may count as none.
    pub(super) fn entries(&mut self, key: &[u8], from: &[u8], to: &[u8], most: u64) -> Option<u64> {
        let size = self.size(key, Some(Collection::Stream))?.min(most);
        let start = from.strip_prefix(b"(").unwrap_or(from);
        if matches!(start, b"-" | b"0" | b"0-0") && to == b"+" {
            Some(size)
        } else if size <= self.limit {
            Some(0)
        } else {
            self.count_entries(self.origin(key), from, to, self.limit)
        }
    }

    /// Stops once it has counted over `enough`.
    pub(super) fn count_entries(
        &mut self,
        key: &[u8],
        from: &[u8],
        to: &[u8],
        enough: u64,
    ) -> Option<u64> {
        let (mut from, mut counted) = (from.to_vec(), 0);
        loop {
            let wanted = PAGE.max(enough / MAX_PAGES).min((enough - counted).saturating_add(1));
            let count = wanted.to_string();
            let args = [&from, to, b"COUNT", count.as_bytes()];
            let page = (self.read)(Probe { name: "XRANGE", key, args: &args })?;
            counted += page.amount;
            if page.amount < wanted || counted > enough {
                return Some(counted.saturating_add(page.growth));
            }
            from = after(page.last_id);
        }
    }

    pub(super) fn unread(&mut self, command: &Command, request: Request) -> Option<u64> {
        let arg = |at| request.arg(at).unwrap_or_default();
        let (group, most) = (read_option(request, "GROUP").map(arg), read_count(request));
        let claims = read_option(request, "CLAIM").is_some();
        let (streams, limit) = (command.keys(request).count(), self.limit);
        // Streams that each count as none must not add up to more than the limit.
        let share = limit / streams.max(1) as u64;
        let each = command.keys(request).map(|at| {
            let (key, id) = (arg(at), arg(at + streams));
            if is_tail(id) {
                return Some(0);
            }
            let size = self.size(key, Some(Collection::Stream))?.min(most);
            let (from, claimed) = match group {
                None if matches!(id, b"0" | b"0-0") => return Some(size),
                _ if size <= share => return Some(0),
                None => ([b"(", id].concat(), 0),
                Some(group) => {
                    let state = (self.read)(Probe { name: Probe::GROUPS, key, args: &[group] })?;
                    match state.amount.checked_sub(1) {
                        Some(pending) if id == b">" => {
                            (after(state.last_id), if claims { pending } else { 0 })
                        }
                        // Redis rejects a group that does not exist.
                        pending => return Some(pending.unwrap_or(0).min(size)),
                    }
                }
            };
            let unread = self.count_entries(self.origin(key), &from, b"+", limit.min(size))?;
            Some(unread.saturating_add(claimed).min(size))
        });
        gather(each, u64::saturating_add)
    }
}

fn after((time, sequence): (u64, u64)) -> Vec<u8> {
    format!("({time}-{sequence}").into_bytes()
}
