//! What can stand in front of Redis, each with one worker and as it comes, unless a case says otherwise.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use clap::ValueEnum;
use rustls::ClientConfig;
use tempfile::TempDir;

use crate::driver::{Crowd, Part, Step};
use crate::support::{Authority, Port, Process, Proxy, ProxyBuilder, Redis};
use crate::{Bench, machine};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    Direct,
    Redfence,
    #[value(alias = "nutcracker")]
    Twemproxy,
    Predixy,
    Envoy,
    Haproxy,
}

impl Peer {
    /// Those asked for, or else all, and always redfence. Says which are not installed.
    pub fn choose(asked: &[Peer]) -> Vec<Peer> {
        let mut peers = Self::value_variants().to_vec();
        peers.retain(|peer| asked.is_empty() || asked.contains(peer) || *peer == Self::Redfence);
        peers.retain(|peer| match peer.program() {
            Some(program) if find(program).is_none() => {
                println!("{program} is not on PATH, so it is left out");
                false
            }
            _ => true,
        });
        peers
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Redfence => "redfence",
            Self::Twemproxy => "twemproxy",
            Self::Predixy => "predixy",
            Self::Envoy => "Envoy",
            Self::Haproxy => "HAProxy",
        }
    }

    fn program(self) -> Option<&'static str> {
        match self {
            Self::Direct | Self::Redfence => None,
            Self::Twemproxy => Some("nutcracker"),
            Self::Predixy => Some("predixy"),
            Self::Envoy => Some("envoy"),
            Self::Haproxy => Some("haproxy"),
        }
    }

    /// Starts it on the proxy's core.
    pub fn start(self, bench: &Bench, redis: &Redis) -> Front {
        self.try_start(bench, redis, &Setup::default()).expect("a peer that can be set up so")
    }

    /// `None` if it cannot be set up so.
    pub fn try_start(self, bench: &Bench, redis: &Redis, setup: &Setup) -> Option<Front> {
        let is_cluster = redis.info("cluster_enabled") == "1";
        let (config, args, tls) = match self {
            Self::Redfence => return Some(Front::set_up(bench, Proxy::before(redis), setup)),
            Self::Predixy if is_cluster => (include_str!("peers/predixy-cluster.conf"), "", None),
            _ if is_cluster => return None,
            Self::Direct if setup.tls => return None,
            Self::Direct => {
                return Some(Front { addr: redis.addr(), tls: None, running: Running::Nothing });
            }
            Self::Twemproxy if setup.workers > 1 => return None,
            Self::Twemproxy => {
                (include_str!("peers/twemproxy.yaml"), "-a 127.0.0.1 -s {stats} -c", None)
            }
            Self::Predixy => (include_str!("peers/predixy.conf"), "", None),
            Self::Envoy => (
                include_str!("peers/envoy.yaml"),
                "--concurrency {workers} --disable-hot-restart -c",
                Some(include_str!("peers/envoy-tls.yaml")),
            ),
            Self::Haproxy => (include_str!("peers/haproxy.cfg"), "-db -f", Some("ssl crt {pem}")),
        };
        let tls = if setup.tls { tls? } else { "" };
        let (port, stats, dir) = (Port::reserve(), Port::reserve(), TempDir::new().unwrap());
        let (authority, pem) = (Authority::certifying("127.0.0.1"), dir.path().join("both.pem"));
        let files = ["cert", "key"].map(|file| fs::read(authority.path(file)).unwrap());
        fs::write(&pem, files.concat()).unwrap();
        let fill_in = |text: &str| {
            text.replace("{tls}", tls)
                .replace("{pem}", &pem.to_string_lossy())
                .replace("{workers}", &setup.workers.to_string())
                .replace("{listen}", &port.addr().port().to_string())
                .replace("{redis}", &redis.port().to_string())
                .replace("{stats}", &stats.addr().port().to_string())
        };
        // Envoy goes by the extension, and the others ignore it.
        let path = dir.path().join("config.yaml");
        fs::write(&path, fill_in(config)).unwrap();

        let mut command = Command::new(self.program().and_then(find).unwrap());
        let mut process = Process::spawn(command.args(fill_in(args).split_whitespace()).arg(path));
        let tls = setup.tls.then(|| authority.client_config(None));
        let parts = [Part { greeting: vec![Step::call("GET key")], ..Part::default() }];
        process
            .wait_until("it serves", |_| Crowd::gather(port.addr(), tls.clone(), &parts).is_ok());
        machine::pin(process.id(), bench.cores.proxy);
        Some(Front { addr: port.addr(), tls, running: Running::Peer(process) })
    }
}

/// How a proxy differs from one that has just been installed.
pub struct Setup {
    pub workers: usize,
    /// Clients connect with TLS. Links to Redis do not.
    pub tls: bool,
    /// How many key rules redfence has beside its default pack. The last matches every `key:*`.
    pub key_rules: usize,
}

impl Default for Setup {
    fn default() -> Self {
        Self { workers: 1, tls: false, key_rules: 0 }
    }
}

fn key_rules(count: usize) -> String {
    let rule = |name: &str, action| {
        format!("  - {{ name: {name}, match: {{ keys: ['{name}:*'] }}, action: {action} }}\n")
    };
    let others: String = (1..count).map(|n| rule(&format!("key{n}"), "deny")).collect();
    format!("rules:\n{others}{}", rule("key", "allow"))
}

/// Debian puts HAProxy and twemproxy in /usr/sbin, which only root has on PATH.
fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = env::split_paths(&path).chain(["/usr/sbin".into()]);
    dirs.map(|dir| dir.join(program)).find(|file| file.is_file())
}

/// Where the load connects, and the proxy that listens there.
pub struct Front {
    pub addr: SocketAddr,
    pub tls: Option<Arc<ClientConfig>>,
    running: Running,
}

enum Running {
    Nothing,
    /// With the files of its certificate, which it keeps reading.
    Redfence(Proxy, #[expect(dead_code)] Authority),
    Peer(Process),
}

impl Front {
    pub fn redfence(bench: &Bench, proxy: ProxyBuilder) -> Self {
        Self::set_up(bench, proxy, &Setup::default())
    }

    fn set_up(bench: &Bench, mut proxy: ProxyBuilder, setup: &Setup) -> Self {
        if setup.key_rules > 0 {
            proxy = proxy.rules(&key_rules(setup.key_rules));
        }
        let (authority, port) = (Authority::certifying("127.0.0.1"), Port::reserve());
        if setup.tls {
            let listen = format!("127.0.0.1:0,tls://{}", port.addr());
            let (cert, key) = (authority.path("cert"), authority.path("key"));
            proxy = proxy.args(&["--listen", &listen, "--tls-cert", &cert, "--tls-key", &key]);
        }
        // Large values draw warnings, whose cost is part of what is measured.
        let proxy =
            proxy.args(&["--workers", &setup.workers.to_string()]).allow_log("WARN").start();
        machine::pin(proxy.process.id(), bench.cores.proxy);
        let addr = if setup.tls { port.addr() } else { proxy.addr };
        let tls = setup.tls.then(|| authority.client_config(None));
        Self { addr, tls, running: Running::Redfence(proxy, authority) }
    }

    pub fn process(&self) -> Option<&Process> {
        match &self.running {
            Running::Nothing => None,
            Running::Redfence(proxy, _) => Some(&proxy.process),
            Running::Peer(process) => Some(process),
        }
    }

    /// One of Redis's own tools, pointed here.
    pub fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", &self.addr.ip().to_string(), "-p", &self.addr.port().to_string()]);
        command
    }
}
