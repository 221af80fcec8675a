//! The real `redfence run`, on ports of the kernel's choosing.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use tempfile::TempDir;

use super::{Client, Process, Redis, Response, eventually, http};

/// Warnings about a test's own clients, for connecting often, reading late or sending garbage.
const HABITS: [&str; 4] = ["stopped reading", "keeps reconnecting", "piling up", "protocol error"];
/// What an overloaded machine makes the health checks say of a server that is well.
const OVERLOAD: [&str; 2] = ["reason=\"it does not answer\"", "reason=\"timed out\""];

/// The binary, with none of the caller's settings.
pub fn redfence() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_redfence"));
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("REDFENCE_") {
            command.env_remove(name);
        }
    }
    command.env_remove("RUST_LOG").env("NO_COLOR", "1");
    command
}

pub struct ProxyBuilder {
    command: Command,
    dir: TempDir,
    allowed: Vec<String>,
}

impl ProxyBuilder {
    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Uses this text as the rule file, `rules.yaml` in [`Proxy::path`].
    pub fn rules(self, yaml: &str) -> Self {
        self.file("rules.yaml", yaml).args(&["--rules", "rules.yaml"])
    }

    /// Uses this text as the config file, `config.yaml` in [`Proxy::path`].
    pub fn config(self, yaml: &str) -> Self {
        self.file("config.yaml", yaml).args(&["--config", "config.yaml"])
    }

    /// Writes a file in the proxy's working directory.
    pub fn file(self, name: &str, text: &str) -> Self {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// Lets warnings and errors that contain `text` pass.
    pub fn allow_log(mut self, text: &str) -> Self {
        self.allowed.push(text.to_owned());
        self
    }

    /// Starts it, and waits until it reaches Redis.
    #[track_caller]
    pub fn start(self) -> Proxy {
        let proxy = self.start_unready();
        proxy.wait_until_ready();
        proxy
    }

    /// Starts it, and waits only until it listens.
    #[track_caller]
    pub fn start_unready(mut self) -> Proxy {
        let mut process = Process::spawn(&mut self.command);
        let mut addrs = None;
        process.wait_until("the proxy listens", |process| {
            addrs = listening(&process.output());
            addrs.is_some()
        });
        let (addr, admin) = addrs.unwrap();
        Proxy { addr, admin, process, dir: self.dir, allowed: Mutex::new(self.allowed) }
    }

    /// Asserts that it will not start, and returns what it said.
    #[track_caller]
    pub fn fail(mut self) -> String {
        let mut process = Process::spawn(&mut self.command);
        assert!(!process.wait_for_exit().success());
        process.output()
    }
}

fn listening(log: &str) -> Option<(SocketAddr, SocketAddr)> {
    let (line, _) = log.split_once("listening ")?.1.split_once('\n')?;
    let addr =
        |field| line.split([' ', ',']).find_map(|word| word.strip_prefix(field)?.parse().ok());
    Some((addr("clients=")?, addr("admin=")?))
}

/// A running proxy. Dropping it fails the test if it logged a panic, or a warning or an error that
/// was not allowed or waited for.
pub struct Proxy {
    pub addr: SocketAddr,
    pub admin: SocketAddr,
    pub process: Process,
    dir: TempDir,
    allowed: Mutex<Vec<String>>,
}

impl Proxy {
    /// A proxy with no settings.
    #[track_caller]
    pub fn start(redis: &Redis) -> Self {
        Self::before(redis).start()
    }

    pub fn before(redis: &Redis) -> ProxyBuilder {
        Self::to(&redis.url())
    }

    pub fn to(upstream: &str) -> ProxyBuilder {
        let dir = TempDir::new().unwrap();
        let mut command = redfence();
        // Given as variables, so that a test's own flags override them.
        command.current_dir(&dir).arg("run").envs([
            ("REDFENCE_LISTEN", "127.0.0.1:0"),
            ("REDFENCE_ADMIN", "127.0.0.1:0"),
            ("REDFENCE_UPSTREAM", upstream),
        ]);
        let allowed = HABITS.into_iter().chain(OVERLOAD).map(str::to_owned).collect();
        ProxyBuilder { command, dir, allowed }
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.addr)
    }

    /// A file in its working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn get(&self, path: &str) -> Response {
        http::get(self.admin, path)
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(&self.get(path).body).unwrap()
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually("the proxy is ready", || self.get("/readyz").status == 200);
    }

    /// The sum of the series called `name` that have all of these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let page = self.get("/metrics").body;
        let samples = page.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        samples
            .filter(|(set, _)| set.is_empty() || set.starts_with('{'))
            .filter(|(set, _)| labels.iter().all(|(k, v)| set.contains(&format!("{k}=\"{v}\""))))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// Waits for a metric to have a value, since workers hand their counts over only now and then.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], value: f64) {
        eventually(&format!("{name}{labels:?} is {value}"), || self.metric(name, labels) == value);
    }

    pub fn log(&self) -> String {
        self.process.output()
    }

    /// Lets warnings and errors that contain `text` pass.
    pub fn allow_log(&self, text: &str) {
        self.allowed.lock().unwrap().push(text.to_owned());
    }

    /// Waits for a log line that contains `text`, allows such lines, and returns the first.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.allow_log(text);
        let find = || self.log().lines().find(|line| line.contains(text)).map(str::to_owned);
        eventually(&format!("the proxy logs {text:?}"), || find().is_some());
        find().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let log = self.log();
        if thread::panicking() {
            return eprintln!("The proxy's log:\n{log}");
        }
        assert!(!log.contains("panicked"), "the proxy panicked:\n{log}");
        let allowed = self.allowed.lock().unwrap();
        for line in log.lines().filter(|line| line.contains("WARN ") || line.contains("ERROR ")) {
            assert!(allowed.iter().any(|text| line.contains(text)), "unexpected log line: {line}");
        }
    }
}
