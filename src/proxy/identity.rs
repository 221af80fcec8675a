//! Commands that name other clients: CLIENT LIST, KILL, UNBLOCK and TRACKING with REDIRECT.
//!
//! Clients know each other by the proxy's ids, and may be on any worker. Redis still sees each
//! command, for the ACL, the syntax and the clients that are connected to it directly.

use std::time::Duration;

use foldhash::HashMap;

use super::client::{Client, Gait};
use super::cluster::ROUTED;
use super::connection_state::following;
use super::dispatch::{Call, Step};
use super::hub::Hub;
use super::worker::Worker;
use crate::resp::{OwnedRequest, Request, encode, frame, is_keyword, parse_integer};
use crate::session::listing::{self, Filter, Row};
use crate::session::{Admission, Entry};
use crate::upstream::{LinkKey, Node, Role};

/// How soon to look again whether a client has the link that a redirect needs.
const PIN_RETRY: Duration = Duration::from_millis(1);

/// One worker's part of a CLIENT LIST.
struct Listing {
    /// The clients that match, each with the id of its own link.
    clients: Vec<(Row, Option<u64>)>,
    links: Vec<u64>,
}

/// What each node calls a client's own link to it.
type LinkIds = Vec<(Node, u64)>;

/// How far a client is from having a link that invalidations can be sent to.
enum Pin {
    Pending,
    Done(LinkIds),
}

impl Client {
    pub(super) fn list_clients(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        self.consult_about_clients(hub, call, |client, hub, filter, request| {
            client.consult(hub, request.as_request(), move |client, hub, reply| {
                if frame::is_error(reply) {
                    return client.answer(reply);
                }
                // One node's own clients would be a part of the answer, and tell where that node is.
                let reply = if hub.pool.topology.is_cluster() {
                    encode::text_like(reply, b"")
                } else {
                    reply.to_vec()
                };
                let list = move |worker: &mut Worker| worker.listing(&filter);
                client.survey(hub, list, move |client, _, parts| {
                    client.answer(&merge_listings(&reply, parts))
                });
            })
        })
    }

    pub(super) fn kill_clients(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        self.consult_about_clients(hub, call, |client, hub, filter, request| {
            let spared = (!filter.includes_caller).then_some(client.session.id);
            let sender =
                (hub.index, client.own_link.or_else(|| hub.pool.gate(hub.clock.monotonic).ok()));
            let find = move |worker: &mut Worker| {
                let spared_link =
                    sender.1.filter(|_| spared.is_some() && worker.hub.index == sender.0);
                let mut victims = worker.listing(&filter).clients;
                victims.retain(|(row, _)| Some(row.id) != spared);
                (
                    victims.into_iter().map(|(row, _)| row.id).collect(),
                    worker.count_links(&filter, spared_link),
                )
            };
            client.survey(hub, find, move |client, hub, found: Vec<(Vec<u64>, usize)>| {
                let links = found.iter().map(|(_, links)| links).sum();
                let victims = found.into_iter().flat_map(|(victims, _)| victims).collect();
                let step = client.consult(hub, request.as_request(), move |client, hub, reply| {
                    client.finish_kill(hub, reply, victims, links);
                });
                client.or_fail(hub, step);
            });
            Step::Taken
        })
    }

    /// Redis has killed its own matching connections, `links` of them the proxy's.
    fn finish_kill(
        &mut self,
        hub: &mut Hub,
        reply: &[u8],
        victims: foldhash::HashSet<u64>,
        links: usize,
    ) {
        let answer = match frame::integer(reply) {
            Some(killed) => {
                encode::integer((killed as usize).saturating_sub(links) + victims.len())
            }
            None if reply.starts_with(b"-ERR No such client") && !victims.is_empty() => {
                frame::OK.to_vec()
            }
            None => return self.answer(reply),
        };
        let (caller, kills_caller) = (self.session.id, victims.contains(&self.session.id));
        let kill = move |worker: &mut Worker| {
            let clients = worker.clients.values_mut().filter(|client| client.session.id != caller);
            clients
                .filter(|client| victims.contains(&client.session.id))
                .for_each(|client| client.kill(&mut worker.hub));
        };
        self.survey(hub, kill, move |client, _, _| {
            client.answer(&answer);
            if kills_caller {
                client.gait = Gait::Closing;
            }
        });
    }

    fn consult_about_clients(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
        go_on: impl FnOnce(&mut Client, &mut Hub, Filter, OwnedRequest) -> Step,
    ) -> Step {
        match Filter::parse(call.request) {
            None => self.refuse_unsupported(hub, call, "with that filter"),
            Some(_) if !self.drain() => Step::Waits,
            Some(filter) => go_on(self, hub, filter, call.request.to_owned()),
        }
    }

