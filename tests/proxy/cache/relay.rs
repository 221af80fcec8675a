//! A network between the proxy and Redis that is unkind to the links that track.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::{Proxy, ProxyBuilder, Redis};

struct Link {
    ends: [TcpStream; 2],
    tracks: AtomicBool,
    is_silenced: AtomicBool,
}

#[derive(Default)]
struct State {
    links: Mutex<Vec<Arc<Link>>>,
    delay_millis: AtomicU64,
    others_delay_millis: AtomicU64,
}

pub struct Relay {
    addr: SocketAddr,
    state: Arc<State>,
}

impl Relay {
    pub fn to(redis: &Redis) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { addr: listener.local_addr().unwrap(), state: Arc::default() };
        let (state, redis) = (Arc::downgrade(&relay.state), redis.addr());
        thread::spawn(move || {
            while let (Ok((near, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                let Ok(far) = TcpStream::connect(redis) else { continue };
                let (tracks, is_silenced) = Default::default();
                let link = Arc::new(Link { ends: [near, far], tracks, is_silenced });
                state.links.lock().unwrap().push(link.clone());
                for from in 0..2 {
                    let (link, state) = (link.clone(), state.clone());
                    thread::spawn(move || link.carry(from, &state));
                }
            }
        });
        relay
    }

    pub fn proxy(&self) -> ProxyBuilder {
        let proxy = Proxy::to(&format!("redis://{}", self.addr));
        proxy.allow_log("a link to Redis failed").allow_log("Redis is down")
    }

    /// Holds back all that Redis says on the links that track.
    pub fn delay_tracking(&self, millis: u64) {
        self.state.delay_millis.store(millis, SeqCst);
    }

    /// The same, on all the other links.
    pub fn delay_others(&self, millis: u64) {
        self.state.others_delay_millis.store(millis, SeqCst);
    }

    /// Drops all that Redis says on the links that track now, and leaves them open.
    pub fn silence_tracking(&self) {
        self.each(true, |link| link.is_silenced.store(true, SeqCst));
    }

    /// Closes the links that track, or all the others.
    pub fn cut(&self, tracking: bool) {
        self.each(tracking, Link::close);
    }

    fn each(&self, tracking: bool, act: impl Fn(&Link)) {
        let links = self.state.links.lock().unwrap();
        links.iter().filter(|link| link.tracks.load(SeqCst) == tracking).for_each(|link| act(link));
    }
}

impl Link {
    fn carry(&self, from: usize, state: &State) {
        let (mut source, mut sink) = (&self.ends[from], &self.ends[1 - from]);
        let _ = sink.set_nodelay(true);
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            let bytes = &buffer[..count];
            if from == 0 && bytes.windows(8).any(|word| word == b"TRACKING") {
                self.tracks.store(true, SeqCst);
            } else if from == 1 && self.tracks.load(SeqCst) {
                thread::sleep(Duration::from_millis(state.delay_millis.load(SeqCst)));
            } else if from == 1 {
                thread::sleep(Duration::from_millis(state.others_delay_millis.load(SeqCst)));
            }
            let is_dropped = from == 1 && self.is_silenced.load(SeqCst);
            if !is_dropped && sink.write_all(bytes).is_err() {
                break;
            }
        }
        self.close();
    }

    fn close(&self) {
        self.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }
}
