//! Keeps Redis's passwords from the clients that the proxy logs in for.

use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::frame;

/// What Redis itself writes in the slow log.
const REDACTED: &[u8] = b"$10\r\n(redacted)\r\n";

impl Client {
    /// For a command whose reply may hold passwords or their hashes.
    pub(in crate::proxy) fn keep_secrets(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if call.command.name() != "config|get" {
            return self.refuse_unsupported(
                hub,
                call,
                "while the proxy logs in for its clients, since it shows password hashes",
            );
        }
        if self.session.transaction.is_some() {
            return self.refuse_unsupported(
                hub,
                call,
                "inside MULTI while the proxy logs in for its clients",
            );
        }
        let Some(link) = self.link_for(hub, call.request.bytes().len()) else { return Step::Waits };
        self.ask(hub, link, call.request, |client, _, reply| client.answer(&redact(reply)));
        Step::Taken
    }
}

fn redact(settings: &[u8]) -> Vec<u8> {
    let mut hides = false;
    frame::map_elements(settings, |index, element| {
        let text = frame::text(element).unwrap_or_default();
        if index % 2 == 0 {
            hides = is_secret(text);
            return None;
        }
        (hides && !text.is_empty()).then(|| REDACTED.to_vec())
    })
}

/// By the look of the name, which also covers modules' settings. Redis echoes it as it was typed.
fn is_secret(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let name = name.split('\0').next().unwrap_or_default();
    ["pass", "auth", "password", "secret", "token"].iter().any(|ending| name.ends_with(ending))
}
