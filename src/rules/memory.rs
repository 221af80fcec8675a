//! `memory`: which writes a quota is asked about, and which keys count against it.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::findings::{Findings, Ruled};
use super::quota::{Claim, Denial, Quota, Receipt};
use super::rule::Rule;
use super::trial::Trial;
use super::units::{Percent, Size};
use super::words::is_none;
use super::{Action, Concern, Hit, Mode, Refusal, RuleId, Rules, Verdict};
use crate::command::{Groups, Write};

/// What Redis spends on an element or a key, besides its bytes.
const OVERHEAD_PER_ARG: u64 = 32;
/// What a new stream takes for its first entry.
const STREAM_NODE: u64 = 4096;
/// A write whose size the request does not show is estimated at one part in so many of the quota.
const UNKNOWN_SIZE_PARTS: u64 = 64;
/// Keeps every sum in the books far from overflowing.
const LARGEST_QUOTA: u64 = 1 << 50;

/// `None` is `quota: none`.
pub(super) fn quota(text: &str) -> Result<Option<Arc<Quota>>, String> {
    if is_none(text) {
        return Ok(None);
    }
    match text.parse()? {
        Size(bytes @ 1..=LARGEST_QUOTA) => Ok(Some(Arc::new(Quota::new(bytes)))),
        _ => Err(format!("a quota is from 1 byte to {}, or none", Size(LARGEST_QUOTA))),
    }
}

impl<'a> Trial<'a> {
    /// Books the write with each of its quotas. The error is the verdict, if one will not have it.
    pub(super) fn charge_quotas(
        &mut self,
        findings: &Findings<'a>,
        source_db: u32,
    ) -> Result<Vec<Receipt>, Verdict> {
        let mut receipts = Vec::new();
        let mut charged = SmallVec::<[RuleId; 4]>::new();
        for first in findings.ruled.iter().filter(|it| self.plan.grows(it.place)) {
            // An enforced quota is charged in the first trial only.
            let Some(rule) =
                first.quota.filter(|it| it.mode == self.mode && !charged.contains(&it.id))
            else {
                continue;
            };
            let Some(quota) = rule.quota() else { continue };
            charged.push(rule.id);
            let own =
                || findings.ruled.iter().filter(|it| it.quota.is_some_and(|it| it.id == rule.id));
            let claims = own().filter(|it| self.plan.grows(it.place));
            let claims: SmallVec<[_; 2]> = claims.map(self.claimer(quota)).collect();

            let is_exempt = match self.plan.write {
                // What it takes from the source is already counted.
                Some(Write::Move | Write::Rename) => own().any(|it| it.place == 0),
                Some(Write::Relocate) => rule.matcher.holds_for_db(source_db),
                Some(_) => false,
                // A script may just as well be the one that drains the queue.
                None => !rule.commands.always(self.command).is_some_and(|reach| reach.is_named),
            };
            let admitted = match is_exempt {
                true => Ok(quota.watch(&claims)),
                false => quota.admit(&claims, self.caller.in_transaction),
            };
            match admitted {
                Ok(receipt) => receipts.extend(receipt),
                Err(Denial::Unsettled) if self.mode == Mode::Observe => {
                    receipts.extend(quota.watch(&claims))
                }
                Err(Denial::Unsettled) => {
                    self.hits.truncate(self.first_hit);
                    return Err(Verdict::Postpone(rule.id));
                }
                Err(Denial::Full(used)) => {
                    let hit = rule.hit(Action::Deny, Concern::Memory, Some(first.key));
                    self.record(Hit { amount: Some(used), ..hit });
                    let why = format!(
                        "these keys take {used} bytes, which leaves no room for it in their quota of {}",
                        Size(quota.bytes)
                    );
                    let instead = "Delete some of them, or give them a shorter TTL";
                    let instead = rule.message.as_deref().unwrap_or(instead);
                    return Err(Verdict::Refuse(Refusal::new(
                        rule,
                        &self.command.title(),
                        &[&why, instead],
                    )));
                }
            }
        }
        Ok(receipts)
    }

