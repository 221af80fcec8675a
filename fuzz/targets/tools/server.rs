//! A server that answers by a script, so that a mutation leaves each reply well framed.
//!
//! A line is `START=REPLY`, for the requests that begin with START. Lines that fit are used in turn,
//! and the last one stays. In REPLY, `[` and `]` enclose an array, `:1` is a number, `-ERR` an error
//! and `_` nil. Any other word is a string, with `~` for a space and `;` for a line's end.

use std::io::{BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;

use redfence::resp::{encode, frame, parse_integer};
use redfence_fuzz::Reply;
use tempfile::TempDir;

/// It then hangs up, since a scan whose cursor never returns to 0 rightly goes on.
const MOST_REQUESTS: usize = 200;
const DEEPEST: usize = 8;
/// No server has more bytes or elements, and the tools add them up.
const LARGEST: i64 = 1 << 48;

pub struct Server {
    folder: TempDir,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    lines: Vec<(String, Vec<u8>)>,
    requests: Vec<String>,
}

impl Server {
    pub fn start() -> Self {
        let (folder, state) = (TempDir::new().unwrap(), Arc::<Mutex<State>>::default());
        let (listener, shared) = (UnixListener::bind(folder.path().join("sock")), state.clone());
        thread::spawn(move || {
            for stream in listener.unwrap().incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(&stream, &state));
            }
        });
        Self { folder, state }
    }

    pub fn url(&self) -> String {
        format!("unix://{}/sock", self.folder.path().display())
    }

    pub fn follow(&self, script: &[u8]) {
        let lines = script.split(|&byte| byte == b'\n').filter_map(|line| {
            let (start, words) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
            let reply = reply(&mut words[1..].split(|&byte| byte == b' '), 0)?;
            Some((String::from_utf8_lossy(start).into_owned(), reply))
        });
        *self.state.lock().unwrap() = State { lines: lines.collect(), requests: Vec::new() };
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut stream: &UnixStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let words: Vec<_> =
            Reply::read(&mut reader).ok()?.items().iter().map(Reply::text).collect();
        let reply = state.lock().unwrap().answer(words.join(" "))?;
        stream.write_all(&reply).ok()?;
    }
}

impl State {
    fn answer(&mut self, request: String) -> Option<Vec<u8>> {
        let mut fitting =
            (0..self.lines.len()).filter(|&at| request.starts_with(&self.lines[at].0));
        let reply = match (fitting.next(), fitting.next()) {
            // The tools would connect to any address in it.
            _ if request.starts_with("CLUSTER SLOTS") => encode::error("NOPERM"),
            (Some(first), Some(_)) => self.lines.remove(first).1,
            (Some(only), None) => self.lines[only].1.clone(),
            (None, _) => frame::OK.to_vec(),
        };
        self.requests.push(request);
        (self.requests.len() <= MOST_REQUESTS).then_some(reply)
    }
}

fn reply<'a>(words: &mut impl Iterator<Item = &'a [u8]>, depth: usize) -> Option<Vec<u8>> {
    Some(match words.next()? {
        b"]" => return None,
        b"[" if depth < DEEPEST => {
            let items: Vec<_> = std::iter::from_fn(|| reply(words, depth + 1)).collect();
            encode::array(items.iter().map(Vec::as_slice))
        }
        b"_" => b"$-1\r\n".to_vec(),
        [b':', digits @ ..] => encode::integer(parse_integer(digits).unwrap_or(0).min(LARGEST)),
        [b'-', word @ ..] => encode::error(text(word, b" ")),
        word => encode::text_like(b"$", &text(word, b"\r\n")),
    })
}

fn text(word: &[u8], line_end: &[u8]) -> Vec<u8> {
    let spelt = word.iter().flat_map(|byte| match byte {
        b'~' => b" ",
        b';' | b'\r' => line_end,
        byte => std::slice::from_ref(byte),
    });
    spelt.copied().collect()
}
