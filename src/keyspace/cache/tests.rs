use super::*;
use crate::resp::OwnedRequest;

const MILLI: Duration = Duration::from_millis(1);

struct Bench {
    cache: Cache,
    cover: Rc<Cover>,
    now: Instant,
}

fn query(request: &str) -> Query<'_> {
    Query { scope: 1, request: request.as_bytes() }
}

impl Bench {
    fn new() -> Self {
        let now = Instant::now();
        Self { cache: Cache::new(1 << 20), cover: Cover::new(now), now }
    }

    fn begin(&mut self, keys: &str, expires: Option<Instant>) -> Rc<Fill> {
        let watch = |key: &str| self.cache.watches.add(&self.cover, key.as_bytes());
        let watches: WatchList = keys.split(' ').map(watch).collect();
        watches.iter().for_each(|watch| watch.settle(Standing::Held { expires }));
        self.cache.begin_fill(query(keys), watches, self.now)
    }

    fn put(&mut self, keys: &str) {
        let fill = self.begin(keys, None);
        self.cache.store(&fill, b"reply", None);
    }

    fn has(&self, keys: &str) -> bool {
        self.cache.get(query(keys), self.now).is_some()
    }
}

#[test]
fn a_change_of_any_of_its_keys_ends_an_entry() {
    let mut bench = Bench::new();
    ["a", "b", "a b"].into_iter().for_each(|keys| bench.put(keys));
    assert!(bench.cache.get(Query { scope: 2, ..query("a") }, bench.now).is_none());

    bench.cache.watches.announce(&bench.cover, b"b");
    assert_eq!(["a", "b", "a b"].map(|keys| bench.has(keys)), [true, false, false]);
    bench.cache.watches.void_all();
    assert!(!bench.has("a"));
}

#[test]
fn a_change_that_races_a_fill_wins() {
    let changes: [fn(&mut Bench); 4] = [
        |bench| bench.cache.watches.announce(&bench.cover, b"a"),
        |bench| bench.cache.watches.void(bench.cache.watches.hash(b"a")),
        |bench| bench.cache.watches.void_all(),
        |bench| bench.cover = bench.cover.succeed(),
    ];
    for change in changes {
        let mut bench = Bench::new();
        let fill = bench.begin("a", None);
        bench.cache.publish(&fill);
        assert!(bench.cache.find_fill(query("a")).is_some());
        change(&mut bench);
        assert!(bench.cache.find_fill(query("a")).is_none());
        bench.cache.store(&fill, b"old", None);
        assert!(!bench.has("a"));
    }
}

#[test]
fn only_an_announcement_on_its_own_link_spares_an_unanswered_watch() {
    let Bench { mut cache, cover, now } = Bench::new();
    let watch = cache.watches.add(&cover, b"a");
    cache.watches.announce(&cover, b"a");
    assert!(!cache.watches.is_void(&watch));

    cache.watches.announce(&Cover::new(now), b"a");
    watch.settle(Standing::Held { expires: None });
    assert!(cache.watches.is_void(&watch));
}

#[test]
fn an_entry_and_its_watch_end_when_the_key_expires() {
    let mut bench = Bench::new();
    let fill = bench.begin("a", Some(bench.now + 5 * MILLI));
    bench.cache.store(&fill, b"reply", Some(bench.now + 9 * MILLI));
    bench.now += 4 * MILLI;
    assert!(bench.has("a"));
    bench.now += MILLI;
    assert!(!bench.has("a"));
    assert!(bench.cache.watches.find(&bench.cover, b"a", bench.now).is_none());
}

#[test]
fn an_entry_that_lost_its_cover_stays_as_of_the_last_word() {
    let mut bench = Bench::new();
    bench.put("a");
    bench.cover.heard_at.set(bench.now + MILLI);
    let next = bench.cover.succeed();
    next.heard_at.set(bench.now + 9 * MILLI);
    let entry = bench.cache.get(query("a"), bench.now).unwrap();
    assert_eq!((entry.is_covered(), entry.current_at()), (false, bench.now + MILLI));

    bench.cache.watches.announce(&next, b"a");
    assert!(!bench.has("a"));
}

#[test]
fn entries_and_watches_stay_within_the_bound() {
    let mut bench = Bench::new();
    (0..50_000).for_each(|key| bench.put(&key.to_string()));
    let (entries, watches) = (bench.cache.entries.len(), bench.cache.watches.len());
    assert!(bench.cache.bytes() <= 1 << 20 && entries > 1000);
    assert!(watches < 2 * entries, "{watches} watches for {entries} entries");
    assert!(!bench.cache.fits(&[0; 100_000]));
}

#[test]
fn a_hash_read_depends_on_the_fields_that_it_found() {
    let shown = |line: &str, reply: &'static str| {
        let request = OwnedRequest::from_line(line.as_bytes()).unwrap().unwrap();
        let name = line.split(' ').next().unwrap();
        let fields = fields_shown(name, request.as_request(), reply.as_bytes());
        fields.map(|fields| String::from_utf8(fields.concat()).unwrap())
    };
    assert_eq!(shown("hget h a", "$0\r\n\r\n").unwrap(), "a");
    assert_eq!(shown("hget h a", "$-1\r\n").unwrap(), "");
    assert_eq!(shown("hexists h a", ":1\r\n").unwrap(), "a");
    assert_eq!(shown("hmget h a b", "*2\r\n_\r\n$1\r\n2\r\n").unwrap(), "b");
    assert_eq!(shown("hgetall h", "%1\r\n$1\r\na\r\n$1\r\n1\r\n").unwrap(), "a");
    assert_eq!(shown("lindex l 0", "$1\r\na\r\n").unwrap(), "");
    assert_eq!(shown("hvals h", "*0\r\n"), None);

    assert_eq!([&b":-1\r\n"[..], b":-2\r\n", b"*1\r\n:-1\r\n"].map(shortest_life), [None; 3]);
    assert_eq!(shortest_life(b"*3\r\n:-1\r\n:9\r\n:5\r\n"), Some(4 * MILLI));
    assert_eq!(shortest_life(b"*2\r\n:9\r\n:-2\r\n"), Some(Duration::ZERO));
}

#[test]
fn a_key_is_hot_only_while_it_is_read_often() {
    let (now, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let mut heat = Heat::new(now);
    let mut is_hot = false;
    for _ in 0..200 {
        assert!((0..500).all(|_| !heat.note(random.u64(..), now)));
        is_hot = heat.note(7, now);
    }
    assert!(is_hot);
    assert!(!heat.note(7, now + 1000 * MILLI));
}
