//! How other threads reach a worker: they send it a function to run between two turns.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use mio::{Poll, Waker};
use tokio::sync::{oneshot, watch};

use super::client::Client;
use super::hub::Hub;
use super::worker::{Census, MAILBOX, Worker};
use crate::keyspace::Rankings;
use crate::rules::Rules;
use crate::session::ClientKey;
use crate::upstream::Topology;

/// How often a worker tidies up. It comes by mail so that the event loop needs no timer of its own.
const TICK: Duration = Duration::from_millis(200);

pub(super) type Job = Box<dyn FnOnce(&mut Worker) + Send>;

struct Mailbox {
    jobs: mpsc::Sender<Job>,
    waker: Waker,
}

/// A handle on all workers.
#[derive(Clone)]
pub struct Workers(Arc<[Mailbox]>);

impl Workers {
    pub(super) fn new(polls: &[Poll]) -> std::io::Result<(Self, Vec<mpsc::Receiver<Job>>)> {
        let (mut mailboxes, mut inboxes) = (Vec::new(), Vec::new());
        for poll in polls {
            let (jobs, inbox) = mpsc::channel();
            mailboxes.push(Mailbox { jobs, waker: Waker::new(poll.registry(), MAILBOX)? });
            inboxes.push(inbox);
        }
        Ok((Self(mailboxes.into()), inboxes))
    }

    /// Applies new rules to all clients, from their next request on.
    pub async fn set_rules(&self, rules: Arc<Rules>) {
        self.on_each(move |worker| worker.set_rules(rules.clone())).await;
    }

    /// Brings the shared metrics and the audit up to date.
    pub async fn publish(&self) -> Vec<Census> {
        self.on_each(Worker::publish).await
    }

    /// The traffic of all workers together.
    pub async fn rankings(&self) -> Rankings {
        let each = self.on_each(|worker| worker.hub.traffic.rankings()).await;
        each.into_iter().fold(Rankings::default(), Rankings::merge)
    }

    pub(super) async fn keep_time(self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.on_each(Worker::tick).await;
        }
    }

    pub(super) async fn follow_topology(self, mut topologies: watch::Receiver<Arc<Topology>>) {
        // A worker may have started before the last change.
        topologies.mark_changed();
        while topologies.changed().await.is_ok() {
            let topology = topologies.borrow_and_update().clone();
            self.survey(move |worker| worker.set_topology(topology.clone()), drop);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn post(&self, index: usize, job: impl FnOnce(&mut Worker) + Send + 'static) {
        let mailbox = &self.0[index];
        // Workers run until the process exits.
        let _ = mailbox.jobs.send(Box::new(job));
        let _ = mailbox.waker.wake();
    }

    /// Runs `query` on every worker. The last of them gives all the answers to `done`.
    pub(super) fn survey<T: Send + 'static>(
        &self,
        query: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
        done: impl FnOnce(Vec<T>) + Send + 'static,
    ) {
        let survey = Arc::new((query, Mutex::new((Vec::new(), done))));
        for (index, survey) in std::iter::repeat_n(survey, self.count()).enumerate() {
            self.post(index, move |worker| {
                let answer = (survey.0)(worker);
                survey.1.lock().expect("pushing does not panic").0.push(answer);
                if let Some((_, state)) = Arc::into_inner(survey) {
                    let (answers, done) = state.into_inner().expect("pushing does not panic");
                    done(answers);
                }
            });
        }
    }

    pub(super) async fn on_each<T: Send + 'static>(
        &self,
        query: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let (sender, answers) = oneshot::channel();
        self.survey(query, |all| drop(sender.send(all)));
        answers.await.unwrap_or_default()
    }
}

/// Lets any thread take up a held client again.
pub(super) struct Ticket {
    pub(super) workers: Workers,
    pub(super) worker: usize,
    pub(super) client: ClientKey,
}

impl Ticket {
    /// Runs `then` on the client's worker, unless the client has gone.
    pub(super) fn run(self, then: impl FnOnce(&mut Client, &mut Hub) + Send + 'static) {
        self.workers.post(self.worker, move |worker| {
            if let Some(client) = worker.clients.get_mut(self.client) {
                then(client, &mut worker.hub);
            }
        });
    }

    /// Ends the client's hold with `then`.
    pub(super) fn resume(self, then: impl FnOnce(&mut Client, &mut Hub) + Send + 'static) {
        self.run(|client, hub| client.resume(hub, then));
    }
}

impl Client {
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
}
