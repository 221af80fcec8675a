//! A report as a rule file: the narrowest rules that let its traffic pass, with the rest in comments.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use indexmap::IndexMap;

use super::ids;
use super::report::{Group, Report, Seen, Traffic};
use crate::command::Table;
use crate::rules::units::Size;
use crate::rules::{Mode, Remedy};

const MB: u64 = 1 << 20;

/// The groups that the same rules would let pass, whichever rule refused them.
struct Exception<'a> {
    traffic: &'a Traffic,
    groups: Vec<&'a Group>,
    seen: Seen,
}

impl Report {
    pub fn to_rule_file(&self) -> String {
        let mut exceptions = IndexMap::<&Traffic, Exception>::new();
        for group @ Group { traffic, seen, .. } in &self.groups {
            let new = || Exception { traffic, groups: Vec::new(), seen: seen.clone() };
            let merged = exceptions.entry(traffic).and_modify(|known| known.seen.merge(seen));
            merged.or_insert_with(new).groups.push(group);
        }
        let table = Table::builtin();
        let (mut rules, mut unhelped) = (Vec::new(), String::new());
        for exception in exceptions.values() {
            match exception.traffic.remedy.filter(|_| exception.can_be_named(&table)) {
                Some(remedy) => rules.extend(exception.rules(remedy)),
                None => unhelped += &exception.comments(""),
            }
        }
        // The first rule that sets a limit decides it, so where two overlap the larger must lead.
        rules.sort_by_key(|&(bound, _)| bound.map(Reverse));

        let mut file = self.heading();
        if !unhelped.is_empty() {
            file += "\n# These have no safe exception. Change the client, or the rule itself.\n";
            file += &unhelped;
        }
        let rules: Vec<_> = rules.into_iter().map(|(_, rule)| rule).collect();
        file + if rules.is_empty() { "\nrules: []\n" } else { "\nrules:\n" } + &rules.join("\n")
    }

    fn heading(&self) -> String {
        let since = self.since;
        let mut heading = if self.groups.is_empty() {
            format!("# Nothing was refused, or would have been, since {since:.0}.\n")
        } else {
            format!(
                "# Exceptions for what was refused, or would have been, since {since:.0}.\n\
                 # Delete those that should stay refused, and put the rest before your other rules.\n"
            )
        };
        if self.dropped > 0 {
            let _ = writeln!(heading, "# Incomplete: there was no room for {} hits.", self.dropped);
        }
        heading
    }
}

impl Exception<'_> {
    /// Whether `redfence check`, which asks no server, takes the command's name.
    fn can_be_named(&self, table: &Table) -> bool {
        let command = &self.traffic.command;
        let first = command.split(' ').next().unwrap_or_default();
        table.named(&command.replace(' ', "|")).is_some() || first.contains('.') || first == "DEBUG"
    }

    /// Each with the bound that it sets, if it sets one.
    fn rules(&self, remedy: Remedy) -> Vec<(Option<u64>, String)> {
        let bound = |largest: Option<u64>| match remedy {
            Remedy::RaiseSize => largest.map(|size| size.div_ceil(1024).saturating_mul(1024)),
            Remedy::RaiseCount => largest,
            // All its keys share it, and a quota that is used up refuses.
            Remedy::RaiseQuota => {
                self.seen.largest.map(|used| (used / MB + 1).saturating_mul(2 * MB))
            }
            _ => None,
        };
        let mut keys_by_bound = BTreeMap::<_, Vec<&str>>::new();
        for usage in self.seen.patterns.iter() {
            keys_by_bound.entry(bound(usage.largest)).or_default().push(&usage.pattern);
        }
        if keys_by_bound.is_empty() {
            keys_by_bound.insert(bound(self.seen.largest), Vec::new());
        }
        let rule = |(bound, keys): (Option<u64>, Vec<_>)| {
            let body = self.conditions(&keys) + &self.setting(remedy, bound.unwrap_or_default());
            (bound, format!("{}  - name: {}\n{body}", self.comments("  "), self.name(&body)))
        };
        keys_by_bound.into_iter().map(rule).collect()
    }

    fn conditions(&self, keys: &[&str]) -> String {
        let Traffic { command, user, name, args, db, .. } = self.traffic;
        // Addresses change with each deployment, so they serve only where nothing else does.
        let is_anonymous = user == "default" && name.is_empty();
        let addresses = self.seen.addresses.iter().flatten().filter(|_| is_anonymous);
        // Both fields must hold, so it takes one for each glob.
        let regexes: Option<_> = keys.iter().map(|key| ids::regex(key).map(quoted)).collect();
        let mut text = String::from("    match:\n");
        for (field, entries) in [
            ("commands", vec![quoted(command)]),
            ("keys", keys.iter().map(|key| quoted(key)).collect()),
            ("key_regex", regexes.unwrap_or_default()),
            ("args", args.iter().map(|arg| quoted(arg)).collect()),
            ("users", vec![quoted(user)]),
            ("client_names", Vec::from_iter((!name.is_empty()).then(|| quoted(name)))),
            ("addresses", addresses.map(|address| quoted(&address.to_string())).collect()),
            ("dbs", vec![db.to_string()]),
        ] {
            if !entries.is_empty() {
                let _ = writeln!(text, "      {field}: [{}]", entries.join(", "));
            }
        }
        text
    }

    fn setting(&self, remedy: Remedy, bound: u64) -> String {
        let concern = word(&self.traffic.concern, '_');
        let limit = |bound| format!("    limits:\n      {concern}: {{ deny: {bound} }}\n");
        match remedy {
            Remedy::Allow => format!("    {concern}: allow\n"),
            Remedy::Rewrite => "    action: rewrite\n".into(),
            Remedy::RaiseSize => limit(Size(bound).to_string()),
            Remedy::RaiseCount => limit(bound.to_string()),
            Remedy::LiftRate => "    rate: { limit: none }\n".into(),
            Remedy::LiftTtl => "    ttl: { default: none }\n".into(),
            Remedy::RaiseQuota => format!("    memory: {{ quota: {} }}\n", Size(bound)),
        }
    }

    /// Differs wherever the rules do, so that those of several reports can stand side by side.
    fn name(&self, body: &str) -> String {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(body) as u32;
        format!("exception-{:.60}-{hash:08x}", word(&self.traffic.command, '-'))
    }

    fn comments(&self, indent: &str) -> String {
        let comment = |Group { rule, mode, traffic, seen }: &Group| {
            let verb = if *mode == Mode::Enforce { "refused" } else { "would refuse" };
            let mut line = format!("{rule} {verb} {} x {}", seen.count, traffic.command);
            let _ = write!(line, " ({}", traffic.concern);
            line.extend(seen.largest.map(|largest| format!(" up to {largest}")));
            let _ = write!(line, ") of user {}", traffic.user);
            line.extend((!traffic.name.is_empty()).then(|| format!(", named {}", traffic.name)));
            let addresses = seen.addresses.iter().flatten().map(ToString::to_string);
            let addresses = addresses.reduce(|all, one| format!("{all} {one}"));
            let from = addresses.as_deref().unwrap_or("many addresses");
            format!("{indent}# {}, from {from}, last at {:.0}\n", printable(&line), seen.last)
        };
        self.groups.iter().copied().map(comment).collect()
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// With YAML's escapes for all that could end a line, or that a terminal would act on.
fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ if c.is_alphanumeric() => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    text.chars().map(escape).collect()
}

fn word(text: &str, joint: char) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { joint };
    text.chars().map(plain).collect()
}
