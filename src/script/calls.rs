//! Finds the commands that a script can call.
//!
//! Lua reaches Redis only through two functions in the table `redis` (on Valkey also `server`), and
//! reaches that table only by its name or through the globals in [`BACK_DOORS`]. So it is enough to
//! account for every mention of those names. One is harmless, a call, or `local NAME = redis.call`,
//! after which NAME is accounted for in the same way. Any other leaves the script undecided.
//!
//! That needs no scopes: where a name is shadowed, the mistake is to see a call too many.

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexSet;

use super::lexer::{Lexer, Token};
use crate::resp::parse_integer;

/// The globals that lead to the real `redis` table without naming it.
pub(super) const BACK_DOORS: [&str; 5] = ["_G", "getfenv", "setfenv", "load", "loadstring"];

/// The functions in `redis` that call no command. Its constants are told by their capitals.
const HARMLESS: [&str; 11] = [
    "acl_check_cmd",
    "breakpoint",
    "debug",
    "error_reply",
    "log",
    "register_function",
    "replicate_commands",
    "set_repl",
    "setresp",
    "sha1hex",
    "status_reply",
];

/// Far more than a script written by hand has. Past these, the rest counts as computed.
const MAX_CALLS: usize = 1024;
const MAX_LITERALS: usize = 64;

/// A call whose command is written out.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    /// The arguments up to the first that is computed. The command's name is always there.
    pub literals: Vec<Vec<u8>>,
    /// Whether those are all of its arguments.
    pub complete: bool,
}

/// How much of what a script does is known from its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It makes no call but those listed.
    Known,
    /// It may call anything.
    Undecided,
    /// It may call anything, and could get out of a guard. No honest script looks like this.
    Unguardable,
}

/// The distinct calls in `code`, and whether there may be others.
pub(super) fn find(code: &[u8]) -> (Vec<Call>, Reach) {
    let mut finder =
        Finder { aliases: HashSet::new(), calls: IndexSet::new(), reach: Reach::Known };
    let mut tokens = Lexer::new(code);
    let mut before = [const { Token::Broken }; 3];
    let (mut depth, mut left_its_block) = (0_i64, false);
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(b"function" | b"do" | b"if" | b"repeat") => depth += 1,
            Token::Word(b"end" | b"until") => depth -= 1,
            Token::Word(name) => finder.mention(&before, name, tokens.clone()),
            // Lua's lexer takes a NUL for a dot or an exponent, and swallows what follows.
            Token::Symbol(b"\0") => finder.note(Reach::Unguardable),
            Token::Broken => finder.note(Reach::Undecided),
            _ => {}
        }
        left_its_block |= depth < 0;
        before.rotate_left(1);
        before[2] = token;
    }
    // A guard puts the script in a function, as Redis 6.2 does, and `end ... function()` ends it.
    if left_its_block && depth == 0 {
        finder.note(Reach::Unguardable);
    }
    (finder.calls.into_iter().collect(), finder.reach)
}

struct Finder<'a> {
    aliases: HashSet<&'a [u8]>,
    calls: IndexSet<Call>,
    reach: Reach,
}

impl<'a> Finder<'a> {
    fn note(&mut self, reach: Reach) {
        self.reach = self.reach.max(reach);
    }

    fn mention(&mut self, before: &[Token<'a>; 3], name: &'a [u8], mut after: Lexer<'a>) {
        let is_table = matches!(name, b"redis" | b"server");
        let is_back_door = BACK_DOORS.iter().any(|door| door.as_bytes() == name);
        if !(is_table || is_back_door || is_other_script(name) || self.aliases.contains(name)) {
            return;
        }
        match (&before[2], after.clone().next()) {
            // A field of some other table.
            (Token::Symbol(b"." | b":"), _) => {}
            (Token::Symbol(b"{" | b","), Some(Token::Symbol(b"="))) => {}
            _ if is_other_script(name) => self.note(Reach::Unguardable),
            _ if is_back_door => self.note(Reach::Undecided),
            _ if is_table => match (after.next(), after.next()) {
                (Some(Token::Symbol(b".")), Some(Token::Word(b"call" | b"pcall"))) => {
                    self.use_of_call(before, after);
                }
                (Some(Token::Symbol(b".")), Some(Token::Word(member))) if is_harmless(member) => {}
                _ => self.note(Reach::Undecided),
            },
            // Declared anew. Its value is looked at next, like any other.
            (Token::Word(b"local"), Some(Token::Symbol(b"="))) => {}
            _ => self.use_of_call(before, after),
        }
    }

    /// Accounts for an expression whose value is `redis.call` or `redis.pcall`.
    fn use_of_call(&mut self, before: &[Token<'a>; 3], mut after: Lexer<'a>) {
        match (before, after.next()) {
            (_, Some(Token::Symbol(b"("))) => self.record(arguments(after)),
            (_, Some(Token::Text(name))) => {
                self.record(Call { literals: vec![name.into()], complete: true });
            }
            // `and` and `or` may follow too: the local is then the function or something else.
            (
                [Token::Word(b"local"), Token::Word(alias), Token::Symbol(b"=")],
                None | Some(Token::Word(_) | Token::Symbol(b";")),
            ) => {
                self.aliases.insert(alias);
            }
            _ => self.note(Reach::Undecided),
        }
    }

    fn record(&mut self, call: Call) {
        // Redis may run `KEYS\0x` as KEYS.
        let is_named = call.literals.first().is_some_and(|name| !name.contains(&0));
        if is_named && self.calls.len() < MAX_CALLS {
            self.calls.insert(call);
        } else {
            self.note(Reach::Undecided);
        }
    }
}

/// Reads the arguments that follow an opening parenthesis, for as long as they are literals.
fn arguments(mut tokens: Lexer<'_>) -> Call {
    let mut call = Call { literals: Vec::new(), complete: false };
    while !call.complete && call.literals.len() < MAX_LITERALS {
        let Some(value) = literal(&mut tokens) else { break };
        match tokens.next() {
            Some(Token::Symbol(b",")) => {}
            Some(Token::Symbol(b")")) => call.complete = true,
            _ => break,
        }
        call.literals.push(value.into());
    }
    call
}

/// A string, or an integer that a double holds exactly.
fn literal<'a>(tokens: &mut Lexer<'a>) -> Option<Cow<'a, [u8]>> {
    let digits = match tokens.next()? {
        Token::Text(text) => return Some(text),
        Token::Number(digits) => Cow::Borrowed(digits),
        Token::Symbol(b"-") => match tokens.next()? {
            Token::Number(digits) => [b"-", digits].concat().into(),
            _ => return None,
        },
        _ => return None,
    };
    (digits.len() <= 15 && parse_integer(&digits).is_some()).then_some(digits)
}

fn is_harmless(member: &[u8]) -> bool {
    member.first().is_some_and(u8::is_ascii_uppercase)
        || HARMLESS.iter().any(|harmless| harmless.as_bytes() == member)
}

/// Redis 6.2 keeps every cached script in a global named `f_` and its SHA.
fn is_other_script(name: &[u8]) -> bool {
    name.strip_prefix(b"f_").and_then(super::Sha::parse).is_some()
}

#[cfg(test)]
mod tests;
