//! What the Java, .NET and Go libraries send as they connect, under the default rules. The libraries
//! themselves do not run here: tests/frameworks has those that do.

use crate::support::{Pair, Reply, Twin, pipeline};

const MAINTENANCE: &str = "CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip";

/// How a library logs in to one kind of server.
struct Login {
    /// AUTH, or a harmless command in its place.
    auth: &'static str,
    hello: &'static str,
}

/// Runs `test` on an open server, on one with a password, and as a user of an ACL.
fn with_each_login(test: impl Fn(&Pair, &Login)) {
    test(&Pair::start(), &Login { auth: "PING", hello: "HELLO 3" });
    let pair = Pair::with(&["--requirepass", "secret"], |proxy| proxy);
    test(&pair, &Login { auth: "AUTH secret", hello: "HELLO 3 AUTH default secret" });
    pair.prepare("FLUSHALL");
    pair.prepare("ACL SETUSER shop on >word ~* &* +@all -config");
    test(&pair, &Login { auth: "AUTH shop word", hello: "HELLO 3 AUTH shop word" });
}

/// Sends each batch in one write, compares the replies, and returns the proxy's.
#[track_caller]
fn replay(client: &mut Twin, batches: &[&[&str]]) -> Vec<Reply> {
    let mut replies = Vec::new();
    for batch in batches {
        client.send_raw(pipeline(batch));
        for request in *batch {
            let (direct, proxied) = (client.direct.read(), client.proxied.read());
            assert_eq!(comparable(request, &proxied), comparable(request, &direct), "{request}");
            replies.push(proxied);
        }
    }
    replies
}

/// A reply without what differs between any two servers.
fn comparable(request: &str, reply: &Reply) -> String {
    const SAME_IN_INFO: [&str; 4] = ["redis_version:", "redis_mode:", "server_mode:", "role:"];
    if request.starts_with("INFO") && !reply.is_error() {
        let is_same = |line: &&str| SAME_IN_INFO.iter().any(|field| line.starts_with(field));
        return reply.text().lines().filter(is_same).collect();
    }
    if request == "CLIENT ID" && reply.starts_with(":") {
        return "an id".into();
    }
    reply.without_id().0.escape_ascii().to_string()
}

/// Asserts that the client has its name, and writes to database 2.
#[track_caller]
fn assert_set_up(pair: &Pair, client: &mut Twin) {
    assert_eq!(client.call("CLIENT GETNAME").text(), "orders");
    let count = client.call("INCR handshakes").text();
    assert_eq!(pair.upstream.client().pipeline(&["SELECT 2", "GET handshakes"])[1].text(), count);
}

#[test]
fn lettuce() {
    with_each_login(|pair, login| {
        let mut client = pair.client();
        let hello = format!("{} SETNAME orders", login.hello);
        let library = ["CLIENT SETINFO lib-name Lettuce", "CLIENT SETINFO lib-ver 7.8.0"];
        let replies = replay(&mut client, &[&[&hello], &["SELECT 2"], &library, &[MAINTENANCE]]);
        // It casts the id to a Long.
        assert!(replies[0].field("id").starts_with(":"));
        assert_set_up(pair, &mut client);
    });
}

#[test]
fn jedis() {
    with_each_login(|pair, login| {
        // The `Jedis` class does not negotiate.
        for first in [login.hello, login.auth] {
            let mut client = pair.client();
            let identity = [
                "CLIENT SETNAME orders",
                "CLIENT SETINFO LIB-NAME jedis",
                "CLIENT SETINFO LIB-VER 8.0.0",
            ];
            replay(&mut client, &[&[first], &identity, &["SELECT 2"], &["PING"]]);
            assert_set_up(pair, &mut client);
        }
    });
}

#[test]
fn redisson() {
    with_each_login(|pair, login| {
        let rest = ["SELECT 2", "CLIENT SETNAME orders", "CLIENT CAPA redirect", "PING"];
        let mut plain = pair.client();
        replay(&mut plain, &[&[&[login.auth], &rest[..]].concat(), &["WAIT 0 0", "WAITAOF 0 0 0"]]);
        assert_set_up(pair, &mut plain);

        // Its local cache hears on one connection of what the others have read.
        let [mut listener, mut reader] = [pair.client(), pair.client()];
        for client in [&mut listener, &mut reader] {
            replay(client, &[&[&[login.auth, "HELLO 3"], &rest[..]].concat()]);
        }
        let redirect = |id: Reply| format!("CLIENT TRACKING ON REDIRECT {}", id.int());
        reader.direct.ok(redirect(listener.direct.call("CLIENT ID")));
        reader.proxied.ok(redirect(listener.proxied.call("CLIENT ID")));
        listener.call("SUBSCRIBE __redis__:invalidate");
        reader.call("GET price");
        plain.ok("SET price 1");
        assert_eq!(listener.read().items()[1].sorted(), ["price"]);
    });
}

#[test]
fn stackexchange_redis() {
    with_each_login(|pair, login| {
        let handshake = [
            login.auth,
            login.hello,
            "CLIENT SETNAME orders",
            "CLIENT SETINFO lib-name SE.Redis",
            "CLIENT SETINFO lib-ver 3.1.0",
            "CLIENT ID",
            "CONFIG GET replica-read-only",
            "CONFIG GET databases",
            "CONFIG GET timeout",
            "SENTINEL MASTERS",
            "INFO replication",
            "INFO server",
            "CLUSTER NODES",
            "GET __Booksleeve_TieBreak",
            "ECHO tracer",
        ];
        let mut client = pair.client();
        let replies = replay(&mut client, &[&handshake]);
        // Errors before it are expected, but any on the ECHO fails the connection.
        assert_eq!(replies[handshake.len() - 1].text(), "tracer");
        client.pipeline(&["SUBSCRIBE __Booksleeve_MasterChanged", "SELECT 2"]);
        assert_set_up(pair, &mut client);
    });
}

#[test]
fn go_redis() {
    with_each_login(|pair, login| {
        let mut client = pair.client();
        let hello = format!("{} setname orders", login.hello.to_lowercase());
        let settings = ["select 2", "client setname orders"];
        let library =
            ["client setinfo LIB-NAME go-redis(,go1.25)", "client setinfo LIB-VER 9.22.0"];
        replay(&mut client, &[&[&hello], &settings, &[&MAINTENANCE.to_lowercase()], &library]);
        assert_set_up(pair, &mut client);
    });
}

#[test]
fn rueidis() {
    with_each_login(|pair, login| {
        let handshake = [
            &format!("{} SETNAME orders", login.hello),
            "CLIENT TRACKING ON OPTIN",
            "SELECT 2",
            "CLIENT SETINFO LIB-NAME rueidis",
            "CLIENT SETINFO LIB-VER 1.0.76",
        ];
        let mut client = pair.client();
        let replies = replay(&mut client, &[&handshake, &["CLUSTER SLOTS"], &["CLUSTER SHARDS"]]);
        assert_eq!(replies[1], "+OK\r\n");
        // This word makes it choose standalone mode.
        assert!(replies[handshake.len()].text().contains("cluster"));
        assert_set_up(pair, &mut client);

        client.pipeline(&["CLIENT CACHING YES", "MULTI", "PTTL price", "GET price", "EXEC"]);
        replay(&mut pair.client(), &[&[login.auth, "SELECT 2", "SET price 1"]]);
        assert_eq!(client.read().items()[1].sorted(), ["price"]);
        client.pipeline(&["SUBSCRIBE news", "UNSUBSCRIBE news", "PING"]);
    });
}
