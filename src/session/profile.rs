//! What a link must have in common with a client to speak for it.

use crate::resp::OwnedRequest;

/// Credentials in the form that they were given. There is no `Debug`, so none reaches a log.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: Option<Vec<u8>>,
    pub password: Vec<u8>,
}

impl Login {
    /// `None` if neither is given.
    pub fn of(user: Option<Vec<u8>>, password: Option<Vec<u8>>) -> Option<Self> {
        (user.is_some() || password.is_some())
            .then(|| Self { user, password: password.unwrap_or_default() })
    }

    pub fn auth(&self) -> OwnedRequest {
        match &self.user {
            Some(user) => OwnedRequest::new([&b"AUTH"[..], user, &self.password]),
            None => OwnedRequest::new([&b"AUTH"[..], &self.password]),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resp2 => "2",
            Self::Resp3 => "3",
        }
    }
}

/// Clients with equal profiles can share a link. The default is that of a new connection.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    pub login: Option<Login>,
    pub db: u32,
    pub protocol: Protocol,
}

impl Profile {
    pub fn user(&self) -> &[u8] {
        self.login.as_ref().and_then(|login| login.user.as_deref()).unwrap_or(b"default")
    }

    /// The requests that give a new connection this profile.
    ///
    /// HELLO is always among them: no ACL can deny it, it tells the connection's id, and it fails
    /// if a password is missing.
    pub fn handshake(&self) -> Vec<OwnedRequest> {
        let auth = self.login.as_ref().map(Login::auth);
        let hello = OwnedRequest::new(["HELLO", self.protocol.as_str()]);
        let select = (self.db != 0).then(|| OwnedRequest::new(["SELECT", &self.db.to_string()]));
        [auth, Some(hello), select].into_iter().flatten().collect()
    }
}
