//! `match.commands`: which commands a rule reaches, and whether it names them.

use super::problems::unknown;
use super::words::{Reader, Words};
use crate::command::{Command, CommandId, Groups, Table};
use crate::resp::{Request, is_keyword};

/// How a rule comes to cover a command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reach {
    /// By name or as `@admin`, and so deliberately enough to lift what a pack protects.
    pub is_named: bool,
    /// Named, and not just as one of the subcommands of a name such as CLIENT.
    pub is_singled_out: bool,
    /// The index at which `match.args` starts.
    pub first_arg: u8,
}

const IMPLIED: Reach = Reach { is_named: false, is_singled_out: false, first_arg: 1 };
const NAMED: Reach = Reach { is_named: true, is_singled_out: true, first_arg: 1 };

pub(super) struct Selector {
    /// Indexed by command.
    reach: Vec<Option<Reach>>,
    spellings: Vec<Spelling>,
}

/// A name that has no entry of its own, such as that of a module which is not loaded yet.
#[derive(PartialEq)]
struct Spelling {
    entry: CommandId,
    words: Vec<String>,
}

impl Selector {
    pub fn read(reader: &mut Reader, commands: &Option<Words>, table: &Table) -> Self {
        let unnamed = |command: &Command| commands.is_none() && !command.is_session();
        let reach = table.commands().iter().map(|it| unnamed(it).then_some(IMPLIED)).collect();
        let mut selector = Self { reach, spellings: Vec::new() };
        reader.each(commands, |text| match text.trim() {
            group if group.starts_with('@') => selector.add_group(group, table),
            name => selector.add_name(name, table),
        });
        selector
    }

    fn add_group(&mut self, name: &str, table: &Table) -> Result<(), String> {
        let group = Groups::named(name).or_else(|| Groups::named(name.strip_suffix(['s', 'S'])?));
        let known = || Groups::all().names().collect::<Vec<_>>();
        let group = group.ok_or_else(|| unknown("group", name, &known()))?;
        for command in table.commands() {
            if command.groups().contains(group) && !command.is_session() {
                self.widen(command, if group == Groups::ADMIN { NAMED } else { IMPLIED });
            }
        }
        Ok(())
    }

    fn add_name(&mut self, name: &str, table: &Table) -> Result<(), String> {
        let words = name.split([' ', '\t', '|']).filter(|word| !word.is_empty());
        let words: Vec<_> = words.map(str::to_ascii_uppercase).collect();
        if let Some(command) = table.named(&words.join("|")) {
            let is_singled_out = !command.has_subcommands();
            let reach = Reach { first_arg: words.len() as u8, is_singled_out, ..NAMED };
            table.family(command).into_iter().for_each(|member| self.widen(member, reach));
            return Ok(());
        }
        let is_word = |word: &String| {
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        // No server lists DEBUG's subcommands.
        let is_open = |first: &String| {
            first.contains('.') || first == "DEBUG" || table.may_lack(first, words.len() > 1)
        };
        match words.as_slice() {
            [first] | [first, _] if is_open(first) && words.iter().all(is_word) => {
                let entry = table.named(first).unwrap_or(table.unknown()).id;
                self.spellings.push(Spelling { entry, words });
                Ok(())
            }
            [first, _, ..] if table.named(first).is_some_and(|it| !it.has_subcommands()) => {
                Err(format!(
                    "{first} has no subcommands; list commands as [A, B], and arguments in `args`"
                ))
            }
            _ => {
                let titles = table.listed().iter().map(Command::title);
                let known: Vec<_> = titles.chain(Groups::all().names()).collect();
                Err(unknown("command", name, &known))
            }
        }
    }

    /// Drops the commands that it does not name and that add no data, so that shedding writes
    /// never stops a clean-up.
    pub fn keep_growing(&mut self, table: &Table) {
        for (reach, command) in self.reach.iter_mut().zip(table.commands()) {
            reach.take_if(|reach| !reach.is_named && !command.may_grow());
        }
    }

    fn widen(&mut self, command: &Command, reach: Reach) {
        let slot = &mut self.reach[command.id.index()];
        *slot = (*slot).max(Some(reach));
    }

    /// How the rule covers every request for this command.
    pub fn always(&self, command: &Command) -> Option<Reach> {
        self.reach[command.id.index()]
    }

    pub fn singles_out(&self, command: &Command) -> bool {
        self.always(command).is_some_and(|reach| reach.is_singled_out)
    }

    /// Whether the rule covers any request for this command.
    pub fn may_reach(&self, command: &Command) -> bool {
        self.always(command).is_some() || self.spellings.iter().any(|it| it.entry == command.id)
    }

    #[inline]
    pub fn reach(&self, command: &Command, request: Request) -> Option<Reach> {
        match self.spelling(command, request) {
            Some(words) => Some(Reach { first_arg: words.len() as u8, ..NAMED }),
            None => self.always(command),
        }
    }

    /// The names without an entry of their own that the table takes for `command`.
    pub fn spellings(&self, command: &Command) -> impl Iterator<Item = (&[String], Reach)> {
        let spellings = self.spellings.iter().filter(|it| it.entry == command.id);
        spellings.map(|it| (&*it.words, Reach { first_arg: it.words.len() as u8, ..NAMED }))
    }

    /// The command's name, which is never taken from the request.
    pub fn title(&self, command: &Command, request: Request) -> String {
        self.spelling(command, request).map_or_else(|| title(command), |words| words.join(" "))
    }

    /// Whether this reaches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.reach.iter().zip(&other.reach).all(|(ours, theirs)| ours.is_some() || theirs.is_none())
            && other.spellings.iter().all(|spelling| self.spellings.contains(spelling))
    }

    #[inline]
    pub fn spelling(&self, command: &Command, request: Request) -> Option<&[String]> {
        let is_spelt =
            |(at, word): (usize, &String)| request.arg(at).is_some_and(|arg| is_keyword(arg, word));
        self.spellings
            .iter()
            .find(|it| it.entry == command.id && it.words.iter().enumerate().all(is_spelt))
            .map(|spelling| &*spelling.words)
    }
}

pub(super) fn title(command: &Command) -> String {
    if command.groups().contains(Groups::UNKNOWN) { "command".into() } else { command.title() }
}
