//! The result of a scan: tables for people, and JSON or CSV for programs.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::refusals::Refusal;
use crate::cli::console::stdout;
use crate::keyspace::{Census, Found, Sum, printable};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
    Csv,
}

/// One line of any section. Each leaves out what it has nothing to say about.
#[derive(Clone, Default, Serialize)]
struct Line {
    section: &'static str,
    rule: Option<String>,
    concern: Option<&'static str>,
    command: Option<&'static str>,
    limit: Option<u64>,
    #[serde(rename = "type")]
    kind: Option<String>,
    pattern: Option<String>,
    db: Option<u32>,
    key: Option<String>,
    length: Option<u64>,
    keys: Option<u64>,
    bytes: u64,
    keys_without_ttl: Option<u64>,
    bytes_without_ttl: Option<u64>,
    has_ttl: Option<bool>,
}

const SECTIONS: [&str; 6] = ["total", "types", "biggest", "patterns", "refusals", "refused_keys"];

impl Line {
    fn sum(section: &'static str, sum: Sum) -> Self {
        Self {
            section,
            keys: Some(sum.keys),
            bytes: sum.bytes,
            keys_without_ttl: Some(sum.keys_without_ttl),
            bytes_without_ttl: Some(sum.bytes_without_ttl),
            ..Self::default()
        }
    }

    fn key(section: &'static str, found: &Found) -> Self {
        Self {
            section,
            kind: Some(found.kind.clone()),
            db: Some(found.db),
            key: Some(printable(&found.key)),
            length: found.length,
            bytes: found.bytes,
            has_ttl: Some(found.has_ttl),
            ..Self::default()
        }
    }

    fn refused(self, refusal: &Refusal) -> Self {
        let Refusal { rule, concern, command, limit, .. } = refusal;
        Self {
            rule: Some(rule.clone()),
            concern: Some(concern),
            command: Some(command),
            limit: *limit,
            ..self
        }
    }
}

pub(super) fn print(
    census: &Census,
    refusals: &[Refusal],
    most_patterns: usize,
    format: Format,
) -> anyhow::Result<()> {
    let mut lines = vec![Line::sum("total", census.total())];
    for (kind, group) in &census.types {
        lines.push(Line { kind: Some(kind.clone()), ..Line::sum("types", group.sum) });
    }
    lines.extend(
        census.types.values().flat_map(|it| &it.biggest).map(|it| Line::key("biggest", it)),
    );
    let (mut patterns, mut others) = (census.patterns(), Sum::default());
    patterns.drain(most_patterns.min(patterns.len())..).for_each(|(_, sum)| others += sum);
    patterns.extend((others.keys > 0).then_some(("(others)", others)));
    lines.extend(
        patterns
            .iter()
            .map(|&(name, sum)| Line { pattern: Some(name.into()), ..Line::sum("patterns", sum) }),
    );
    lines.extend(refusals.iter().map(|it| Line::sum("refusals", it.keys.sum).refused(it)));
    for refusal in refusals {
        lines.extend(
            refusal.keys.biggest.iter().map(|it| Line::key("refused_keys", it).refused(refusal)),
        );
    }

    let out = &mut stdout();
    match format {
        Format::Table => Ok(tables(&lines, out)?),
        Format::Json => json(&lines, out),
        Format::Csv => csv(lines, out),
    }
}

fn json(lines: &[Line], out: &mut impl Write) -> anyhow::Result<()> {
    let mut sections = indexmap::IndexMap::from(SECTIONS.map(|name| (name, Vec::new())));
    for line in lines {
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_value(serde_json::to_value(line)?)?;
        fields.retain(|name, value| name != "section" && !value.is_null());
        sections[line.section].push(fields);
    }
    let mut answer: serde_json::Map<_, _> =
        sections.into_iter().map(|(name, lines)| (name.into(), lines.into())).collect();
    answer["total"] = answer["total"][0].take();
    Ok(writeln!(out, "{:#}", serde_json::Value::from(answer))?)
}

fn csv(lines: Vec<Line>, out: &mut impl Write) -> anyhow::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for mut line in lines {
        for text in [&mut line.key, &mut line.pattern, &mut line.rule].into_iter().flatten() {
            // A spreadsheet would run it as a formula.
            if text.trim_start().starts_with(['=', '+', '-', '@']) {
                text.insert(0, '\'');
            }
        }
        writer.serialize(line)?;
    }
    Ok(writer.flush()?)
}

/// A heading, whether it holds numbers, and how to fill it.
type Column = (&'static str, bool, fn(&Line) -> Option<String>);

const TYPE: Column = ("type", false, |line| line.kind.clone());
const PATTERN: Column = ("pattern", false, |line| line.pattern.clone());
const DB: Column = ("db", true, |line| Some(line.db?.to_string()));
const KEY: Column = ("key", false, |line| line.key.clone());
const KEYS: Column = ("keys", true, |line| Some(HumanCount(line.keys?).to_string()));
const MEMORY: Column = ("memory", true, |line| Some(HumanBytes(line.bytes).to_string()));
const LENGTH: Column = ("length", true, |line| Some(HumanCount(line.length?).to_string()));
const TTL: Column = ("TTL", false, |line| Some(if line.has_ttl? { "yes" } else { "no" }.into()));
const ENDLESS: Column = ("keys without TTL", true, |line| {
    Some(format!("{:.0}%", 100.0 * line.keys_without_ttl? as f64 / line.keys?.max(1) as f64))
});
const RULE: Column = ("rule", false, |line| line.rule.clone());
const COMMAND: Column = ("would refuse", false, |line| line.command.map(Into::into));
const CONCERN: Column = ("by", false, |line| line.concern.map(Into::into));
const LIMIT: Column = ("limit", true, |line| Some(HumanCount(line.limit?).to_string()));

fn tables(lines: &[Line], out: &mut impl Write) -> io::Result<()> {
    let layouts: [(&str, &[Column]); 6] = [
        ("All keys", &[KEYS, MEMORY, ENDLESS]),
        ("By type", &[TYPE, KEYS, MEMORY, ENDLESS]),
        ("Biggest keys", &[TYPE, MEMORY, LENGTH, TTL, DB, KEY]),
        ("By pattern", &[KEYS, MEMORY, ENDLESS, PATTERN]),
        ("What the rules would refuse", &[RULE, COMMAND, CONCERN, LIMIT, KEYS, MEMORY]),
        ("The biggest of those keys", &[RULE, COMMAND, MEMORY, LENGTH, DB, KEY]),
    ];
    for (section, (title, columns)) in SECTIONS.into_iter().zip(layouts) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|column| column.0));
        for line in lines.iter().filter(|line| line.section == section) {
            table.add_row(columns.iter().map(|column| column.2(line).unwrap_or_default()));
        }
        for (column, _) in table.column_iter_mut().zip(columns).filter(|(_, it)| it.1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        if !table.is_empty() {
            writeln!(out, "{title}\n{}\n", table.trim_fmt())?;
        } else if section == "refusals" {
            writeln!(out, "No key is over a limit or a quota of the rules.")?;
        }
    }
    Ok(())
}