    pub(super) fn unblock_client(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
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

    pub(super) fn set_tracking(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        // The link comes first, since only now can the request still wait for one.
        if !self.drain() || self.private_link(hub).is_none() {
            return Step::Waits;
        }
        let (target, follow) = (redirect_target(call.request), following(call));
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

    /// Holds the client until `query` has run on every worker.
    pub(super) fn survey<T: Send + 'static>(
        &mut self,
        hub: &mut Hub,
        query: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
        then: impl FnOnce(&mut Client, &mut Hub, Vec<T>) + Send + 'static,
    ) {
        self.hold();
        let ticket = hub.ticket(self.key);
        hub.workers
            .survey(query, |answers| ticket.resume(|client, hub| then(client, hub, answers)));
    }

    fn row(&mut self, hub: &Hub) -> Row {
        let mut row = Row::of(&self.session, hub.now());
        row.set("idle", (hub.now() - self.heard_at).as_secs());
        if self.blocking && matches!(self.owed.front(), Some(Entry::Forward(_))) {
            row.set("flags", "b");
        } else if row.subscribed {
            row.set("flags", "P");
        }
        if let Some(command) = self.last_command(&hub.policy.rules) {
            row.set("cmd", command.name());
        }
        row
    }
}

type Follow = Box<dyn FnOnce(&mut Client, &mut Hub, &[u8]) + Send>;

impl Worker {
    fn with_client<T>(
        &mut self,
        id: i64,
        act: impl FnOnce(&mut Client, &mut Hub) -> T,
    ) -> Option<T> {
        let client = self.clients.values_mut().find(|client| client.session.id as i64 == id)?;
        Some(act(client, &mut self.hub))
    }

    fn listing(&mut self, filter: &Filter) -> Listing {
        let links = &self.hub.pool.links;
        let clients = self
            .clients
            .values_mut()
            .filter(|client| !(client.deaf && client.gait == Gait::Closing));
        let rows = clients.map(|client| {
            (client.row(&self.hub), client.own_link.and_then(|link| links.get(link)?.id))
        });
        let clients = rows.filter(|(row, _)| filter.matches(row)).collect();
        Listing { clients, links: links.values().filter_map(|link| link.id).collect() }
    }

    /// How many of this worker's links a CLIENT KILL will take, and count.
    fn count_links(&self, filter: &Filter, spared: Option<LinkKey>) -> usize {
        let links = self.hub.pool.links.iter().filter(|(key, link)| {
            Some(*key) != spared && link.is_ready() && link.node == *self.hub.pool.topology.home()
        });
        let rows = links.map(|(_, link)| {
            let owner =
                if let Role::Private(owner) = link.role { self.clients.get(owner) } else { None };
            let subscribed = owner.is_some_and(|owner| owner.session.subscriptions.any());
            let profile = owner.map_or(&link.profile, |owner| &owner.session.profile);
            Row::of_link(link.id, profile.user(), link.age(self.hub.now()), subscribed)
        });
        rows.filter(|row| filter.matches(row)).count()
    }
}

/// Redis's list, with the proxy's clients in place of its links.
fn merge_listings(reply: &[u8], parts: Vec<Listing>) -> Vec<u8> {
    let mut link_lines: HashMap<_, _> =
        parts.iter().flat_map(|part| &part.links).map(|&id| (id, None)).collect();
    let mut text = Vec::new();
    for line in frame::text(reply).unwrap_or_default().split_inclusive(|&byte| byte == b'\n') {
        match listing::line_id(line).and_then(|id| link_lines.get_mut(&id)) {
            Some(slot) => *slot = Some(line),
            None => text.extend_from_slice(line),
        }
    }
    let mut clients: Vec<_> = parts.into_iter().flat_map(|part| part.clients).collect();
    clients.sort_by_key(|(row, _)| row.id);
    for (row, link) in clients {
        let link_line = link.and_then(|link| *link_lines.get(&link)?);
        text.extend(link_line.map_or_else(|| row.line(), |line| row.over(line)));
    }
    encode::text_like(reply, &text)
}

/// The place and value of the id after CLIENT TRACKING's REDIRECT.
pub(super) fn redirect_target(request: Request<'_>) -> Option<(usize, i64)> {
    let mut place = 3;
    while !is_keyword(request.arg(place)?, "REDIRECT") {
        place += if is_keyword(request.arg(place)?, "PREFIX") { 2 } else { 1 };
    }
    Some((place + 1, parse_integer(request.arg(place + 1)?)?))
}
