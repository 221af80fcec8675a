//! How many bytes a TCP socket has taken that its peer has not acknowledged.
//!
//! `SIOCOUTQ` would say, but takes `unsafe`. This asks Linux as `ss` does: see sock_diag(7).

use std::io::Read;
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};

const AF_NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
const TCP_LISTEN: u8 = 10;
const REQUEST_LEN: u32 = 72;
// Offsets in the answer: an `nlmsghdr`, and then an `inet_diag_msg`.
const TYPE: usize = 4;
const STATE: usize = 17;
const WRITE_QUEUE: usize = 76;

/// `None` where the kernel does not answer such questions.
pub struct SendQueues(Option<Socket>);

impl Default for SendQueues {
    fn default() -> Self {
        let open = || Socket::new(AF_NETLINK.into(), Type::DGRAM, Some(NETLINK_SOCK_DIAG.into()));
        let socket = cfg!(target_os = "linux").then(open).and_then(Result::ok);
        Self(socket.filter(|socket| socket.set_nonblocking(true).is_ok()))
    }
}

impl SendQueues {
    /// Zero if it cannot be known.
    pub fn unsent(&self, local: SocketAddr, peer: SocketAddr) -> usize {
        self.ask(local, peer).unwrap_or(0) as usize
    }

    fn ask(&self, local: SocketAddr, peer: SocketAddr) -> Option<u32> {
        let (mut socket, mut answer) = (self.0.as_ref()?, [0; WRITE_QUEUE + 4]);
        // The kernel has answered by the time that `send` returns, and cuts the answer to fit.
        socket.send(&request(local, peer)).ok()?;
        let is_whole = socket.read(&mut answer).ok()? == answer.len();
        // Where there is no such connection, it finds the listener.
        let is_found = answer[TYPE..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes())
            && answer[STATE] != TCP_LISTEN;
        answer.last_chunk().filter(|_| is_whole && is_found).map(|&it| u32::from_ne_bytes(it))
    }
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(local: SocketAddr, peer: SocketAddr) -> Vec<u8> {
    let padded = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let family = i32::from(Domain::for_address(peer)) as u8;
    let (sequence_and_sender, any_state, any_interface, no_cookie) =
        ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
    [
        &REQUEST_LEN.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &[family, IPPROTO_TCP, 0, 0],
        &any_state,
        &local.port().to_be_bytes(),
        &peer.port().to_be_bytes(),
        &padded(local),
        &padded(peer),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn it_counts_what_the_peer_has_no_room_for() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _reader = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut writer, peer) = listener.accept().unwrap();
        let (queues, local) = (SendQueues::default(), writer.local_addr().unwrap());
        assert_eq!(queues.unsent(local, peer), 0);

        writer.set_nonblocking(true).unwrap();
        let written: usize = std::iter::from_fn(|| writer.write(&[0; 65_536]).ok()).sum();
        assert!((1..written).contains(&queues.unsent(local, peer)));
        assert_eq!(queues.unsent(local, (peer.ip(), 1).into()), 0);
    }
}
