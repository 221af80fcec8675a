//! The scripts that the proxy has read, shared by its workers.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::quality::RandomState;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use super::{Script, Sha};

/// For each cache. All of BullMQ's scripts together take half a megabyte.
const CAPACITY: u64 = 64 << 20;
/// Few, because a script has to fit in one shard.
const SHARDS: usize = 4;
const EXPECTED_SCRIPTS: usize = 4096;

type Scripts = Cache<Sha, Arc<Script>, Footprint>;

/// Forgetting a script is safe: its next EVALSHA gets NOSCRIPT, and the client sends it again.
pub struct Store {
    /// From SCRIPT LOAD. Kept apart, as in Redis, so that one-off EVALs cannot push them out.
    loaded: Scripts,
    evaluated: Scripts,
    /// From a quick hash of a body to its SHA, for clients that send the body every time.
    shas: Cache<u64, Sha>,
    hasher: RandomState,
    editions: AtomicU64,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            loaded: byte_cache(Footprint),
            evaluated: byte_cache(Footprint),
            shas: Cache::new(EXPECTED_SCRIPTS),
            hasher: RandomState::default(),
            editions: AtomicU64::default(),
        }
    }
}

/// A cache that holds [`CAPACITY`] bytes, and has room for the longest script.
pub fn byte_cache<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    weighter: W,
) -> Cache<K, V, W> {
    let options = OptionsBuilder::new()
        .shards(SHARDS)
        .weight_capacity(CAPACITY)
        .estimated_items_capacity(EXPECTED_SCRIPTS)
        .build()
        .expect("the options are constants");
    Cache::with_options(options, weighter, Default::default(), Default::default())
}

impl Store {
    pub fn get(&self, sha: &Sha) -> Option<Arc<Script>> {
        self.loaded.get(sha).or_else(|| self.evaluated.get(sha))
    }

    /// The script of an EVAL, or `None` if it is too long to read.
    pub fn evaluate(&self, body: &[u8]) -> Option<Arc<Script>> {
        let hash = self.hasher.hash_one(body);
        let seen = self.shas.get(&hash).and_then(|sha| self.get(&sha));
        seen.filter(|script| script.body() == body).or_else(|| {
            let script = Arc::new(Script::read(body)?);
            self.shas.insert(hash, script.sha());
            self.evaluated.insert(script.sha(), script.clone());
            Some(script)
        })
    }

    /// The script of a SCRIPT LOAD, or `None` if it is too long to read.
    pub fn load(&self, body: &[u8]) -> Option<Arc<Script>> {
        let script = self.evaluate(body)?;
        script.edition.store(self.editions.fetch_add(1, Relaxed) + 1, Relaxed);
        self.loaded.insert(script.sha(), script.clone());
        self.evaluated.remove(&script.sha());
        Some(script)
    }

    pub fn clear(&self) {
        self.loaded.clear();
        self.evaluated.clear();
    }
}

#[derive(Clone)]
struct Footprint;

impl Weighter<Sha, Arc<Script>> for Footprint {
    fn weight(&self, _: &Sha, script: &Arc<Script>) -> u64 {
        // With the allocator's and the cache's own overhead, roughly.
        let literals = script.calls().iter().flat_map(|call| &call.literals);
        (256 + script.body().len() + literals.map(|text| 64 + text.len()).sum::<usize>()) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::MAX_LEN;

    #[test]
    fn a_body_is_read_once_and_found_by_its_sha_in_either_case() {
        let store = Store::default();
        let script = store.evaluate(b"return 1").unwrap();
        assert!(Arc::ptr_eq(&script, &store.load(b"return 1").unwrap()));
        let sha = Sha::parse(b"E0E1F9FABFC9D4800C877A703B823AC0578FF8DB").unwrap();
        assert!(Arc::ptr_eq(&script, &store.get(&sha).unwrap()));
        store.clear();
        assert!(store.get(&sha).is_none());
    }

    #[test]
    fn one_off_scripts_are_bounded_and_leave_loaded_ones_alone() {
        let store = Store::default();
        let longest = store.load(&vec![b' '; MAX_LEN]).unwrap();
        assert!(store.evaluate(&vec![b' '; MAX_LEN + 1]).is_none());
        store.evaluated.set_capacity(64 << 10);
        for n in 0..2000 {
            store.evaluate(format!("return {n}").as_bytes());
        }
        assert!(store.evaluated.weight() <= 64 << 10);
        assert!(store.get(&longest.sha()).is_some());
    }
}
