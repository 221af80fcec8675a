//! The Redis wire protocol: where requests and replies begin and end.

pub mod encode;
pub mod frame;
mod inline;
mod lookahead;
mod number;
mod parser;
mod request;
mod scanner;

pub use lookahead::Lookahead;
pub use number::parse_integer;
pub use parser::{Limits, Parsed, Parser, ProtocolError};
pub use request::{OwnedRequest, PartialRequest, Request, is_keyword};
pub use scanner::{MalformedReply, Scanned, Scanner};
