//! The rules, applied to what scripts call. `docs/scripts.md` describes the result.
//!
//! ```text
//! script --> its calls --steps--> refused, passed, or open until it runs --lua--> guard
//! ```

mod form;
mod lua;
mod pattern;
mod ruling;
mod standing;
pub(super) mod steps;

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

pub use form::{Form, Handling};
pub(super) use lua::is_callable;

use super::rule::Rule;
use super::{Action, Caller, Concern, Hit, Mode, Now, Refusal, RuleId, Rules, Verdict};
use crate::command::Command;
use crate::resp::{OwnedRequest, Request};
use crate::script::{MAX_LEN, Script, Sha, Store, byte_cache};
use ruling::{Outcome, Ruling};
use standing::Standing;

/// KEYS cannot become a SCAN loop in a transaction or a script. On up to this many keys it passes.
pub const SMALL_DATABASE: i64 = 10_000;

/// What a command does with scripts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Eval,
    EvalSha,
    Load,
    Exists,
    Flush,
    LoadLibrary,
    RestoreLibraries,
}

impl Role {
    pub fn of(command: &Command) -> Option<Self> {
        Some(match command.name() {
            "eval" | "eval_ro" => Self::Eval,
            "evalsha" | "evalsha_ro" => Self::EvalSha,
            "script|load" => Self::Load,
            "script|exists" => Self::Exists,
            "script|flush" => Self::Flush,
            "function|load" => Self::LoadLibrary,
            "function|restore" => Self::RestoreLibraries,
            _ => return None,
        })
    }
}

/// What the rules remember of scripts.
pub(super) struct Memory {
    /// Handed on when the rules change.
    pub store: Arc<Store>,
    /// Without a SHA, the ruling on a script that may call anything.
    rulings: Cache<(Option<Sha>, Standing), Arc<Ruling>, Footprint>,
    /// The rules that hold for some callers only, or until some time.
    personal: Vec<RuleId>,
    /// The rules that set `unchecked_scripts`.
    waivers: Vec<RuleId>,
}

impl Memory {
    pub fn new(rules: &[Rule]) -> Self {
        let ids = |is: fn(&Rule) -> bool| rules.iter().filter(move |it| is(it)).map(|it| it.id);
        Self {
            store: Arc::default(),
            rulings: byte_cache(Footprint),
            personal: ids(|rule| rule.matcher.is_personal()).collect(),
            waivers: ids(|rule| rule.unchecked_scripts.is_some()).collect(),
        }
    }
}

#[derive(Clone)]
struct Footprint;

impl<K> Weighter<K, Arc<Ruling>> for Footprint {
    fn weight(&self, _: &K, ruling: &Arc<Ruling>) -> u64 {
        ruling.footprint() as u64
    }
}

impl Rules {
    /// Forgets every script, as Redis has.
    pub fn forget_scripts(&self) {
        self.scripts.store.clear();
    }
}

/// A request that has passed as a command, and is now judged for its script.
pub(super) struct Hearing<'a> {
    pub rules: &'a Rules,
    pub command: &'a Command,
    pub request: Request<'a>,
    pub caller: &'a Caller<'a>,
    pub now: Now,
}

