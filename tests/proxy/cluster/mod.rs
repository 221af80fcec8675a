//! In front of a Redis Cluster. A cluster takes seconds to form, so each test covers a whole topic.

mod differing;
mod faults;
mod moving;
mod one_server;
mod state;

use crate::support::{Cluster, Proxy, ProxyBuilder};

fn before(cluster: &Cluster) -> ProxyBuilder {
    Proxy::before(&cluster.nodes[0]).args(&["--workers", "2"])
}
