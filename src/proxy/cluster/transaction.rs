//! A transaction's node is known only from its keys, so it is collected here and sent whole at EXEC.

use std::collections::HashSet;

use super::plan::{CROSSSLOT, Plan};
use super::{Bytes, Expects, Finish, Router};
use crate::command::Kind;
use crate::proxy::dispatch::Call;
use crate::resp::{OwnedRequest, encode, frame};
use crate::rewrite::cluster::{Merge, Reach, Slots};
use crate::session::Protocol;
use crate::upstream::Node;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
const MAX_BLOCK: usize = 512 * 1024 * 1024;

pub(super) struct Block {
    /// What follows MULTI.
    pub(super) requests: Vec<u8>,
    count: usize,
    slots: Slots,
    writes: bool,
    is_spoiled: bool,
}

pub(super) struct Watch {
    slot: u16,
    node: Node,
    /// The keys that the slot's owner sent on to `node`, since their slot is moving.
    asked: HashSet<Vec<u8>>,
    /// The keys that may have been absent. Once their slot moves, they are created on another
    /// node, which no watch here notices. So the transaction names them, and is then redirected.
    absent: HashSet<Vec<u8>>,
    /// The watched keys, or those of the transaction, may be on two nodes.
    is_split: bool,
}

impl Router {
    pub(super) fn in_transaction(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.transaction.is_some())
    }

    pub(super) fn plan_watch(&mut self, call: Call<'_>) -> Plan {
        let slots = Slots::of(call.command, call.request);
        let Slots::One { slot, .. } = slots.and(self.watched_slots()) else {
            return Plan::answer(encode::error(CROSSSLOT));
        };
        self.add_keyed(self.kept(call), slots, false);
        self.add_keyed(
            Bytes::Built(call.request.with_arg(0, b"EXISTS").into_bytes()),
            slots,
            false,
        );
        let keys = call.request.args().skip(1).map(<[u8]>::to_vec).collect();
        Plan::StartAlone(Some(Finish::Watch(slot, keys)))
    }

    /// After a WATCH that succeeded. `exists` answers the EXISTS that followed it.
    pub(super) fn finish_watch(&mut self, slot: u16, keys: Vec<Vec<u8>>, exists: &[u8]) {
        let part = &self.parts[0];
        // An error means that the user may not use EXISTS, which would then abort the transaction.
        let lacks_any = frame::integer(exists)
            .is_some_and(|count| count < keys.len() as i64 || self.parts[1].lane != part.lane);
        let (node, asking) = (self.lanes[part.lane].node.clone(), part.asking);
        let watch = self.state().watch.get_or_insert(Watch {
            slot,
            node: node.clone(),
            asked: HashSet::new(),
            absent: HashSet::new(),
            is_split: false,
        });
        watch.is_split |= watch.node != node;
        if asking {
            watch.asked.extend(keys.iter().cloned());
        }
        if lacks_any {
            watch.absent.extend(keys);
        }
    }

    fn watched_slots(&self) -> Slots {
        let watch = self.state.as_ref().and_then(|state| state.watch.as_ref());
        watch.map_or(Slots::None, |watch| Slots::One { slot: watch.slot, several_keys: false })
    }

    pub(super) fn plan_in_transaction(&mut self, call: Call<'_>, protocol: Protocol) -> Plan {
        let state = self.state();
        let is_spoiled = state.transaction.as_ref().is_some_and(|block| block.is_spoiled);
        let is_split = state.watch.as_ref().is_some_and(|watch| watch.is_split);
        let abort = |why| encode::error(format!("EXECABORT Transaction discarded because of{why}"));
        match call.kind {
            Kind::Multi => Plan::answer(encode::error("ERR MULTI calls can not be nested")),
            Kind::Watch => Plan::answer(encode::error("ERR WATCH inside MULTI is not allowed")),
            Kind::Discard => self.plan_discard(frame::OK.to_vec()),
            Kind::Exec if call.request.argc() > 1 => {
                self.plan_discard(abort(": wrong number of arguments for 'exec' command"))
            }
            Kind::Exec if is_spoiled => self.plan_discard(abort(" previous errors.")),
            Kind::Exec if is_split => self.plan_discard(watch_failed(protocol).to_vec()),
            Kind::Exec => self.plan_exec(),
            _ => Plan::answer(
                self.objection(call).map_or_else(|| b"+QUEUED\r\n".to_vec(), encode::error),
            ),
        }
    }

    /// Why a command cannot be queued.
    fn objection(&self, call: Call<'_>) -> Option<String> {
        let block = self.state.as_ref()?.transaction.as_ref()?;
        let slots = slots_in_transaction(call);
        let concerns_all_nodes = matches!(
            call.kind,
            Kind::Auth | Kind::Hello | Kind::Sticky | Kind::ClientTracking | Kind::Wait
        ) || (call.kind == Kind::Select
            && call.request.arg(1) != Some(b"0"))
            || (slots == Slots::None && Reach::of(call.command, call.request) != Reach::AnyNode);
        if !call.command.accepts(call.request.argc()) {
            Some(format!("ERR wrong number of arguments for '{}' command", call.command.name()))
        } else if concerns_all_nodes {
            Some(format!(
                "NOPERM redfence: {} is not supported inside MULTI on a cluster.",
                call.command.title()
            ))
        } else if slots.and(block.slots).and(self.watched_slots()) == Slots::Many {
            Some(CROSSSLOT.to_owned())
        } else {
            (block.requests.len() + call.request.bytes().len() > MAX_BLOCK)
                .then(|| "NOPERM redfence: the transaction is over 512 MiB.".to_owned())
        }
    }

    fn plan_exec(&mut self) -> Plan {
        let state = self.state();
        let Some(block) = &state.transaction else { return Plan::Later };
        let absent = state.watch.iter().flat_map(|watch| &watch.absent).map(Vec::as_slice);
        let words: Vec<_> = [&b"EXISTS"[..]].into_iter().chain(absent).collect();
        let is_guarded = words.len() > 1;
        let guard = if is_guarded { OwnedRequest::new(words).into_bytes() } else { Vec::new() };
        let (slots, writes) = (block.slots, block.writes);
        let leading = block.count + usize::from(is_guarded);
        let bytes = Bytes::Built([MULTI, &guard, &block.requests, EXEC].concat());
        if !self.is_clear(slots, writes) {
            return Plan::Later;
        }
        // Behind ASKING, a node would not know that an absent key now exists on the slot's owner.
        let asks = |watch: &Watch| !watch.asked.is_empty() && !is_guarded;
        let watch = self.state().watch.as_ref().map(|watch| (watch.node.clone(), asks(watch)));
        let watch = watch.map(|(node, asking)| (self.lane_of(&node), asking));
        let part = self.add_keyed(bytes, slots, writes);
        (part.leading, part.expects) = (leading, Expects::Exec { watched: watch.is_some() });
        (part.lane, part.asking) = watch.unwrap_or((part.lane, false));
        Plan::Start(is_guarded.then_some(Finish::Guarded))
    }

    /// Answers with `reply`, after an empty transaction has cleared the watches.
    fn plan_discard(&mut self, reply: Vec<u8>) -> Plan {
        if self.state().watch.is_some() {
            let nodes: Vec<_> = self
                .lanes
                .iter()
                .filter(|lane| lane.link.is_some())
                .map(|lane| lane.node.clone())
                .collect();
            nodes.iter().for_each(|node| self.add_built(node, [MULTI, EXEC].concat()).leading = 1);
        }
        Plan::merge(Merge::Fixed(reply))
    }

    /// A MULTI `is_sent` to a node only for the error that a subscriber gets.
    pub(super) fn commit_transaction(&mut self, call: Call<'_>, is_sent: bool) {
        let objects = self.objection(call).is_some();
        let is_failing = self.failure.is_some();
        let state = self.state();
        match (&mut state.transaction, call.kind) {
            (None, Kind::Multi) if !is_failing && !is_sent => {
                let block = Block {
                    requests: Vec::new(),
                    count: 1,
                    slots: Slots::None,
                    writes: false,
                    is_spoiled: false,
                };
                state.transaction = Some(block);
            }
            (Some(_), Kind::Exec | Kind::Discard) => {
                (state.transaction, state.watch) = (None, None)
            }
            (None, _) | (Some(_), Kind::Multi | Kind::Watch) => {}
            (Some(block), _) if objects || is_failing => {
                (block.is_spoiled, block.requests) = (true, Vec::new())
            }
            (Some(block), _) => {
                if !block.is_spoiled {
                    block.requests.extend_from_slice(call.request.bytes());
                }
                block.count += 1;
                block.slots = block.slots.and(slots_in_transaction(call));
                block.writes |= call.command.may_write();
                // Behind ASKING, the node would create a key that the slot's owner may still have.
                if let Some(watch) = state.watch.as_mut().filter(|it| !it.asked.is_empty()) {
                    let mut keys = call.keys();
                    watch.is_split |= keys.any(|key| !watch.asked.contains(key));
                }
            }
        }
    }
}

/// What EXEC answers when a watched key has changed.
pub(super) fn watch_failed(protocol: Protocol) -> &'static [u8] {
    if protocol == Protocol::Resp3 { b"_\r\n" } else { b"*-1\r\n" }
}

fn slots_in_transaction(call: Call<'_>) -> Slots {
    match Slots::of(call.command, call.request) {
        Slots::None if let Reach::Slot(slot) = Reach::of(call.command, call.request) => {
            Slots::One { slot, several_keys: false }
        }
        slots => slots,
    }
}