impl Hearing<'_> {
    pub fn run(&self, role: Role, hits: &mut Vec<Hit>) -> Verdict {
        let store = &self.rules.scripts.store;
        let arg = |at| self.request.arg(at).unwrap_or_default();
        let last = arg(self.request.argc() - 1);
        match role {
            _ if !self.command.accepts(self.request.argc()) => Verdict::Pass,
            Role::Eval => match store.evaluate(arg(1)) {
                Some(script) => self.run_script(&script, role, hits),
                None => self.unchecked(&too_long(), hits),
            },
            Role::EvalSha => match self.find(arg(1)) {
                Some(script) => self.run_script(&script, role, hits),
                None if self.refuses_unread(self.request) => Verdict::Script(Handling::Unread),
                None => Verdict::Pass,
            },
            // Loading runs nothing, and whoever runs it later may have other rights.
            Role::Load => match store.load(last) {
                Some(script) => match self.form(&script) {
                    Some(form) => Verdict::Script(Handling::Load(form)),
                    None => Verdict::Pass,
                },
                None => self.unchecked(&too_long(), hits),
            },
            Role::Exists => self.exists(),
            Role::Flush => Verdict::Script(Handling::Flush),
            Role::LoadLibrary => match Script::read(last) {
                Some(library) => self.load_library(&library, hits),
                None => self.unchecked(&too_long(), hits),
            },
            Role::RestoreLibraries => self.unchecked("a dump of libraries is not read", hits),
        }
    }

    fn find(&self, sha: &[u8]) -> Option<Arc<Script>> {
        self.rules.scripts.store.get(&Sha::parse(sha)?)
    }

    fn ruling(&self, script: Option<&Script>) -> Arc<Ruling> {
        let key = (script.map(Script::sha), Standing::of(self.rules, self.caller, self.now));
        self.rules.scripts.rulings.get(&key).unwrap_or_else(|| {
            let ruling = Arc::new(Ruling::new(self, script));
            self.rules.scripts.rulings.insert(key, ruling.clone());
            ruling
        })
    }

    fn run_script(&self, script: &Arc<Script>, role: Role, hits: &mut Vec<Hit>) -> Verdict {
        let ruling = self.ruling(Some(script));
        hits.extend(&ruling.hits);
        let guarded = match &ruling.outcome {
            Outcome::Refused(refusal) => return Verdict::Refuse(refusal.clone()),
            _ if ruling.is_unguardable => return self.unchecked(UNGUARDABLE, hits),
            Outcome::Open(_) => ruling.guarded(script),
            Outcome::Passed if role == Role::EvalSha && script.was_guarded() => None,
            Outcome::Passed => return Verdict::Pass,
        };
        let form = Form { script: script.clone(), guarded };
        Verdict::Script(if role == Role::Eval {
            Handling::Eval(form)
        } else {
            Handling::EvalSha(form)
        })
    }

    /// The form in which the caller would run it, if that is a guarded one.
    fn form(&self, script: &Arc<Script>) -> Option<Form> {
        let guarded = self.ruling(Some(script)).guarded(script)?;
        Some(Form { script: script.clone(), guarded: Some(guarded) })
    }

    /// Asks about the SHAs that EVALSHA would send, so that a 1 means that it will work.
    fn exists(&self) -> Verdict {
        let sent = |sha: &[u8]| match self.find(sha) {
            Some(script) => self.form(&script).map(|form| form.sha()),
            None => {
                let run = OwnedRequest::new([b"EVALSHA", sha, b"0"]);
                self.refuses_unread(run.as_request()).then_some(Sha::NONE)
            }
        };
        let args = self.request.args().enumerate().map(|(at, arg)| {
            let sha = if at < 2 { None } else { sent(arg) };
            sha.map_or(arg.to_vec(), |sha| sha.as_bytes().to_vec())
        });
        let sent = OwnedRequest::new(args);
        if sent.bytes() == self.request.bytes() { Verdict::Pass } else { Verdict::Replace(sent) }
    }

    /// A guard would be stored and replicated with the library, and outlive the rules.
    fn load_library(&self, library: &Script, hits: &mut Vec<Hit>) -> Verdict {
        let ruling = self.ruling(Some(library));
        hits.extend(&ruling.hits);
        match &ruling.outcome {
            Outcome::Refused(refusal) => Verdict::Refuse(refusal.clone()),
            _ => {
                let why = "only running the library would tell whether its calls keep to that rule";
                self.refuse_unless_waived(&ruling, why, hits)
            }
        }
    }

    fn refuses_unread(&self, request: Request) -> bool {
        self.ruling(None).at_stake(Mode::Enforce).is_some()
            && self.waiver(request, Mode::Enforce).is_none()
    }

    /// For code that may call anything, and cannot be given a guard.
    fn unchecked(&self, why: &str, hits: &mut Vec<Hit>) -> Verdict {
        self.refuse_unless_waived(&self.ruling(None), why, hits)
    }

    fn refuse_unless_waived(&self, ruling: &Ruling, why: &str, hits: &mut Vec<Hit>) -> Verdict {
        for mode in Mode::ALL {
            let Some(at_stake) = ruling.at_stake(mode).map(|id| self.rules.rule(id)) else {
                continue;
            };
            let (rule, action) = match self.waiver(self.request, mode) {
                Some(waiver) => (waiver, Action::Allow),
                None => (at_stake, Action::Deny),
            };
            if rule.mode == mode {
                hits.push(rule.hit(action, Concern::UncheckedScripts, None));
            }
            if (action, mode) == (Action::Deny, Mode::Enforce) {
                let instead = "Ask the operator for a rule with 'unchecked_scripts: allow'";
                return Verdict::Refuse(Refusal::new(rule, &self.command.title(), &[why, instead]));
            }
        }
        Verdict::Pass
    }

    /// The rule that lets the request through unchecked, if there is one.
    fn waiver(&self, request: Request, mode: Mode) -> Option<&Rule> {
        let (rules, command) = (self.rules, self.rules.table.lookup(request));
        let holds = |rule: &&Rule| {
            let mut keys = command.key_names(request).peekable();
            rule.takes_part(mode)
                && rule.reach(command, request, (self.caller, self.now), true).is_some()
                && (!rule.matcher.has_keys()
                    || keys.peek().is_some() && keys.all(|key| rule.matcher.holds_for_key(key)))
        };
        // FUNCTION RESTORE has no use but to load unread code, so to allow it by name is enough.
        let allows_restore = |rule: &&Rule| rule.permits() && rule.commands.singles_out(command);
        let first = rules.scripts.waivers.iter().map(|&id| rules.rule(id)).find(holds);
        match first {
            Some(rule) => (rule.unchecked_scripts == Some(Action::Allow)).then_some(rule),
            None if Role::of(command) == Some(Role::RestoreLibraries) => {
                rules.rules.iter().filter(allows_restore).find(holds)
            }
            None => None,
        }
    }
}

const UNGUARDABLE: &str = "the script is not plain Lua, so its calls cannot be checked";

fn too_long() -> String {
    format!("code over {} is not read", super::units::Size(MAX_LEN as u64))
}
