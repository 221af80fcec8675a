//! A scratch sentinel, which watches one primary under the name `main`.

use std::net::SocketAddr;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{Client, Port, Process, Redis, Reply, Words, eventually};

pub struct Sentinel {
    process: Option<Process>,
    port: Port,
    dir: TempDir,
}

impl Sentinel {
    /// It fails over only when told to. `settings` are further lines for its config file.
    pub fn watch(primary: &Redis, settings: &str) -> Self {
        let (port, dir) = (Port::reserve(), TempDir::new().unwrap());
        let config = format!(
            "bind 127.0.0.1\nport {}\nsentinel monitor main 127.0.0.1 {} 1\n\
             sentinel down-after-milliseconds main 600000\n{settings}\n",
            port.addr().port(),
            primary.port(),
        );
        fs::write(dir.path().join("sentinel.conf"), config).unwrap();
        let mut sentinel = Self { process: None, port, dir };
        sentinel.restart();
        sentinel
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let mut command = Command::new(env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
        let mut process =
            Process::spawn(command.current_dir(&self.dir).args(["sentinel.conf", "--sentinel"]));
        process.wait_until("the sentinel is ready", |it| it.output().contains("+monitor"));
        self.process = Some(process);
    }

    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/main", self.addr())
    }

    pub fn wait_for_event(&self, event: &str) {
        let process = self.process.as_ref().expect("the sentinel is running");
        eventually(&format!("the sentinel logs {event}"), || process.output().contains(event));
    }

    #[track_caller]
    pub fn call(&self, request: impl Words) -> Reply {
        Client::connect(self.addr()).call(request)
    }

    pub fn primary_port(&self) -> u16 {
        self.call("SENTINEL GET-MASTER-ADDR-BY-NAME main").items()[1].text().parse().unwrap()
    }

    /// Promotes the replica, and returns once the sentinel knows that it has.
    pub fn fail_over(&self) {
        let old = self.primary_port();
        eventually("the sentinel has a replica", || {
            self.call("SENTINEL FAILOVER main") == "+OK\r\n"
        });
        eventually("the replica is promoted", || self.primary_port() != old);
    }
}
