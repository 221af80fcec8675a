//! What a server says of itself, by name: INFO, HELLO and CONFIG GET.

use std::collections::BTreeMap;

use crate::resp::frame;

pub struct Info(BTreeMap<String, String>);

#[derive(Clone, Copy)]
pub struct Database {
    pub number: u32,
    pub keys: u64,
    pub with_ttl: u64,
}

impl Info {
    /// From lines such as `role:master`.
    pub fn of_lines(reply: &[u8]) -> Self {
        let text = frame::lossy_text(reply);
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Self(fields.map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// From names and values in turn.
    pub fn of_pairs(reply: &[u8]) -> Self {
        let mut texts = frame::elements(reply).map(frame::lossy_text);
        Self(std::iter::from_fn(|| texts.next().zip(texts.next())).collect())
    }

    /// Empty if the server has no such field.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// 0 if the server has no such field.
    pub fn number(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or(0)
    }

    /// A number in a field such as `calls=3,usec=70`.
    pub fn part(&self, name: &str, part: &str) -> u64 {
        let mut parts = self.text(name).split(',').filter_map(|it| it.split_once('='));
        parts.find(|it| it.0 == part).and_then(|it| it.1.parse().ok()).unwrap_or(0)
    }

    /// As Redis counts when it decides whether to evict or refuse.
    pub fn memory_used(&self) -> u64 {
        self.number("used_memory").saturating_sub(self.number("mem_not_counted_for_evict"))
    }

    /// Those that have keys, in order.
    pub fn databases(&self) -> Vec<Database> {
        let database = |name: &String| {
            let number = name.strip_prefix("db")?.parse().ok()?;
            Some(Database {
                number,
                keys: self.part(name, "keys"),
                with_ttl: self.part(name, "expires"),
            })
        };
        let mut databases: Vec<_> = self.0.keys().filter_map(database).collect();
        databases.sort_by_key(|database| database.number);
        databases
    }
}
