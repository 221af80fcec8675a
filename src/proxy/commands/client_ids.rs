//! Commands that name one other client: CLIENT UNBLOCK, and TRACKING with REDIRECT.
//!
//! Clients know each other by the proxy's ids, and may be on any worker. Redis is given the id of
//! that client's link in its place.

use std::time::Duration;

use super::connection_state::follower;
use crate::proxy::client::{Client, Gait};
use crate::proxy::cluster::ROUTED;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::proxy::worker::Worker;
use crate::resp::{OwnedRequest, Request, frame, is_keyword, parse_integer};
use crate::session::Admission;
use crate::upstream::Node;

/// How soon to look again whether a client has the link that a redirect needs.
const PIN_RETRY: Duration = Duration::from_millis(1);

/// What each node calls a client's own link to it.
type LinkIds = Vec<(Node, u64)>;

/// How far a client is from having a link that invalidations can be sent to.
enum Pin {
    Pending,
    Done(LinkIds),
}

type Follow = Box<dyn FnOnce(&mut Client, &mut Hub, &[u8]) + Send>;

impl Client {
    pub(in crate::proxy) fn unblock_client(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if !self.drain() {
            return Step::Waits;
        }
        let (id, request) = (call.request.arg(2).and_then(parse_integer), call.request.to_owned());
        let find = move |worker: &mut Worker| {
            worker.with_client(id?, |client, hub| client.disclose_links(hub, false))?
        };
        self.survey(hub, find, move |client, hub, found| {
            // With no link it is not blocked, which is what Redis says of an id that it does not know.
            let ids = found.into_iter().flatten().next().filter(|ids| !ids.is_empty());
            let step =
                client.ask_about(hub, request, ids.map(|ids| (2, ids)), |client, _, reply| {
                    client.answer(reply)
                });
            client.or_fail(hub, step);
        });
        Step::Taken
    }

    pub(in crate::proxy) fn set_tracking(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        // The link comes first, since only now can the request still wait for one.
        if !self.drain() || self.private_link(hub).is_none() {
            return Step::Waits;
        }
        let (target, follow) = (redirect_target(call.request), follower(call));
        self.track(hub, call.request.to_owned(), target, Box::new(follow));
        Step::Taken
    }

    fn track(
        &mut self,
        hub: &mut Hub,
        request: OwnedRequest,
        target: Option<(usize, i64)>,
        follow: Follow,
    ) {
        let pin = move |worker: &mut Worker| worker.with_client(target?.1, Client::pin)?;
        self.survey(hub, pin, move |client, hub, found| {
            let ids = match found.into_iter().flatten().next() {
                Some(Pin::Pending) => {
                    return client.pause(hub, PIN_RETRY, move |client, hub| {
                        client.track(hub, request, target, follow)
                    });
                }
                Some(Pin::Done(ids)) => target.map(|(place, _)| (place, ids)),
                None => None,
            };
            let step = client.ask_about(hub, request, ids, move |client, hub, reply| {
                if !frame::is_error(reply) {
                    client.session.redirect = target.map(|(_, id)| id as u64);
                }
                follow(client, hub, reply);
            });
            client.or_fail(hub, step);
        });
    }

    /// Gives this client a link for good. `None` if it cannot have one.
    fn pin(&mut self, hub: &mut Hub) -> Option<Pin> {
        if self.session.admission != Admission::Admitted
            || self.gait == Gait::Closing
            || self.failing.is_some()
        {
            return None;
        }
        self.keeps_own_link = true;
        if self.own_link.is_none() && self.owed.is_empty() {
            self.borrow_link(hub).ok()?;
        }
        // From here on a lost link closes the client, or it would miss invalidations.
        self.session.pinned |= self.own_link.is_some();
        Some(self.disclose_links(hub, true).map_or(Pin::Pending, Pin::Done))
    }

    /// `None` until the client has a link of its own: with `on_all`, one to every primary.
    fn disclose_links(&mut self, hub: &mut Hub, on_all: bool) -> Option<LinkIds> {
        match self.own_link? {
            ROUTED => self.disclose_routed_links(hub, on_all),
            link => hub.pool.links[link].disclose().map(|id| vec![id]),
        }
    }

    /// Sends a request on the client's own link, with another's link id as the argument at the given place.
    fn ask_about(
        &mut self,
        hub: &mut Hub,
        mut request: OwnedRequest,
        ids: Option<(usize, LinkIds)>,
        then: impl FnOnce(&mut Client, &mut Hub, &[u8]) + 'static,
    ) -> Step {
        let Some(link) = self.private_link(hub) else { return Step::Waits };
        match ids {
            Some((place, ids)) if link == ROUTED => self.set_ids(hub, place, ids),
            Some((place, ids)) if let [(_, id)] = ids[..] => {
                request = request.as_request().with_arg(place, id.to_string().as_bytes())
            }
            _ => {}
        }
        self.ask(hub, link, request.as_request(), then);
        Step::Taken
    }
}

impl Worker {
    fn with_client<T>(
        &mut self,
        id: i64,
        act: impl FnOnce(&mut Client, &mut Hub) -> T,
    ) -> Option<T> {
        let client = self.clients.values_mut().find(|client| client.session.id as i64 == id)?;
        Some(act(client, &mut self.hub))
    }
}

/// The place and value of the id after CLIENT TRACKING's REDIRECT.
pub(in crate::proxy) fn redirect_target(request: Request<'_>) -> Option<(usize, i64)> {
    let mut place = 3;
    while !is_keyword(request.arg(place)?, "REDIRECT") {
        place += if is_keyword(request.arg(place)?, "PREFIX") { 2 } else { 1 };
    }
    Some((place + 1, parse_integer(request.arg(place + 1)?)?))
}
