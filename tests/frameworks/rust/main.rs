//! scripts/test-compatibility starts a Redis and the proxy for each module, and names the proxy in
//! the environment. Tests run side by side, so each has keys of its own.

mod fred;
mod redis_rs;

const ADD: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1])";

fn proxy_url() -> String {
    std::env::var("PROXY_URL").expect("run this through scripts/test-compatibility")
}

#[track_caller]
fn assert_tells_the_way_out(refusal: impl std::fmt::Display) {
    assert!(refusal.to_string().contains("'extends: flushable'"), "{refusal}");
}
