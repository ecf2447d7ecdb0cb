//! Data types that the other modules share. They do not depend on wasmtime.

mod call;
mod content;
mod csp;
mod identity;
mod json;
mod jsonrpc;
mod listing;
mod question;
mod revision;

pub use call::*;
pub use content::*;
pub use identity::*;
pub use json::*;
pub use jsonrpc::*;
pub use listing::*;
pub use question::*;
pub use revision::*;
