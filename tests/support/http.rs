//! Just enough HTTP to ask the admin port.

use std::net::SocketAddr;

use super::Client;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers.
    pub head: String,
    pub body: String,
}

/// Speaks HTTP/1.0, so that the body is never chunked and ends with the connection.
pub fn get(addr: SocketAddr, path: &str) -> Response {
    let mut client = Client::connect(addr);
    client.send_raw(format!("GET {path} HTTP/1.0\r\nHost: {addr}\r\n\r\n"));
    Response::read(client)
}

impl Response {
    pub fn read(mut client: Client) -> Self {
        let response = String::from_utf8(client.read_to_close().0).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, head: head.to_owned(), body: body.to_owned() }
    }
}
