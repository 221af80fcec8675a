//! Subscriptions, followed by the counts in Redis's own confirmations.

use super::Protocol;
use crate::command::Channels;
use crate::resp::frame;

/// What is still to come in answer to one subscribe or unsubscribe command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Confirmations {
    pub channels: Channels,
    /// One frame per argument. Zero stands for a bare unsubscribe, which ends when none are left.
    pub frames: usize,
    /// CLIENT REPLY hides the command's error, but not its confirmations.
    pub muted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sense {
    Reply,
    /// Redis sent it unasked.
    Push,
    Confirmation {
        is_last: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Subscriptions {
    pub named: u64,
    pub patterns: u64,
    pub shards: u64,
}

impl Subscriptions {
    pub fn any(&self) -> bool {
        *self != Self::default()
    }

    /// Tells what a frame on a client's own link is, and counts it if it is `expected`.
    pub fn sense(
        &mut self,
        frame: &[u8],
        protocol: Protocol,
        monitoring: bool,
        expected: Option<&mut Confirmations>,
    ) -> Sense {
        let is_pong = || {
            frame::aggregate(frame).and_then(|(_, mut parts)| frame::text(parts.next()?))
                == Some(b"pong")
        };
        let is_push = match frame {
            [b'*', ..] => protocol == Protocol::Resp2 && self.any() && !is_pong(),
            // A line from MONITOR starts with the time.
            [b'+', second, ..] => monitoring && second.is_ascii_digit() && frame.contains(&b'['),
            _ => frame::is_push(frame),
        };
        let confirmed = if is_push || expected.is_some() { self.confirm(frame) } else { None };
        match expected.filter(|expected| confirmed == Some(expected.channels)) {
            Some(expected) => Sense::Confirmation { is_last: expected.count(self) },
            None if is_push => Sense::Push,
            None => Sense::Reply,
        }
    }

    /// Takes note of `frame` if it is a confirmation, and says of which kind.
    fn confirm(&mut self, frame: &[u8]) -> Option<Channels> {
        let (_, mut elements) = frame::aggregate(frame)?;
        let channels = match frame::text(elements.next()?)? {
            b"subscribe" | b"unsubscribe" => Channels::Named,
            b"psubscribe" | b"punsubscribe" => Channels::Pattern,
            b"ssubscribe" | b"sunsubscribe" => Channels::Shard,
            _ => return None,
        };
        // Names and patterns are counted together; shard channels apart.
        let count = u64::try_from(frame::integer(elements.nth(1)?)?).ok()?;
        match channels {
            Channels::Named => self.named = count.saturating_sub(self.patterns),
            Channels::Pattern => self.patterns = count.saturating_sub(self.named),
            Channels::Shard => self.shards = count,
        }
        Some(channels)
    }

    fn count(&self, channels: Channels) -> u64 {
        match channels {
            Channels::Named => self.named,
            Channels::Pattern => self.patterns,
            Channels::Shard => self.shards,
        }
    }
}

impl Confirmations {
    /// Counts one confirmation, after which the client has `subscriptions`. True if it was the last.
    fn count(&mut self, subscriptions: &Subscriptions) -> bool {
        if self.frames == 0 {
            return subscriptions.count(self.channels) == 0;
        }
        self.frames -= 1;
        self.frames == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confirmation(word: &str, count: u64) -> Vec<u8> {
        format!("*3\r\n${}\r\n{word}\r\n$1\r\nc\r\n:{count}\r\n", word.len()).into_bytes()
    }

    #[test]
    fn a_bare_unsubscribe_ends_while_patterns_remain() {
        let mut subscriptions = Subscriptions { named: 2, patterns: 1, shards: 0 };
        let mut expected = Confirmations { channels: Channels::Named, frames: 0, muted: false };
        subscriptions.confirm(&confirmation("unsubscribe", 2));
        assert!(!expected.count(&subscriptions));
        subscriptions.confirm(&confirmation("unsubscribe", 1));
        assert!(expected.count(&subscriptions));
        assert!(subscriptions.any());
    }

    #[test]
    fn a_count_of_zero_says_nothing_of_shard_channels() {
        let mut subscriptions = Subscriptions::default();
        subscriptions.confirm(&confirmation("ssubscribe", 1));
        subscriptions.confirm(&confirmation("unsubscribe", 0));
        assert_eq!(subscriptions, Subscriptions { named: 0, patterns: 0, shards: 1 });
        assert_eq!(subscriptions.confirm(&confirmation("message", 0)), None);
    }
}
