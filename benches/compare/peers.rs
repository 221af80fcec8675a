//! What can stand in front of Redis, each with one worker and otherwise as it comes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use clap::ValueEnum;
use tempfile::TempDir;

use crate::support::{Client, Port, Process, Proxy, ProxyBuilder, Redis};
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
        let (config, args) = match self {
            Self::Direct => return Front { addr: redis.addr(), running: Running::Nothing },
            Self::Redfence => return Front::redfence(bench, Proxy::before(redis)),
            Self::Twemproxy => (include_str!("peers/twemproxy.yaml"), "-a 127.0.0.1 -s {stats} -c"),
            Self::Predixy if redis.info("cluster_enabled") == "1" => {
                (include_str!("peers/predixy-cluster.conf"), "")
            }
            Self::Predixy => (include_str!("peers/predixy.conf"), ""),
            Self::Envoy => {
                (include_str!("peers/envoy.yaml"), "--concurrency 1 --disable-hot-restart -c")
            }
            Self::Haproxy => (include_str!("peers/haproxy.cfg"), "-db -f"),
        };
        let (port, stats, dir) = (Port::reserve(), Port::reserve(), TempDir::new().unwrap());
        let fill_in = |text: &str| {
            text.replace("{listen}", &port.addr().port().to_string())
                .replace("{redis}", &redis.port().to_string())
                .replace("{stats}", &stats.addr().port().to_string())
        };
        // Envoy goes by the extension, and the others ignore it.
        let path = dir.path().join("config.yaml");
        fs::write(&path, fill_in(config)).unwrap();

        let mut command = Command::new(self.program().and_then(find).unwrap());
        let mut process = Process::spawn(command.args(fill_in(args).split_whitespace()).arg(path));
        process.wait_until("it serves", |_| {
            let reply = Client::try_connect(port.addr()).and_then(|mut it| it.try_call("GET key"));
            reply.is_ok_and(|reply| !reply.is_error())
        });
        machine::pin(process.id(), bench.cores.proxy);
        Front { addr: port.addr(), running: Running::Peer(process) }
    }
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
    running: Running,
}

enum Running {
    Nothing,
    Redfence(Proxy),
    Peer(Process),
}

impl Front {
    pub fn redfence(bench: &Bench, proxy: ProxyBuilder) -> Self {
        // Large values draw warnings, whose cost is part of what is measured.
        let proxy = proxy.args(&["--workers", "1"]).allow_log("WARN").start();
        machine::pin(proxy.process.id(), bench.cores.proxy);
        Self { addr: proxy.addr, running: Running::Redfence(proxy) }
    }

    pub fn process(&self) -> Option<&Process> {
        match &self.running {
            Running::Nothing => None,
            Running::Redfence(proxy) => Some(&proxy.process),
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
