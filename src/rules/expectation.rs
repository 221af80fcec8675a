//! The `tests` of a rule file.

use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;
use serde_saphyr::Location;

use super::matcher::{database, timestamp};
use super::problems::unknown;
use super::units::{Percent, Size};
use super::words::{Reader, Word, Words, boolean};
use super::{Action, Caller, Concern, Hit, Now, Problems, Rules, Supposed, rule, syntax};
use crate::command::Command;
use crate::resp::OwnedRequest;

/// The largest argument that Redis takes.
const MAX_VALUE_SIZE: u64 = 512 << 20;

pub(super) struct Expectation {
    source: usize,
    at: Location,
    args: Vec<Vec<u8>>,
    value_size: Option<usize>,
    supposed: Supposed,
    user: String,
    db: u32,
    address: IpAddr,
    client_name: String,
    in_transaction: bool,
    time: Option<Timestamp>,
    memory_used: Percent,
    quota_used: Percent,
    action: Action,
    is_cached: Option<bool>,
    rule: Option<String>,
}

impl Expectation {
    pub fn read(reader: &mut Reader, test: &syntax::Test, source: usize) -> Option<Self> {
        let text = |word: &Option<Word>| word.as_ref().map(|word| word.text.clone());
        let address = |text: &str| text.parse().map_err(|_| format!("`{text}` is not an address"));
        let amount = |text: &str| text.parse().map(|Size(amount)| amount);
        let args =
            arguments(&test.command).map_err(|message| reader.error(test.command.at, message));
        Some(Self {
            source,
            at: test.command.at,
            value_size: reader.one(&test.value_size, value_size),
            supposed: Supposed {
                stored: reader.one(&test.stored, amount).unwrap_or(0),
                reply_size: reader.one(&test.reply_size, amount).unwrap_or(0),
            },
            user: text(&test.user).unwrap_or("default".into()),
            db: reader.one(&test.db, database).unwrap_or(0),
            address: reader.one(&test.address, address).unwrap_or(Ipv4Addr::LOCALHOST.into()),
            client_name: text(&test.client_name).unwrap_or_default(),
            in_transaction: reader.one(&test.in_transaction, boolean).unwrap_or(false),
            time: reader.one(&test.at, timestamp),
            memory_used: reader.one(&test.memory_used, str::parse).unwrap_or_default(),
            quota_used: reader.one(&test.quota_used, str::parse).unwrap_or_default(),
            is_cached: reader.one(&test.cached, boolean),
            rule: text(&test.rule),
            action: reader.one(&test.expect, rule::action)?,
            args: args.ok()?,
        })
    }

    fn check(&self, rules: &Rules, now: Now) -> Result<(), String> {
        let mut args = self.args.clone();
        args.extend(self.value_size.map(|size| vec![b'x'; size]));
        let request = OwnedRequest::new(args);
        let (request, table) = (request.as_request(), rules.table());
        let command = table.lookup(request);
        // A slip of the pen would otherwise be allowed, and prove nothing.
        if command.id == table.unknown().id && !request.name().contains(&b'.') {
            let known: Vec<_> = table.listed().iter().map(Command::title).collect();
            return Err(unknown("command", &String::from_utf8_lossy(request.name()), &known));
        }

        let caller = Caller {
            id: 0,
            user: self.user.as_bytes(),
            db: self.db,
            address: self.address,
            name: self.client_name.as_bytes(),
            in_transaction: self.in_transaction,
        };
        let now = Now { wall: self.time.unwrap_or(now.wall), memory_used: self.memory_used, ..now };
        rules.suppose_quotas_used(self.quota_used);
        let explanation = rules.explain_with(request, &caller, now, self.supposed);
        if self.is_met(&explanation.hits, rules) {
            return match (self.is_cached, explanation.caching) {
                (Some(true), None) => Err("test failed: no rule caches it".into()),
                (Some(false), Some(caching)) => {
                    Err(format!("test failed: rule '{}' caches it", rules.name(caching.rule)))
                }
                _ => Ok(()),
            };
        }
        let by =
            |rule: Option<&str>| rule.map(|name| format!(" by rule '{name}'")).unwrap_or_default();
        Err(format!(
            "test failed: expected {}{}, got {}{}",
            self.action.as_str(),
            by(self.rule.as_deref()),
            explanation.outcome().as_str(),
            by(explanation.decisive_hit().map(|hit| rules.name(hit.rule))),
        ))
    }

    fn is_met(&self, hits: &[Hit], rules: &Rules) -> bool {
        let is_by_rule =
            |hit: &&Hit| self.rule.as_ref().is_none_or(|name| rules.name(hit.rule) == name);
        let is_found = hits.iter().filter(is_by_rule).any(|hit| hit.outcome() == self.action);
        let is_refused = hits.iter().any(|hit| hit.outcome() == Action::Deny);
        let is_changed =
            |hit: &Hit| hit.outcome() == Action::Rewrite && hit.concern != Concern::LazyFree;
        match self.action {
            Action::Deny => is_found,
            Action::Warn | Action::Rewrite => is_found && !is_refused,
            Action::Allow => {
                (is_found || self.rule.is_none()) && !is_refused && !hits.iter().any(is_changed)
            }
        }
    }
}

impl Rules {
    /// Runs the files' tests, each with every rate at rest. Gives their number, or the failures.
    pub fn run_tests(&mut self, now: Now) -> Result<usize, Problems> {
        let mut failures = Problems::default();
        for at in 0..self.expectations.len() {
            let rates = self.rules.iter_mut().filter_map(|rule| rule.rate.as_mut()?.as_mut());
            rates.for_each(|rate| rate.forgive());
            let test = &self.expectations[at];
            if let Err(message) = test.check(self, now) {
                failures.error(&self.sources[test.source], Some(test.at), &message);
            }
            if failures.has_enough() {
                break;
            }
        }
        if failures.is_empty() { Ok(self.expectations.len()) } else { Err(failures) }
    }
}

fn arguments(command: &Words) -> Result<Vec<Vec<u8>>, &'static str> {
    let args = match command.items.as_slice() {
        [line] if !command.is_list => {
            let request = OwnedRequest::from_line(line.text.as_bytes());
            let request =
                request.map_err(|_| "this command has unbalanced quotes, or is too long")?;
            request.iter().flat_map(|it| it.as_request().args()).map(Vec::from).collect()
        }
        words => words.iter().map(|word| word.text.clone().into()).collect(),
    };
    Some(args).filter(|args: &Vec<_>| !args.is_empty()).ok_or("this command is empty")
}

fn value_size(text: &str) -> Result<usize, String> {
    match text.parse()? {
        Size(bytes @ ..=MAX_VALUE_SIZE) => Ok(bytes as usize),
        _ => Err(format!("Redis takes no value over {}", Size(MAX_VALUE_SIZE))),
    }
}
