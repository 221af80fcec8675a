//! The conditions of a rule, other than its commands.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};

use super::units::Percent;
use super::words::{Reader, Word};
use super::{Caller, Now, glob, syntax};
use crate::resp::Request;

/// In `args`, any number of arguments.
pub(super) const ANY_ARGS: &[u8] = b"...";

type Glob = Vec<u8>;

/// An empty list is a condition that was left out, and holds.
pub(super) struct Matcher {
    pub key_globs: Vec<Glob>,
    pub key_regexes: Vec<Regex>,
    pub until: Option<Timestamp>,
    pub memory_above: Option<Percent>,
    pub args: Option<Vec<Glob>>,
    pub users: Vec<Glob>,
    client_names: Vec<Glob>,
    addresses: Vec<IpNet>,
    pub dbs: Vec<u32>,
}

impl Matcher {
    pub fn read(reader: &mut Reader, fields: &syntax::Match, until: Option<&Word>) -> Self {
        let glob = |text: &str| Ok(Glob::from(text));
        let lower_case = |word: &Word| word.text.to_ascii_lowercase().into();
        Self {
            key_globs: reader.each(&fields.keys, glob),
            key_regexes: reader.each(&fields.key_regex, regex),
            until: reader.one(until, timestamp),
            memory_above: reader.one(&fields.memory_above, share_of_memory),
            args: fields.args.as_ref().map(|args| args.items.iter().map(lower_case).collect()),
            users: reader.each(&fields.users, glob),
            client_names: reader.each(&fields.client_names, glob),
            addresses: reader.each(&fields.addresses, network),
            dbs: reader.each(&fields.dbs, database),
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.key_globs.is_empty() || !self.key_regexes.is_empty()
    }

    pub fn has_args(&self) -> bool {
        self.args.is_some()
    }

    /// How many arguments `args` asks for, if it asks for an exact number.
    pub fn arg_count(&self) -> Option<usize> {
        self.args.as_ref().filter(|args| args.iter().all(|arg| arg != ANY_ARGS)).map(Vec::len)
    }

    #[inline]
    pub fn holds_for_caller(&self, caller: &Caller, now: Now) -> bool {
        self.holds_for_db(caller.db)
            && self.holds_for_user(caller.user)
            && any_or_absent(&self.client_names, |name| glob::matches(name, caller.name))
            && any_or_absent(&self.addresses, |net| net.contains(&caller.address.to_canonical()))
            && self.until.is_none_or(|until| now.wall < until)
            && self.memory_above.is_none_or(|share| now.memory_used > share)
    }

    #[inline]
    pub fn holds_for_db(&self, db: u32) -> bool {
        any_or_absent(&self.dbs, |&own| own == db)
    }

    /// Whether the key and its database are all that it asks about.
    pub fn is_about_keys_only(&self) -> bool {
        (self.args.is_none() && self.until.is_none() && self.memory_above.is_none())
            && (self.users.is_empty() && self.addresses.is_empty() && self.client_names.is_empty())
    }

    pub fn has_same_keys(&self, other: &Self) -> bool {
        let texts =
            [self, other].map(|it| it.key_regexes.iter().map(Regex::as_str).collect::<Vec<_>>());
        self.key_globs == other.key_globs && texts[0] == texts[1] && self.dbs == other.dbs
    }

    #[inline]
    pub fn holds_for_user(&self, user: &[u8]) -> bool {
        any_or_absent(&self.users, |pattern| glob::matches(pattern, user))
    }

    /// Whether it holds for some callers only, or until some time.
    pub fn is_personal(&self) -> bool {
        !self.users.is_empty() || self.is_circumstantial()
    }

    /// Whether it can hold for a user in one place or at one time, and not at another.
    pub fn is_circumstantial(&self) -> bool {
        self.until.is_some()
            || self.memory_above.is_some()
            || !(self.dbs.is_empty() && self.addresses.is_empty() && self.client_names.is_empty())
    }

    pub fn holds_for_key(&self, key: &[u8]) -> bool {
        any_or_absent(&self.key_globs, |pattern| glob::matches(pattern, key))
            && any_or_absent(&self.key_regexes, |regex| regex.is_match(key))
    }

    /// Redis reads an option only up to a NUL, and data whole. So a rule that `permits` must match
    /// both readings, and any other rule either.
    #[inline]
    pub fn holds_for_args(&self, request: Request, first: usize, permits: bool) -> bool {
        let Some(patterns) = &self.args else { return true };
        let fits = |pattern: &[u8], arg: &[u8]| {
            let whole = glob::matches_any_case(pattern, arg);
            match memchr::memchr(0, arg) {
                Some(end) if whole == permits => glob::matches_any_case(pattern, &arg[..end]),
                _ => whole,
            }
        };
        // As in a glob, only the last wildcard is ever retried.
        let (mut next, mut at, mut retry) = (0, first, None);
        while let Some(arg) = request.arg(at) {
            match (patterns.get(next), retry) {
                (Some(any), _) if any == ANY_ARGS => {
                    (next, retry) = (next + 1, Some((next, at + 1)))
                }
                (Some(pattern), _) if fits(pattern, arg) => (next, at) = (next + 1, at + 1),
                (_, Some(again)) => (next, at) = again,
                (_, None) => return false,
            }
        }
        patterns[next..].iter().all(|pattern| pattern == ANY_ARGS)
    }

    /// At least 1. [`covers`](Self::covers) may compare each entry of ours with each of theirs.
    pub fn longest_list(&self) -> usize {
        let globs = [&self.key_globs, &self.users, &self.client_names].map(Vec::len);
        let others = [self.key_regexes.len(), self.addresses.len(), self.dbs.len()];
        globs.into_iter().chain(others).fold(1, usize::max)
    }

    /// Whether this plainly holds wherever `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        covers(&self.key_globs, &other.key_globs, glob_covers)
            && covers(&self.key_regexes, &other.key_regexes, |a, b| a.as_str() == b.as_str())
            && covers(&self.users, &other.users, glob_covers)
            && covers(&self.client_names, &other.client_names, glob_covers)
            && covers(&self.addresses, &other.addresses, |a, b| a.contains(b))
            && covers(&self.dbs, &other.dbs, PartialEq::eq)
            && (self.args.is_none() || self.args == other.args)
            && self.until.is_none()
            && self.memory_above <= other.memory_above
    }
}

