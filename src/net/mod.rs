//! Non-blocking sockets and their buffers, for clients and links alike.

mod buffer;
mod socket;

pub use buffer::Buffer;
pub use socket::{Received, Socket};
