//! Answers that are read only off a connection, from a server in this process that says anything.

use std::sync::{Arc, LazyLock};

use redfence::config::UpstreamArgs;
use redfence::resp::encode;
use redfence::rewrite::cluster::SLOTS;
use redfence::upstream::{ClusterWatch, Connection, Upstream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

/// No names, because the proxy would look a name up and connect to it.
const HOSTS: [&str; 4] = ["", "?", "127.0.0.1", "::1"];

pub fn info(text: &[u8]) {
    converse(&[encode::text_like(b"$", text)], async |upstream| {
        let mut connection = Connection::connect(upstream.topology().home()).await.unwrap();
        let info = connection.info("keyspace").await.unwrap();
        info.number("used_memory");
        assert!(info.databases().len() <= text.split(|&byte| byte == b'\n').count());
    });
}

pub fn slot_map(mut shape: &[u8]) {
    let hello = b"*2\r\n$4\r\nmode\r\n$7\r\ncluster\r\n".to_vec();
    converse(&[hello, tree(&mut shape, 0)], async |upstream| {
        ClusterWatch::start(upstream.clone()).await;
        let topology = upstream.topology();
        for slot in (0..SLOTS).step_by(381) {
            assert!(topology.contains(topology.owner(slot)));
            assert!(topology.replicas(slot).iter().all(|replica| topology.contains(replica)));
        }
    });
}

/// Any nesting of arrays, numbers, nils and hosts.
fn tree(shape: &mut &[u8], depth: usize) -> Vec<u8> {
    let mut next = || shape.split_off_first().copied().unwrap_or_default();
    match next() {
        count @ b'0'..=b'9' if depth < 5 => {
            let items: Vec<_> = (b'0'..count).map(|_| tree(shape, depth + 1)).collect();
            encode::array(items.iter().map(Vec::as_slice))
        }
        b':' => encode::integer(i32::from(next() as i8) * 600 + i32::from(next())),
        b'$' => encode::text_like(b"$", HOSTS[usize::from(next()) % HOSTS.len()].as_bytes()),
        _ => b"$-1\r\n".to_vec(),
    }
}

/// Whatever `client` has spawned ends with it, so nothing goes on to the nodes that it was told of.
fn converse(replies: &[Vec<u8>], client: impl AsyncFnOnce(Arc<Upstream>)) {
    static LISTENER: LazyLock<std::net::TcpListener> = LazyLock::new(|| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    });
    let serve = async {
        let listener = TcpListener::from_std(LISTENER.try_clone().unwrap()).unwrap();
        let (mut stream, _) = listener.accept().await.unwrap();
        // A reset leaves no port in TIME_WAIT.
        stream.set_zero_linger().unwrap();
        for reply in replies {
            assert_ne!(stream.read(&mut [0; 256]).await.unwrap(), 0);
            stream.write_all(reply).await.unwrap();
        }
        stream
    };
    let url = format!("redis://{}", LISTENER.local_addr().unwrap());
    let config = UpstreamArgs::default().with_url(&url).unwrap();
    let ask = async { client(Upstream::start(config).await.unwrap()).await };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { drop(tokio::join!(serve, ask)) });
}
