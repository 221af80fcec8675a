//! Child processes that end with the test, and ports for them to listen on.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, ExitStatus, Stdio};

use socket2::{Domain, Socket, Type};
use tempfile::NamedTempFile;

use super::eventually;

/// A loopback port that the kernel gives to nobody else while this value lives.
///
/// The socket is bound but never listens, so Linux lets a server that sets `SO_REUSEADDR` take the
/// port, and refuses connections while there is none.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        Self::bind(0).unwrap()
    }

    /// Two ports, of which the second is `distance` above the first.
    pub fn reserve_pair(distance: u16) -> (Self, Self) {
        let pair = |low: Self| Some((Self::bind(low.addr().port().checked_add(distance)?)?, low));
        let (high, low) = std::iter::repeat_with(Self::reserve).find_map(pair).unwrap();
        (low, high)
    }

    fn bind(port: u16) -> Option<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).ok()?;
        // Only now, or it could have taken a port that another test has reserved.
        socket.set_reuse_address(true).unwrap();
        Some(Self(socket))
    }

    pub fn addr(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }
}

/// A running program with its output captured. Dropping it kills it.
pub struct Process {
    child: Child,
    /// Kills the child when its input closes, which covers a test that is itself killed.
    watchdog: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(output.path()).unwrap();
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let watchdog = Command::new("sh")
            .args(["-c", "read -r _; kill -KILL $0", &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { child, watchdog, output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written to stdout and stderr.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// Sends a signal by name, such as `STOP` or `HUP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually("the process exits", || !self.is_running());
        self.child.wait().unwrap()
    }

    /// Waits until `ready` holds, and fails at once, with the output, if the process exits first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut(&Self) -> bool) {
        eventually(what, || {
            assert!(self.is_running(), "exited before {what}:\n{}", self.output());
            ready(self)
        });
    }

    /// Resident memory now, in bytes.
    pub fn rss(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    /// The part of that which is not its program's file.
    pub fn anonymous_rss(&self) -> u64 {
        self.status_bytes("RssAnon:")
    }

    /// The most resident memory that it has had, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for child in [&mut self.watchdog, &mut self.child] {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
