//! Hash fields can expire on their own, and Redis announces that only once it has removed them.

use std::time::Duration;

use crate::resp::{Request, frame};

/// The hash fields whose expiry would change `reply`. `None` if the reply does not tell which.
pub fn fields_shown<'a>(
    command: &str,
    request: Request<'a>,
    reply: &'a [u8],
) -> Option<Vec<&'a [u8]>> {
    let elements = || frame::elements(reply);
    let is_there =
        |element: &[u8]| frame::text(element).is_some() || frame::integer(element) > Some(0);
    let asked = request.args().skip(2);
    Some(match command {
        "hget" | "hexists" | "hstrlen" => asked.filter(|_| is_there(reply)).collect(),
        "hmget" => asked.zip(elements()).filter(|(_, it)| is_there(it)).map(|(it, _)| it).collect(),
        "hgetall" => elements().step_by(2).filter_map(frame::text).collect(),
        "hkeys" => elements().filter_map(frame::text).collect(),
        "hvals" => return None,
        // HLEN among them, which counts a field until it is removed.
        _ => Vec::new(),
    })
}

/// The least that a reply to PTTL or HPTTL leaves to live. `None` if nothing in it expires.
///
/// A missing field has none left: it was there when it was read.
pub fn shortest_life(reply: &[u8]) -> Option<Duration> {
    let least = match frame::aggregate(reply) {
        Some((_, lives)) => lives.filter_map(frame::integer).filter(|&life| life != -1).min(),
        None => frame::integer(reply).filter(|&life| life >= 0),
    };
    // Redis counts whole milliseconds. The cap keeps an `Instant` from overflowing.
    least.map(|millis| Duration::from_millis((millis - 1).clamp(0, 1 << 40) as u64))
}
