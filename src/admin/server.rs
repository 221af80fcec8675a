//! HTTP connections, bounded in number, size and time. They have a thread of their own, so that no
//! request can hold up the control thread's health checks and reloads.

use std::collections::VecDeque;
use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;
use std::{io, thread};

use axum::extract::ConnectInfo;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

/// One more closes the oldest, so that those who linger cannot shut out a probe.
const MOST_CONNECTIONS: usize = 128;
/// Browsers send along the cookies of whatever else runs on the host.
const LARGEST_HEAD: usize = 64 * 1024;
const HEAD_TIME: Duration = Duration::from_secs(5);
/// For the request and its response together.
const WHOLE_TIME: Duration = Duration::from_secs(30);

pub(super) fn start_thread() -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("admin".into()).spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(handle)
}

/// Accepts for as long as it is polled, and has `thread` answer.
pub(super) async fn accept(mut listener: TcpListener, routes: Router, thread: Handle) -> ! {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let (stream, peer) = Listener::accept(&mut listener).await;
        let Ok(stream) = stream.into_std() else { continue };
        open.retain(|connection| !connection.is_finished());
        if let Some(oldest) = (open.len() >= MOST_CONNECTIONS).then(|| open.pop_front()).flatten() {
            oldest.abort();
            // Its socket is closed before another is taken.
            let _ = oldest.await;
        }
        open.push_back(thread.spawn(answer(stream, peer, routes.clone())));
    }
}

/// One request a connection, which also leaves none with a process whose port was taken over.
async fn answer(stream: std::net::TcpStream, peer: SocketAddr, routes: Router) -> io::Result<()> {
    let routes = tower::Layer::layer(&Extension(ConnectInfo(peer)), routes);
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(LARGEST_HEAD)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .serve_connection(
            TokioIo::new(TcpStream::from_std(stream)?),
            TowerToHyperService::new(routes),
        );
    tokio::time::timeout(WHOLE_TIME, connection).await?.map_err(io::Error::other)
}
