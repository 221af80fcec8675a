//! Every command that the proxy knows, by id and by name.

use redis_protocol::resp2::types::OwnedFrame;

use super::entry::Traits;
use super::names::{EXACT_LEN, Folded, Names};
use super::{Command, CommandId, Groups, Kind, builtin, learn};
use crate::resp::Request;

/// The two entries that stand for many names. They come first, and no name finds them.
const UNKNOWN: usize = 0;
const GARBLED: usize = 1;
const NAMED: usize = 2;

/// Ten times what a server with every common module has.
const MAX_COMMANDS: usize = 8192;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    commands: Vec<Command>,
    names: Names,
    takes_any_name: bool,
}

impl Table {
    pub fn builtin() -> Self {
        Self::new(builtin::commands().collect())
    }

    /// The built-in table, with the arities and the further commands of a server's reply to
    /// COMMAND. Built-in commands keep their ids, and the order of the reply does not matter.
    pub fn learn(reply: &OwnedFrame) -> Self {
        let mut reported = learn::commands(reply);
        let mut commands: Vec<_> = builtin::commands().collect();
        for command in &mut commands {
            if let Some(theirs) = reported.remove(&command.name) {
                command.arity = theirs.arity;
            }
        }
        commands.extend(reported.into_values());
        commands.truncate(MAX_COMMANDS);
        Self::new(commands)
    }

    /// The names in a server's reply to COMMAND.
    pub fn reported(reply: &OwnedFrame) -> std::collections::BTreeSet<Box<str>> {
        learn::commands(reply).into_keys().collect()
    }

    /// The same, for when the server cannot be asked which other commands it has.
    pub fn taking_any_name(&self) -> Self {
        Self { takes_any_name: true, ..self.clone() }
    }

    /// Whether an unlisted name that starts with `first` is to be believed.
    pub fn may_lack(&self, first: &str, is_subcommand: bool) -> bool {
        self.takes_any_name
            && self.named(first).is_none_or(|command| is_subcommand && command.has_subcommands())
    }

    /// Each container must come before its subcommands.
    fn new(named: Vec<Command>) -> Self {
        let shared = [
            Command {
                groups: Groups::UNKNOWN,
                kind: Kind::Unknown,
                ..learn::opaque("unknown", -1)
            },
            Command { kind: Kind::Garbled, ..Command::new("garbled", -1) },
        ];
        let names = Names::with_capacity(named.len());
        let mut table = Self { commands: Vec::new(), names, takes_any_name: false };
        for mut command in shared.into_iter().chain(named) {
            command.id = CommandId(table.commands.len() as u16);
            if command.id.index() >= NAMED {
                table.index(&command);
            }
            table.commands.push(command);
        }
        table
    }

    fn index(&mut self, command: &Command) {
        let container = command.container().and_then(|name| self.named(name)).map(|it| it.id);
        if let Some(container) = container {
            self.commands[container.index()].traits |= Traits::HAS_SUBCOMMANDS;
        }
        self.names.insert(Folded::new(container, last_word(command)), command.id);
    }

    /// Indexed by id.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    /// The commands that have a name of their own.
    pub fn listed(&self) -> &[Command] {
        &self.commands[NAMED..]
    }

    /// The entry for every name that is not listed.
    pub fn unknown(&self) -> &Command {
        &self.commands[UNKNOWN]
    }

    /// The command that Redis would run. An unknown subcommand gives its container.
    #[inline]
    pub fn lookup(&self, request: Request) -> &Command {
        match self.find(None, request.name()) {
            Some(command) if !command.has_subcommands() => command,
            found => self.lookup_further(found, request),
        }
    }

    fn lookup_further<'a>(&'a self, found: Option<&'a Command>, request: Request) -> &'a Command {
        let unless_garbled = |name: &[u8], command| match memchr::memchr(0, name) {
            Some(_) => &self.commands[GARBLED],
            None => command,
        };
        let Some(container) = found else {
            return unless_garbled(request.name(), self.unknown());
        };
        let name = request.arg(1).unwrap_or_default();
        self.find(Some(container.id), name).unwrap_or_else(|| unless_garbled(name, container))
    }

    /// The command with exactly this name, such as `get` or `config|set`, in any case.
    pub fn named(&self, name: &str) -> Option<&Command> {
        match name.split_once('|') {
            None => self.find(None, name.as_bytes()),
            Some((container, name)) => self.find(Some(self.named(container)?.id), name.as_bytes()),
        }
    }

    /// `command`, its other spellings, its narrower forms and its subcommands.
    pub fn family<'a>(&'a self, command: &'a Command) -> Vec<&'a Command> {
        let mut family = vec![command];
        let mut visited = 0;
        while let Some(name) = family.get(visited).map(|member| member.name()) {
            for other in &self.commands {
                let belongs = other.form_of.contains(&name) || other.container() == Some(name);
                if belongs && family.iter().all(|member| member.id != other.id) {
                    family.push(other);
                }
            }
            visited += 1;
        }
        family
    }

    #[inline]
    fn find(&self, container: Option<CommandId>, name: &[u8]) -> Option<&Command> {
        let id = self.names.find(Folded::new(container, name), |id| {
            name.len() <= EXACT_LEN
                || name.eq_ignore_ascii_case(last_word(&self.commands[id.index()]))
        })?;
        Some(&self.commands[id.index()])
    }
}

fn last_word(command: &Command) -> &[u8] {
    command.name.rsplit('|').next().unwrap_or_default().as_bytes()
}