fn any_or_absent<T>(list: &[T], holds: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(holds)
}

fn covers<T>(ours: &[T], theirs: &[T], contains: impl Fn(&T, &T) -> bool) -> bool {
    ours.is_empty()
        || !theirs.is_empty() && theirs.iter().all(|b| ours.iter().any(|a| contains(a, b)))
}

fn glob_covers(wide: &Glob, narrow: &Glob) -> bool {
    let is_plain = |prefix: &[u8]| !prefix.iter().any(|byte| b"*?[\\".contains(byte));
    wide == narrow
        || wide.strip_suffix(b"*").is_some_and(|it| narrow.starts_with(it) && is_plain(it))
}

/// Keys are bytes, so `.` takes any byte, and no binary key escapes a pattern.
fn regex(text: &str) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(text);
    // Counted repetitions multiply, so that a few bytes could take megabytes.
    builder.size_limit((256 << 10) + 256 * text.len());
    builder.unicode(false).dot_matches_new_line(true).build().map_err(|error| {
        if matches!(error, regex::Error::CompiledTooBig(_)) {
            return "this repeats too much; use + or * in place of a large count".into();
        }
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        format!("not a regular expression: {cause}")
    })
}

fn share_of_memory(text: &str) -> Result<Percent, String> {
    Some(text.parse()?)
        .filter(|&share| share < Percent(100.0))
        .ok_or("this must be below 100%".into())
}

fn network(text: &str) -> Result<IpNet, String> {
    let address = || text.trim().parse().map(|address: IpAddr| address.to_canonical().into());
    let network = text.trim().parse().or_else(|_| address());
    network.map_err(|_| format!("`{text}` is not an address or a range such as 10.0.0.0/8"))
}

pub(super) fn database(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is not a database number"))
}

pub(super) fn timestamp(text: &str) -> Result<Timestamp, String> {
    text.trim().parse().map_err(|_| {
        format!("`{text}` is not a date and time with its offset, such as 2030-03-01T06:00:00Z")
    })
}
