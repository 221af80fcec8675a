//! Reading YAML into a type, with every problem that can be found at once.
//!
//! Serde stops at its first error. So the document is first held against the type's schema, which
//! finds all the unknown and empty keys in one go.

use std::borrow::Cow;
use std::fmt;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Error, MessageFormatter, Spanned, UserMessageFormatter};

use super::problems::{Problems, Source, unknown};

pub fn parse<T: DeserializeOwned + JsonSchema>(source: &Source) -> Result<T, Problems> {
    let mut problems = Problems::default();
    read(source, &mut problems).filter(|_| problems.is_empty()).ok_or(problems)
}

/// The JSON Schema of a kind of file, in the draft that most editors know.
pub fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

/// May give a value in spite of problems, so that the caller can look for more.
pub(super) fn read<T>(source: &Source, problems: &mut Problems) -> Option<T>
where
    T: DeserializeOwned + JsonSchema,
{
    let tree: Spanned<Node> = deserialize(source, source.content(), problems)?;
    if matches!(tree.value, Node::Null) {
        return deserialize(source, "{}", problems);
    }
    Walk { source, problems }.check(&tree, schema::<T>().as_value(), 0);
    deserialize(source, source.content(), problems)
}

fn deserialize<T: DeserializeOwned>(
    source: &Source,
    text: &str,
    problems: &mut Problems,
) -> Option<T> {
    let mut text = Cow::from(text);
    let error = loop {
        let options = serde_saphyr::options! {
            with_snippet: false,
            coerce_quoted_scalars: true,
            leading_zero_numbers_as_strings: true,
        };
        match serde_saphyr::from_str_with_options(&text, options) {
            Ok(value) => return Some(value),
            Err(error) => match with_case_corrected(&text, &error) {
                Some(corrected) => text = corrected.into(),
                None => break error,
            },
        }
    };
    if !error.location().is_some_and(|at| problems.has_line(source, at)) {
        problems.error(source, error.location(), &describe(source, &error));
    }
    None
}

/// Serde knows a choice in one case only, and people write `Dedicated` too.
fn with_case_corrected(text: &str, error: &Error) -> Option<String> {
    let Error::SerdeUnknownVariant { variant, expected, location } = error else { return None };
    let right = expected.iter().find(|it| *it != variant && it.eq_ignore_ascii_case(variant))?;
    let start = location.span().byte_offset()? as usize;
    let (before, rest) = text.split_at_checked(start)?;
    rest.contains(variant).then(|| before.to_owned() + &rest.replacen(variant, right, 1))
}

fn describe(source: &Source, error: &Error) -> String {
    if let Error::SerdeUnknownVariant { variant, expected, .. } = error {
        return unknown("value", variant, expected);
    }
    let message = UserMessageFormatter.format_message(error);
    let culprit = error.location().and_then(|at| {
        let line = source.content().lines().nth((at.line() as usize).checked_sub(1)?)?;
        line.chars().nth((at.column() as usize).checked_sub(1)?)
    });
    match culprit {
        Some(first @ ('@' | '*')) => {
            format!("{message}; put quotes round a word that starts with {first}")
        }
        _ => match source.content().lines().position(|line| line.contains(":\u{a0}")) {
            Some(line) => {
                format!("{message}; line {} has a no-break space after a colon", line + 1)
            }
            None => message.into_owned(),
        },
    }
}

struct Walk<'a> {
    source: &'a Source,
    problems: &'a mut Problems,
}

impl Walk<'_> {
    fn check(&mut self, node: &Spanned<Node>, schema: &Value, depth: usize) {
        let choices = schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array);
        let forms = choices.map_or(std::slice::from_ref(schema), Vec::as_slice);
        let forms: Vec<_> = forms.iter().filter(|form| form["type"] != "null").collect();
        let fields = || forms.iter().filter_map(|form| form["properties"].as_object()).flatten();
        let names: Vec<_> = fields().map(|(name, _)| name.as_str()).collect();

        match &node.value {
            Node::Map(entries) if !names.is_empty() => {
                for (key, value) in entries {
                    let field = fields().find(|(name, _)| **name == key.value);
                    match (field, &value.value) {
                        _ if self.problems.has_enough() => return,
                        (None, _) => self.report(key, &unknown("key", &key.value, &names)),
                        // A list whose entries are all commented out.
                        (Some((_, field)), Node::Null)
                            if depth == 0 && field["items"].is_object() => {}
                        // Taking this for absent would widen a rule to everyone.
                        (_, Node::Null) => {
                            self.report(key, &format!("`{}` has no value", key.value))
                        }
                        (Some((_, field)), _) => self.check(value, field, depth + 1),
                    }
                }
            }
            Node::List(items) if let Some(item) = forms.iter().find_map(|it| it.get("items")) => {
                items.iter().for_each(|node| self.check(node, item, depth + 1));
            }
            _ if !names.is_empty() && forms.iter().all(|form| form["properties"].is_object()) => {
                self.report(node, &format!("expected keys here, out of: {}", names.join(", ")));
            }
            _ => {}
        }
    }

    fn report<T>(&mut self, at: &Spanned<T>, message: &str) {
        self.problems.error(self.source, Some(at.defined), message);
    }
}

/// The shape of a document.
enum Node {
    Null,
    Scalar,
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Node, E> {
            Ok(Node::Scalar)
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("plain YAML")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Node::Map)
    }
}
