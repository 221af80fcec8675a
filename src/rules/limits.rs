//! `limits`: the amounts that a rule can bound.

use std::ops::Index;

use super::rule::Rule;
use super::units::{self, Size};
use super::words::{Reader, Word, is_none};
use super::{Concern, Refusal, syntax};
use crate::command::Command;
use crate::resp::Request;

/// What `none` sets: no amount is over it.
pub(super) const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    ValueSize,
    TouchedElements,
    PatternSize,
    Elements,
    ReplySize,
}

/// One `T` for each limit.
#[derive(Clone, Copy, Default)]
pub(super) struct PerLimit<T>([T; Limit::ALL.len()]);

/// The largest amounts that pass. `None` leaves it to later rules.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds {
    pub warn: Option<u64>,
    pub deny: Option<u64>,
}

impl Limit {
    pub const ALL: [Self; 5] = [
        Self::ValueSize,
        Self::TouchedElements,
        Self::PatternSize,
        Self::Elements,
        Self::ReplySize,
    ];

    pub fn concern(self) -> Concern {
        match self {
            Self::ValueSize => Concern::ValueSize,
            Self::TouchedElements => Concern::TouchedElements,
            Self::PatternSize => Concern::PatternSize,
            Self::Elements => Concern::Elements,
            Self::ReplySize => Concern::ReplySize,
        }
    }

    /// The amount that counts for every key of the request.
    pub fn measure(self, command: &Command, request: Request) -> u64 {
        match self {
            Self::ValueSize => command.shared_value_size(request),
            Self::TouchedElements => command.elements(request),
            Self::PatternSize => command.pattern_size(request),
            // These depend on what is stored.
            Self::Elements | Self::ReplySize => 0,
        }
    }

    pub fn read(self, reader: &mut Reader, limits: &syntax::Limits) -> Bounds {
        let bounds = match self {
            Self::ValueSize => &limits.value_size,
            Self::TouchedElements => &limits.touched_elements,
            Self::PatternSize => &limits.pattern_size,
            Self::Elements => &limits.elements,
            Self::ReplySize => &limits.reply_size,
        };
        let Some(bounds) = bounds else { return Bounds::default() };
        let mut read = |word: &Option<Word>| reader.one(word, |text| self.parse(text));
        Bounds { warn: read(&bounds.warn), deny: read(&bounds.deny) }
    }

    fn parse(self, text: &str) -> Result<u64, String> {
        match self {
            _ if is_none(text) => Ok(UNLIMITED),
            Self::TouchedElements | Self::Elements => units::count(text),
            Self::ValueSize | Self::PatternSize | Self::ReplySize => {
                text.parse().map(|Size(bytes)| bytes)
            }
        }
    }

    pub fn refusal(self, rule: &Rule, command: &str, amount: u64) -> Refusal {
        let most = rule.limits[self].deny.unwrap_or(UNLIMITED);
        let too_large =
            |thing| format!("a {thing} of {amount} bytes is over the limit of {}", Size(most));
        let (why, instead) = match self {
            Self::ValueSize | Self::ReplySize => {
                (too_large("value"), "Store less under one key, or compress it")
            }
            Self::PatternSize => (too_large("pattern"), "Use a shorter one"),
            Self::TouchedElements | Self::Elements => (
                format!("{amount} elements are over the limit of {most}"),
                "Split the work into smaller commands",
            ),
        };
        Refusal::new(rule, command, &[&why, rule.message.as_deref().unwrap_or(instead)])
    }
}

impl<T> PerLimit<T> {
    pub fn from_fn(each: impl FnMut(Limit) -> T) -> Self {
        Self(Limit::ALL.map(each))
    }
}

impl<T> Index<Limit> for PerLimit<T> {
    type Output = T;

    fn index(&self, limit: Limit) -> &T {
        &self.0[limit as usize]
    }
}

impl Bounds {
    /// The largest amount that neither bound notices.
    pub fn floor(self) -> u64 {
        self.warn.unwrap_or(UNLIMITED).min(self.deny.unwrap_or(UNLIMITED))
    }

    pub fn is_set(self) -> bool {
        self.warn.is_some() || self.deny.is_some()
    }
}
