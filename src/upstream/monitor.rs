//! Watches whether Redis answers, and learns which commands it has.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::breaker::jitter;
use super::{CallError, Connection, Upstream};
use crate::command::Table;
use crate::resp::{OwnedRequest, frame, parse_integer};
use crate::session::{Login, Profile};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A server that is silent for this long counts as down, until it answers.
const PING_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// COMMAND costs Redis a few milliseconds, so mistyped commands must not cause many.
const LEARN_INTERVAL: Duration = Duration::from_secs(10);

pub struct Monitor {
    /// `None` until the first check has ended.
    pub up: watch::Receiver<Option<bool>>,
    pub table: watch::Receiver<Arc<Table>>,
    hints: mpsc::Sender<Option<Login>>,
}

impl Monitor {
    /// Starts watching on the current runtime.
    pub fn start(upstream: Arc<Upstream>, table: Arc<Table>) -> Self {
        let (up_sender, up) = watch::channel(None);
        let (table_sender, table) = watch::channel(table);
        let (hints, hint_receiver) = mpsc::channel(1);
        let watcher = Arc::new(Watcher { upstream, up: up_sender, table: table_sender });
        tokio::spawn(watcher.clone().follow_hints(hint_receiver));
        tokio::spawn(watcher.watch());
        Self { up, table, hints }
    }

    pub fn is_up(&self) -> bool {
        *self.up.borrow() == Some(true)
    }

    /// A client sent a command that the table lacks. Its login serves if the proxy has none.
    pub fn hint_unknown_command(&self, login: &Option<Login>) {
        if let Ok(room) = self.hints.try_reserve() {
            room.send(login.clone());
        }
    }
}

struct Watcher {
    upstream: Arc<Upstream>,
    up: watch::Sender<Option<bool>>,
    table: watch::Sender<Arc<Table>>,
}

impl Watcher {
    async fn watch(self: Arc<Self>) {
        let mut next_excuse = Instant::now();
        loop {
            let (home, mut topologies) =
                (self.upstream.topology().home().clone(), self.upstream.topologies());
            let watch = async {
                let Err(error) = self.watch_one_connection().await;
                if *self.up.borrow() == Some(true) && Instant::now() >= next_excuse {
                    // CLIENT KILL or a load balancer may have closed it. A new one will tell.
                    next_excuse = Instant::now() + RETRY_INTERVAL;
                    return home.doubt();
                }
                self.report(Err(error.to_string()));
                sleep(jitter(RETRY_INTERVAL)).await;
            };
            tokio::select! {
                biased;
                _ = async { topologies.wait_for(|topology| *topology.home() != home).await.map(drop) } => {}
                () = watch => {}
            }
        }
    }

    async fn watch_one_connection(&self) -> io::Result<Infallible> {
        let home = self.upstream.topology().home().clone();
        let mut connection = self.patiently(Connection::connect(&home)).await?;
        self.patiently(self.introduce(&mut connection)).await?;
        loop {
            match self.patiently(connection.ping()).await {
                Err(CallError::Io(error)) => return Err(error),
                // A server that wants a password of the proxy still serves its clients.
                Err(CallError::Refused(text)) if !text.starts_with("NO") => self.report(Err(text)),
                _ => self.report(Ok(())),
            }
            if let Ok(error) = timeout(PING_INTERVAL, connection.closed()).await {
                return Err(error);
            }
        }
    }

    async fn introduce(&self, connection: &mut Connection) -> io::Result<()> {
        if let Some(login) = &self.upstream.url.login {
            match connection.call_raw(&login.auth()).await {
                Err(CallError::Io(error)) => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "Redis refused the credentials in the upstream URL")
                }
                Ok(_) => {}
            }
        }
        // Both may be refused, and the proxy works without them. The next PING finds any other failure.
        let _ =
            connection.call_raw(&OwnedRequest::new(["HELLO", "2", "SETNAME", "redfence"])).await;
        let _ = self.learn(connection).await;
        // Without it, heartbeats keep the pace that the operator has set.
        if let Ok(reply) =
            connection.call_raw(&OwnedRequest::new(["CONFIG", "GET", "timeout"])).await
        {
            let seconds = || parse_integer(frame::field_text(reply, "timeout")?)?.try_into().ok();
            self.upstream.dialer.set_server_timeout(seconds().unwrap_or(0));
        }
        Ok(())
    }

    async fn follow_hints(self: Arc<Self>, mut hints: mpsc::Receiver<Option<Login>>) {
        while let Some(client_login) = hints.recv().await {
            for login in [self.upstream.url.login.clone(), client_login] {
                let profile = Profile { login, ..Profile::default() };
                let learn = async {
                    self.learn(
                        &mut Connection::open(self.upstream.topology().home(), &profile).await?,
                    )
                    .await
                };
                if let Ok(Ok(())) = timeout(LEARN_INTERVAL, learn).await {
                    break;
                }
            }
            sleep(LEARN_INTERVAL).await;
        }
    }

    async fn learn(&self, connection: &mut Connection) -> Result<(), CallError> {
        let table = Table::learn(&connection.call(&OwnedRequest::new(["COMMAND"])).await?);
        if **self.table.borrow() != table {
            self.table.send_replace(Arc::new(table));
        }
        Ok(())
    }

    /// Waits for `answer`, and reports the server as down if it is slow to come.
    async fn patiently<T>(&self, answer: impl Future<Output = T>) -> T {
        let mut answer = std::pin::pin!(answer);
        loop {
            if let Ok(answer) = timeout(PING_PATIENCE, &mut answer).await {
                return answer;
            }
            self.report(Err("it does not answer".to_owned()));
        }
    }

    fn report(&self, health: Result<(), String>) {
        let home = self.upstream.topology().home().clone();
        if health.is_ok() {
            home.note_answer(false);
        } else {
            home.check();
            home.doubt();
        }
        if self.up.send_replace(Some(health.is_ok())) != Some(health.is_ok()) {
            match health {
                Ok(()) => tracing::info!(upstream = %self.upstream.url, "Redis is up"),
                Err(reason) => {
                    tracing::warn!(upstream = %self.upstream.url, reason, "Redis is down")
                }
            }
        }
    }
}
