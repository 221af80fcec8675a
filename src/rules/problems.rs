//! What is wrong with a file, shown where it is.

use std::fmt;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex::Regex;
use serde_saphyr::Location;

/// A wrong file can be any file, and nobody reads past this many.
const MAX_SHOWN: usize = 100;
/// An excerpt costs as much as its whole line, and a generated file may be a single line.
const MAX_EXCERPTED_BYTES: usize = 256 * 1024;
/// To word an error can take a search through all commands, so the checks stop at this many.
const MAX_SOUGHT: usize = 500;

/// The credentials in a URL, even one that lacks its start or its end, and whatever follows a key
/// for a password or a token.
static SECRETS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"://(.*)@",
        r"://[^\s:/@]*:([^@]*)$",
        r#"([^\s`/]*[^\s`,\["'])@"#,
        r#"(?i)(?:pass\w*|token)["']?\s*[:=]\s*(.+)"#,
        r#"(?i)(?:pwd|secret|auth)["']?:\s+(.+)"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("valid"))
});

/// A key for passwords or a token, whose value is on the lines below it.
static SECRET_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)^[\s"'-]*\w*(?:pass|token)\w*["']?\s*:\s*(?:[\[{|>#].*)?$"#).expect("valid")
});

/// The text of a file, and what to call it.
#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub(super) fn content(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }
}

/// Errors or warnings, each with its file, line and excerpt.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    shown: Vec<Problem>,
    count: usize,
    excerpted_bytes: usize,
}

#[derive(Clone, Debug)]
struct Problem {
    file: String,
    line: usize,
    text: String,
}

impl Problems {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub(super) fn has_enough(&self) -> bool {
        self.count >= MAX_SOUGHT
    }

    pub(super) fn error(&mut self, source: &Source, at: Option<Location>, message: &str) {
        self.add(Level::ERROR, source, at, message);
    }

    pub(super) fn warning(&mut self, source: &Source, at: Location, message: &str) {
        self.add(Level::WARNING, source, Some(at), message);
    }

    pub(super) fn has_line(&self, source: &Source, at: Location) -> bool {
        self.shown.iter().any(|it| it.file == source.name && it.line as u64 == at.line())
    }

    fn add(&mut self, level: Level, source: &Source, at: Option<Location>, message: &str) {
        self.count += 1;
        if self.shown.len() == MAX_SHOWN || self.excerpted_bytes > MAX_EXCERPTED_BYTES {
            return;
        }
        let line = at.map_or(0, |at| at.line() as usize);
        let (text, line_len) = render(level, source, at.filter(|_| line > 0), message);
        self.excerpted_bytes += line_len;
        let file = source.name.clone();
        let place = self.shown.partition_point(|it| (&it.file, it.line) <= (&file, line));
        self.shown.insert(place, Problem { file, line, text });
    }
}

/// The text, and the length of the line that it quotes.
fn render(level: Level, source: &Source, at: Option<Location>, message: &str) -> (String, usize) {
    let Some(at) = at else {
        let title = level.primary_title(format!("{}: {message}", source.name));
        return (Renderer::plain().render(&[annotate_snippets::Group::with_title(title)]), 0);
    };
    let number = at.line() as usize;
    let mut lines = source.content().lines();
    let above: Vec<_> = lines.by_ref().take(number - 1).collect();
    let written = lines.next().unwrap_or_default();
    let mut line = without_secrets(written);
    if is_in_secret_block(written, &above) {
        line = without_value(&line);
    }
    let offset = |chars| line.char_indices().nth(chars).map_or(line.len(), |(offset, _)| offset);
    let first = (at.column() as usize).saturating_sub(1);
    let len = at.span().len().max(1) as usize;
    let span = offset(first)..offset(first + len);
    // YAML may have split a password, so that the word at fault no longer looks like one.
    let word: String = written.chars().skip(first).take(len).collect();
    let message = message.replace(&format!("`{word}`"), &format!("`{}`", &line[span.clone()]));
    let excerpt = Snippet::source(&line)
        .path(&source.name)
        .line_start(number)
        .annotation(AnnotationKind::Primary.span(span));
    let report = level.primary_title(without_secrets(&message)).element(excerpt);
    (Renderer::plain().render(&[report]), written.len())
}

/// Keeps each character's column.
fn without_secrets(text: &str) -> String {
    let secrets = SECRETS.iter().flat_map(|it| it.captures_iter(text)).filter_map(|it| it.get(1));
    let mut is_secret = vec![false; text.len()];
    secrets.for_each(|secret| is_secret[secret.range()].fill(true));
    text.char_indices().map(|(at, char)| if is_secret[at] { '*' } else { char }).collect()
}

fn is_in_secret_block(line: &str, above: &[&str]) -> bool {
    let indent = |line: &str| line.find(|char| !matches!(char, ' ' | '\t' | '-'));
    let mut depth = indent(line);
    let mut parents = above.iter().rev().filter(|line| {
        let is_parent =
            indent(line).is_some_and(|at| Some(at) < depth && !line[at..].starts_with('#'));
        if is_parent {
            depth = indent(line);
        }
        is_parent
    });
    parents.any(|line| SECRET_BLOCK.is_match(line))
}

/// Leaves only the first key, if there is one.
fn without_value(line: &str) -> String {
    let (key, value) = line.split_at(line.find(": ").map_or(0, |at| at + 2));
    key.to_owned() + &"*".repeat(value.chars().count())
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let texts: Vec<_> = self.shown.iter().map(|problem| &*problem.text).collect();
        out.write_str(&texts.join("\n\n"))?;
        match self.count - self.shown.len() {
            0 => Ok(()),
            hidden if self.has_enough() => write!(out, "\n\nand at least {hidden} more"),
            hidden => write!(out, "\n\nand {hidden} more"),
        }
    }
}

impl std::error::Error for Problems {}

/// Says that `word` is not a known `thing`, and offers the nearest that is, or all of a few.
pub(super) fn unknown<S: AsRef<str>>(thing: &str, word: &str, known: &[S]) -> String {
    let known = known.iter().map(AsRef::as_ref);
    let lower: String = word.to_lowercase().chars().take(64).collect();
    let likeness = |other: &str| {
        let other = other.to_lowercase();
        strsim::normalized_damerau_levenshtein(&lower, &other)
            + strsim::jaro_winkler(&lower, &other)
    };
    let nearest = known.clone().map(|it| (likeness(it), it)).max_by(|a, b| a.0.total_cmp(&b.0));
    let advice = match nearest {
        Some((likeness, nearest)) if likeness > 1.35 => format!("; did you mean `{nearest}`?"),
        _ if known.len() <= 20 => format!("; expected {}", known.collect::<Vec<_>>().join(", ")),
        _ => String::new(),
    };
    format!("unknown {thing} `{word}`{advice}")
}
