//! A scratch Redis: the binary in `$REDIS_SERVER`, or `redis-server` from `PATH`.

use std::env;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use super::{Client, Port, Process, Reply, Words, eventually};

pub struct Redis {
    process: Option<Process>,
    port: Port,
    args: Vec<String>,
    password: Option<String>,
    dir: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        Self::with_args(&[])
    }

    /// Starts with further settings, such as `["--requirepass", "secret"]`.
    pub fn with_args(args: &[&str]) -> Self {
        Self::on(Port::reserve(), args)
    }

    pub fn on(port: Port, args: &[&str]) -> Self {
        let password = args.iter().skip_while(|arg| **arg != "--requirepass").nth(1);
        let mut redis = Self {
            process: None,
            port,
            args: args.iter().map(|arg| arg.to_string()).collect(),
            password: password.map(|password| password.to_string()),
            dir: TempDir::new().unwrap(),
        };
        redis.restart();
        redis
    }

    /// Starts a replica of this server, and waits until it acknowledges writes.
    pub fn replica(&self) -> Self {
        let replicas = self.info_number("connected_slaves") + 1;
        let replica = Self::with_args(&["--replicaof", "127.0.0.1", &self.port().to_string()]);
        let mut client = self.client();
        eventually("the replica acknowledges", || {
            client.call("PUBLISH replica-probe x");
            replica.info("master_link_status") == "up"
                && client.call(format!("WAIT {replicas} 20")).int() == replicas
        });
        replica
    }

    /// Kills the server, as a crash would. Its port stays reserved.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Kills the server if it runs, and starts it again on the same port.
    pub fn restart(&mut self) {
        self.stop();
        let mut command = Command::new(env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
        command
            .current_dir(&self.dir)
            .args(["--bind", "127.0.0.1", "--port", &self.port().to_string(), "--save", ""])
            .args(["--repl-diskless-sync-delay", "0"])
            .args(&self.args);
        let mut process = Process::spawn(&mut command);
        process.wait_until("Redis is ready", |it| it.output().contains("Ready to accept"));
        self.process = Some(process);
    }

    /// Stops the server's clock: its connections stay open and nothing is answered.
    pub fn freeze(&self) {
        self.process().signal("STOP");
    }

    pub fn thaw(&self) {
        self.process().signal("CONT");
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("Redis is running")
    }

    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    pub fn port(&self) -> u16 {
        self.addr().port()
    }

    /// Its URL, with no credentials.
    pub fn url(&self) -> String {
        format!("redis://{}", self.addr())
    }

    /// A direct connection, logged in if the server was started with `--requirepass`.
    #[track_caller]
    pub fn client(&self) -> Client {
        let mut client = Client::connect(self.addr());
        if let Some(password) = &self.password {
            client.ok(["AUTH", password]);
        }
        client
    }

    /// One request on a new direct connection. If that is cut it asks once more, since a sentinel
    /// closes all the connections of a server whose role it changes.
    #[track_caller]
    pub fn call(&self, request: impl Words) -> Reply {
        match self.client().try_call(&request) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => self.client().call(request),
            answer => answer.expect("a reply"),
        }
    }

    #[track_caller]
    pub fn ok(&self, request: impl Words) {
        assert_eq!(self.call(request), "+OK\r\n");
    }

    /// Writes the keys `{prefix}0` to `{prefix}{count - 1}` in database 0.
    pub fn fill(&self, prefix: &str, count: usize) {
        // In steps, since a server that is silent for long counts as down.
        const STEP: usize = 5000;
        let script =
            "for i = ARGV[2], ARGV[3] do redis.call('SET', ARGV[1] .. i, 'x') end return 1";
        let mut client = self.client();
        for first in (0..count).step_by(STEP) {
            let [first, last] = [first, count.min(first + STEP) - 1].map(|n| n.to_string());
            assert_eq!(client.call(["EVAL", script, "0", prefix, &first, &last]), ":1\r\n");
        }
    }

    /// A field of `INFO`, or an empty string if there is none.
    pub fn info(&self, field: &str) -> String {
        let info = self.call("INFO everything").text();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn info_number(&self, field: &str) -> i64 {
        self.info(field).parse().unwrap()
    }

    /// How many times the server has run a command, named in lower case.
    pub fn calls(&self, command: &str) -> u64 {
        let stats = self.info(&format!("cmdstat_{command}"));
        stats.split(['=', ',']).nth(1).map_or(0, |calls| calls.parse().unwrap())
    }

    #[track_caller]
    pub fn wait_for_blocked(&self, clients: i64) {
        let what = format!("Redis has {clients} blocked clients");
        eventually(&what, || self.info_number("blocked_clients") == clients);
    }

    /// Whether it has what Redis `major.minor` has. Valkey counts as Redis 7.2.
    pub fn at_least(&self, major: u32, minor: u32) -> bool {
        let version = self.info("redis_version");
        version.split('.').map(|part| part.parse::<u32>().unwrap()).ge([major, minor])
    }

    pub fn is_valkey(&self) -> bool {
        !self.info("valkey_version").is_empty()
    }
}
