//! Since 7.2, Redis does not answer a failed login while earlier replies are waiting to be sent.
//!
//! On the gate that would hand every later reply to the wrong request. So each login there is
//! followed by a request whose reply cannot be taken for the login's.

/// What Redis leaves unsaid.
pub const WRONG_PASSWORD: &[u8] =
    b"-WRONGPASS invalid username-password pair or user is disabled.\r\n";

/// The request behind a login.
#[derive(Clone, Copy)]
pub enum AfterLogin {
    /// Only behind AUTH.
    Hello,
    Reset,
}

impl AfterLogin {
    pub(super) fn is_answered_by(self, reply: &[u8]) -> bool {
        match self {
            Self::Hello => matches!(reply, [b'*' | b'%', ..]) || reply.starts_with(b"-NOAUTH"),
            Self::Reset => reply == b"+RESET\r\n",
        }
    }
}
