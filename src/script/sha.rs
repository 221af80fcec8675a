//! The name by which Redis knows a script.

/// A SHA-1 in lower-case hex, as it goes on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    /// No script's SHA. Sent in place of another, it draws Redis's own NOSCRIPT.
    pub const NONE: Self = Self([b'0'; 40]);

    pub fn of(body: &[u8]) -> Self {
        let hex = sha1_smol::Sha1::from(body).digest().to_string();
        Self::parse(hex.as_bytes()).unwrap_or(Self::NONE)
    }

    /// Reads either case, as Redis does.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut text: [u8; 40] = text.try_into().ok()?;
        text.make_ascii_lowercase();
        // With no early exit, it takes a few vector instructions.
        text.iter()
            .fold(true, |is_hex, byte| is_hex & byte.is_ascii_hexdigit())
            .then_some(Self(text))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
