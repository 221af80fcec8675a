//! Ports that outlive a process: `--takeover`, and systemd's socket activation.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{
    Authority, Client, PATIENCE, Port, Process, Proxy, ProxyBuilder, Redis, Wire, eventually, get,
    redfence,
};

fn on_ports_of(old: &Proxy, new: ProxyBuilder) -> ProxyBuilder {
    new.args(&["--listen", &old.addr.to_string(), "--admin", &old.admin.to_string()])
}

/// As a pool checks a connection before it uses it.
fn is_open(client: &Client) -> bool {
    client.stream().set_nonblocking(true).unwrap();
    let peeked = client.stream().peek(&mut [0]);
    client.stream().set_nonblocking(false).unwrap();
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[derive(Default)]
struct Load {
    answered: AtomicI64,
    over: AtomicBool,
}

impl Load {
    /// The pause matters where each step uses up a port for a while.
    fn repeat(&self, pause: Duration, mut step: impl FnMut()) {
        let start = Instant::now();
        while !self.over.load(Ordering::Relaxed) && start.elapsed() < PATIENCE {
            step();
            thread::sleep(pause);
        }
    }

    /// A thread that a busy machine has held up since `active_at` is an idle client to the proxy.
    fn increment(&self, client: &mut Client, active_at: Instant) {
        match client.try_call("INCR count") {
            Ok(reply) => {
                assert!(reply.int() > 0);
                self.answered.fetch_add(1, Ordering::Relaxed);
            }
            Err(error) => assert!(active_at.elapsed().as_millis() >= 100, "unanswered: {error}"),
        }
    }

    fn one_request_per_connection(&self, address: SocketAddr) {
        self.repeat(Duration::from_millis(2), || {
            let active_at = Instant::now();
            self.increment(&mut Client::connect(address), active_at);
        });
    }

    fn pooled(&self, address: SocketAddr) {
        let (mut active_at, mut client) = (Instant::now(), Client::connect(address));
        self.repeat(Duration::ZERO, || {
            let now = Instant::now();
            if !is_open(&client) {
                (active_at, client) = (now, Client::connect(address));
            }
            self.increment(&mut client, std::mem::replace(&mut active_at, now));
        });
    }

    fn wait_for_more(&self) {
        let before = self.answered.load(Ordering::Relaxed);
        eventually("the load goes on", || self.answered.load(Ordering::Relaxed) > before + 200);
    }
}

#[test]
fn under_load_no_connection_is_refused_and_no_command_is_lost() {
    let redis = Redis::start();
    let version = || Proxy::before(&redis).args(&["--takeover", "--shutdown-grace", "3s"]);
    let mut proxy = version().start();
    let (load, address, admin) = (Load::default(), proxy.addr, proxy.admin);
    thread::scope(|scope| {
        scope.spawn(|| load.one_request_per_connection(address));
        scope.spawn(|| load.pooled(address));
        scope.spawn(|| load.pooled(address));
        scope.spawn(|| {
            load.repeat(Duration::from_millis(5), || assert_eq!(get(admin, "/readyz").status, 200))
        });
        for _ in 0..2 {
            load.wait_for_more();
            let next = on_ports_of(&proxy, version()).start();
            assert!(proxy.process.wait_for_exit().success());
            proxy = next;
        }
        load.wait_for_more();
        load.over.store(true, Ordering::Relaxed);
    });
    assert_eq!(redis.call("GET count").text(), load.answered.into_inner().to_string());
}

#[test]
fn new_clients_reach_the_new_process_while_the_old_one_drains() {
    let redis = Redis::start();
    let mut old = Proxy::before(&redis).args(&["--shutdown-grace", "1h"]).start();
    let mut blocked = old.client();
    blocked.send("BLPOP jobs 0");
    redis.wait_for_blocked(1);

    let new = on_ports_of(&old, Proxy::before(&redis)).args(&["--takeover"]).start();
    old.wait_for_log("taken over");
    (0..20).for_each(|_| new.client().ok("SET a 1"));
    assert_eq!(new.metric("redfence_commands_total", &[("command", "set")]), 20.0);

    new.client().call("RPUSH jobs x");
    assert_eq!(blocked.read().items()[1].text(), "x");
    assert!(old.process.wait_for_exit().success());
}

#[test]
fn tls_ports_and_unix_sockets_are_handed_over_and_drained_too() {
    let (redis, authority) = (Redis::start(), Authority::certifying("127.0.0.1"));
    let (dir, tls, admin) = (tempfile::TempDir::new().unwrap(), Port::reserve(), Port::reserve());
    let path = format!("{}/proxy.sock", dir.path().display());
    let start = || {
        Proxy::before(&redis)
            .args(&["--listen", &format!("127.0.0.1:0,tls://{},unix://{path}", tls.addr())])
            .args(&["--tls-cert", &authority.path("cert"), "--tls-key", &authority.path("key")])
            .args(&["--admin", &admin.addr().to_string(), "--shutdown-grace", "3s", "--takeover"])
            .start()
    };
    let mut old = start();
    let (mut secure, mut local) = (authority.client(tls.addr(), None), Wire::unix(&path));
    assert_eq!((secure.call("INCR a").int(), local.call("INCR a").int()), (1, 2));

    let _new = start();
    assert!(old.process.wait_for_exit().success());
    // rustls reports an end without close_notify as an error.
    assert_eq!((secure.0.read(&mut [0]).unwrap(), local.0.read(&mut [0]).unwrap()), (0, 0));
    assert_eq!(authority.client(tls.addr(), None).call("INCR a").int(), 3);
    assert_eq!(Wire::unix(&path).call("INCR a").int(), 4);
}

#[test]
fn a_second_proxy_does_not_share_the_port_by_mistake() {
    let redis = Redis::start();
    let old = Proxy::start(&redis);
    let said = on_ports_of(&old, Proxy::before(&redis)).fail();
    assert!(said.contains("in use") && said.contains("--takeover"), "{said}");
}

#[test]
fn a_successor_that_cannot_serve_leaves_the_old_process_in_place() {
    let (redis, nothing) = (Redis::start(), Port::reserve());
    let old = Proxy::start(&redis);
    let unfit = [
        (Proxy::before(&redis).rules("rules: [{ name: a, action: maybe }]"), "maybe"),
        (Proxy::to(&format!("redis://{}", nothing.addr())), "keeps its ports"),
    ];
    for (new, reason) in unfit {
        let said = on_ports_of(&old, new).args(&["--takeover"]).fail();
        assert!(said.contains(reason), "{said}");
    }
    old.wait_for_log("a takeover failed");
    old.client().ok("SET a 1");
    assert!(!old.log().contains("draining"));
}

#[test]
fn a_successor_that_hangs_gives_way_to_the_next_and_leaves_when_it_wakes() {
    let (redis, authority) = (Redis::start(), Authority::certifying("127.0.0.1"));
    let mut old = Proxy::start(&redis);
    // It reads its certificate once it has the ports, and a pipe keeps it there.
    let pipe = old.path("cert");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut command = redfence();
    command.args(["run", "--takeover", "--upstream", &redis.url()]);
    command.args(["--listen", &format!("{},tls://127.0.0.1:0", old.addr)]);
    command.args(["--admin", &old.admin.to_string(), "--tls-key", &authority.path("key")]);
    let mut hung = Process::spawn(command.arg("--tls-cert").arg(&pipe));
    let writer = thread::spawn(move || File::create(pipe).unwrap());
    hung.wait_until("it reads the pipe", |_| writer.is_finished());

    let new = on_ports_of(&old, Proxy::before(&redis)).args(&["--takeover"]).start();
    old.wait_for_log("a takeover failed");
    assert!(old.process.wait_for_exit().success());

    fs::rename(authority.path("cert"), old.path("cert")).unwrap();
    drop(writer);
    hung.wait_for_exit();
    assert!(hung.output().contains("took too long"), "{}", hung.output());
    new.client().ok("SET a 1");
    assert_eq!(redis.call("GET a").text(), "1");
}

/// Starts the proxy as systemd does, with `socket` as descriptor 3.
fn activate(redis: &Redis, socket: &TcpListener, listen: &str) -> std::process::Child {
    Command::new("sh")
        .args(["-c", r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null"#, "sh"])
        .args([env!("CARGO_BIN_EXE_redfence"), "run", "--admin", "127.0.0.1:0"])
        .args(["--listen", listen, "--upstream", &redis.url()])
        .stdin(OwnedFd::from(socket.try_clone().unwrap()))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn systemd_keeps_the_port_open_between_two_processes() {
    let (redis, socket) = (Redis::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = socket.local_addr().unwrap();
    for count in 1..=2 {
        let mut client = Client::connect(address);
        client.send("INCR a");
        let mut proxy = activate(&redis, &socket, &address.to_string());
        let reply = client.try_read();
        proxy.kill().unwrap();
        proxy.wait().unwrap();
        assert_eq!(reply.unwrap().int(), count);
    }

    let mismatched = activate(&redis, &socket, "127.0.0.1:0").wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&mismatched.stderr).contains("addresses of the socket unit"));
}
