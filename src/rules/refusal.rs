//! The words of a refusal.

use std::fmt;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::RuleId;
use super::rule::Rule;
use crate::resp::encode;

/// Clients look for these anywhere in an error, and then reconnect or resend. A command's name or
/// an operator's message may hold one, so its case is changed.
const TRIGGERS: [(&str, &str); 9] = [
    ("READONLY", "readonly"),
    ("NOREPLICAS", "noreplicas"),
    ("UNBLOCKED", "unblocked"),
    ("NOSCRIPT", "noscript"),
    ("socket", "Socket"),
    ("went away", "went Away"),
    ("Connection lost", "connection lost"),
    ("Error while reading", "error while reading"),
    ("read error on connection", "Read error on connection"),
];

static ANY_TRIGGER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::new(TRIGGERS.map(|(trigger, _)| trigger)).expect("they are few and short")
});

/// Why a request did not run. It holds nothing that the client chose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub rule: RuleId,
    text: String,
}

impl Refusal {
    pub(super) fn new(rule: &Rule, command: &str, sentences: &[&str]) -> Self {
        let mut text = String::with_capacity(256);
        text.extend(["NOPERM redfence: ", command, " refused by rule '", &rule.name, "':"]);
        for sentence in sentences.iter().map(|it| it.trim()).filter(|it| !it.is_empty()) {
            text.push(' ');
            text.push_str(sentence);
            if !sentence.ends_with(['.', '!', '?']) {
                text.push('.');
            }
        }
        if ANY_TRIGGER.is_match(&text) {
            text = ANY_TRIGGER.replace_all(&text, &TRIGGERS.map(|(_, harmless)| harmless));
        }
        Self { rule: rule.id, text }
    }

    /// The encoded error. Every client raises NOPERM, and none retries it.
    pub fn reply(&self) -> Vec<u8> {
        encode::error(&self.text)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}
