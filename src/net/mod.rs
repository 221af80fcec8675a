//! Non-blocking sockets and their buffers, for clients and links alike.

mod buffer;
pub mod certificates;
mod listener;
mod ports;
mod reloading;
mod send_queues;
mod socket;
mod tls;

pub use buffer::Buffer;
pub use listener::Listener;
pub use ports::Ports;
pub use reloading::Reloading;
pub use send_queues::SendQueues;
pub use socket::{Received, Socket, Stream, tune};
pub use tls::Tls;
