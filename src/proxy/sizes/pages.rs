//! A whole hash or set read with HSCAN or SSCAN, while the client is held.

use std::rc::Rc;

use super::access::Right;
use crate::command::{Collection, Kind};
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::{Hub, Policy};
use crate::resp::{OwnedRequest, frame};
use crate::rewrite::Pages;
use crate::rules::units::Size;
use crate::rules::{Measure, RuleId};
use crate::session::{Entry, Protocol};

/// The reply begins with its length, so all of it is held in memory first.
const MAX_REPLY: u64 = 256 << 20;

struct Paging {
    policy: Rc<Policy>,
    rule: RuleId,
    request: OwnedRequest,
    pages: Pages,
    length: u64,
    most_bytes: u64,
}

impl Paging {
    fn call(&self) -> Call<'_> {
        Call::new(&self.policy.rules, self.request.as_request())
    }

    fn key(&self) -> &[u8] {
        self.request.as_request().arg(1).unwrap_or_default()
    }
}

impl Client {
    /// `length` is how many elements the key has.
    pub(super) fn read_in_pages(
        &mut self,
        hub: &mut Hub,
        rule: RuleId,
        call: Call<'_>,
        length: u64,
    ) -> Step {
        let policy = hub.policy.clone();
        let (Call { command, request, .. }, caller) = (call, self.session.caller());
        let allowance =
            policy.rules.allowance(Measure::Reply, command, request, &caller, hub.clock);
        let paging = Box::new(Paging {
            policy,
            rule,
            request: request.to_owned(),
            pages: Pages::new(command.name()),
            length,
            most_bytes: allowance.map_or(MAX_REPLY, |it| it.most().min(MAX_REPLY)),
        });
        self.check_right(hub, call, |client, hub, right| match right {
            Right::Denied(error) => client.answer(error),
            Right::Granted | Right::Unknown => client.ask_for_page(hub, paging),
        })
    }

    fn ask_for_page(&mut self, hub: &mut Hub, paging: Box<Paging>) {
        if self.deaf {
            return;
        }
        let Some(link) = self.usual_link(hub) else { return self.or_fail(hub, Step::Waits) };
        match paging.pages.next(paging.key(), paging.policy.rules.page_size(paging.rule)) {
            Some(scan) => self.ask(hub, link, scan.as_request(), |client, hub, page| {
                client.receive_page(hub, paging, page)
            }),
            None => {
                let mut length = Vec::new();
                let collection = paging.call().command.collection().unwrap_or(Collection::Hash);
                collection.length(paging.key()).encode(&mut length);
                let finish = |client: &mut Client, hub: &mut Hub, reply: &[u8]| {
                    client.resume(hub, |client, hub| client.finish_pages(hub, *paging, reply))
                };
                self.hold();
                self.send(hub, link, &length, Entry::Capture(Box::new(finish)));
            }
        }
    }

    fn receive_page(&mut self, hub: &mut Hub, mut paging: Box<Paging>, page: &[u8]) {
        let scan = paging.pages.scan_name();
        if page.starts_with(b"-NOPERM") {
            let why = format!("it runs as {scan}, which this user may not use");
            self.refuse_pages(hub, &paging, &why, &format!("Grant {scan} to this user"));
        } else if paging.pages.absorb(page).is_none() {
            self.answer(page);
        } else if paging.pages.bytes() > paging.most_bytes {
            let why = format!("its reply would be over {}", Size(paging.most_bytes));
            self.refuse_pages(hub, &paging, &why, &format!("Use {scan}"));
        } else {
            self.ask_for_page(hub, paging);
        }
    }

    fn finish_pages(&mut self, hub: &mut Hub, mut paging: Paging, length: &[u8]) {
        let length = frame::integer(length).map_or(paging.length, i64::unsigned_abs);
        let is_resp3 = self.session.profile.protocol == Protocol::Resp3;
        match paging.pages.take_reply(paging.length, length, is_resp3) {
            Some(reply) => self.answer(&reply),
            None => {
                let why = "the key was replaced while it was read in pages";
                self.refuse_pages(hub, &paging, why, "Send it again")
            }
        }
    }

    fn refuse_pages(&mut self, hub: &mut Hub, paging: &Paging, why: &str, instead: &str) {
        let refusal = paging.policy.rules.refusal(paging.rule, paging.call().command, why, instead);
        let _ = self.refuse(hub, Kind::Plain, &refusal.reply());
    }
}
