//! A client's id and name are the same wherever they show.

use crate::NO_RULES;
use crate::support::{Client, Pair, Proxy, Redis, eventually};

fn field<'a>(line: &'a str, name: &str) -> &'a str {
    let value = line.split_whitespace().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name} in {line}"))
}

fn listed(client: &mut Client, id: i64) -> Option<String> {
    let list = client.call("CLIENT LIST").text();
    list.lines().find(|line| field(line, "id") == id.to_string()).map(str::to_owned)
}

fn two_workers(redis: &Redis) -> Proxy {
    Proxy::before(redis).rules(NO_RULES).args(&["--workers", "2"]).start()
}

#[test]
fn hello_id_info_and_list_agree() {
    let redis = Redis::start();
    let proxy = two_workers(&redis);
    redis.ok("ACL SETUSER shop on >s ~* +@all");
    let mut observer = proxy.client();
    let mut clients: Vec<_> = (0..6).map(|_| proxy.client()).collect();
    for (n, client) in clients.iter_mut().enumerate() {
        let hello = client.call(format!("HELLO {} AUTH shop s SETNAME worker{n}", 2 + n % 2));
        let id = hello.field("id").int();
        client.ok(format!("SELECT {n}"));
        assert_eq!(client.call("CLIENT ID").int(), id);
        assert_eq!(client.call("CLIENT GETNAME").text(), format!("worker{n}"));

        let by_id = observer.call(format!("CLIENT LIST ID {id}")).text();
        assert_eq!(by_id.lines().count(), 1);
        for line in [client.call("CLIENT INFO").text(), listed(&mut observer, id).unwrap(), by_id] {
            assert_eq!(field(&line, "id"), id.to_string());
            assert_eq!(field(&line, "name"), format!("worker{n}"));
            assert_eq!(field(&line, "addr"), client.local_addr().to_string());
            assert_eq!(field(&line, "db"), n.to_string());
            assert_eq!(field(&line, "user"), "shop");
        }
    }
}

#[test]
fn an_id_lasts_through_borrowed_links_transactions_and_reset() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let mut client = proxy.client();
    let id = client.call("CLIENT ID");
    assert_eq!(client.pipeline(&["WATCH key", "CLIENT ID"])[1], id);
    assert_eq!(client.pipeline(&["MULTI", "CLIENT ID", "EXEC"])[2].items()[0], id);
    assert_eq!(client.pipeline(&["RESET", "CLIENT ID"])[1], id);
    assert_ne!(proxy.client().call("CLIENT ID"), id);
}

#[test]
fn names_are_checked_as_by_redis_and_not_shared() {
    let pair = Pair::with(&[], |proxy| proxy.args(&["--workers", "1"]));
    let (mut client, mut other) = (pair.client(), pair.client());
    for name in ["first", "two words", "line\nbreak", "é", ""] {
        client.call(["CLIENT", "SETNAME", name]);
        client.call(["CLIENT", "SETINFO", "LIB-NAME", name]);
        client.call("CLIENT GETNAME");
        assert!(other.call("CLIENT GETNAME").is_nil());
    }
    client.each(&["CLIENT", "CLIENT NOPE", "CLIENT ID x", "CLIENT SETNAME", "CLIENT LIST TYPE x"]);
}

#[test]
fn the_list_shows_blocked_and_subscribed_clients_until_they_leave() {
    let redis = Redis::start();
    let proxy = two_workers(&redis);
    let mut observer = proxy.client();
    for waiting in ["BLPOP jobs 0", "SUBSCRIBE news"] {
        let mut client = proxy.client();
        let id = client.pipeline(&["CLIENT SETNAME bull", "CLIENT ID"])[1].int();
        client.send(waiting);
        eventually("it is waiting", || field(&listed(&mut observer, id).unwrap(), "flags") != "N");
        assert_eq!(observer.call("CLIENT LIST").text().matches("name=bull ").count(), 1);
        drop(client);
        eventually("it is off the list", || listed(&mut observer, id).is_none());
    }
}

#[test]
fn unblock_wakes_the_client_with_that_id() {
    let redis = Redis::start();
    let proxy = two_workers(&redis);
    let mut operator = proxy.client();
    let mut waiters: Vec<_> = (0..4).map(|_| proxy.client()).collect();
    let ids: Vec<_> = waiters.iter_mut().map(|it| it.call("CLIENT ID").int()).collect();
    assert_eq!(operator.call(format!("CLIENT UNBLOCK {}", ids[0])).int(), 0);
    waiters.iter_mut().for_each(|waiter| waiter.send("BLPOP jobs 0"));
    redis.wait_for_blocked(4);

    assert_eq!(operator.call(format!("CLIENT UNBLOCK {} ERROR", ids[3])).int(), 1);
    waiters[3].read().assert_error("UNBLOCKED");
    for (waiter, id) in waiters.iter_mut().zip(ids).take(3) {
        assert_eq!(operator.call(format!("CLIENT UNBLOCK {id}")).int(), 1);
        assert!(waiter.read().is_nil());
    }
    assert_eq!(operator.call("CLIENT UNBLOCK 987654321").int(), 0);
}

#[test]
fn kill_ends_one_client_and_spares_those_on_its_link() {
    let redis = Redis::start();
    let proxy = two_workers(&redis);
    let mut bystanders: Vec<_> = (0..4).map(|_| proxy.client()).collect();
    let mut operator = proxy.client();
    for (form, killed) in [("ID {id}", ":1\r\n"), ("ADDR {addr}", ":1\r\n"), ("{addr}", "+OK\r\n")]
    {
        let mut victim = proxy.client();
        let id = victim.pipeline(&["GET key", "CLIENT ID"])[1].text();
        let filter = form.replace("{id}", &id).replace("{addr}", &victim.local_addr().to_string());
        assert_eq!(operator.call(format!("CLIENT KILL {filter}")), killed);
        victim.assert_closed();
        assert!(bystanders.iter_mut().all(|client| client.call("GET key").is_nil()));
    }
    assert_eq!(operator.call("CLIENT KILL ID 987654321").int(), 0);
}

#[test]
fn a_user_that_may_not_kill_cannot() {
    let redis = Redis::start();
    let proxy = two_workers(&redis);
    redis.ok("ACL SETUSER shop on >s ~* +@all -@admin");
    let (mut victim, mut shop) = (proxy.client(), proxy.client());
    shop.ok("AUTH shop s");
    shop.call(format!("CLIENT KILL ID {}", victim.call("CLIENT ID").int())).assert_error("NOPERM");
    assert_eq!(victim.call("PING"), "+PONG\r\n");
}
