//! One command or subcommand of the table.

use super::cost::Cost;
use super::keys::{KeyRun, KeySpec, Keys};
use super::options::{XREAD, has_word, options};
use super::stored::Touch;
use super::{Change, Groups, Kind, Write};
use crate::resp::Request;

/// A command's place in [`Table::commands`](super::Table::commands).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommandId(pub(super) u16);

impl CommandId {
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub id: CommandId,
    pub(super) name: Box<str>,
    pub(super) arity: i32,
    pub(super) kind: Kind,
    pub(super) groups: Groups,
    pub(super) traits: Traits,
    pub(super) key_specs: Vec<KeySpec>,
    pub(super) costs: Vec<Cost>,
    pub(super) touch: Option<Touch>,
    pub(super) change: Option<Change>,
    pub(super) write: Option<Write>,
    /// The commands that this is another spelling or a narrower form of.
    pub(super) form_of: Vec<&'static str>,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Traits: u8 {
        const SESSION = 1;
        const SCRIPT = 1 << 1;
        const EFFECTS = 1 << 2;
        const HAS_SUBCOMMANDS = 1 << 3;
        const CHORE = 1 << 4;
        const FRUGAL = 1 << 5;
        const TALLY = 1 << 6;
        const PURE = 1 << 7;
    }
}

impl Command {
    /// A plain command without keys. The table gives it its id.
    pub(super) fn new(name: &str, arity: i32) -> Self {
        Self {
            id: CommandId(0),
            name: name.into(),
            arity,
            kind: Kind::Plain,
            groups: Groups::empty(),
            traits: Traits::empty(),
            key_specs: Vec::new(),
            costs: Vec::new(),
            touch: None,
            change: None,
            write: None,
            form_of: Vec::new(),
        }
    }

    /// As Redis writes it: `get`, `config|set`.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As people write it: `GET`, `CONFIG SET`.
    pub fn title(&self) -> String {
        self.name.to_ascii_uppercase().replace('|', " ")
    }

    /// The name of the command that this is a subcommand of.
    pub fn container(&self) -> Option<&str> {
        self.name.split_once('|').map(|(container, _)| container)
    }

    #[inline]
    pub fn kind(&self, request: Request) -> Kind {
        if self.kind == Kind::Blocking { self.blocking_kind(request) } else { self.kind }
    }

    fn blocking_kind(&self, request: Request) -> Kind {
        let is = |at, word| has_word(request, at, word);
        match &*self.name {
            "xread" | "xreadgroup" => {
                let mut options = options(request, 1, XREAD).take_while(|&at| !is(at, "STREAMS"));
                if options.any(|at| is(at, "BLOCK")) { Kind::Blocking } else { Kind::Plain }
            }
            // The first sends a push beside its reply, and the second marks the connection.
            "debug" if is(1, "PROTOCOL") && is(2, "PUSH") || is(1, "MARK-INTERNAL-CLIENT") => {
                Kind::Sticky
            }
            _ => Kind::Blocking,
        }
    }

    /// Whether Redis takes this many arguments, counting the name.
    #[inline]
    pub fn accepts(&self, argc: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        argc == arity || (self.arity < 0 && argc > arity)
    }

    /// Whether it can change data or send anything to replicas.
    #[inline]
    pub fn may_write(&self) -> bool {
        self.groups.contains(Groups::WRITE) || self.traits.contains(Traits::EFFECTS)
    }

    /// Whether a replica can answer it as well as its primary, staleness aside.
    pub fn only_reads_keys(&self) -> bool {
        self.groups.contains(Groups::READ) && !self.may_write() && self.takes_keys()
    }

    /// Whether its reply depends on nothing but its arguments and the contents of its keys.
    pub fn is_pure(&self) -> bool {
        self.traits.contains(Traits::PURE)
    }

    #[inline]
    pub fn runs_script(&self) -> bool {
        self.traits.contains(Traits::SCRIPT)
    }

    /// Whether it sets up or frames other commands, as AUTH, SELECT and MULTI do.
    pub fn is_session(&self) -> bool {
        self.traits.contains(Traits::SESSION)
    }

    #[inline]
    pub fn has_subcommands(&self) -> bool {
        self.traits.contains(Traits::HAS_SUBCOMMANDS)
    }

    pub fn groups(&self) -> Groups {
        self.groups
    }

    pub fn takes_keys(&self) -> bool {
        !self.key_specs.is_empty()
    }

    /// Where its keys are, for when there is no request to look at.
    pub fn key_runs(&self) -> impl Iterator<Item = KeyRun> {
        self.key_specs.iter().map(KeySpec::outline)
    }

    /// The index of each argument that is a key.
    #[inline]
    pub fn keys(&self, request: Request) -> impl Iterator<Item = usize> {
        Keys::new(&self.key_specs, request)
    }

    /// Those arguments themselves.
    #[inline]
    pub fn key_names<'r>(&self, request: Request<'r>) -> impl Iterator<Item = &'r [u8]> {
        self.keys(request).filter_map(move |at| request.arg(at))
    }
}
