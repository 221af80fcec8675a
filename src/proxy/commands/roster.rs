//! CLIENT LIST and CLIENT KILL, over the clients of all workers.
//!
//! Redis still sees each command, for the ACL, the syntax and the clients that are connected to it directly.

use foldhash::HashMap;

use crate::proxy::client::{Client, Gait};
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::proxy::worker::Worker;
use crate::resp::{OwnedRequest, encode, frame};
use crate::session::Entry;
use crate::session::listing::{self, Filter, Row};
use crate::upstream::{LinkKey, Role};

/// One worker's part of a CLIENT LIST.
struct Listing {
    /// The clients that match, each with the id of its own link.
    clients: Vec<(Row, Option<u64>)>,
    links: Vec<u64>,
}

impl Client {
    pub(in crate::proxy) fn list_clients(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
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

    pub(in crate::proxy) fn kill_clients(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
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

impl Worker {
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
