//! What an admin command acts on, as far as its arguments name that. No value is ever one of them.

use super::Command;
use crate::resp::Request;

#[derive(Clone, Copy, Hash)]
pub enum Subject<'a> {
    /// A name, with a value after it.
    Setting(&'a [u8]),
    /// A name on its own.
    Name(&'a [u8]),
    /// Any further arguments.
    Rest,
}

impl Command {
    /// They cover its arguments in order, unless there are none.
    pub fn subjects<'a>(
        &self,
        request: Request<'a>,
    ) -> impl Iterator<Item = Subject<'a>> + use<'a> {
        let (argc, is_paired) = (request.argc(), request.argc().is_multiple_of(2));
        let (settings, names, has_rest) = match self.name() {
            "config|set" | "client|kill" if is_paired => (argc, 0, false),
            "config|set" | "acl|setuser" | "module|load" | "module|loadex" => (0, 3, true),
            "acl|deluser" | "function|delete" | "module|unload" => (0, argc, false),
            _ => (0, 0, false),
        };
        let settings = (2..settings).step_by(2).filter_map(move |at| request.arg(at));
        let names = (2..names).filter_map(move |at| request.arg(at));
        let rest = has_rest.then_some(Subject::Rest);
        settings.map(Subject::Setting).chain(names.map(Subject::Name)).chain(rest)
    }
}
