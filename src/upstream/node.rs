//! One Redis process.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

/// A cheap handle. Two are equal only if one is a clone of the other.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    host: String,
    port: u16,
    /// Where the host name last led. Workers never resolve names.
    address: Mutex<Option<SocketAddr>>,
}

impl Node {
    pub fn new(host: &str, port: u16) -> Self {
        let address = host.parse().ok().map(|ip| SocketAddr::new(ip, port));
        Self(Arc::new(Shared { host: host.to_owned(), port, address: Mutex::new(address) }))
    }

    pub fn host(&self) -> &str {
        &self.0.host
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Looks its name up again.
    pub(super) async fn resolve(self) {
        if self.host().parse::<std::net::IpAddr>().is_err() {
            let _ = super::Connection::connect(&self).await;
        }
    }

    pub(super) fn address(&self) -> Option<SocketAddr> {
        *self.0.address.lock().expect("nothing panics while it holds the address")
    }

    pub(super) fn set_address(&self, address: SocketAddr) {
        *self.0.address.lock().expect("nothing panics while it holds the address") = Some(address);
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.host(), self.port());
        if host.contains(':') {
            write!(out, "[{host}]:{port}")
        } else {
            write!(out, "{host}:{port}")
        }
    }
}
