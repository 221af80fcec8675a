//! Finds the rules whose key patterns match a key, in a time that does not grow with their number.
//!
//! Nearly every pattern has some text that each matching key must contain. One automaton looks for
//! all those anchors in a single pass over the key, and only the rules that it finds are tried.

use std::ops::ControlFlow;

use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;
use aho_corasick::nfa::contiguous::NFA;
use aho_corasick::{Anchored, BuildError};
use foldhash::HashMap;
use regex_syntax::hir::{Hir, HirKind};
use smallvec::SmallVec;

use super::rule::Rule;
use super::{RuleId, glob};

/// A DFA is the fastest, but takes up to a kilobyte for each byte of anchor.
const MAX_DFA_BYTES: usize = 64 * 1024;
/// The time to build the automaton grows with the square of an anchor's length.
const MAX_ANCHOR_LEN: usize = 64;

pub(super) type RuleIds = SmallVec<[RuleId; 16]>;

/// Texts of which a matching key contains at least one.
type Anchor = Vec<Vec<u8>>;

enum Finder {
    Fast(DFA),
    Compact(NFA),
}

pub(super) struct KeyIndex {
    finder: Finder,
    /// Indexed by the automaton's pattern.
    anchored: Vec<Vec<RuleId>>,
    /// Rules with a pattern that has no anchor, to be tried on every key.
    unanchored: RuleIds,
}

impl KeyIndex {
    pub fn new(rules: &[Rule]) -> Result<Self, BuildError> {
        let patterns: Vec<_> = rules
            .iter()
            .flat_map(|rule| anchors(rule).into_iter().map(|it| (rule.id, it)))
            .collect();
        let mut sharers = HashMap::<&[u8], usize>::default();
        for text in patterns.iter().flat_map(|(_, anchors)| anchors).flatten() {
            *sharers.entry(text).or_default() += 1;
        }

        let mut by_text = HashMap::<&[u8], Vec<RuleId>>::default();
        let mut unanchored = RuleIds::new();
        for (rule, anchors) in &patterns {
            // Of `user:*:cart` and `user:*:likes`, the ends tell them apart.
            let rarest = anchors.iter().min_by_key(|anchor| {
                let sharers = anchor.iter().map(|text| sharers[&text[..]]).max();
                (sharers, std::cmp::Reverse(shortest(anchor)))
            });
            match rarest {
                Some(anchor) => {
                    anchor.iter().for_each(|text| by_text.entry(text).or_default().push(*rule));
                }
                None => unanchored.push(*rule),
            }
        }
        unanchored.dedup();

        let (texts, anchored): (Vec<_>, _) = by_text.into_iter().unzip();
        let is_small = texts.iter().map(|text| text.len()).sum::<usize>() <= MAX_DFA_BYTES;
        let finder = match is_small {
            true => Finder::Fast(DFA::builder().prefilter(false).build(texts)?),
            false => Finder::Compact(NFA::builder().prefilter(false).build(texts)?),
        };
        Ok(Self { finder, anchored, unanchored })
    }

    /// Whether any rule's `keys` and `key_regex` hold for `key`.
    #[inline]
    pub fn matches(&self, rules: &[Rule], key: &[u8]) -> bool {
        let mut tried = RuleIds::new();
        let found = self.each_candidate(key, |rule| {
            if add(&mut tried, rule) && rules[rule.index()].matcher.holds_for_key(key) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        found.is_break()
    }

    /// In order, the rules whose `keys` and `key_regex` hold for `key`.
    #[inline]
    pub fn matching(&self, rules: &[Rule], key: &[u8]) -> RuleIds {
        let mut found = self.candidates(key);
        found.retain(|rule| rules[rule.index()].matcher.holds_for_key(key));
        found
    }

    /// In order, the rules that are worth trying.
    #[inline]
    pub fn candidates(&self, key: &[u8]) -> RuleIds {
        let mut found = RuleIds::new();
        let _ = self.each_candidate(key, |rule| {
            add(&mut found, rule);
            ControlFlow::Continue(())
        });
        found
    }

    /// A rule may be visited more than once.
    #[inline]
    fn each_candidate(
        &self,
        key: &[u8],
        mut visit: impl FnMut(RuleId) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.unanchored.iter().try_for_each(|&rule| visit(rule))?;
        let visit = |anchor: usize| self.anchored[anchor].iter().try_for_each(|&rule| visit(rule));
        match &self.finder {
            Finder::Fast(automaton) => each_anchor(automaton, key, visit),
            Finder::Compact(automaton) => each_anchor(automaton, key, visit),
        }
    }
}

/// Keys are short, and the crate's own search takes longer to set up than this does to walk one.
#[inline]
fn each_anchor(
    automaton: &impl Automaton,
    key: &[u8],
    mut visit: impl FnMut(usize) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut state = automaton.start_state(Anchored::No).expect("it was built for that");
    for &byte in key {
        state = automaton.next_state(Anchored::No, state, byte);
        if automaton.is_match(state) {
            (0..automaton.match_len(state))
                .try_for_each(|nth| visit(automaton.match_pattern(state, nth).as_usize()))?;
        }
    }
    ControlFlow::Continue(())
}

/// Keeps `rules` in order. False if it was among them.
#[inline]
pub(super) fn add(rules: &mut RuleIds, rule: RuleId) -> bool {
    if rules.last().is_none_or(|&last| last < rule) {
        rules.push(rule);
        return true;
    }
    rules.binary_search(&rule).map_err(|place| rules.insert(place, rule)).is_err()
}

/// The possible anchors of each pattern. Where a rule has both kinds, its globs are enough.
fn anchors(rule: &Rule) -> Vec<Vec<Anchor>> {
    let matcher = &rule.matcher;
    if !matcher.key_globs.is_empty() {
        let of_glob =
            |it: &Vec<u8>| glob::literals(it).iter().flat_map(|text| pieces(text)).collect();
        return matcher.key_globs.iter().map(of_glob).collect();
    }
    let parse = |text| {
        regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(text).ok()
    };
    let trees = matcher.key_regexes.iter().map(|regex| parse(regex.as_str()));
    trees.map(|tree| tree.as_ref().map(regex_anchors).unwrap_or_default()).collect()
}

/// The parser limits nesting, and with it this recursion.
fn regex_anchors(regex: &Hir) -> Vec<Anchor> {
    match regex.kind() {
        HirKind::Literal(text) => pieces(&text.0).collect(),
        HirKind::Capture(group) => regex_anchors(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => regex_anchors(&repeated.sub),
        HirKind::Concat(parts) => parts.iter().flat_map(regex_anchors).collect(),
        HirKind::Alternation(branches) => {
            let best = |branch| regex_anchors(branch).into_iter().max_by_key(shortest);
            let each: Option<Vec<_>> = branches.iter().map(best).collect();
            each.map(|anchors| anchors.concat()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn pieces(text: &[u8]) -> impl Iterator<Item = Anchor> {
    text.chunks(MAX_ANCHOR_LEN).map(|piece| vec![piece.to_vec()])
}

fn shortest(anchor: &Anchor) -> Option<usize> {
    anchor.iter().map(Vec::len).min()
}
