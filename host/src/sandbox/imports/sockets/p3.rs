//! The overrides of `wasi:sockets` 0.3.

use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc;
use wasmtime::component::{
    Access, Accessor, Destination, FutureReader, Linker, Resource, Source, StreamConsumer, StreamProducer,
    StreamReader, StreamResult,
};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::p3::bindings::sockets::ip_name_lookup::{self, HostWithStore};
use wasmtime_wasi::p3::bindings::sockets::types::{
    ErrorCode, HostTcpSocket, HostTcpSocketWithStore, IpAddress, IpAddressFamily, TcpSocket, UdpSocket,
};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsView};

use super::{SocketGuard, check_socket_count, deny_udp_socket};
use crate::permissions::TcpEndpoint;
use crate::sandbox::imports::WASI_P3_VERSION;
use crate::sandbox::store_data::StoreData;

/// Each connection buffers at most two chunks.
const MAX_SEND_CHUNK_BYTES: usize = 16 * 1024;

type Store<'a> = StoreContextMut<'a, StoreData>;

pub fn add_p3_to_linker(linker: &mut Linker<StoreData>) -> Result<()> {
    let mut types = linker.instance(&format!("wasi:sockets/types@{WASI_P3_VERSION}"))?;
    types.func_wrap("[static]tcp-socket.create", |mut store: Store<'_>, (family,): (IpAddressFamily,)| {
        if !check_socket_count::<TcpSocket>(store.data_mut())? {
            return Ok((Err(ErrorCode::AccessDenied),));
        }
        let socket = HostTcpSocket::create(&mut store.data_mut().sockets(), family);
        Ok((socket.map(Ok).or_else(|error| error.downcast().map(Err))?,))
    })?;
    types.func_wrap("[method]tcp-socket.send", |store: Store<'_>, (socket, data)| {
        Ok((send_stream(store, socket, data)?,))
    })?;
    types.func_wrap("[static]udp-socket.create", |store: Store<'_>, _: (IpAddressFamily,)| {
        deny_udp_socket::<Resource<UdpSocket>, _>(store.data(), ErrorCode::AccessDenied)
    })?;
    let mut lookup = linker.instance(&format!("wasi:sockets/ip-name-lookup@{WASI_P3_VERSION}"))?;
    lookup.func_wrap_concurrent("resolve-addresses", |accessor: &Accessor<StoreData>, (name,): (String,)| {
        Box::pin(async move { Ok((resolve_addresses(accessor, &name).await?,)) })
    })
}

async fn resolve_addresses(
    accessor: &Accessor<StoreData>,
    name: &str,
) -> Result<Result<Vec<IpAddress>, ip_name_lookup::ErrorCode>> {
    let guard = accessor.with(|mut access| access.data_mut().host.socket_guard.clone());
    let Some(host) = guard.check_lookup(name) else { return Ok(Err(ip_name_lookup::ErrorCode::AccessDenied)) };
    let sockets = accessor.with_getter::<WasiSockets>(StoreData::sockets);
    let addresses = WasiSockets::resolve_addresses(&sockets, host.to_string()).await?;
    for address in addresses.iter().flatten() {
        let address = match *address {
            IpAddress::Ipv4(octets) => IpAddr::from(<[u8; 4]>::from(octets)),
            IpAddress::Ipv6(segments) => IpAddr::from(<[u16; 8]>::from(segments)),
        };
        guard.record_resolved_address(&host, address);
    }
    Ok(addresses)
}

/// Passes `data` to the socket through a channel, whose sending end reports each write.
fn send_stream(
    mut store: Store<'_>,
    socket: Resource<TcpSocket>,
    mut data: StreamReader<u8>,
) -> Result<FutureReader<Result<(), ErrorCode>>> {
    let address =
        HostTcpSocket::get_remote_address(&mut store.data_mut().sockets(), Resource::new_borrow(socket.rep()));
    // A socket without a remote address sends nothing.
    if let Ok(address) = address {
        let guard = store.data().host.socket_guard.clone();
        let (Ok(endpoint) | Err(endpoint)) = guard.find_endpoint(address.into());
        let (sender, receiver) = mpsc::channel(0);
        data.pipe(&mut store, AuditedConsumer { sender, endpoint, guard })?;
        data = StreamReader::new(&mut store, ChannelProducer(receiver))?;
    }
    WasiSockets::send(Access::<_, WasiSockets>::new(store, StoreData::sockets), socket, data)
}

struct AuditedConsumer {
    sender: mpsc::Sender<Bytes>,
    endpoint: TcpEndpoint,
    guard: SocketGuard,
}

impl StreamConsumer<StoreData> for AuditedConsumer {
    type Item = u8;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        store: Store<'_>,
        source: Source<'_, u8>,
        is_cancelled: bool,
    ) -> Poll<Result<StreamResult>> {
        match self.sender.poll_ready(context) {
            Poll::Pending if is_cancelled => return Poll::Ready(Ok(StreamResult::Cancelled)),
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Err(_)) => return Poll::Ready(Ok(StreamResult::Dropped)),
            Poll::Ready(Ok(())) => {}
        }
        let mut source = source.as_direct(store);
        // An empty write only checks for readiness.
        if let Some(chunk) = source.remaining()?.chunks(MAX_SEND_CHUNK_BYTES).next().map(Bytes::copy_from_slice) {
            self.guard.record_write(&self.endpoint, &chunk);
            source.mark_read(chunk.len());
            if self.sender.start_send(chunk).is_err() {
                return Poll::Ready(Ok(StreamResult::Dropped));
            }
        }
        Poll::Ready(Ok(StreamResult::Completed))
    }
}

struct ChannelProducer(mpsc::Receiver<Bytes>);

impl StreamProducer<StoreData> for ChannelProducer {
    type Item = u8;
    type Buffer = Bytes;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        _store: Store<'a>,
        mut destination: Destination<'a, u8, Bytes>,
        is_cancelled: bool,
    ) -> Poll<Result<StreamResult>> {
        Poll::Ready(Ok(match self.0.poll_next_unpin(context) {
            Poll::Pending if is_cancelled => StreamResult::Cancelled,
            Poll::Pending => return Poll::Pending,
            Poll::Ready(None) => StreamResult::Dropped,
            Poll::Ready(Some(chunk)) => {
                destination.set_buffer(chunk);
                StreamResult::Completed
            }
        }))
    }
}
