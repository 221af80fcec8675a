//! Asks one node for all that the checks need.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Level, Topic};
use crate::config::UpstreamUrl;
use crate::resp::{OwnedRequest, frame};
use crate::session::Profile;
use crate::upstream::{CallError, Connection, Info, Node, within};

const PATIENCE: Duration = Duration::from_secs(10);

/// What a node said. `None` stands for a question that it refused.
pub(super) struct Facts {
    /// The slot map lists it as a replica.
    pub(super) is_known_replica: bool,
    pub(super) hello: Info,
    pub(super) info: Option<Info>,
    pub(super) cluster: Option<Info>,
    pub(super) lazy_settings: Option<Info>,
    pub(super) slow_log_settings: Option<Info>,
    pub(super) slow_log: Option<Vec<SlowCommand>>,
    /// The lines of ACL LIST. They hold the hashes of passwords.
    pub(super) acl: Option<Vec<String>>,
    pub(super) user: String,
    /// Those of the proxy's own commands that it refused, each with Redis's error.
    pub(super) refused: BTreeMap<&'static str, String>,
}

pub(super) struct SlowCommand {
    pub(super) name: String,
    pub(super) duration: Duration,
    pub(super) client: String,
}

pub(super) async fn visit(
    node: &Node,
    url: &UpstreamUrl,
    is_known_replica: bool,
) -> Result<Facts, CallError> {
    let profile = Profile { login: url.login.clone(), ..Profile::default() };
    let user = String::from_utf8_lossy(profile.user()).into_owned();
    let visit = async {
        let connection = &mut Connection::open(node, &profile).await?;
        let hello = Info::of_pairs(connection.call_raw(&request("HELLO 2")).await?);
        let mut own_commands = vec!["PING", "COMMAND", "SCAN 0 COUNT 1"];
        if hello.text("mode") == "cluster" {
            own_commands.push("CLUSTER SLOTS");
        }
        // Last, since it logs the connection out.
        own_commands.push("RESET");
        let mut facts = Facts {
            is_known_replica,
            hello,
            info: ask(connection, "INFO all", Info::of_lines).await?,
            cluster: ask(connection, "CLUSTER INFO", Info::of_lines).await?,
            lazy_settings: ask(connection, "CONFIG GET lazyfree-*", Info::of_pairs).await?,
            slow_log_settings: ask(connection, "CONFIG GET slowlog-*", Info::of_pairs).await?,
            slow_log: ask(connection, "SLOWLOG GET 128", slow_commands).await?,
            acl: ask(connection, "ACL LIST", |reply| {
                frame::elements(reply).map(frame::lossy_text).collect()
            })
            .await?,
            user,
            refused: BTreeMap::new(),
        };
        for command in own_commands {
            match connection.call_raw(&request(command)).await {
                Ok(_) => {}
                Err(CallError::Refused(error)) => drop(facts.refused.insert(command, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(facts)
    };
    within(PATIENCE, visit).await
}

pub(super) fn explain(error: &CallError, topic: &mut Topic) {
    let CallError::Refused(text) = error else {
        let fix =
            "check the upstream URL, its TLS settings, and that Redis runs and can be reached";
        return topic.add(Level::Problem, format!("cannot reach it: {error}"), fix);
    };
    // The error for an unknown command quotes its arguments, and so a password.
    let (text, fix) = match text.split(' ').next() {
        _ if text.starts_with("ERR unknown command") => {
            ("it lacks HELLO or AUTH", "use Redis 6.2 or later, or Valkey, and rename neither")
        }
        Some("NOAUTH") => {
            ("it wants a password", "give the upstream URL as redis://USER:PASSWORD@HOST:PORT")
        }
        Some("WRONGPASS" | "ERR") => (&**text, "correct the credentials in the upstream URL"),
        Some("DENIED") => ("it is in protected mode", "set a password in Redis"),
        _ => (&**text, "run this again once Redis serves commands"),
    };
    topic.add(Level::Problem, text, fix);
}

async fn ask<T>(
    connection: &mut Connection,
    command: &str,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<Option<T>, CallError> {
    match connection.call_raw(&request(command)).await {
        Err(CallError::Refused(_)) => Ok(None),
        reply => reply.map(read).map(Some),
    }
}

/// Leaves out the arguments, which hold keys and values.
fn slow_commands(reply: &[u8]) -> Vec<SlowCommand> {
    let read = |entry| {
        let [_, _, micros, words, address, name, ..] =
            frame::elements(entry).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(SlowCommand {
            name: frame::lossy_text(frame::elements(words).next()?).to_ascii_uppercase(),
            duration: Duration::from_micros(frame::integer(micros)?.try_into().ok()?),
            client: format!("{} {}", frame::lossy_text(address), frame::lossy_text(name))
                .trim_end()
                .into(),
        })
    };
    frame::elements(reply).filter_map(read).collect()
}

fn request(command: &str) -> OwnedRequest {
    OwnedRequest::new(command.split(' ').collect::<Vec<_>>())
}
