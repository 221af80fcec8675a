//! What the clients of each `wide/` case do. Every round of a workload gets the same replies.

use crate::driver::{Part, Step};
use crate::peers::Setup;

const CLIENTS: usize = 50;
const VALUE: &str = "a value of thirty-two characters";
/// Renews a lock, as lock libraries do.
const SCRIPT: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], 600000) end";

#[derive(Default)]
pub struct Workload {
    /// Requests that store what the clients read.
    pub data: Vec<Vec<String>>,
    pub parts: Vec<Part>,
    pub rounds: usize,
    pub setup: Setup,
    pub on_cluster: bool,
    /// The proxy is to answer everything with an error.
    pub is_refused: bool,
}

impl Workload {
    fn new(clients: usize, rounds: usize, steps: impl Fn(usize) -> Vec<Step>) -> Self {
        // Connects it before the measurement.
        let greeting = vec![Step::call("PING")];
        let part = |n| Part { greeting: greeting.clone(), steps: steps(n), reconnects: false };
        Self { parts: (0..clients).map(part).collect(), rounds, ..Self::default() }
    }

    fn with_keys(mut self, count: usize) -> Self {
        self.data.extend((0..count).map(|n| vec!["SET".into(), key(n), VALUE.into()]));
        self
    }

    pub fn with_tls(mut self) -> Self {
        self.setup.tls = true;
        self
    }

    pub fn with_workers(mut self, workers: usize) -> Self {
        self.setup.workers = workers;
        self
    }

    pub fn with_key_rules(mut self, count: usize) -> Self {
        self.setup.key_rules = count;
        self
    }

    pub fn on_cluster(self) -> Self {
        Self { on_cluster: true, ..self }
    }
}

fn key(n: usize) -> String {
    format!("key:{n:06}")
}

/// SETs and then GETs, `depth` at a time.
pub fn set_and_get(clients: usize, depth: usize, commands: usize) -> Workload {
    Workload::new(clients, commands / clients / depth / 2, |client| {
        let keys: Vec<_> = (0..depth).map(|n| key(client * depth + n)).collect();
        let sets: Vec<_> = keys.iter().map(|key| ["SET", key, VALUE]).collect();
        let gets: Vec<_> = keys.iter().map(|key| ["GET", key]).collect();
        vec![Step::pipeline(&sets), Step::pipeline(&gets)]
    })
}

/// Each client sends `requests` for each of its 16 keys, one kind to a pipeline. `@` is the key.
fn in_pipelines(requests: &[&str]) -> Workload {
    Workload::new(CLIENTS, 500 / requests.len(), |client| {
        let step = |request: &&str| {
            let for_key = |n| request.replace('@', &key(client * 16 + n));
            Step::pipeline(&(0..16).map(for_key).collect::<Vec<_>>())
        };
        requests.iter().map(step).collect()
    })
}

/// The default rules rewrite each DEL.
pub fn deletions() -> Workload {
    in_pipelines(&["SET @ value", "DEL @"])
}

/// The default rules must know the size of each key that is read, and each has just been written.
pub fn collections() -> Workload {
    in_pipelines(&[
        "HSET h:@ name value",
        "HGETALL h:@",
        "LPUSH l:@ value",
        "LTRIM l:@ 0 0",
        "LRANGE l:@ 0 9",
        "ZADD z:@ 1 member",
        "ZRANGE z:@ 0 -1",
        "EXPIRE z:@ 600",
    ])
}

pub fn mget() -> Workload {
    let request = |client| {
        ["MGET".to_owned()].into_iter().chain((0..100).map(move |n| key(client * 100 + n)))
    };
    Workload::new(CLIENTS, 200, |client| vec![Step::call(request(client).collect::<Vec<_>>())])
        .with_keys(CLIENTS * 100)
}

pub fn large_values() -> Workload {
    let value = "x".repeat(1 << 20);
    Workload::new(10, 30, |n| {
        vec![Step::call(["SET", &key(n), &value]), Step::call(["GET", &key(n)])]
    })
}

pub fn long_replies() -> Workload {
    let elements = (0..5000).map(|n| format!("element-{n}"));
    let data = vec![["RPUSH".into(), "list".into()].into_iter().chain(elements).collect()];
    Workload { data, ..Workload::new(10, 150, |_| vec![Step::call("LRANGE list 0 -1")]) }
}

/// Most libraries send a transaction in one write. Others wait for each reply.
pub fn transactions(in_one_write: bool) -> Workload {
    Workload::new(CLIENTS, if in_one_write { 600 } else { 150 }, |n| {
        let key = key(n);
        let requests = [vec!["MULTI"], vec!["SET", &key, VALUE], vec!["GET", &key], vec!["EXEC"]];
        if in_one_write { vec![Step::pipeline(&requests)] } else { requests.map(Step::call).into() }
    })
}

pub fn scripts(depth: usize) -> Workload {
    let sha = sha1_smol::Sha1::from(SCRIPT).digest().to_string();
    let mut workload = Workload::new(CLIENTS, 600 / depth.isqrt(), |n| {
        vec![Step::pipeline(&vec![["EVALSHA", &sha, "1", &key(n), VALUE]; depth])]
    });
    workload.data.push(["SCRIPT", "LOAD", SCRIPT].map(String::from).into());
    workload.with_keys(CLIENTS)
}

/// One publisher, and a subscriber for each of the other clients.
pub fn fan_out() -> Workload {
    let mut workload = Workload::new(1, 1000, |_| vec![Step::call(["PUBLISH", "news", VALUE])]);
    let (greeting, steps) = (vec![Step::call("SUBSCRIBE news")], vec![Step::hear_message()]);
    workload.parts.extend(vec![Part { greeting, steps, reconnects: false }; CLIENTS]);
    workload
}

/// Pairs of clients that hand a job to and fro, so that one of each pair is always blocked.
pub fn queues() -> Workload {
    Workload::new(CLIENTS, 300, |n| {
        let give = Step::call(["RPUSH", &key(n ^ 1), VALUE]);
        let take = Step::call(["BLPOP", &key(n), "0"]);
        if n % 2 == 0 { vec![give, take] } else { vec![take, give] }
    })
}

pub fn resp3() -> Workload {
    let mut workload = set_and_get(CLIENTS, 16, 400_000);
    workload.parts.iter_mut().for_each(|part| part.greeting = vec![Step::call("HELLO 3")]);
    workload
}

pub fn short_connections() -> Workload {
    let steps = |n| vec![Step::call(["GET", &key(n)])];
    let parts = (0..10).map(|n| Part { greeting: Vec::new(), steps: steps(n), reconnects: true });
    Workload { parts: parts.collect(), rounds: 500, ..Workload::default() }.with_keys(10)
}

pub fn refusals(depth: usize) -> Workload {
    let steps = |_| vec![Step::pipeline(&vec!["SWAPDB 0 1"; depth])];
    Workload { is_refused: true, ..Workload::new(CLIENTS, 1000, steps) }
}
