//! Keeping one client's pipeline from delaying the others.

use super::client::Client;
use super::dispatch::Call;
use super::hub::Hub;
use crate::resp::{Lookahead, Request, is_keyword};
use crate::rules::Rules;

impl Client {
    /// Whether `request` may go on. `following` is the input behind it.
    #[inline(always)]
    pub(super) fn fits_window(
        &mut self,
        rules: &Rules,
        request: Request<'_>,
        following: &[u8],
    ) -> bool {
        self.window.has_room(self.owed.len()) || self.stretch_window(rules, request, following)
    }

    /// Large replies keep off the shared links, where small ones would wait behind them. That is
    /// not worth a wait for a link, or a link that a blocking command may need.
    #[inline(always)]
    pub(super) fn takes_bulk_link(&self, hub: &Hub) -> bool {
        self.window.is_bulky()
            && !self.reads_from_replica
            && hub.pool.limits.max_links == usize::MAX
            && hub.pool.can_lend(hub.pool.topology.home(), hub.now())
    }

    #[inline(never)]
    fn stretch_window(&mut self, rules: &Rules, request: Request<'_>, following: &[u8]) -> bool {
        let owed = self.owed.len();
        // Counting would parse a pipeline twice, so it is left for one that looks deep.
        let is_within = |count| {
            let usual = (self.burst_bytes + request.bytes().len()) / (owed + 1);
            following.len() <= count * usual * 5 / 4
                || Lookahead::new(following, usize::MAX).nth_request(count).is_none()
        };
        self.window.stretch(owed, is_within)
            || self.session.in_shared_transaction()
            || has_short_reply(Call::new(rules, request))
    }
}

/// The commands of a bulk load, whose replies are a few bytes whatever Redis holds.
fn has_short_reply(call: Call<'_>) -> bool {
    match call.command.name() {
        "set" => !call.request.args().skip(3).any(|option| is_keyword(option, "GET")),
        "setex" | "psetex" | "mset" | "incr" | "incrby" | "restore" | "del" | "unlink" => true,
        "hset" | "hmset" | "hincrby" | "sadd" | "zadd" | "lpush" | "rpush" | "xadd" => true,
        "expire" | "pexpire" | "exists" | "pfadd" | "publish" => true,
        _ => false,
    }
}
