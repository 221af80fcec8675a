//! What a command that Redis accepted does to the session.
//!
//! Redis checks the syntax and the ACL, and words every error. The proxy only follows what
//! succeeded, and corrects the replies that describe the link instead of the client.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::{
    Admission, Login, Profile, Protocol, ReplyMode, Session, Subscriptions, Transaction, listing,
};
use crate::command::Kind;
use crate::resp::{Request, encode, frame, is_keyword, parse_integer};
use crate::rewrite::hide_elements;

impl Session {
    /// Follows `request`, which got `reply`, and returns the reply for the client.
    pub fn apply(
        &mut self,
        kind: Kind,
        request: Request<'_>,
        reply: &[u8],
        now: Instant,
    ) -> Vec<u8> {
        if frame::is_error(reply) {
            return reply.to_vec();
        }
        let arg = |index| request.arg(index).unwrap_or_default();
        match kind {
            Kind::Auth if request.argc() == 2 => self.log_in(None, arg(1)),
            Kind::Auth => self.log_in(Some(arg(1)), arg(2)),
            Kind::Hello => self.hello(request),
            Kind::Select => {
                self.change_profile().db = parse_integer(arg(1)).unwrap_or_default() as u32
            }
            Kind::Reset => self.reset(),
            Kind::Multi => self.transaction = Some(Box::default()),
            Kind::Discard => self.end_transaction(),
            Kind::Watch => self.watching = true,
            Kind::Unwatch => self.watching = false,
            Kind::Monitor => self.monitoring = true,
            Kind::Sticky | Kind::ClientTracking => self.pinned = true,
            Kind::ClientSetName => self.name = printable(arg(2)),
            Kind::ClientSetInfo if is_keyword(arg(2), "LIB-NAME") => {
                self.library = printable(arg(3))
            }
            Kind::ClientSetInfo => self.library_version = printable(arg(3)),
            _ => {}
        }
        self.corrected(kind, reply, now).unwrap_or_else(|| reply.to_vec())
    }

    /// Follows the commands that ran in a transaction, and returns EXEC's reply for the client.
    pub fn apply_exec(&mut self, reply: &[u8], now: Instant) -> Vec<u8> {
        let Transaction { effects, hidden, .. } = *self.transaction.take().unwrap_or_default();
        self.end_transaction();
        let mut effects = effects.iter().peekable();
        let answer = frame::map_elements(reply, |index, element| {
            let (_, kind, request) = effects.next_if(|(place, ..)| *place == index)?;
            Some(self.apply(*kind, request.as_request(), element, now))
        });
        hide_elements(answer, &hidden)
    }

    /// Admits a client whose password the proxy has checked. `login` is what its links log in with.
    pub fn act_as(&mut self, user: Arc<String>, login: Option<Login>) {
        (self.admission, self.own_user) = (Admission::Admitted, Some(user));
        self.change_profile().login = login;
    }

    pub fn end_transaction(&mut self) {
        self.transaction = None;
        self.watching = false;
    }

    /// `frame` with the id of the link that invalidations go to replaced by that of its client.
    pub fn with_redirect_id(&self, frame: &[u8]) -> Option<Vec<u8>> {
        let id = self.redirect?;
        let swap =
            |element: &[u8]| (frame::integer(element) > Some(0)).then(|| encode::integer(id));
        swap(frame).or_else(|| Some(frame::map_elements(frame, |_, element| swap(element))))
    }

    fn corrected(&self, kind: Kind, reply: &[u8], now: Instant) -> Option<Vec<u8>> {
        match kind {
            Kind::ClientId => Some(encode::integer(self.id)),
            Kind::ClientGetName if self.name.is_empty() => None,
            Kind::ClientGetName => Some(encode::text_like(b"$", self.name.as_bytes())),
            Kind::ClientInfo => {
                let line = listing::Row::of(self, now).over(frame::text(reply)?);
                Some(encode::text_like(reply, &line))
            }
            Kind::ClientTrackingInfo => self.with_redirect_id(reply),
            Kind::Hello => {
                let (place, _) = frame::field(reply, "id")?;
                Some(frame::map_elements(reply, |index, _| {
                    (index == place).then(|| encode::integer(self.id))
                }))
            }
            _ => None,
        }
    }

