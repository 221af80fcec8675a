//! Clients as CLIENT INFO, LIST and KILL see them: the proxy's clients, in place of its links.

use std::time::{Duration, Instant};

use super::Session;
use crate::resp::{Request, is_keyword, parse_integer};

/// One client, copied so that another worker can list it.
#[derive(Default)]
pub struct Row {
    pub id: u64,
    pub user: Vec<u8>,
    pub age: u64,
    pub subscribed: bool,
    address: String,
    local_address: String,
    /// The fields that Redis gets wrong even on the client's own link.
    identity: Vec<(&'static str, String)>,
    /// The other fields that the proxy knows.
    state: Vec<(&'static str, String)>,
}

/// The line of a client that Redis cannot see. It has no buffers there.
const BLANK_LINE: &[u8] = b"id= addr= laddr= fd=-1 name= age= idle=0 flags=N db= sub= psub= ssub= multi= qbuf=0 \
qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 omem=0 tot-mem=0 events=r cmd=NULL user= redir=-1 resp= \
lib-name= lib-ver=\n";

impl Row {
    pub fn of(session: &Session, now: Instant) -> Self {
        let age = now.duration_since(session.connected_at).as_secs();
        let (address, local_address) = match &session.socket_path {
            Some(path) => (format!("{path}:0"), format!("{path}:0")),
            None => (session.address.to_string(), session.local_address.to_string()),
        };
        let mut identity = vec![
            ("id", session.id.to_string()),
            ("addr", address.clone()),
            ("laddr", local_address.clone()),
            ("name", session.name.to_string()),
            ("age", age.to_string()),
            ("lib-name", session.library.to_string()),
            ("lib-ver", session.library_version.to_string()),
        ];
        identity.extend(session.redirect.map(|id| ("redir", id.to_string())));
        let queued =
            session.transaction.as_ref().map_or(-1, |transaction| transaction.queued as i64);
        identity.extend(session.own_user.as_ref().map(|user| ("user", user.to_string())));
        let user = session
            .own_user
            .as_ref()
            .map_or(session.profile.user(), |user| user.as_bytes())
            .to_vec();
        let state = vec![
            ("db", session.profile.db.to_string()),
            ("sub", session.subscriptions.named.to_string()),
            ("psub", session.subscriptions.patterns.to_string()),
            ("ssub", session.subscriptions.shards.to_string()),
            ("multi", queued.to_string()),
            ("user", String::from_utf8_lossy(&user).into_owned()),
            ("resp", session.profile.protocol.as_str().to_owned()),
        ];
        let subscribed = session.subscriptions.any();
        Self { id: session.id, user, age, subscribed, address, local_address, identity, state }
    }

    /// A link, as far as a CLIENT KILL can match it.
    pub fn of_link(id: Option<u64>, user: &[u8], age: Duration, subscribed: bool) -> Self {
        Self {
            id: id.unwrap_or_default(),
            user: user.to_vec(),
            age: age.as_secs(),
            subscribed,
            ..Self::default()
        }
    }

    /// Adds a field that the session does not know.
    pub fn set(&mut self, field: &'static str, value: impl ToString) {
        self.state.push((field, value.to_string()));
    }

    /// The client's line, given the line that Redis has for its link.
    pub fn over(&self, line: &[u8]) -> Vec<u8> {
        replace_fields(line, &self.identity)
    }

    /// The client's line, when it has no link of its own.
    pub fn line(&self) -> Vec<u8> {
        self.over(&replace_fields(BLANK_LINE, &self.state))
    }
}

fn replace_fields(line: &[u8], values: &[(&str, String)]) -> Vec<u8> {
    let fields = line.trim_ascii_end().split(|&byte| byte == b' ').map(|field| {
        let name = field.split(|&byte| byte == b'=').next().unwrap_or_default();
        match values.iter().find(|(known, _)| known.as_bytes() == name) {
            Some((name, value)) => format!("{name}={value}").into_bytes(),
            None => field.to_vec(),
        }
    });
    [&fields.collect::<Vec<_>>().join(&b' ')[..], b"\n"].concat()
}

/// The id at the start of one of Redis's lines.
pub fn line_id(line: &[u8]) -> Option<u64> {
    let id = line.strip_prefix(b"id=")?.split(|&byte| byte == b' ').next()?;
    parse_integer(id)?.try_into().ok()
}

/// Which clients a CLIENT LIST or CLIENT KILL means. All of its conditions must hold.
#[derive(Clone, Default)]
pub struct Filter {
    conditions: Vec<Condition>,
    /// `SKIPME no`, or the old form of KILL: the caller may be among those killed.
    pub includes_caller: bool,
}

#[derive(Clone)]
enum Condition {
    Id(Vec<u64>),
    Type(Vec<u8>),
    Address(Vec<u8>),
    LocalAddress(Vec<u8>),
    User(Vec<u8>),
    MinAge(u64),
}

impl Filter {
    /// `None` if there is a word that the proxy cannot apply to its own clients.
    pub fn parse(request: Request<'_>) -> Option<Self> {
        let number = |arg: &[u8]| parse_integer(arg).and_then(|number| u64::try_from(number).ok());
        let mut filter = Self::default();
        let mut args = request.args().skip(2).peekable();
        while let Some(word) = args.next() {
            let is = |keyword| is_keyword(word, keyword);
            let Some(value) = args.next() else {
                filter.conditions.push(Condition::Address(word.to_vec()));
                filter.includes_caller = true;
                break;
            };
            let condition = if is("ID") {
                let more = std::iter::from_fn(|| args.next_if(|arg| number(arg).is_some()));
                Condition::Id([value].into_iter().chain(more).filter_map(number).collect())
            } else if is("TYPE") {
                Condition::Type(value.to_vec())
            } else if is("ADDR") {
                Condition::Address(value.to_vec())
            } else if is("LADDR") {
                Condition::LocalAddress(value.to_vec())
            } else if is("USER") {
                Condition::User(value.to_vec())
            } else if is("MAXAGE") {
                Condition::MinAge(number(value).unwrap_or_default())
            } else if is("SKIPME") {
                filter.includes_caller = is_keyword(value, "no");
                continue;
            } else {
                return None;
            };
            filter.conditions.push(condition);
        }
        Some(filter)
    }

    pub fn matches(&self, row: &Row) -> bool {
        self.conditions.iter().all(|condition| match condition {
            Condition::Id(ids) => ids.contains(&row.id),
            Condition::Type(kind) => {
                is_keyword(kind, if row.subscribed { "pubsub" } else { "normal" })
            }
            Condition::Address(address) => row.address.as_bytes() == address,
            Condition::LocalAddress(address) => row.local_address.as_bytes() == address,
            Condition::User(user) => row.user == *user,
            Condition::MinAge(age) => row.age >= *age,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::OwnedRequest;

    fn row() -> Row {
        let now = Instant::now();
        let mut session =
            Session::new(77, "10.0.0.1:5".parse().unwrap(), "10.0.0.2:6".parse().unwrap(), now);
        session.name = "worker".into();
        Row::of(&session, now)
    }

    #[test]
    fn a_links_line_takes_on_its_clients_identity() {
        let line = row().over(b"id=4 addr=127.0.0.1:9 name= flags=b db=3\n");
        assert_eq!(line, b"id=77 addr=10.0.0.1:5 name=worker flags=b db=3\n");
        assert_eq!(line_id(&row().line()), Some(77));
    }

    #[test]
    fn every_condition_must_hold() {
        let matches = |line: &str| {
            let request = OwnedRequest::from_line(line.as_bytes()).unwrap().unwrap();
            Filter::parse(request.as_request()).map(|filter| filter.matches(&row()))
        };
        assert_eq!(matches("CLIENT LIST ID 1 77"), Some(true));
        assert_eq!(matches("CLIENT KILL 10.0.0.1:5"), Some(true));
        assert_eq!(matches("CLIENT KILL USER default TYPE pubsub"), Some(false));
        assert_eq!(matches("CLIENT KILL NOT-ID 77"), None);
    }
}
