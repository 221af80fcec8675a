//! Redis is down, or goes down.

use crate::losing;
use crate::support::{Client, Proxy, Redis, eventually, pipeline};

const LOADING: &str = "LOADING redfence:";

fn stop(redis: &mut Redis, proxy: &Proxy) {
    redis.stop();
    eventually("the proxy notices", || proxy.get("/readyz").status != 200);
}

fn wait_for_service(client: &mut Client) {
    eventually("service returns", || client.call("PING") == "+PONG\r\n");
}

#[test]
fn the_proxy_starts_before_redis_does() {
    let mut redis = Redis::start();
    redis.stop();
    let proxy = losing(&redis).start_unready();
    assert_eq!(proxy.get("/healthz").status, 200);
    assert_eq!(proxy.get("/readyz").status, 503);
    let mut client = proxy.client();
    for request in ["SET key value", "HELLO 3", "AUTH a b", "KEYS *", "BLPOP a 0", "SUBSCRIBE a"] {
        client.call(request).assert_error(LOADING);
    }

    redis.restart();
    proxy.wait_until_ready();
    wait_for_service(&mut client);
    assert_eq!(client.call("GET key"), "$-1\r\n");
}

#[test]
fn a_whole_pipeline_is_told_loading_and_none_of_it_runs_later() {
    let mut redis = Redis::start();
    let proxy = losing(&redis).start();
    let mut client = proxy.client();
    client.ok("SET key value");
    stop(&mut redis, &proxy);

    let mut requests = vec!["INCR n", "CLIENT GETNAME", "SELECT 1", "MULTI", "INCR n", "EXEC"];
    requests.extend(["INCR n"; 5000]);
    client.pipeline(&requests).iter().for_each(|reply| reply.assert_error(LOADING));

    redis.restart();
    wait_for_service(&mut client);
    assert_eq!(client.call("INCR n").int(), 1);
    assert_eq!(redis.call("GET n").int(), 1);
    assert_eq!(redis.calls("incr"), 1);
}

#[test]
fn an_idle_client_keeps_its_connection_user_database_and_protocol() {
    let mut redis = Redis::with_args(&["--user", "shop", "on", ">s", "~*", "+@all"]);
    let proxy = losing(&redis).start();
    let mut client = proxy.client();
    client.pipeline(&["HELLO 3 AUTH shop s SETNAME till", "SELECT 4", "GET key"]);
    stop(&mut redis, &proxy);
    redis.restart();

    wait_for_service(&mut client);
    assert_eq!(client.call("GET key"), "_\r\n");
    assert_eq!(client.call("ACL WHOAMI").text(), "shop");
    assert_eq!(client.call("CLIENT GETNAME").text(), "till");
    client.ok("SET key value");
    assert!(redis.info("db4").starts_with("keys=1,"));
}

#[test]
fn a_client_whose_state_was_on_the_link_is_disconnected() {
    let mut redis = Redis::start();
    let proxy = losing(&redis).start();
    let holder = |requests: &[&str]| {
        let mut client = proxy.client();
        client.pipeline(requests);
        client
    };
    let mut clients = [
        holder(&["PING"]),
        holder(&["WATCH key"]),
        holder(&["SUBSCRIBE news"]),
        holder(&["HELLO 3", "CLIENT TRACKING ON"]),
    ];
    clients[0].send("BLPOP jobs 0");
    redis.wait_for_blocked(1);
    redis.stop();
    clients.iter_mut().for_each(Client::assert_closed);
}

#[test]
fn a_transaction_cut_by_a_restart_commits_whole_or_not_at_all() {
    let mut redis = Redis::start();
    let proxy = losing(&redis).start();
    let mut client = proxy.client();
    client.ok("MULTI");
    client.call("SET debit 1");
    stop(&mut redis, &proxy);
    redis.restart();
    proxy.wait_until_ready();

    let exec = client.try_call("SET credit 1").and_then(|_| client.try_call("EXEC"));
    let committed = exec.is_ok_and(|reply| !reply.is_error());
    assert_eq!(redis.call("EXISTS debit credit").int(), if committed { 2 } else { 0 });
}

#[test]
fn a_write_in_flight_is_not_replayed() {
    let mut redis = Redis::start();
    let proxy = losing(&redis).args(&["--workers", "1"]).start();
    let (mut writer, mut idle) = (proxy.client(), proxy.client());
    idle.call("PING");
    // The pause lets the read through, and keeps the write unanswered inside Redis.
    redis.ok("CLIENT PAUSE 60000 WRITE");
    writer.send_raw(pipeline(&["GET n", "INCR n", "INCR n"]));
    redis.wait_for_blocked(1);
    assert!(writer.read().is_nil());

    redis.restart();
    writer.assert_closed();
    wait_for_service(&mut idle);
    assert_eq!(redis.calls("incr"), 0);
}

#[test]
fn links_that_redis_closes_while_idle_cost_clients_nothing() {
    let redis = Redis::start();
    let proxy = losing(&redis).start();
    let mut client = proxy.client();
    client.pipeline(&["RPUSH list a b", "BLPOP list 0"]);
    assert!(redis.call("CLIENT KILL TYPE normal").int() > 0);
    // A round trip that does not involve Redis, by which time the closes have arrived.
    proxy.get("/healthz");
    assert_eq!(client.pipeline(&["LLEN list", "BLPOP list 0"])[1].sorted(), ["b", "list"]);
}

#[test]
fn a_killed_health_check_is_no_outage() {
    let redis = Redis::start();
    let proxy = losing(&redis).start();
    assert!(redis.call("CLIENT KILL TYPE normal").int() > 0);
    eventually("it is back", || redis.call("CLIENT LIST").text().contains("name=redfence "));
    assert!(!proxy.log().contains("Redis is down"), "{}", proxy.log());
}

#[test]
fn a_redis_that_does_not_answer_is_not_ready() {
    let redis = Redis::start();
    let proxy = losing(&redis).start();
    redis.freeze();
    eventually("the proxy notices", || proxy.get("/readyz").status == 503);
    assert_eq!(proxy.get("/healthz").status, 200);
    redis.thaw();
    proxy.wait_until_ready();
}

#[test]
fn a_redis_with_no_room_for_a_link_gives_an_error_and_runs_nothing() {
    let redis = Redis::start();
    let proxy = losing(&redis).start();
    let (mut admin, mut client) = (redis.client(), proxy.client());
    client.call("RPUSH jobs job");
    admin.ok("CONFIG SET maxclients 1");
    // Each needs a link of its own, so the spare ones run out.
    let mut watchers: Vec<_> = (0..10).map(|_| proxy.client()).collect();
    let replies: Vec<_> = watchers.iter_mut().map(|it| it.call("WATCH key")).collect();
    assert!(replies[9].is_error(), "{replies:?}");
    assert_eq!(client.call("LLEN jobs").int(), 1);
    admin.ok("CONFIG SET maxclients 100");
    eventually("there is room", || proxy.client().call("WATCH key") == "+OK\r\n");
}

#[test]
fn a_write_in_flight_ahead_of_a_delayed_request_is_not_told_loading() {
    let mut redis = Redis::start();
    let rules =
        "rules: [{ name: slow, match: { commands: [SET] }, rate: { limit: 1/m, max_delay: 5m } }]";
    let proxy = losing(&redis).rules(rules).allow_log("warned").start();
    let mut writer = proxy.client();
    writer.ok("SET key 1");
    redis.ok("CLIENT PAUSE 60000 WRITE");
    writer.send_raw(pipeline(&["INCR n", "SET key 2"]));
    redis.wait_for_blocked(1);
    redis.restart();
    writer.assert_closed();
}
