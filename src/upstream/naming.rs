//! Follows a host name to a new address, which is how managed services fail over.
//!
//! The name is looked at only while the server is in doubt. Some names rotate among addresses that
//! all work, and moving closes the clients that Redis keeps something for.

use std::sync::Arc;
use std::time::Duration;

use super::node::Origin;
use super::{Node, Topology, Upstream};

const LEAST_INTERVAL: Duration = Duration::from_millis(200);

/// A reconnect resolves the name too. This also ends the links that are still open to the old address.
pub(super) async fn follow(upstream: Arc<Upstream>, mut node: Node) {
    let mut doubts = upstream.dialer.doubts.subscribe();
    let mut known = upstream.dialer.resolve(node.endpoint()).await.unwrap_or_default();
    // The name may have moved since the first connection.
    known.extend(node.address());
    while doubts.changed().await.is_ok() {
        let addresses = upstream.dialer.resolve(node.endpoint()).await.unwrap_or_default();
        let old =
            node.address().filter(|address| known.contains(address)).or(known.first().copied());
        if let Some(&new) = addresses.first() {
            // In a cluster, the slot map says where the nodes are.
            let is_alone = *upstream.topology() == Topology::single(node.clone());
            if is_alone && old.is_some_and(|old| !addresses.contains(&old)) {
                node = Node::new(node.endpoint().clone(), Origin::Tcp, &upstream.dialer);
                node.set_address(new);
                upstream.move_to(node.clone());
            }
            known = addresses;
        }
        tokio::time::sleep(LEAST_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::net::SocketAddr;
    use std::sync::Mutex;

    use tokio::net::TcpListener;

    use super::*;
    use crate::config::{Endpoint, UpstreamArgs, UpstreamConfig};
    use crate::upstream::Connection;
    use crate::upstream::dialer::Dialer;

    type Record = Arc<Mutex<Option<SocketAddr>>>;

    /// What starts an upstream whose name resolves to what the record holds.
    fn named(record: &Record) -> (UpstreamConfig, Dialer) {
        let config = UpstreamArgs::default().with_url("redis://cache.test").unwrap();
        let (mut dialer, record) = (Dialer::new(&config).unwrap(), record.clone());
        dialer.resolver = Arc::new(move |_| {
            record
                .lock()
                .unwrap()
                .map(|address| vec![address])
                .ok_or(io::Error::other("no such name"))
        });
        (config, dialer)
    }

    async fn server() -> (TcpListener, Option<SocketAddr>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().ok();
        (listener, address)
    }

    #[tokio::test]
    async fn a_name_is_resolved_at_each_reconnect_and_its_last_address_outlasts_the_resolver() {
        let record = Record::default();
        // A node on its own: an upstream would replace it when the name leads elsewhere.
        let endpoint = Endpoint { host: "cache.test".into(), port: 6379 };
        let node = Node::new(endpoint, Origin::Tcp, &Arc::new(named(&record).1));
        assert!(Connection::connect(&node).await.is_err());
        assert!(node.dial().is_err());

        for (_listener, address) in [server().await, server().await] {
            *record.lock().unwrap() = address;
            Connection::connect(&node).await.unwrap();
            assert_eq!(node.address(), address);
            *record.lock().unwrap() = None;
            Connection::connect(&node).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_doubt_moves_everything_to_where_the_name_now_leads() {
        let ((_old, old_address), (_new, new_address)) = (server().await, server().await);
        let record = Record::new(Mutex::new(old_address));
        let (config, dialer) = named(&record);
        let upstream = Upstream::start_with(config, dialer).await;
        let (old, mut topologies) = (upstream.topology().home().clone(), upstream.topologies());
        let mut connection = Connection::connect(&old).await.unwrap();

        *record.lock().unwrap() = new_address;
        old.doubt();
        tokio::time::timeout(Duration::from_secs(30), topologies.changed()).await.unwrap().unwrap();
        assert_eq!(upstream.topology().home().address(), new_address);
        assert_eq!(connection.closed().await.to_string(), "the server has been replaced");
    }
}
