//! What Redis is sent in place of a script.

use std::fmt;
use std::sync::Arc;

use memchr::memmem;

use crate::rules::RuleId;
use crate::script::{Script, Sha};

/// A script command that takes more than passing it on.
pub enum Handling {
    /// Send the form's body in place of the script's.
    Eval(Form),
    /// Send the form's SHA in place of the script's. Redis may not have the form yet.
    EvalSha(Form),
    /// Pass it on, and load the form too.
    Load(Form),
    /// An EVALSHA of a script that has not been read: answer NOSCRIPT.
    Unread,
    /// Pass it on, and then call [`Rules::forget_scripts`](crate::rules::Rules::forget_scripts).
    Flush,
}

/// A script as one caller runs it: inside a guard, or as it is.
#[derive(Clone)]
pub struct Form {
    pub script: Arc<Script>,
    pub(super) guarded: Option<Arc<Guarded>>,
}

pub(super) struct Guarded {
    pub body: Vec<u8>,
    pub sha: Sha,
    /// How each error of the guard ends.
    pub refusals: Arc<[(RuleId, String)]>,
}

impl Form {
    pub fn body(&self) -> &[u8] {
        self.guarded.as_ref().map_or(self.script.body(), |guarded| &guarded.body)
    }

    pub fn sha(&self) -> Sha {
        self.guarded.as_ref().map_or(self.script.sha(), |guarded| guarded.sha)
    }

    /// The rule behind an error reply, if that came from the guard.
    pub fn refused_by(&self, error: &[u8]) -> Option<RuleId> {
        let is_in_error = |text: &str| memmem::find(error, text.as_bytes()).is_some();
        let mut refusals = self.guarded.as_ref()?.refusals.iter();
        refusals.find_map(|(rule, text)| is_in_error(text).then_some(*rule))
    }
}

impl fmt::Display for Handling {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Eval(form) | Self::EvalSha(form) if form.guarded.is_some() => {
                "the script, inside a guard that checks each call as it is made"
            }
            Self::Load(_) => "the command as it is, and the script again inside a guard",
            Self::Unread => "a SHA that gets NOSCRIPT, until the proxy has read the script",
            Self::Eval(_) | Self::EvalSha(_) | Self::Flush => "the command as it is",
        })
    }
}
