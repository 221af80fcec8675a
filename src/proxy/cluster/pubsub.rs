//! Subscriptions across nodes.
//!
//! A PUBLISH reaches every node, so classic subscriptions all live on one, the anchor, and its
//! confirmations are the client's. Keyspace events and invalidations stay on the node where they
//! happen, so those channels are also subscribed on every other primary. A shard channel lives
//! with its slot.

use super::plan::Plan;
use super::{Bytes, Expects, Finish, Part, Router};
use crate::command::Channels;
use crate::proxy::dispatch::Call;
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, encode, frame};
use crate::rewrite::cluster::{Slots, slot_of};
use crate::session::Confirmations;

fn stays_on_its_node(channel: &[u8]) -> bool {
    channel.starts_with(b"__key") || channel == b"__redis__:invalidate"
}

impl Router {
    pub(super) fn plan_subscription(&mut self, call: Call<'_>, channels: Channels) -> Plan {
        let expects =
            |frames| Expects::Confirmations(Confirmations { channels, frames, muted: false });
        let (name, mut wanted) = (
            call.request.name(),
            call.request.args().skip(1).map(<[u8]>::to_vec).collect::<Vec<_>>(),
        );
        if channels == Channels::Shard && wanted.is_empty() {
            wanted.extend(self.state().shard_channels.iter().cloned());
        }
        if channels == Channels::Shard && !wanted.is_empty() {
            for channel in wanted {
                let bytes = Bytes::Built(OwnedRequest::new([name, &channel]).into_bytes());
                self.add_keyed(
                    bytes,
                    Slots::One { slot: slot_of(&channel), several_keys: false },
                    false,
                )
                .expects = expects(1);
            }
            return Plan::StartAlone(Some(Finish::ShardSubscriptions));
        }

        let anchor = self.state().anchor.clone().unwrap_or_else(|| self.topology.home().clone());
        self.add_built(&anchor, call.request.bytes().to_vec()).expects = expects(wanted.len());
        let leaves_all = wanted.is_empty() && self.state().hears_all;
        wanted.retain(|channel| stays_on_its_node(channel));
        if leaves_all || !wanted.is_empty() {
            let request = OwnedRequest::new([&[name.to_vec()], &wanted[..]].concat());
            for node in self.topology.clone().primaries().iter().filter(|node| **node != anchor) {
                self.add_built(node, request.bytes().to_vec()).expects = expects(wanted.len());
            }
        }
        Plan::StartAlone(Some(Finish::Alike(call.kind)))
    }

    pub(super) fn plan_for_subscriber(&mut self, call: Call<'_>, lane: usize) -> Plan {
        let part = Part::new(self.kept(call), lane);
        self.parts.push_back(Part { expects: Expects::SubscriberReply, ..part });
        Plan::Start(None)
    }

    /// What a node would have said to a subscriber, had it not looked at the slots first.
    pub(super) fn subscriber_refusal(&self, hub: &Hub, index: usize) -> Vec<u8> {
        let mut name = String::new();
        self.visit_calls(hub, &self.parts[index].bytes, |call| name = call.command.name().into());
        encode::error(format!(
            "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context"
        ))
    }

    /// For classic channels and patterns.
    pub(super) fn commit_subscription(&mut self, call: Call<'_>, first_part: usize) {
        let is_everywhere = call.request.args().skip(1).any(stays_on_its_node);
        let Some(node) = self.parts.get(first_part).map(|part| self.lanes[part.lane].node.clone())
        else {
            return;
        };
        let state = self.state();
        state.anchor.get_or_insert(node);
        state.hears_all |= is_everywhere;
    }

    /// The confirmations, counting the channels on all nodes, and then the first error if there is one.
    pub(super) fn finish_shard_subscriptions(&mut self, replies: Vec<Vec<u8>>) -> Vec<u8> {
        let (mut out, subscribed) = (Vec::new(), &mut self.state().shard_channels);
        for reply in &replies {
            let Some((header, mut parts)) = frame::aggregate(reply) else { continue };
            let (Some(word), Some(channel)) = (parts.next(), parts.next()) else { continue };
            let name = frame::text(channel).unwrap_or_default();
            if frame::text(word) == Some(b"ssubscribe") {
                subscribed.insert(name.to_vec());
            } else {
                subscribed.swap_remove(name);
            }
            out.extend([header, word, channel, &encode::integer(subscribed.len())].concat());
        }
        out.extend(replies.into_iter().find(|reply| frame::is_error(reply)).unwrap_or_default());
        out
    }
}
