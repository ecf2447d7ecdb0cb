//! `wasi:sockets` of WASI 0.2 and 0.3: outgoing TCP connections and name lookups, for `tcp` grants only.
//!
//! wasmtime-wasi passes every address that a socket uses to [`SocketGuard`]. The overrides in `p2` and `p3` check
//! names, and report each write to the audit log, since a connection can outlast the call that opened it.

mod guard;
mod p2;
mod p3;

pub use self::guard::SocketGuard;
pub use self::p2::add_p2_to_linker;
pub use self::p3::add_p3_to_linker;
use crate::sandbox::denial::Denial;
use crate::sandbox::store_data::StoreData;

/// Without a grant, a socket only serves to name its address in the denial, so a guest gets few file descriptors.
const MAX_SOCKETS_WITHOUT_GRANT: usize = 4;

/// Returns whether the guest may create another `Socket`, and records a denial if not.
fn check_socket_count<Socket: 'static>(data: &mut StoreData) -> wasmtime::Result<bool> {
    if data.host.active_call()?.context.policy.permissions.tcp_endpoints().next().is_some() {
        return Ok(true);
    }
    let entries = data.table.iter();
    let is_allowed = entries.filter(|(_, entry)| entry.entry().is::<Socket>()).count() < MAX_SOCKETS_WITHOUT_GRANT;
    if !is_allowed {
        data.host.recorder.record_denial(Denial::Tcp("HOST:PORT".into()));
    }
    Ok(is_allowed)
}

fn deny_udp_socket<T, E>(data: &StoreData, error: E) -> wasmtime::Result<(Result<T, E>,)> {
    data.host.recorder.record_denial(Denial::Socket);
    Ok((Err(error),))
}
