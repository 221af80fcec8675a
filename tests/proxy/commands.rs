//! Commands that the proxy's table lacks, and commands that are used wrongly.

use crate::NO_RULES;
use crate::support::{Pair, Proxy, Redis};

#[test]
fn too_few_arguments_get_redis_own_error_for_every_command() {
    let pair = Pair::with(&[], |proxy| proxy.rules(NO_RULES));
    let mut client = pair.client();
    let table = pair.reference.call("COMMAND").items();
    assert!(table.len() > 200);
    for entry in table.iter().map(|entry| entry.items()) {
        if entry[1].int().abs() > 1 {
            println!("{:?}", entry[0]);
            assert!(client.call([entry[0].bytes()]).is_error());
        }
    }
}

#[test]
fn an_unknown_command_gets_redis_own_error() {
    let pair = Pair::start();
    let replies = pair.client().pipeline(&["NOPE", "nope a b", "OBJECT NOPE", "Host:x", "PING"]);
    replies[1].assert_error("ERR unknown command");
}

#[test]
fn commands_of_newer_servers_work() {
    let pair = Pair::start();
    let mut client = pair.client();
    // An older server rejects these, and must do so in its own words.
    client.pipeline(&["HSETEX hash FIELDS 1 f v", "HGETDEL hash FIELDS 1 f", "DELIFEQ key v"]);
    client.pipeline(&["VADD vectors VALUES 2 1 0 a", "VCARD vectors", "DELEX key", "DIGEST key"]);
    assert_eq!(client.call("PING"), "+PONG\r\n");
}

#[test]
fn a_command_that_nothing_describes_may_block_without_holding_up_others() {
    let redis = Redis::with_args(&["--rename-command", "BLPOP", "TAKE"]);
    let proxy = Proxy::before(&redis).args(&["--workers", "1"]).start();
    let mut consumer = proxy.client();
    consumer.send("TAKE jobs 0");
    redis.wait_for_blocked(1);
    assert_eq!(proxy.client().call("RPUSH jobs job").int(), 1);
    assert_eq!(consumer.read().sorted(), ["job", "jobs"]);
}

#[test]
fn a_server_that_hides_its_command_table_is_served() {
    let pair = Pair::with(&["--rename-command", "COMMAND", ""], |proxy| proxy.allow_log("COMMAND"));
    assert_eq!(pair.client().pipeline(&["SET key value", "GET key"])[1].text(), "value");
}
