//! What the clients may send.
//!
//! `%` becomes a prefix that no other input has used. `@` adds a tag for the chosen slot, and `#`
//! for the next.

use crate::moves::{SlotSet, TAGS};

pub const SHORT_TIMEOUT: &str = " 0.001";

const ANYWHERE: &str = "SET @k v|SET @k 1|SET @j 1|GET @k|GET #k|INCR @k|INCR @j|INCR #k|APPEND @j x|\
    DEL @k|DEL @k @j|DEL @k #k @l|MGET @k @j|MGET @k #k @j|MSET @k 1 @j 2|MSET @k 3 #k 4 @k 5|\
    MSET @k 1 @j|EXISTS @k #k @k|RENAME @k @j|RENAME @k #k|GETDEL @k|SET @t v|INCR @t|MSET @t 1 #t 2|\
    RPUSH @l a b|LRANGE @l 0 -1|LPOP @l|LMOVE @l @q LEFT LEFT|HSET @h f v|HGETALL @h|\
    BLPOP @l 0.001|BLPOP @l @q 0.001|BLPOP @l #l 0.001|SETRANGE @big 400000 x|GET @big|\
    PING|GET|SELECT 0|\
    EVAL return(redis.call('INCR',KEYS[1])) 1 @k|EVAL return(redis.call('INCR',KEYS[2])) 2 @k @j|\
    EVAL return(1) 2 @k #k|EVAL return(redis.setresp(3)) 0|\
    EVAL redis.call('APPEND',KEYS[1],1);return{err='MOVED\\0320\\032'..ARGV[1]} 1 @k NODE|\
    MULTI|MULTI|EXEC|EXEC|DISCARD|RESET|WATCH @k|WATCH @k @j|WATCH @k #k|UNWATCH|\
    CLIENT SETNAME m|CLIENT GETNAME|ACL WHOAMI";

/// Inside MULTI these differ on purpose: see `docs/behaviour.md` and `docs/cluster.md`.
const OUTSIDE_MULTI: &str = "NOPE|HELLO 2|HELLO 3|AUTH shop s|AUTH shop wrong|CLIENT NO-EVICT on|WAIT 0 0|\
    KEYS {?}%*|SCRIPT LOAD return(2)|SUBSCRIBE %a|SUBSCRIBE %a %b|PSUBSCRIBE %*|SUBSCRIBE|\
    SUBSCRIBE __key%a|UNSUBSCRIBE|UNSUBSCRIBE %a|PUNSUBSCRIBE|PUBLISH %a m|PUBLISH %b m|\
    SSUBSCRIBE @a|SSUBSCRIBE @a #a|SUNSUBSCRIBE|SUNSUBSCRIBE @a|SPUBLISH @a m|\
    PUBSUB NUMSUB %a %b|PUBSUB SHARDNUMSUB @a #a";

pub fn choose(choice: usize, is_in_multi: bool) -> Option<&'static str> {
    let outside = OUTSIDE_MULTI.split('|').map(|line| (!is_in_multi).then_some(line));
    ANYWHERE.split('|').map(Some).chain(outside).cycle().nth(choice).flatten()
}

pub fn spell(line: &str, tag: usize, input: u64, node_port: u16) -> String {
    line.replace('@', &format!("{}%", TAGS[tag]))
        .replace('#', &format!("{}%", TAGS[next(tag)]))
        .replace('%', &format!("{input}:"))
        .replace("NODE", &format!("127.0.0.1:{node_port}"))
}

pub fn slots(line: &str, tag: usize) -> SlotSet {
    SlotSet::from(line.contains('@')) << tag | SlotSet::from(line.contains('#')) << next(tag)
}

fn next(tag: usize) -> usize {
    (tag + 1) % TAGS.len()
}
