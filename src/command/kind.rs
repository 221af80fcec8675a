//! What a command does to the connection that it is sent on.

/// Decides which link may carry a command, and what the proxy must remember of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One reply, at once, and no trace on the connection.
    Plain,
    /// May wait for something to happen.
    Blocking,
    /// Neither the table nor the server lists it, so it may do anything.
    Unknown,
    /// Plain, but it would tell where a cluster's nodes are.
    Topology,
    /// Must not queue behind a running script, as SCRIPT KILL, or means nothing on a shared link.
    Aside,
    /// As plain, but its reply may hold the server's passwords or their hashes.
    Revealing,
    /// Sets something on the connection for good, as CLIENT NO-EVICT or READONLY.
    Sticky,
    /// Turns the connection into something that is not request and reply, as PSYNC or SCRIPT DEBUG.
    Hijack,
    /// POST or `Host:`, which Redis takes for a web page attacking it, and hangs up.
    Http,
    /// Has a NUL in its name or subcommand. Redis may run it as any command, so it is never sent.
    Garbled,
    Auth,
    Hello,
    Select,
    Reset,
    Quit,
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
    Subscribe(Channels),
    Unsubscribe(Channels),
    Monitor,
    /// WAIT or WAITAOF.
    Wait,
    ClientId,
    ClientGetName,
    ClientSetName,
    ClientSetInfo,
    ClientInfo,
    ClientList,
    ClientKill,
    ClientUnblock,
    ClientReply,
    ClientTracking,
    /// CLIENT GETREDIR or TRACKINGINFO, whose replies hold a client id.
    ClientTrackingInfo,
}

/// The three kinds of subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    Named,
    Pattern,
    Shard,
}