    /// Goes through the arguments once, however many keys they are for.
    fn claimer(&self, quota: &Quota) -> impl Fn(&Ruled) -> Claim<'a> {
        let (command, request) = (self.command, self.request);
        let values = request.args().enumerate().skip(1).filter(|(at, _)| !command.is_body(*at));
        let sizes = (values.map(|(_, arg)| arg.len()).sum(), command.shared_value_size(request));
        move |ruled| self.claim(ruled, quota, sizes)
    }

    fn claim(&self, ruled: &Ruled, quota: &Quota, (all, shared): (usize, u64)) -> Claim<'a> {
        let (command, request) = (self.command, self.request);
        let key = request.arg(ruled.key).unwrap_or_default();
        let (stated, args) = match self.plan.write {
            Some(Write::Overwrite | Write::SetWithOptions) => {
                (key.len() + request.arg(ruled.key + 1).map_or(0, <[u8]>::len), 3)
            }
            _ => (all, request.argc()),
        };
        // A write at an offset fills the string up to it.
        let stated = (stated as u64).max(shared);
        let unstated = match self.plan.write {
            Some(
                Write::Merge | Write::Store(_) | Write::Rename | Write::Relocate | Write::Copy,
            ) => quota.bytes / UNKNOWN_SIZE_PARTS,
            _ if self.caller.in_transaction => 0,
            // Its payload is compressed.
            Some(Write::Restore) => 4 * stated,
            _ if command.groups().contains(Groups::STREAM) => STREAM_NODE,
            _ => 0,
        };
        // Allocators round up, by a quarter at most.
        let estimate =
            stated.saturating_add(stated / 4 + OVERHEAD_PER_ARG * args as u64 + unstated);
        Claim { db: self.caller.db, key, stated, estimate }
    }
}

impl Rules {
    pub fn quotas(&self) -> impl Iterator<Item = (RuleId, &Arc<Quota>)> {
        self.rules.iter().filter_map(|rule| Some((rule.id, rule.quota()?)))
    }

    /// The rules whose quota a key counts against. That is each that matches it, up to one that
    /// decides every write to it.
    pub fn quotas_of(&self, db: u32, key: &[u8]) -> SmallVec<[RuleId; 2]> {
        let mut found = SmallVec::new();
        for rule in self.with_memory.iter().map(|&id| self.rule(id)) {
            if rule.matcher.holds_for_db(db) && rule.matcher.holds_for_key(key) {
                found.extend(rule.quota().map(|_| rule.id));
                if rule.is_for_all_requests() {
                    break;
                }
            }
        }
        found
    }

    /// A glob that matches all keys under a quota.
    pub fn quota_scope(&self) -> &[u8] {
        let mut globs = self.quotas().map(|(id, _)| self.rule(id).matcher.key_globs.as_slice());
        match (globs.next(), globs.next()) {
            (Some([glob]), None) => glob,
            _ => b"*",
        }
    }

    /// Whether any rule has `match.memory_above`.
    pub fn watches_memory(&self) -> bool {
        self.rules.iter().any(|rule| rule.matcher.memory_above.is_some())
    }

    /// For trying rules out: takes this share of every quota to be in use.
    pub fn suppose_quotas_used(&self, Percent(percent): Percent) {
        for (_, quota) in self.quotas() {
            drop(quota.take_landed());
            quota.report((quota.bytes as f64 * percent / 100.0) as u64, HashMap::default());
        }
    }
}

impl Rule {
    pub fn quota(&self) -> Option<&Arc<Quota>> {
        self.quota.as_ref()?.as_ref()
    }

    fn is_for_all_requests(&self) -> bool {
        self.mode == Mode::Enforce && self.has_any_command && self.matcher.is_about_keys_only()
    }

    /// Goes on with the books of `old`, if they are about the same keys.
    pub fn inherit_quota(&mut self, old: &Self) {
        if self.quota().map(|it| it.bytes) == old.quota().map(|it| it.bytes)
            && self.quota().is_some()
            && self.matcher.has_same_keys(&old.matcher)
        {
            self.quota = old.quota.clone();
        }
    }
}
