//! Non-blocking sockets and their buffers, for clients and links alike.

mod buffer;
mod ports;
mod socket;

pub use buffer::Buffer;
pub use ports::Ports;
pub use socket::{Received, Socket};
