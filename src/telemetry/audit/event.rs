//! One kind of hit by one client, with its repeats summed up.

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use serde::Serialize;

use super::patterns::Patterns;
use crate::command::Subject;
use crate::keyspace::kept;
use crate::rules::{Action, Mode, Remedy};

/// As JSON, a line of the audit log.
#[derive(Clone, Serialize)]
pub struct Event {
    pub(super) time: Timestamp,
    #[serde(flatten)]
    pub(super) kind: Kind,
    /// Of the first. A client that connects for each command has a new port each time.
    pub(super) address: SocketAddr,
    /// Of the first.
    pub(super) key: Option<String>,
    pub(super) patterns: Patterns,
    pub(super) largest: Option<u64>,
    pub(super) count: u64,
    pub(super) last: Timestamp,
}

/// What repeats have in common.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Kind {
    pub rule: String,
    pub verdict: Action,
    pub mode: Mode,
    pub concern: &'static str,
    pub command: String,
    pub user: String,
    pub name: String,
    pub library: String,
    pub db: u32,
    #[serde(skip)]
    pub host: IpAddr,
    #[serde(skip)]
    pub user_glob: String,
    #[serde(skip)]
    pub name_glob: String,
    #[serde(skip)]
    pub arg_globs: Vec<String>,
    #[serde(skip)]
    pub has_keys: bool,
    #[serde(skip)]
    pub remedy: Option<Remedy>,
}

impl Event {
    pub(super) fn is_refusal(&self) -> bool {
        self.kind.verdict == Action::Deny
    }

    pub(super) fn merge(&mut self, repeat: &Self) {
        self.patterns.merge(&repeat.patterns);
        self.largest = self.largest.max(repeat.largest);
        self.count += repeat.count;
        self.time = self.time.min(repeat.time);
        self.last = self.last.max(repeat.last);
    }

    /// Names a key by its pattern only: more people read this log than the audit log.
    pub(super) fn log(&self) {
        fn given(text: &str) -> Option<&str> {
            Some(text).filter(|text| !text.is_empty())
        }
        let kind = &self.kind;
        macro_rules! log {
            ($level:ident, $what:literal) => {
                tracing::$level!(
                    rule = kind.rule,
                    command = kind.command,
                    keys = self.patterns.iter().next().map(|usage| &usage.pattern),
                    client = %self.address,
                    user = kind.user,
                    name = given(&kind.name),
                    library = given(&kind.library),
                    largest = self.largest,
                    count = self.count,
                    $what
                )
            };
        }
        match (kind.verdict, kind.mode) {
            (Action::Deny, Mode::Enforce) => log!(warn, "refused"),
            (Action::Deny, Mode::Observe) => log!(warn, "would refuse"),
            (Action::Warn, _) => log!(warn, "warned"),
            (Action::Allow, _) => log!(info, "allowed"),
            (Action::Rewrite, Mode::Enforce) => log!(info, "rewritten"),
            (Action::Rewrite, Mode::Observe) => log!(info, "would rewrite"),
        }
    }
}

/// The narrowest glob for `bytes` that is printable ASCII.
pub(super) fn glob_for(bytes: &[u8]) -> String {
    let (kept, is_cut) = kept(bytes);
    let mut glob = String::new();
    for &byte in kept {
        match byte {
            b'*' | b'?' | b'[' | b']' | b'\\' => glob.extend(['\\', byte.into()]),
            b' '..=b'~' => glob.push(byte.into()),
            _ => glob.push_str("[^ -~]"),
        }
    }
    glob.extend(is_cut.then_some('*'));
    glob
}

/// The entries of `match.args` that stand for `subject`.
pub(super) fn globs_for(subject: Subject) -> Vec<String> {
    // Three dots would stand for any arguments.
    let exactly = |name: &[u8]| glob_for(&name.to_ascii_lowercase()).replace("...", "\\...");
    match subject {
        Subject::Setting(name) => vec![exactly(name), "*".into()],
        Subject::Name(name) => vec![exactly(name)],
        Subject::Rest => vec!["...".into()],
    }
}
