//! A large reply that is due next and needs no change is passed on as it arrives, as from one server.

use super::{Expects, Progress, Router};
use crate::proxy::client::Client;
use crate::proxy::hub::Hub;
use crate::resp::Scanner;
use crate::session::Entry;
use crate::upstream::LinkKey;

/// Up to here a reply is gathered whole, which is the simpler way.
const GATHERED: usize = 256 * 1024;

impl Router {
    #[inline]
    pub(in crate::proxy) fn streams_from(&self, key: LinkKey) -> bool {
        self.stream == key
    }

    /// Whether the reply that is arriving on a link is, as it stands, the next to be delivered.
    fn is_next(&self, key: LinkKey) -> bool {
        self.jobs.front().is_some_and(|job| job.parts == 1 && job.finish.is_none())
            && self.parts[0].progress == Progress::Flying { link: key, leading: 0 }
            && self.parts[0].reply.is_empty()
    }
}

impl Client {
    /// Passes on what a link has gathered of a reply, if all the rest can follow.
    #[cold]
    pub(in crate::proxy) fn start_stream(&mut self, hub: &mut Hub, key: LinkKey) {
        let start = &mut hub.pool.links[key].partial_frame;
        // A push from another node would land in the middle of it.
        if start.len() < GATHERED || start.bytes()[0] == b'-' || self.gets_pushes() {
            return;
        }
        let Some(router) = self.router.as_mut().filter(|it| it.is_next(key)) else { return };
        match self.owed.front() {
            Some(Entry::Forward(_)) => {}
            Some(entry @ Entry::Watch(_)) => *entry = Entry::Forward(1),
            _ => return,
        }
        // It is too late to ask the primary in place of a replica.
        (router.stream, router.parts[0].expects) = (key, Expects::Reply);
        let start = std::mem::take(start);
        self.stream(hub, key, start.bytes(), false);
    }

    /// Passes on a piece of the reply.
    #[cold]
    pub(in crate::proxy) fn stream(
        &mut self,
        hub: &mut Hub,
        key: LinkKey,
        bytes: &[u8],
        are_last: bool,
    ) {
        self.sample_replies(hub, Scanner::default(), bytes, are_last.into(), are_last);
        self.pass_on(hub, bytes);
        let Some(router) = self.router.as_mut().filter(|_| are_last) else { return };
        (router.stream, router.flying) = (LinkKey::default(), router.flying - 1);
        router.pop_job();
        let link = &mut hub.pool.links[key];
        if let Some(batch) = link.front().filter(|_| !self.blocking) {
            hub.counts.observe_latency(hub.clock.monotonic - batch.queued_at, 1);
        }
        link.settle(1);
        self.owed.settle(1);
        self.after_replies(hub);
        self.deliver_finished(hub);
    }
}
