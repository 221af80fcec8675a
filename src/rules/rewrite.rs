//! The commands that have a gentler form, and what it is.

use crate::command::Command;
use crate::resp::{OwnedRequest, Request, is_keyword};

/// A step of this size takes Redis about half a millisecond.
pub(super) const DEFAULT_MAX_COUNT: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rewritable {
    Keys,
    Scan,
    Flush,
    Del,
    /// A read of a whole hash or set.
    Whole,
}

impl Rewritable {
    pub fn of(command: &Command) -> Option<Self> {
        match command.name() {
            "keys" => Some(Self::Keys),
            "flushdb" | "flushall" => Some(Self::Flush),
            // A rule on DEL covers UNLINK, which is left as it is.
            "del" | "unlink" => Some(Self::Del),
            "hgetall" | "hkeys" | "hvals" | "smembers" => Some(Self::Whole),
            _ => command.is_scan().then_some(Self::Scan),
        }
    }
}

/// Whether a flush asks for ASYNC. `None` if it is not one that Redis would run.
pub(super) fn is_async_flush(request: Request) -> Option<bool> {
    match request.arg(1) {
        None => Some(false),
        Some(_) if request.argc() > 2 => None,
        Some(option) if is_keyword(option, "ASYNC") => Some(true),
        Some(option) => is_keyword(option, "SYNC").then_some(false),
    }
}

/// The request with no COUNT over `most`, and the largest that it had. `None` if none is over.
pub(super) fn clamp_scan(
    command: &Command,
    request: Request,
    most: u64,
) -> Option<(OwnedRequest, u64)> {
    let count = |at| u64::try_from(crate::resp::parse_integer(request.arg(at)?)?).ok();
    let too_large = || command.scan_counts(request).filter(|&at| count(at) > Some(most));
    let largest = too_large().filter_map(count).max()?;

    let (most, mut places) = (most.to_string(), too_large().peekable());
    let args = request.args().enumerate();
    let args = args.map(|(at, arg)| places.next_if_eq(&at).map_or(arg, |_| most.as_bytes()));
    Some((OwnedRequest::new(args), largest))
}
