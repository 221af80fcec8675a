//! The last few kinds of refusal.

use std::collections::VecDeque;

use super::event::Event;

const MOST: usize = 100;
/// A noisy rule pushes out only its own.
const MOST_PER_RULE: usize = 20;

/// Newest first.
#[derive(Default)]
pub(super) struct Recent(VecDeque<Event>);

impl Recent {
    pub fn add(&mut self, event: &Event) {
        let mut newest = event.clone();
        let same_kind = self.0.iter().position(|it| it.kind == event.kind);
        if let Some(earlier) = same_kind.and_then(|at| self.0.remove(at)) {
            newest.merge(&earlier);
        }
        self.0.push_front(newest);
        let mut same_rule = 0;
        self.0.retain(|it| {
            same_rule += usize::from(it.kind.rule == event.kind.rule);
            it.kind.rule != event.kind.rule || same_rule <= MOST_PER_RULE
        });
        self.0.truncate(MOST);
    }

    pub fn events(&self) -> Vec<Event> {
        self.0.iter().cloned().collect()
    }
}
