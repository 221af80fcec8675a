//! A load generator for what redis-benchmark cannot do: conversations, subscribers and reconnecting.
//!
//! One thread plays all the clients. Each sends a step, waits for its replies, and goes on.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Events, Poll, Token};
use redfence::net::{Received, Socket, Stream, Tls};
use redfence::resp::Scanner;
use rustls::{ClientConfig, ClientConnection};

use crate::support::{Words, pipeline};

/// A server that is silent for this long cannot do what it was asked.
const PATIENCE: Duration = Duration::from_secs(5);
/// New connections come in groups, so that no listener's backlog overflows.
const CONNECTING: usize = 100;

/// Requests that go in one write, and how many replies end the wait.
#[derive(Clone)]
pub struct Step {
    requests: Vec<u8>,
    replies: usize,
}

impl Step {
    pub fn call(request: impl Words) -> Self {
        Self::pipeline(&[request])
    }

    pub fn pipeline(requests: &[impl Words]) -> Self {
        Self { requests: pipeline(requests), replies: requests.len() }
    }

    pub fn hear_message() -> Self {
        Self { requests: Vec::new(), replies: 1 }
    }
}

/// What one client does.
#[derive(Clone, Default)]
pub struct Part {
    /// Done once, and not measured.
    pub greeting: Vec<Step>,
    /// Done in each round.
    pub steps: Vec<Step>,
    /// It closes its connection after each round.
    pub reconnects: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub replies: usize,
    pub has_errors: bool,
    /// How long each step took, in microseconds.
    pub waits: Vec<f64>,
}

struct Player<'a> {
    part: &'a Part,
    socket: Option<Socket>,
    scanner: Scanner,
    /// The steps to go round, how many have begun, and how many are to.
    steps: &'a [Step],
    begun: usize,
    planned: usize,
    /// Below zero when messages have come early.
    owed: isize,
    asked_at: Option<Instant>,
    transcript: Option<Vec<u8>>,
}

pub struct Crowd<'a> {
    addr: SocketAddr,
    tls: Option<Arc<ClientConfig>>,
    poll: Poll,
    players: Vec<Player<'a>>,
    scratch: Vec<u8>,
}

impl<'a> Crowd<'a> {
    /// Connects a client for each part, and has it greet.
    pub fn gather(
        addr: SocketAddr,
        tls: Option<Arc<ClientConfig>>,
        parts: &'a [Part],
    ) -> io::Result<Self> {
        let (poll, scratch) = (Poll::new()?, vec![0; 256 * 1024]);
        let mut crowd = Self { addr, tls, poll, players: Vec::new(), scratch };
        for group in parts.chunks(CONNECTING) {
            let first = crowd.players.len();
            crowd.players.extend(group.iter().map(Player::new));
            if crowd.run(first)?.has_errors {
                return Err(io::Error::other("a greeting was refused"));
            }
        }
        Ok(crowd)
    }

    pub fn play(&mut self, rounds: usize) -> io::Result<Outcome> {
        for player in &mut self.players {
            player.steps = &player.part.steps;
            (player.begun, player.planned) = (0, rounds * player.steps.len());
        }
        self.run(0)
    }

    /// Plays one round, and returns what each client was told.
    pub fn rehearse(&mut self) -> io::Result<Vec<Vec<u8>>> {
        self.players.iter_mut().for_each(|player| player.transcript = Some(Vec::new()));
        self.play(1)?;
        Ok(self.players.iter_mut().filter_map(|player| player.transcript.take()).collect())
    }

    /// Runs the players from `first` on to the end of their plans.
    fn run(&mut self, first: usize) -> io::Result<Outcome> {
        let (mut outcome, mut events) = (Outcome::default(), Events::with_capacity(1024));
        let mut busy = 0;
        for index in first..self.players.len() {
            self.advance(index, &mut outcome)?;
            busy += usize::from(self.players[index].is_busy());
        }
        while busy > 0 {
            self.poll.poll(&mut events, Some(PATIENCE))?;
            if events.is_empty() {
                return Err(ErrorKind::TimedOut.into());
            }
            for event in &events {
                let player = &mut self.players[event.token().0];
                let was_busy = player.is_busy();
                player.socket.iter_mut().for_each(|socket| socket.note(event));
                player.listen(&mut self.scratch, &mut outcome)?;
                self.advance(event.token().0, &mut outcome)?;
                busy -= usize::from(was_busy && !self.players[event.token().0].is_busy());
            }
        }
        Ok(outcome)
    }

    /// Begins the next steps that a player is ready for, and sends what it can.
    fn advance(&mut self, index: usize, outcome: &mut Outcome) -> io::Result<()> {
        let player = &mut self.players[index];
        while player.owed <= 0 {
            if let Some(asked_at) = player.asked_at.take() {
                outcome.waits.push(asked_at.elapsed().as_secs_f64() * 1e6);
            }
            if player.part.reconnects && player.begun.is_multiple_of(player.steps.len()) {
                player.socket = None;
            }
            if player.begun == player.planned {
                break;
            }
            let step = &player.steps[player.begun % player.steps.len()];
            player.begun += 1;
            player.owed += step.replies as isize;
            player.asked_at = Some(Instant::now());
            let socket = match &mut player.socket {
                Some(socket) => socket,
                none => {
                    let stream = connect(self.addr, self.tls.as_ref())?;
                    none.insert(Socket::new(stream, self.poll.registry(), Token(index))?)
                }
            };
            socket.outbox.push(&step.requests);
        }
        player.socket.iter_mut().try_for_each(|socket| socket.flush(usize::MAX).map(drop))
    }
}

impl<'a> Player<'a> {
    fn new(part: &'a Part) -> Self {
        Self {
            part,
            socket: None,
            scanner: Scanner::default(),
            steps: &part.greeting,
            begun: 0,
            planned: part.greeting.len(),
            owed: 0,
            asked_at: None,
            transcript: None,
        }
    }

    fn is_busy(&self) -> bool {
        self.owed > 0 || self.begun < self.planned
    }

    fn listen(&mut self, scratch: &mut [u8], outcome: &mut Outcome) -> io::Result<()> {
        while let Some(socket) = self.socket.as_mut().filter(|socket| socket.is_readable()) {
            let bytes = match socket.read(scratch)? {
                Received::Bytes(bytes) => bytes,
                Received::Nothing => continue,
                Received::End => return Err(ErrorKind::UnexpectedEof.into()),
            };
            let replies = self.scanner.scan(bytes, usize::MAX).map_err(io::Error::other)?.replies;
            self.owed -= replies as isize;
            outcome.replies += replies;
            outcome.has_errors |= self.scanner.take_met_error();
            self.transcript.iter_mut().for_each(|transcript| transcript.extend(bytes));
        }
        Ok(())
    }
}

fn connect(addr: SocketAddr, tls: Option<&Arc<ClientConfig>>) -> io::Result<Stream> {
    let tls = tls.map(|config| ClientConnection::new(config.clone(), addr.ip().into()));
    let tls = tls.transpose().map_err(io::Error::other)?.map(Tls::new);
    Stream::connect(addr, tls)
}
