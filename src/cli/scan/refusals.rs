//! What the rules would refuse, given the keys that there are. The proxy's own code says so.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use crate::cli::common;
use crate::command::Collection;
use crate::keyspace::{Found, Group};
use crate::resp::OwnedRequest;
use crate::rules::{Action, Caller, Concern, Measure, Mode, Now, RuleId, Rules};

/// The keys that one limit of one rule would refuse a command on.
pub(super) struct Refusal {
    pub rule: String,
    pub concern: &'static str,
    pub command: &'static str,
    pub limit: Option<u64>,
    pub keys: Group,
}

pub(super) struct Refusals<'a> {
    rules: &'a Rules,
    user: &'a str,
    now: Now,
    top: usize,
    /// No key of fewer bytes can be over a limit.
    floor: u64,
    requires_ttl: bool,
    found: BTreeMap<(RuleId, &'static str, &'static str), Refusal>,
    under_quota: BTreeMap<RuleId, Group>,
}

/// A command that adds to a key of this type, and one that reads all of it.
fn commands(collection: Collection) -> [(Measure, &'static [&'static str]); 2] {
    let (add, read): (&[_], &[_]) = match collection {
        Collection::Hash => (&["HSET", "field", "value"], &["HGETALL"]),
        Collection::List => (&["RPUSH", "element"], &["LRANGE", "0", "-1"]),
        Collection::Set => (&["SADD", "member"], &["SMEMBERS"]),
        Collection::SortedSet => (&["ZADD", "0", "member"], &["ZRANGE", "0", "-1"]),
        Collection::Stream => (&["XADD", "*", "field", "value"], &["XRANGE", "-", "+"]),
        Collection::Array => (&["ARINSERT", "element"], &["ARSCAN", "0", "18446744073709551614"]),
        Collection::VectorSet => (&["VADD", "VALUES", "1", "0", "element"], &["VRANGE", "-", "+"]),
        Collection::String => {
            return [(Measure::Grown, &["APPEND", "x"]), (Measure::Reply, &["GET"])];
        }
    };
    [(Measure::Grown, add), (Measure::Touched, read)]
}

fn request(words: &[&str], key: &[u8]) -> OwnedRequest {
    let mut args: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
    args.insert(1, key);
    OwnedRequest::new(args)
}

impl<'a> Refusals<'a> {
    pub(super) fn new(rules: &'a Rules, user: &'a str, top: usize) -> Self {
        let now = common::now();
        let all = rules.table().commands();
        let floors = all
            .iter()
            .flat_map(|command| Measure::ALL.map(|measure| rules.floor(measure, command)));
        let floor = floors.flatten().map(|(floor, _)| floor).min().unwrap_or(u64::MAX);
        let requires_ttl = rules.requires_ttl();
        Self {
            rules,
            user,
            now,
            top,
            floor,
            requires_ttl,
            found: BTreeMap::new(),
            under_quota: BTreeMap::new(),
        }
    }

    fn caller(&self, db: u32) -> Caller<'a> {
        let (user, address) = (self.user.as_bytes(), Ipv4Addr::LOCALHOST.into());
        Caller { id: 0, user, db, address, name: b"", in_transaction: false }
    }

    /// An element takes at least a byte.
    pub(super) fn may_be_too_long(&self, found: &Found) -> bool {
        !self.excesses(found, found.bytes).is_empty()
    }

    /// The rule, concern, command and limit of each refusal, were the key of this length.
    fn excesses(&self, found: &Found, length: u64) -> Vec<(RuleId, Concern, &'static str, u64)> {
        let collection = Collection::named(found.kind.as_bytes()).filter(|_| length >= self.floor);
        let mut excesses = Vec::new();
        for (measure, words) in collection.into_iter().flat_map(commands) {
            let request = request(words, &found.key);
            let command = self.rules.table().lookup(request.as_request());
            let allowance = self.rules.allowance(
                measure,
                command,
                request.as_request(),
                &self.caller(found.db),
                self.now,
            );
            let Some(allowance) = allowance else { continue };
            let hits = allowance.hits(length + u64::from(measure == Measure::Grown), Action::Deny);
            for hit in hits.filter(|hit| hit.action == Action::Deny) {
                let limit = if hit.mode == Mode::Enforce {
                    allowance.most()
                } else {
                    allowance.most_observed()
                };
                excesses.push((hit.rule, hit.concern, words[0], limit));
            }
        }
        excesses
    }

    pub(super) fn add(&mut self, found: &Found) {
        for (rule, concern, command, limit) in
            found.length.map(|it| self.excesses(found, it)).unwrap_or_default()
        {
            self.note(rule, concern, command, Some(limit), found);
        }
        for rule in self.rules.quotas_of(found.db, &found.key) {
            self.under_quota.entry(rule).or_default().add(found, self.top);
        }
        if self.requires_ttl
            && !found.has_ttl
            && let Some(collection) = Collection::named(found.kind.as_bytes())
        {
            let [(_, words), _] = commands(collection);
            let (write, caller) = (request(words, &found.key), self.caller(found.db));
            if let Some(rule) = self.rules.ttl_required_by(write.as_request(), &caller, self.now) {
                self.note(rule, Concern::Ttl, words[0], None, found);
            }
        }
    }

    fn note(
        &mut self,
        rule: RuleId,
        concern: Concern,
        command: &'static str,
        limit: Option<u64>,
        found: &Found,
    ) {
        let (name, concern) = (self.rules.name(rule), concern.as_str());
        let new = || Refusal { rule: name.into(), concern, command, limit, keys: Group::default() };
        self.found.entry((rule, concern, command)).or_insert_with(new).keys.add(found, self.top);
    }

    pub(super) fn finish(mut self) -> Vec<Refusal> {
        let full = self.rules.quotas().filter_map(|(id, quota)| {
            let keys = self.under_quota.remove(&id).filter(|keys| keys.sum.bytes >= quota.bytes)?;
            let (rule, concern) = (self.rules.name(id).into(), Concern::Memory.as_str());
            Some(Refusal {
                rule,
                concern,
                command: "growing writes",
                limit: Some(quota.bytes),
                keys,
            })
        });
        full.chain(self.found.into_values()).collect()
    }
}
