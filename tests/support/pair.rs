//! Two like servers, one of them behind the proxy: what a client is told must be the same.

use super::{Client, Proxy, ProxyBuilder, Redis, Reply, Words, encode, pipeline};

pub struct Pair {
    // First, so that it is dropped before its Redis and has no outage to log.
    pub proxy: Proxy,
    /// The server behind the proxy.
    pub upstream: Redis,
    /// The server that is asked directly.
    pub reference: Redis,
}

impl Pair {
    pub fn start() -> Self {
        Self::with(&[], |proxy| proxy)
    }

    pub fn with(redis_args: &[&str], configure: impl FnOnce(ProxyBuilder) -> ProxyBuilder) -> Self {
        let (upstream, reference) = (Redis::with_args(redis_args), Redis::with_args(redis_args));
        Self { proxy: configure(Proxy::before(&upstream)).start(), upstream, reference }
    }

    /// One client on each side, neither logged in.
    pub fn client(&self) -> Twin {
        Twin { direct: Client::connect(self.reference.addr()), proxied: self.proxy.client() }
    }

    /// Runs a request on both servers, around the proxy.
    #[track_caller]
    pub fn prepare(&self, request: impl Words) {
        for redis in [&self.upstream, &self.reference] {
            let reply = redis.call(&request);
            assert!(!reply.is_error(), "{reply:?}");
        }
    }

    #[track_caller]
    pub fn wait_for_blocked(&self, clients: i64) {
        self.upstream.wait_for_blocked(clients);
        self.reference.wait_for_blocked(clients);
    }
}

/// Sends everything on both connections, and asserts that the same bytes come back.
pub struct Twin {
    pub direct: Client,
    pub proxied: Client,
}

impl Twin {
    #[track_caller]
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.direct.send_raw(&bytes);
        self.proxied.send_raw(&bytes);
    }

    #[track_caller]
    pub fn send(&mut self, request: impl Words) {
        self.send_raw(encode(request));
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.read_many(1).remove(0)
    }

    #[track_caller]
    pub fn read_many(&mut self, count: usize) -> Vec<Reply> {
        let replies = self.direct.read_many(count);
        for (index, expected) in replies.iter().enumerate() {
            let Ok(got) = self.proxied.try_read() else {
                panic!("reply {index} never came through the proxy: {expected:?}")
            };
            assert_eq!(&got, expected, "reply {index}: through the proxy (left), directly (right)");
        }
        replies
    }

    #[track_caller]
    pub fn call(&mut self, request: impl Words) -> Reply {
        self.send(request);
        self.read()
    }

    #[track_caller]
    pub fn ok(&mut self, request: impl Words) {
        assert_eq!(self.call(request), "+OK\r\n");
    }

    /// Sends the requests in one write, and reads one reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, requests: &[impl Words]) -> Vec<Reply> {
        self.send_raw(pipeline(requests));
        self.read_many(requests.len())
    }

    /// Sends each request once the one before it is answered.
    #[track_caller]
    pub fn each(&mut self, requests: &[impl Words]) -> Vec<Reply> {
        let mut replies = Vec::new();
        for request in requests {
            replies.push(self.call(request));
        }
        replies
    }

    /// Sends a `HELLO` that succeeds, and compares all of its reply but the client's id.
    #[track_caller]
    pub fn hello(&mut self, request: impl Words) {
        self.send(request);
        assert_eq!(self.proxied.read().without_id(), self.direct.read().without_id());
    }

    pub fn half_close(&mut self) {
        self.direct.half_close();
        self.proxied.half_close();
    }

    #[track_caller]
    pub fn read_to_close(&mut self) -> Reply {
        let expected = self.direct.read_to_close();
        assert_eq!(self.proxied.read_to_close(), expected, "proxied (left), direct (right)");
        expected
    }
}
