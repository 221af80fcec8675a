//! Keeps the rules in step with their files, and with the commands that Redis has.
//!
//! The files are polled by content. That treats an edit in place, a rename, a swap of symbolic
//! links and a network file system alike, where each needs its own care with inotify.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use super::{Services, Workers};
use crate::command::Table;
use crate::config::{Config, rule_files};
use crate::rules::{Problems, Rules, Source};
use crate::upstream::Monitor;

/// A change applies once two polls agree, so that a file is not read while it is being written.
const POLL: Duration = Duration::from_millis(500);

/// The files, or why they cannot be read.
type Reading = Result<Vec<Source>, String>;

/// The rules in force.
#[derive(Clone)]
pub struct Loaded {
    pub rules: Arc<Rules>,
    /// When their files were taken up.
    pub since: Timestamp,
    pub last_reload: Option<Attempt>,
}

#[derive(Clone, Serialize)]
pub struct Attempt {
    pub time: Timestamp,
    pub error: Option<String>,
}

pub struct Reloader {
    path: Option<PathBuf>,
    observe: bool,
    in_force: Vec<Source>,
    /// What the last attempt started from. The same is not tried, or reported, twice.
    tried: (Reading, Server),
    loaded: watch::Sender<Loaded>,
}

/// What is known of Redis's commands.
#[derive(Clone)]
struct Server {
    table: Arc<Table>,
    /// Until then, a name that the table lacks may be a typo or one of the server's own.
    has_answered: bool,
}

impl Reloader {
    /// Compiles the first rules.
    pub fn new(config: &Config, sources: Vec<Source>, monitor: &Monitor) -> Result<Self, Problems> {
        let table = monitor.table.borrow().clone();
        let server = Server { table, has_answered: monitor.is_up() };
        let rules = Arc::new(compile(&sources, &server, config.observe)?);
        log_warnings(&rules);
        Ok(Self {
            path: config.rules.clone(),
            observe: config.observe,
            tried: (Ok(sources.clone()), server),
            in_force: sources,
            loaded: watch::Sender::new(Loaded {
                rules,
                since: Timestamp::now(),
                last_reload: None,
            }),
        })
    }

    pub fn subscribe(&self) -> watch::Receiver<Loaded> {
        self.loaded.subscribe()
    }

    pub async fn run(mut self, services: &Services, workers: &Workers, mut hangup: Signal) -> ! {
        let mut tables = services.monitor.table.clone();
        let mut previous = self.tried.0.clone();
        loop {
            let (is_poll, is_forced) = tokio::select! {
                () = tokio::time::sleep(POLL) => (true, false),
                Some(()) = hangup.recv() => (false, true),
                Ok(()) = tables.changed() => (false, false),
            };
            let mut reading = self.tried.0.clone();
            if is_poll || is_forced {
                let fresh = self.read().await;
                if is_forced || fresh == previous {
                    reading = fresh.clone();
                }
                previous = fresh;
            }
            let known = &self.tried.1;
            let server = Server {
                table: tables.borrow_and_update().clone(),
                has_answered: known.has_answered || services.monitor.is_up(),
            };
            let is_edit = is_forced || reading != self.tried.0;
            let is_new_table = !Arc::ptr_eq(&server.table, &known.table);
            if is_edit || is_new_table || server.has_answered != known.has_answered {
                self.tried = (reading, server);
                self.attempt(services, workers, is_edit, is_new_table).await;
            }
        }
    }

    async fn read(&self) -> Reading {
        let Some(path) = self.path.clone() else { return Ok(Vec::new()) };
        off_thread(move || rule_files::read(&path).map_err(|error| error.to_string())).await
    }

    async fn attempt(
        &mut self,
        services: &Services,
        workers: &Workers,
        is_edit: bool,
        is_new_table: bool,
    ) {
        let (reading, server) = self.tried.clone();
        let has_other_files = reading.as_ref() != Ok(&self.in_force);
        let error = match reading {
            Ok(sources) => self.apply(sources, server.clone(), services, workers).await.err(),
            Err(error) => Some(error),
        };
        if error.is_some() && is_new_table {
            // The rules that stay must still follow the server, or they would miss its commands' keys.
            let server = Server { has_answered: false, ..server };
            let _ = self.apply(self.in_force.clone(), server, services, workers).await;
        }

        let last_error = self.loaded.borrow().last_reload.clone().and_then(|last| last.error);
        if !is_edit && error == last_error {
            return;
        }
        let time = Timestamp::now();
        self.loaded.send_modify(|loaded| {
            match &error {
                Some(error) => tracing::error!("cannot reload, so the old rules stay:\n{error}"),
                None => {
                    tracing::info!(rules = loaded.rules.ids().len(), "reloaded the rules");
                    log_warnings(&loaded.rules);
                }
            }
            if error.is_none() && has_other_files {
                loaded.since = time;
            }
            services.metrics.count_reload(error.is_none());
            loaded.last_reload = Some(Attempt { time, error });
        });
    }

    async fn apply(
        &mut self,
        sources: Vec<Source>,
        server: Server,
        services: &Services,
        workers: &Workers,
    ) -> Result<(), String> {
        let (old, observe) = (self.loaded.borrow().rules.clone(), self.observe);
        let compiled = off_thread(move || {
            let mut rules = compile(&sources, &server, observe).map_err(|it| it.to_string())?;
            rules.inherit(&old);
            Ok((Arc::new(rules), sources))
        });
        let (rules, sources) = compiled.await?;
        services.metrics.expect_hits(&rules);
        workers.set_rules(rules.clone()).await;
        self.in_force = sources;
        self.loaded.send_modify(|loaded| loaded.rules = rules);
        Ok(())
    }
}

fn compile(sources: &[Source], server: &Server, observe: bool) -> Result<Rules, Problems> {
    Rules::compile(sources, server.table.clone(), observe).or_else(|problems| {
        if server.has_answered {
            return Err(problems);
        }
        let rules = Rules::compile(sources, Arc::new(server.table.taking_any_name()), observe)?;
        tracing::warn!("the rules name commands that Redis has not confirmed:\n{problems}");
        Ok(rules)
    })
}

fn log_warnings(rules: &Rules) {
    if !rules.warnings().is_empty() {
        tracing::warn!("some rules do not do what they say:\n{}", rules.warnings());
    }
}

/// The control thread also answers probes, which a slow disk or a large file must not hold up.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
