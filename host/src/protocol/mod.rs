//! JSON-RPC and MCP, for every transport.
//!
//! A transport passes a client's bytes through [`parse_payload`] to that client's [`Session`], with a
//! [`ClientSender`] for the messages that precede the reply.

mod client;
mod dispatch;
mod encoding;
mod error;
pub mod gateway;
mod headers;
mod invoke;
mod legacy;
mod lists;
mod message;
mod notifications;
mod questions;
mod reply;
pub mod request;
mod request_state;
mod session;

use tokio::sync::watch;

pub use self::encoding::encode_call_output;
pub use self::gateway::ToolListingMode;
pub use self::message::{IncomingPayload, MAX_MESSAGE_SIZE, Message, parse_payload, reject_oversized_message};
pub use self::reply::Reply;
pub use self::request_state::RequestStateCipher;
pub use self::session::{PeerInfo, PendingReply, Session};
use crate::call::SharedCallServices;
pub use crate::model::{Revision, RpcError};

/// What all sessions share.
pub struct Server {
    pub services: SharedCallServices,
    pub tool_mode: ToolListingMode,
    pub cipher: RequestStateCipher,
}

impl Server {
    /// Tells the server that every reply that is ready has been sent, so work done now delays no client.
    pub fn notify_idle(&self) {
        self.services.sandbox.pool.refill_spares();
    }
}

/// Sends the server's notifications and requests to a client.
pub trait ClientSender: Send + Sync {
    /// Queues one message without blocking.
    fn send(&self, message: Vec<u8>);

    /// No plugin starts for this client while the signal is true.
    fn backpressure_signal(&self) -> Option<&watch::Receiver<bool>> {
        None
    }
}
