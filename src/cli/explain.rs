//! `redfence explain`: which rule decides a command, and what Redis would get.

use std::ffi::OsString;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::SignedDuration;

use super::common;
use super::console::stdout;
use crate::command::{Kind, Table};
use crate::resp::{OwnedRequest, Request};
use crate::rules::units::{Percent, Size};
use crate::rules::{Action, Caching, Caller, Hit, Mode, Need, Now, Rules, Supposed, Verdict};

/// Of each argument, as much as helps to recognise it.
const SHOWN_BYTES: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// A rule file, or a folder of them [default: the built-in `default` pack]
    #[arg(long, env = "REDFENCE_RULES", value_name = "PATH")]
    rules: Option<PathBuf>,

    /// Put every rule in observe mode
    #[arg(long)]
    observe: bool,

    /// The client's ACL user
    #[arg(long, default_value = "default")]
    user: String,

    /// The database that the client has selected
    #[arg(long, default_value_t = 0, value_name = "N")]
    db: u32,

    /// The client's address
    #[arg(long, default_value = "127.0.0.1", value_name = "IP")]
    address: IpAddr,

    /// The name that the client has set
    #[arg(long, value_name = "NAME")]
    client_name: Option<String>,

    /// The command comes inside MULTI
    #[arg(long)]
    in_transaction: bool,

    /// How many elements each of its keys holds, or bytes for APPEND
    #[arg(long, default_value = "0", value_name = "N")]
    stored: Size,

    /// The size of the reply that it is known to give
    #[arg(long, default_value = "0", value_name = "SIZE")]
    reply_size: Size,

    /// When the command comes, such as 2030-03-01T06:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<jiff::Timestamp>,

    /// How much of its maxmemory Redis uses
    #[arg(long, default_value = "0%", value_name = "PERCENT")]
    memory_used: Percent,

    /// How much of each memory quota is used
    #[arg(long, default_value = "0%", value_name = "PERCENT")]
    quota_used: Percent,

    /// The command and its arguments, or all of it as one line. Put `--` before it
    #[arg(required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let rules = common::load_rules(args.rules.as_deref(), Table::builtin(), args.observe)?;
    let request = request(&args.command)?;
    let request = request.as_request();
    let caller = Caller {
        id: 0,
        user: args.user.as_bytes(),
        db: args.db,
        address: args.address,
        name: args.client_name.as_deref().unwrap_or_default().as_bytes(),
        in_transaction: args.in_transaction,
    };
    let now = Now {
        wall: args.at.unwrap_or_else(jiff::Timestamp::now),
        monotonic: Instant::now(),
        memory_used: args.memory_used,
    };
    rules.suppose_quotas_used(args.quota_used);
    let supposed = Supposed { stored: args.stored.0, reply_size: args.reply_size.0 };
    let explanation = rules.explain_with(request, &caller, now, supposed);

    let mut lines = vec![("verdict", explanation.outcome().as_str().into())];
    lines.extend(explanation.hits.iter().map(|hit| ("rule", describe(hit, &rules, request))));
    lines.extend(explanation.caching.map(|caching| ("rule", describe_caching(caching, &rules))));
    if explanation.hits.is_empty() && explanation.caching.is_none() {
        lines.push(("rule", "none applies".into()));
    }
    lines.extend(consequences(&explanation.verdict, &rules, request, &caller));
    lines.extend(explanation.depends_on.iter().map(|hit| ("note", proviso(hit, &rules))));
    for (label, text) in lines {
        writeln!(stdout(), "{label:9}{text}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn request(words: &[OsString]) -> anyhow::Result<OwnedRequest> {
    let [line] = words else {
        return Ok(OwnedRequest::new(words.iter().map(|word| word.as_encoded_bytes())));
    };
    let request = OwnedRequest::from_line(line.as_encoded_bytes()).ok();
    request
        .context("the command has unbalanced quotes, or is too long")?
        .context("the command is empty")
}

fn describe(hit: &Hit, rules: &Rules, request: Request) -> String {
    let (name, place) = (rules.name(hit.rule), rules.place(hit.rule));
    let would = if hit.mode == Mode::Observe { "observes, and would " } else { "" };
    let mut text =
        format!("{name} ({place}): {would}{} by {}", hit.action.as_str(), hit.concern.as_str());
    text.extend(hit.amount.map(|amount| format!(", measuring {amount}")));
    text.extend(hit.key.and_then(|at| request.arg(at)).map(|key| format!(", key {}", quoted(key))));
    text
}

fn describe_caching(caching: Caching, rules: &Rules) -> String {
    let (name, place) = (rules.name(caching.rule), rules.place(caching.rule));
    let period = |it: Duration| format!("{:#}", SignedDuration::try_from(it).unwrap_or_default());
    let mut text = format!("{name} ({place}): cache for {}", period(caching.ttl));
    if caching.only_hot {
        text += " once the key is hot";
    }
    if !caching.stale_if_down.is_zero() {
        text +=
            &format!(", and serve stale for {} if Redis is down", period(caching.stale_if_down));
    }
    text
}

fn proviso(hit: &Hit, rules: &Rules) -> String {
    let what = if hit.action == Action::Rewrite { "reads it in pages" } else { "refuses it" };
    let (name, concern) = (rules.name(hit.rule), hit.concern.as_str());
    let most = hit.amount.unwrap_or_default();
    format!("depends on what is stored: {name} {what} by {concern} above {most}")
}

fn consequences(
    verdict: &Verdict,
    rules: &Rules,
    request: Request,
    caller: &Caller,
) -> Vec<(&'static str, String)> {
    let scan = |pattern| format!("SCAN ... MATCH {}, in short steps", quoted(pattern));
    let command = rules.table().lookup(request);
    let (sent, note) = match verdict {
        Verdict::Refuse(refusal) => {
            return vec![("sent", "nothing".into()), ("reply", refusal.to_string())];
        }
        Verdict::Replace(replacement) => (line(replacement.as_request()), None),
        Verdict::Unlink(_) => (
            line(request.with_arg(0, b"UNLINK").as_request()),
            Some("sent as DEL if the user's ACL lacks UNLINK"),
        ),
        Verdict::ScanKeys(_) if caller.in_transaction => {
            (line(request), Some("inside MULTI it is refused unless the database is small"))
        }
        Verdict::ScanKeys(_) => (scan(request.arg(1).unwrap_or_default()), None),
        Verdict::Page(_) => ("HSCAN or SSCAN, in short steps".into(), Some("this is not atomic")),
        Verdict::ScopedFlush { scope, .. } => {
            (scan(scope) + ", and UNLINK for the keys found", None)
        }
        Verdict::Script(handling) => (handling.to_string(), None),
        Verdict::Expire(expiring) => {
            let mut sent =
                line(expiring.replacement.as_ref().map_or(request, |it| it.as_request()));
            let mut note = None;
            for duty in &expiring.duties {
                let key = quoted(request.arg(duty.key).unwrap_or_default());
                match duty.need {
                    Need::Default(millis) => sent += &format!(", and PEXPIRE {key} {millis} NX"),
                    Need::Required(_) => {
                        note =
                            Some("refused unless the key has a TTL, or gets one in the same MULTI")
                    }
                    Need::Met(_) => {}
                }
                sent.extend(duty.cap.map(|cap| format!(", and PEXPIRE {key} {cap} LT")));
            }
            (sent, note)
        }
        Verdict::Pass | Verdict::Postpone(_) => match command.kind(request) {
            Kind::Garbled | Kind::Http => {
                ("nothing".into(), Some("the proxy never passes this name on"))
            }
            Kind::Unknown => (
                line(request),
                Some("not a built-in command: a running proxy learns its keys from Redis"),
            ),
            _ if !command.accepts(request.argc()) => {
                (line(request), Some("wrong number of arguments"))
            }
            _ => (line(request), None),
        },
    };
    [("sent", sent)].into_iter().chain(note.map(|note| ("note", note.into()))).collect()
}

fn line(request: Request) -> String {
    request.args().map(quoted).collect::<Vec<_>>().join(" ")
}

/// As redis-cli would read it back, and harmless to a terminal.
fn quoted(arg: &[u8]) -> String {
    let text = arg[..arg.len().min(SHOWN_BYTES)].escape_ascii().to_string();
    if arg.len() > SHOWN_BYTES {
        format!("\"{text}...\" ({} bytes)", arg.len())
    } else if text.is_empty() || text.contains([' ', '\\']) {
        format!("\"{text}\"")
    } else {
        text
    }
}
