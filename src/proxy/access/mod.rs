//! Who may come in, and as whom.

pub(super) mod admission;
pub(super) mod own_passwords;
pub(super) mod revocation;
mod rights;
pub(super) mod secrets;
