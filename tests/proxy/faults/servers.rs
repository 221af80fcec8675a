//! What stands behind the proxy, and what can happen to it.

use fastrand::Rng;

use super::journal::Tails;
use super::run::Run;
use crate::support::{Proxy, Redis, eventually};

/// Redis appends to the file before it replies, so a killed process has lost nothing.
pub const DURABLE: [&str; 6] =
    ["--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "16mb"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Freeze,
    /// It is frozen until the proxy gives up on a link, and then answers after all.
    Silence,
    CutLinks,
    /// The links are cut in the middle of a reply.
    CutReply,
    MoveSlot,
    /// A replica is promoted while its primary lives.
    FailOver,
    /// The primary dies, and comes back as a replica.
    TakeOver,
    KillSentinel,
}

/// The defaults are for one server.
pub trait Servers {
    fn nodes(&self) -> &[Redis];

    fn nodes_mut(&mut self) -> &mut [Redis];

    fn url(&self) -> String {
        self.nodes()[0].url()
    }

    fn databases(&self) -> usize {
        3
    }

    /// The place in `nodes` of a slot's primary.
    fn owner(&self, _slot: u16) -> usize {
        0
    }

    /// The faults that `suffer` takes. The others can happen to any server.
    fn own_faults(&self) -> &'static [Fault] {
        &[]
    }

    fn suffer(&mut self, _: Fault, _slot: u16, _: &Run, _: &Proxy, _: &mut Rng) {}

    /// Brings a killed primary back.
    fn revive(&mut self, node: usize) {
        self.nodes_mut()[node].restart();
    }

    /// Waits until the next fault may come.
    fn settle(&self) {
        eventually("Redis has loaded its data", || self.nodes()[0].info_number("loading") == 0);
    }

    /// What former primaries had run and not replicated. `None` if there can be no such thing.
    fn lost_tails(&self) -> Option<&Tails> {
        None
    }
}

pub struct Single([Redis; 1]);

impl Single {
    pub fn start() -> Self {
        Self([Redis::with_args(&DURABLE)])
    }
}

impl Servers for Single {
    fn nodes(&self) -> &[Redis] {
        &self.0
    }

    fn nodes_mut(&mut self) -> &mut [Redis] {
        &mut self.0
    }
}

pub fn kill(redis: &mut Redis) {
    // A node that has been a replica has no whole file until it has written one.
    let is_writing = |field| redis.info_number(field) == 1;
    eventually("its file is whole", || {
        !is_writing("aof_rewrite_scheduled") && !is_writing("aof_rewrite_in_progress")
    });
    redis.stop();
}
