//! Message framing and I/O. The `protocol` module interprets the messages.

pub mod http;
pub mod stdio;
