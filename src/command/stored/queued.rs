//! What the writes that a transaction has queued will do, before its next request runs.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Change, Touch};
use crate::command::Command;
use crate::resp::{OwnedRequest, Request};

/// Each measurement of a key replays its steps. Past this many, removals go uncounted.
const MAX_STEPS: usize = 32;

#[derive(Default)]
pub struct Queued {
    fates: HashMap<Box<[u8]>, Fate>,
}

#[derive(Clone, Default)]
pub(super) struct Fate {
    /// The key whose present contents it starts from. `None` if it starts empty.
    pub origin: Option<Box<[u8]>>,
    pub steps: SmallVec<[Step; 1]>,
}

#[derive(Clone)]
pub(super) enum Step {
    Add(u64),
    Take(u64),
    Remove(Touch, Box<OwnedRequest>),
}

impl Queued {
    pub fn note(&mut self, command: &Command, request: Request) {
        let arg = |at| request.arg(at).unwrap_or_default();
        let enlarged = command.enlarged_key(request).map(arg);
        match (command.change, enlarged, command.touch) {
            (Some(Change::Add), Some(key), _) => self.step(key, Step::Add(command.added(request))),
            (Some(Change::Take), ..) => self.step(arg(1), Step::Take(command.elements(request))),
            (Some(Change::Remove), _, Some(touch)) => {
                self.step(arg(1), Step::Remove(touch, request.to_owned().into()))
            }
            (Some(Change::Delete), ..) => command.keys(request).for_each(|at| self.empty(arg(at))),
            (Some(change @ (Change::Copy | Change::Rename)), Some(key), _) => {
                let fate = self.fate_mut(arg(1)).clone();
                if change == Change::Rename {
                    self.empty(arg(1));
                }
                self.fates.insert(key.into(), fate);
            }
            // Its result is no larger than what it touches, which has been judged.
            (Some(Change::Store | Change::StoreAside), Some(key), _) => self.empty(key),
            _ => {}
        }
    }

    #[inline]
    pub(super) fn fate(&self, key: &[u8]) -> Option<&Fate> {
        self.fates.get(key)
    }

    fn fate_mut(&mut self, key: &[u8]) -> &mut Fate {
        let unchanged = || Fate { origin: Some(key.into()), steps: SmallVec::new() };
        self.fates.entry(key.into()).or_insert_with(unchanged)
    }

    fn empty(&mut self, key: &[u8]) {
        self.fates.insert(key.into(), Fate::default());
    }

    fn step(&mut self, key: &[u8], step: Step) {
        let steps = &mut self.fate_mut(key).steps;
        let has_room = steps.len() < MAX_STEPS;
        match (steps.last_mut(), &step) {
            (Some(Step::Add(sum)), Step::Add(more)) | (Some(Step::Take(sum)), Step::Take(more)) => {
                *sum = sum.saturating_add(*more)
            }
            (Some(Step::Add(sum)), Step::Take(fewer)) if !has_room => {
                *sum = sum.saturating_sub(*fewer)
            }
            (_, Step::Take(_) | Step::Remove(..)) if !has_room => {}
            _ => steps.push(step),
        }
    }
}
