//! The leaves of a rule file. They stay text until compiled, so one bad value hides no other.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

use super::problems::{Problems, Source, unknown};

/// A scalar, and where it stands.
#[derive(Clone, Deserialize)]
#[serde(from = "Spanned<String>")]
pub(super) struct Word {
    pub text: String,
    pub at: Location,
}

/// A list of scalars, or one without the brackets.
#[derive(Deserialize)]
#[serde(from = "Spanned<OneOrMany>")]
pub(super) struct Words {
    pub items: Vec<Word>,
    pub is_list: bool,
    pub at: Location,
}

/// Turns the words of one file into values, and notes those that make no sense.
pub(super) struct Reader<'a> {
    pub source: &'a Source,
    pub problems: &'a mut Problems,
}

impl Reader<'_> {
    pub fn error(&mut self, at: Location, message: &str) {
        self.problems.error(self.source, Some(at), message);
    }

    pub fn one<'w, T>(
        &mut self,
        word: impl Into<Option<&'w Word>>,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let word = word.into().filter(|_| !self.problems.has_enough())?;
        parse(&word.text).map_err(|message| self.error(word.at, &message)).ok()
    }

    /// Empty if the field is left out.
    pub fn each<T>(
        &mut self,
        words: &Option<Words>,
        mut parse: impl FnMut(&str) -> Result<T, String>,
    ) -> Vec<T> {
        let Some(words) = words else { return Vec::new() };
        if words.items.is_empty() {
            self.error(words.at, "an empty list matches nothing; leave the key out to match all");
        }
        let mut parse = |text: &str| match text {
            _ if !words.is_list && text.contains(", ") => Err("put a list in brackets".into()),
            _ => parse(unpasted(text)?),
        };
        words.items.iter().filter_map(|word| self.one(word, &mut parse)).collect()
    }
}

/// Text from a web page or a word processor would make a pattern that quietly matches nothing.
pub(super) fn unpasted(text: &str) -> Result<&str, String> {
    if text.starts_with(['“', '„', '‘']) {
        Err("YAML takes only straight quotes".into())
    } else if text.trim_matches(['\u{a0}', '\u{200b}']) != text {
        Err("this has a no-break or zero-width space at one end".into())
    } else {
        Ok(text)
    }
}

/// The value that `text` names, in any case.
pub(super) fn choose<T: Copy>(thing: &str, text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        unknown(thing, text, &choices.iter().map(|(name, _)| *name).collect::<Vec<_>>())
    })
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    let choices = [
        ("true", true),
        ("false", false),
        ("yes", true),
        ("no", false),
        ("on", true),
        ("off", false),
    ];
    choose("switch", text, &choices)
}

pub(super) fn is_none(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("none")
}

impl From<Spanned<String>> for Word {
    fn from(word: Spanned<String>) -> Self {
        Self { text: word.value, at: word.defined }
    }
}

enum OneOrMany {
    One(String),
    Many(Vec<Word>),
}

impl From<Spanned<OneOrMany>> for Words {
    fn from(words: Spanned<OneOrMany>) -> Self {
        let at = words.defined;
        match words.value {
            OneOrMany::One(text) => Self { items: vec![Word { text, at }], is_list: false, at },
            OneOrMany::Many(items) => Self { items, is_list: true, at },
        }
    }
}

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(OneOrManyVisitor)
    }
}

struct OneOrManyVisitor;

impl<'de> Visitor<'de> for OneOrManyVisitor {
    type Value = OneOrMany;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list in brackets, or one word in quotes")
    }

    fn visit_str<E>(self, text: &str) -> Result<OneOrMany, E> {
        Ok(OneOrMany::One(text.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<OneOrMany, E> {
        Ok(OneOrMany::One(number.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<OneOrMany, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(OneOrMany::Many)
    }
}

impl JsonSchema for Word {
    fn schema_name() -> Cow<'static, str> {
        "Word".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer"] })
    }
}

impl JsonSchema for Words {
    fn schema_name() -> Cow<'static, str> {
        "Words".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = Word::json_schema(generator);
        json_schema!({ "type": ["array", "string", "integer"], "items": item })
    }
}
