//! The errors with which a node says that a request belongs elsewhere. It did not run.

use crate::resp::frame;

#[derive(Debug, PartialEq)]
pub enum Redirect<'a> {
    /// An empty host means that of the node that said so. `asking` is for a slot that is still moving.
    To { slot: u16, host: &'a str, port: u16, asking: bool },
    /// Some of its keys have moved, and some not yet.
    TryAgain,
}

impl<'a> Redirect<'a> {
    pub const KINDS: [&'static str; 3] = ["moved", "ask", "tryagain"];

    /// Its place in `KINDS`.
    pub fn kind(&self) -> usize {
        match self {
            Self::To { asking, .. } => usize::from(*asking),
            Self::TryAgain => 2,
        }
    }

    #[inline]
    pub fn parse(reply: &'a [u8]) -> Option<Self> {
        if !reply.starts_with(b"-") {
            return None;
        }
        // A script's own TRYAGAIN may come after its writes, so only the server's words count.
        if reply.starts_with(b"-TRYAGAIN Multiple keys request during rehashing") {
            return Some(Self::TryAgain);
        }
        let mut words = str::from_utf8(frame::text(reply)?).ok()?.split(' ');
        let asking = match words.next()? {
            "MOVED" => false,
            "ASK" => true,
            _ => return None,
        };
        let slot = words.next()?.parse().ok()?;
        let (host, port) = words.next()?.rsplit_once(':')?;
        // A cluster that prefers host names says this of a node that has none.
        let host = if host == "?" { "" } else { host };
        // To an error that a script raises, Redis adds where that was.
        words.next().is_none().then_some(Self::To { slot, host, port: port.parse().ok()?, asking })
    }

    /// Whether a node that has said this may say `later` about the same keys, as their move goes on.
    pub fn can_become(&self, later: &Self) -> bool {
        match *self {
            Self::To { slot, host, port, .. } => {
                later == self || *later == Self::To { slot, host, port, asking: false }
            }
            Self::TryAgain => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_kind_of_address() {
        let to = |host, asking| Some(Redirect::To { slot: 12, host, port: 7000, asking });
        assert_eq!(Redirect::parse(b"-MOVED 12 ::1:7000\r\n"), to("::1", false));
        assert_eq!(Redirect::parse(b"-ASK 12 :7000\r\n"), to("", true));
        assert_eq!(Redirect::parse(b"-ASK 12 ?:7000\r\n"), to("", true));
        assert_eq!(Redirect::parse(b"-MOVED to shelf:7000\r\n"), None);
        assert_eq!(Redirect::parse(b"+MOVED 12 a:7000\r\n"), None);
        assert_eq!(Redirect::parse(b"-MOVED 12 a:7000 script: f, on @user_script:1.\r\n"), None);
        assert_eq!(Redirect::parse(b"-MOVED elsewhere\r\n"), None);
    }
}
