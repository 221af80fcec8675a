//! A scratch Redis, and the whole proxy on threads of this process, where its coverage counts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::{Client, eventually};

/// With these gone, no input can make Redis connect anywhere, load code, write a file or stop.
const REMOVED: &str = "REPLICAOF SLAVEOF MIGRATE FAILOVER CLUSTER SYNC PSYNC REPLCONF MODULE \
                       CONFIG DEBUG SAVE BGSAVE BGREWRITEAOF SHUTDOWN";

/// Ends Redis when its input closes, as it does however the fuzzer ends.
const WATCHDOG: &str = r#""$@" </dev/null & read -r _; kill -KILL $!"#;

pub struct Redis {
    /// A connection with every right.
    pub operator: Client,
    folder: TempDir,
    _watchdog: Child,
}

impl Redis {
    /// `users` are lines of redis.conf.
    pub fn start(users: &str) -> Self {
        let removed = REMOVED.split(' ').map(|name| format!("rename-command {name} \"\"\n"));
        Self::start_in(TempDir::new().unwrap(), &(removed.collect::<String>() + users))
    }

    pub(crate) fn start_in(folder: TempDir, settings: &str) -> Self {
        // Redis ends a blocked command no sooner than at its next tick.
        let config = format!(
            "port 0\nunixsocket redis.sock\nsave \"\"\nmaxmemory 256mb\nhz 500\n\
             user operator on >operator ~* &* +@all\n{settings}\n"
        );
        fs::write(folder.path().join("redis.conf"), config).unwrap();
        let server = env::var("REDIS_SERVER").unwrap_or("redis-server".into());
        let mut shell = Command::new("sh");
        shell.args(["-c", WATCHDOG, "sh", &server, "./redis.conf"]).current_dir(&folder);
        let _watchdog = shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut operator = wait_for(&folder.path().join("redis.sock"));
        assert_eq!(operator.call(&["AUTH", "operator", "operator"]), "+OK\r\n");
        Self { operator, folder, _watchdog }
    }

    /// A number in a section of INFO, or 0.
    pub fn info(&mut self, section: &str, label: &str) -> u64 {
        let info = self.operator.call(&["INFO", section]).text();
        info.lines().find_map(|line| line.strip_prefix(label)?.parse().ok()).unwrap_or(0)
    }

    pub fn blocked_clients(&mut self) -> u64 {
        self.info("clients", "blocked_clients:")
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.folder.path().join("redis.sock")).unwrap()
    }
}

pub struct Proxy {
    socket: PathBuf,
}

impl Proxy {
    /// There can be one in a process, and it runs until the process ends.
    pub fn start(redis: &Redis, rules: &str) -> Self {
        let socket = redis.folder.path().join("redis.sock");
        Self::start_at(&format!("unix://operator:operator@{}", socket.display()), redis, rules)
    }

    /// Its files go beside those of `redis`.
    pub(crate) fn start_at(upstream: &str, redis: &Redis, rules: &str) -> Self {
        let path = |name| redis.folder.path().join(name);
        fs::write(path("rules.yaml"), rules).unwrap();
        let args = [
            "redfence".into(),
            "run".into(),
            "--workers=1".into(),
            "--admin=127.0.0.1:0".into(),
            format!("--listen=unix://{}", path("proxy.sock").display()),
            format!("--upstream={upstream}"),
            format!("--rules={}", path("rules.yaml").display()),
        ];
        thread::spawn(|| redfence::cli::main(args.map(OsString::from)));
        assert_eq!(wait_for(&path("proxy.sock")).call(&["PING"]), "+PONG\r\n");
        Self { socket: path("proxy.sock") }
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.socket).unwrap()
    }
}

fn wait_for(socket: &Path) -> Client {
    let mut client = None;
    eventually(&format!("{socket:?} is open"), || {
        client = Client::connect(socket).ok();
        client.is_some()
    });
    client.unwrap()
}