    fn hello(&mut self, request: Request<'_>) {
        // Without a password it succeeds only where none is needed.
        self.admission = Admission::Admitted;
        match request.arg(1) {
            Some(b"2") => self.change_profile().protocol = Protocol::Resp2,
            Some(b"3") => self.change_profile().protocol = Protocol::Resp3,
            _ => {}
        }
        let options = HelloOptions::of(request);
        if let Some((user, password)) = options.auth {
            self.log_in(Some(user), password);
        }
        if let Some(name) = options.name {
            self.name = printable(name);
        }
    }

    fn log_in(&mut self, user: Option<&[u8]>, password: &[u8]) {
        self.admission = Admission::Admitted;
        self.change_profile().login =
            Some(Login { user: user.map(<[u8]>::to_vec), password: password.to_vec() });
    }

    fn reset(&mut self) {
        self.end_transaction();
        self.admission = Admission::Unchecked;
        (self.profile, self.own_user) = (Rc::default(), None);
        self.name = Box::default();
        self.reply_mode = ReplyMode::On;
        self.subscriptions = Subscriptions::default();
        self.monitoring = false;
        self.redirect = None;
    }

    fn change_profile(&mut self) -> &mut Profile {
        Rc::make_mut(&mut self.profile)
    }
}

/// What follows HELLO's version. Of an option given twice, the last counts.
#[derive(Default)]
struct HelloOptions<'a> {
    auth: Option<(&'a [u8], &'a [u8])>,
    name: Option<&'a [u8]>,
}

impl<'a> HelloOptions<'a> {
    fn of(request: Request<'a>) -> Self {
        let (mut options, mut args) = (Self::default(), request.args().skip(2));
        while let Some(word) = args.next() {
            if is_keyword(word, "AUTH") {
                options.auth = args.next().zip(args.next());
            } else if is_keyword(word, "SETNAME") {
                options.name = args.next();
            }
        }
        options
    }
}

/// The connection's id, if `reply` answers a HELLO.
pub fn hello_id(reply: &[u8]) -> Option<u64> {
    frame::integer(frame::field(reply, "id")?.1)?.try_into().ok()
}

pub fn is_cluster_hello(reply: &[u8]) -> bool {
    frame::field_text(reply, "mode") == Some(b"cluster")
}

/// Redis accepts only printable ASCII in names, but stops checking a library's at a NUL.
fn printable(name: &[u8]) -> Box<str> {
    name.iter().take_while(|byte| byte.is_ascii_graphic()).map(|&byte| char::from(byte)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::OwnedRequest;

    fn session() -> Session {
        let address = "127.0.0.1:1".parse().unwrap();
        Session::new(77, address, address, Instant::now())
    }

    fn request(line: &str) -> OwnedRequest {
        OwnedRequest::from_line(line.as_bytes()).unwrap().unwrap()
    }

    #[test]
    fn hello_sets_everything_and_tells_the_clients_own_id() {
        let mut session = session();
        let hello = request("HELLO 3 SETNAME auth AUTH shop pw");
        let reply = session.apply(
            Kind::Hello,
            hello.as_request(),
            b"%1\r\n$2\r\nid\r\n:5\r\n",
            Instant::now(),
        );
        assert_eq!(reply, b"%1\r\n$2\r\nid\r\n:77\r\n");
        assert_eq!((session.profile.user(), &*session.name), (&b"shop"[..], "auth"));
        assert_eq!(session.profile.protocol, Protocol::Resp3);
    }

    #[test]
    fn only_what_succeeded_in_a_transaction_takes_effect() {
        let mut session = session();
        session.transaction.get_or_insert_default().effects = vec![
            (0, Kind::Select, request("SELECT 2")),
            (2, Kind::Select, request("SELECT 99")),
            (3, Kind::ClientId, request("CLIENT ID")),
        ];
        let reply = session.apply_exec(b"*4\r\n+OK\r\n:5\r\n-ERR range\r\n:5\r\n", Instant::now());
        assert_eq!(reply, b"*4\r\n+OK\r\n:5\r\n-ERR range\r\n:77\r\n");
        assert_eq!(session.profile.db, 2);
        assert!(!session.has_link_state());
    }
}
