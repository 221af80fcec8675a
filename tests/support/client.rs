//! A blocking client that hides nothing: it sends what it is told and returns the bytes that came.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};

use super::{PATIENCE, Reply};

/// A request: `"SET a 1"`, split at spaces, or `["SET", "a", "two words"]`, taken as it is.
pub trait Words {
    fn words(&self) -> Vec<&[u8]>;
}

impl Words for str {
    fn words(&self) -> Vec<&[u8]> {
        self.split_ascii_whitespace().map(str::as_bytes).collect()
    }
}

impl Words for String {
    fn words(&self) -> Vec<&[u8]> {
        self.as_str().words()
    }
}

impl<T: AsRef<[u8]>> Words for [T] {
    fn words(&self) -> Vec<&[u8]> {
        self.iter().map(T::as_ref).collect()
    }
}

impl<T: AsRef<[u8]>, const N: usize> Words for [T; N] {
    fn words(&self) -> Vec<&[u8]> {
        self.as_slice().words()
    }
}

impl<T: AsRef<[u8]>> Words for Vec<T> {
    fn words(&self) -> Vec<&[u8]> {
        self.as_slice().words()
    }
}

impl<T: Words + ?Sized> Words for &T {
    fn words(&self) -> Vec<&[u8]> {
        T::words(self)
    }
}

/// A request as an array of bulk strings.
pub fn encode(request: impl Words) -> Vec<u8> {
    let words = request.words();
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        write!(bytes, "${}\r\n", word.len()).unwrap();
        bytes.extend_from_slice(word);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

/// Several requests, one after the other.
pub fn pipeline(requests: &[impl Words]) -> Vec<u8> {
    requests.iter().map(encode).collect::<Vec<_>>().concat()
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    #[track_caller]
    pub fn connect(addr: SocketAddr) -> Self {
        Self::try_connect(addr).unwrap()
    }

    pub fn try_connect(addr: SocketAddr) -> io::Result<Self> {
        TcpStream::connect(addr).map(Self::over)
    }

    /// Connects from a chosen address. Redis takes 127.0.0.2 for another host.
    pub fn connect_from(source: impl Into<IpAddr>, addr: SocketAddr) -> Self {
        let socket = Socket::new(Domain::for_address(addr), Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::new(source.into(), 0).into()).unwrap();
        socket.connect(&addr.into()).unwrap();
        Self::over(socket.into())
    }

    fn over(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.stream().local_addr().unwrap()
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn send(&mut self, request: impl Words) {
        self.send_raw(encode(request));
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.0)
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("a reply")
    }

    #[track_caller]
    pub fn read_many(&mut self, count: usize) -> Vec<Reply> {
        let mut replies = Vec::with_capacity(count);
        while replies.len() < count {
            match self.try_read() {
                Ok(reply) => replies.push(reply),
                Err(error) => {
                    panic!("{error} at reply {} of {count}: {:?}", replies.len(), replies.last())
                }
            }
        }
        replies
    }

    pub fn try_call(&mut self, request: impl Words) -> io::Result<Reply> {
        self.stream().write_all(&encode(request))?;
        self.try_read()
    }

    #[track_caller]
    pub fn call(&mut self, request: impl Words) -> Reply {
        self.try_call(request).expect("a reply")
    }

    /// Calls, and asserts that the reply is `+OK`.
    #[track_caller]
    pub fn ok(&mut self, request: impl Words) {
        assert_eq!(self.call(request), "+OK\r\n");
    }

    /// Sends the requests in one write, and reads one reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, requests: &[impl Words]) -> Vec<Reply> {
        self.send_raw(pipeline(requests));
        self.read_many(requests.len())
    }

    /// Sends EOF, and leaves the connection open for reading.
    pub fn half_close(&mut self) {
        self.stream().shutdown(Shutdown::Write).unwrap();
    }

    /// All that comes until the other side closes. Fails if it stays open.
    #[track_caller]
    pub fn read_to_close(&mut self) -> Reply {
        let mut bytes = Vec::new();
        match self.0.read_to_end(&mut bytes) {
            Err(error) if error.kind() != ErrorKind::ConnectionReset => {
                panic!("still open ({error}) after {:?}", Reply(bytes))
            }
            _ => Reply(bytes),
        }
    }

    /// Asserts that the other side closes with nothing more said.
    #[track_caller]
    pub fn assert_closed(&mut self) {
        assert_eq!(self.read_to_close(), "");
    }
}
