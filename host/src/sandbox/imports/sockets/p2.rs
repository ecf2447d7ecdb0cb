//! The overrides of `wasi:sockets` 0.2.

use std::net::IpAddr;

use bytes::Bytes;
use wasmtime::component::{Linker, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{Host as _, HostResolveAddressStream, ResolveAddressStream};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddress, IpAddressFamily, Network};
use wasmtime_wasi::p2::bindings::sockets::tcp::{HostTcpSocket, TcpSocket};
use wasmtime_wasi::p2::bindings::sockets::tcp_create_socket::Host as _;
use wasmtime_wasi::p2::bindings::sockets::udp::UdpSocket;
use wasmtime_wasi::p2::pipe::ClosedOutputStream;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, OutputStream, Pollable, SocketResult, StreamResult};
use wasmtime_wasi::sockets::WasiSocketsView;

use super::{SocketGuard, check_socket_count, deny_udp_socket};
use crate::permissions::TcpEndpoint;
use crate::sandbox::imports::WASI_P2_VERSION;
use crate::sandbox::store_data::StoreData;

type Store<'a> = StoreContextMut<'a, StoreData>;

pub fn add_p2_to_linker(linker: &mut Linker<StoreData>) -> Result<()> {
    let format_name = |interface: &str| format!("wasi:sockets/{interface}@{WASI_P2_VERSION}");
    linker.instance(&format_name("tcp-create-socket"))?.func_wrap(
        "create-tcp-socket",
        |mut store: Store<'_>, (family,): (IpAddressFamily,)| match check_socket_count::<TcpSocket>(store.data_mut())? {
            true => to_guest_result(store.data_mut().sockets().create_tcp_socket(family)),
            false => Ok((Err(ErrorCode::AccessDenied),)),
        },
    )?;
    linker
        .instance(&format_name("tcp"))?
        .func_wrap("[method]tcp-socket.finish-connect", |mut store: Store<'_>, (socket,)| {
            to_guest_result(finish_connect(store.data_mut(), socket))
        })?;
    linker.instance(&format_name("udp-create-socket"))?.func_wrap(
        "create-udp-socket",
        |store: Store<'_>, _: (IpAddressFamily,)| {
            deny_udp_socket::<Resource<UdpSocket>, _>(store.data(), ErrorCode::AccessDenied)
        },
    )?;
    let mut lookup = linker.instance(&format_name("ip-name-lookup"))?;
    lookup.func_wrap("resolve-addresses", |mut store: Store<'_>, (network, name): (_, String)| {
        to_guest_result(start_lookup(store.data_mut(), network, &name))
    })?;
    lookup.func_wrap("[method]resolve-address-stream.resolve-next-address", |mut store: Store<'_>, (lookup,)| {
        to_guest_result(read_next_address(store.data_mut(), lookup))
    })
}

fn to_guest_result<T>(result: SocketResult<T>) -> Result<(Result<T, ErrorCode>,)> {
    result.map(Ok).or_else(|error| error.downcast().map(Err)).map(|result| (result,))
}

fn start_lookup(
    data: &mut StoreData,
    network: Resource<Network>,
    name: &str,
) -> SocketResult<Resource<ResolveAddressStream>> {
    let host = data.host.socket_guard.check_lookup(name).ok_or(ErrorCode::AccessDenied)?;
    let lookup = data.sockets().resolve_addresses(network, host.to_string())?;
    data.host.socket_guard.set_lookup_host(lookup.rep(), host);
    Ok(lookup)
}

fn read_next_address(data: &mut StoreData, lookup: Resource<ResolveAddressStream>) -> SocketResult<Option<IpAddress>> {
    let host = data.host.socket_guard.get_lookup_host(lookup.rep());
    let next = data.sockets().resolve_next_address(lookup)?;
    if let Some((host, address)) = host.zip(next) {
        let address = match address {
            IpAddress::Ipv4(octets) => IpAddr::from(<[u8; 4]>::from(octets)),
            IpAddress::Ipv6(segments) => IpAddr::from(<[u16; 8]>::from(segments)),
        };
        data.host.socket_guard.record_resolved_address(&host, address);
    }
    Ok(next)
}

fn finish_connect(
    data: &mut StoreData,
    socket: Resource<TcpSocket>,
) -> SocketResult<(Resource<DynInputStream>, Resource<DynOutputStream>)> {
    let borrow_socket = || Resource::new_borrow(socket.rep());
    let (input, output) = data.sockets().finish_connect(borrow_socket())?;
    // A socket that the peer has already reset has no remote address, and sends nothing.
    if let Ok(address) = data.sockets().remote_address(borrow_socket()) {
        let guard = data.host.socket_guard.clone();
        let (Ok(endpoint) | Err(endpoint)) = guard.find_endpoint(address.into());
        let stream = data.table.get_mut(&output)?;
        let inner = std::mem::replace(stream, Box::new(ClosedOutputStream));
        *stream = Box::new(AuditedOutputStream { inner, endpoint, guard });
    }
    Ok((input, output))
}

struct AuditedOutputStream {
    inner: DynOutputStream,
    endpoint: TcpEndpoint,
    guard: SocketGuard,
}

#[async_trait::async_trait]
impl OutputStream for AuditedOutputStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.guard.record_write(&self.endpoint, &bytes);
        self.inner.write(bytes)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.inner.check_write()
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}

#[async_trait::async_trait]
impl Pollable for AuditedOutputStream {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}
