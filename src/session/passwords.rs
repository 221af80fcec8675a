//! The passwords that the proxy checks itself.

use std::sync::Arc;

use ring::digest::{Context, Digest, SHA256};
use subtle::ConstantTimeEq;

#[derive(Clone)]
pub struct Passwords {
    /// A user may have several, while one replaces another.
    logins: Vec<(Arc<String>, Digest)>,
    /// The name of a client that gives none, if it is let in.
    pub anonymous: Option<Arc<String>>,
}

impl Passwords {
    pub fn new(anonymous: bool) -> Self {
        Self { logins: Vec::new(), anonymous: anonymous.then(|| Arc::new("default".into())) }
    }

    pub fn add(&mut self, user: &str, password: &[u8]) {
        self.logins.push((Arc::new(user.into()), digest(user.as_bytes(), password)));
    }

    /// The user's name, if the password is right. How long a refusal takes tells nothing of which
    /// users exist, nor of their passwords.
    pub fn check(&self, user: &[u8], password: &[u8]) -> Option<Arc<String>> {
        let given = digest(user, password);
        let found =
            self.logins.iter().find(|(_, known)| known.as_ref().ct_eq(given.as_ref()).into());
        found.map(|(user, _)| user.clone())
    }
}

fn digest(user: &[u8], password: &[u8]) -> Digest {
    let mut context = Context::new(&SHA256);
    [&user.len().to_be_bytes(), user, password].into_iter().for_each(|part| context.update(part));
    context.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_holds_for_its_own_user_only() {
        let mut passwords = Passwords::new(false);
        passwords.add("shop", b"old");
        passwords.add("shop", b"new");
        passwords.add("ops", b"other");
        let check =
            |user: &str, password: &str| passwords.check(user.as_bytes(), password.as_bytes());
        assert_eq!(check("shop", "old"), Some(Arc::new("shop".into())));
        assert_eq!(check("shop", "new"), check("shop", "old"));
        for (user, password) in [("shop", "other"), ("shop", "ol"), ("sho", "pold"), ("", "")] {
            assert_eq!(check(user, password), None);
        }
    }
}
