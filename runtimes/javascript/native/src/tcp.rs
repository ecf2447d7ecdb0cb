//! Name lookup and outgoing TCP connections over `wasi:sockets`. `node/net/` drives them.

use std::net::{IpAddr, SocketAddr};

use rquickjs::class::Trace;
use rquickjs::prelude::List;
use rquickjs::{Class, Ctx, JsLifetime, Object, TypedArray, Value};
use wasip2::io::error::Error as IoError;
use wasip2::sockets::instance_network::instance_network;
use wasip2::sockets::ip_name_lookup::{ResolveAddressStream, resolve_addresses};
use wasip2::sockets::network::{
    ErrorCode, IpAddress, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress, Ipv6SocketAddress,
};
use wasip2::sockets::tcp::{ShutdownType, TcpSocket};
use wasip2::sockets::tcp_create_socket::create_tcp_socket;

use crate::byte_streams::{ByteReader, ByteWriter, RegisteredPollable, get_open, throw_coded_error};

pub fn install<'js>(_ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    Class::<NameLookup>::define(exports)?;
    Class::<TcpConnection>::define(exports)
}

#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct NameLookup {
    #[qjs(skip_trace)]
    pollable: RegisteredPollable,
    #[qjs(skip_trace)]
    addresses: ResolveAddressStream,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl NameLookup {
    #[qjs(constructor)]
    pub fn new(ctx: Ctx<'_>, hostname: String) -> rquickjs::Result<Self> {
        let addresses = resolve_addresses(&instance_network(), &hostname).map_err(|code| throw_error(&ctx, code))?;
        Ok(Self { pollable: RegisteredPollable::new(addresses.subscribe()), addresses })
    }

    pub fn get_pollable(&self) -> u32 {
        self.pollable.id
    }

    /// Returns all addresses, or `undefined` while the lookup is in progress.
    pub fn take_addresses(&self, ctx: Ctx<'_>) -> rquickjs::Result<Option<Vec<String>>> {
        let mut addresses = Vec::new();
        loop {
            match self.addresses.resolve_next_address() {
                Ok(Some(IpAddress::Ipv4(octets))) => addresses.push(IpAddr::from(<[u8; 4]>::from(octets)).to_string()),
                Ok(Some(IpAddress::Ipv6(words))) => addresses.push(IpAddr::from(<[u16; 8]>::from(words)).to_string()),
                Err(ErrorCode::WouldBlock) if addresses.is_empty() => return Ok(None),
                Ok(None) | Err(ErrorCode::WouldBlock) => return Ok(Some(addresses)),
                Err(code) => return Err(throw_error(&ctx, code)),
            }
        }
    }
}

/// Child resources precede the socket, so that they are dropped first.
#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct TcpConnection {
    #[qjs(skip_trace)]
    streams: Option<(ByteReader, ByteWriter)>,
    #[qjs(skip_trace)]
    socket: Option<(RegisteredPollable, TcpSocket)>,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl TcpConnection {
    /// Starts to connect to the IP address `address`.
    #[qjs(constructor)]
    pub fn new(ctx: Ctx<'_>, address: String, port: u16) -> rquickjs::Result<Self> {
        let (family, peer) = match address.parse().map_err(|_| throw_error(&ctx, ErrorCode::InvalidArgument))? {
            IpAddr::V4(ip) => {
                (IpAddressFamily::Ipv4, IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: ip.octets().into() }))
            }
            IpAddr::V6(ip) => {
                let peer = Ipv6SocketAddress { port, address: ip.segments().into(), flow_info: 0, scope_id: 0 };
                (IpAddressFamily::Ipv6, IpSocketAddress::Ipv6(peer))
            }
        };
        let socket = create_tcp_socket(family).map_err(|code| throw_error(&ctx, code))?;
        socket.start_connect(&instance_network(), peer).map_err(|code| throw_error(&ctx, code))?;
        Ok(Self { streams: None, socket: Some((RegisteredPollable::new(socket.subscribe()), socket)) })
    }

    pub fn get_connect_pollable(&self, ctx: Ctx<'_>) -> rquickjs::Result<u32> {
        Ok(get_open(&ctx, &self.socket)?.0.id)
    }

    /// Returns `true`, or `undefined` while the connection attempt is in progress.
    pub fn finish_connect(&mut self, ctx: Ctx<'_>) -> rquickjs::Result<Option<bool>> {
        let (input, output) = match get_open(&ctx, &self.socket)?.1.finish_connect() {
            Ok(streams) => streams,
            Err(ErrorCode::WouldBlock) => return Ok(None),
            Err(code) => return Err(throw_error(&ctx, code)),
        };
        self.streams = Some((ByteReader::new(input, throw_io_error), ByteWriter::new(output, throw_io_error)));
        Ok(Some(true))
    }

    pub fn get_read_pollable(&self, ctx: Ctx<'_>) -> rquickjs::Result<u32> {
        Ok(get_open(&ctx, &self.streams)?.0.pollable.id)
    }

    pub fn read<'js>(&self, ctx: Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        get_open(&ctx, &self.streams)?.0.read(&ctx)
    }

    pub fn get_write_pollable(&self, ctx: Ctx<'_>) -> rquickjs::Result<u32> {
        Ok(get_open(&ctx, &self.streams)?.1.pollable.id)
    }

    pub fn write<'js>(&self, ctx: Ctx<'js>, chunk: TypedArray<'js, u8>) -> rquickjs::Result<Option<usize>> {
        get_open(&ctx, &self.streams)?.1.write(&ctx, &chunk)
    }

    pub fn shutdown_write(&self, ctx: Ctx<'_>) -> rquickjs::Result<()> {
        get_open(&ctx, &self.socket)?.1.shutdown(ShutdownType::Send).map_err(|code| throw_error(&ctx, code))
    }

    /// An `idle_seconds` of 0 keeps the current idle time.
    pub fn set_keep_alive(&self, ctx: Ctx<'_>, is_enabled: bool, idle_seconds: u32) -> rquickjs::Result<()> {
        let socket = &get_open(&ctx, &self.socket)?.1;
        socket.set_keep_alive_enabled(is_enabled).map_err(|code| throw_error(&ctx, code))?;
        if idle_seconds == 0 {
            return Ok(());
        }
        socket.set_keep_alive_idle_time(u64::from(idle_seconds) * 1_000_000_000).map_err(|code| throw_error(&ctx, code))
    }

    /// Returns `[address, port]`, or `undefined` if the host does not disclose them.
    pub fn get_local_address(&self) -> Option<List<(String, u16)>> {
        let address = match self.socket.as_ref()?.1.local_address().ok()? {
            IpSocketAddress::Ipv4(local) => SocketAddr::from((<[u8; 4]>::from(local.address), local.port)),
            IpSocketAddress::Ipv6(local) => SocketAddr::from((<[u16; 8]>::from(local.address), local.port)),
        };
        Some(List((address.ip().to_string(), address.port())))
    }

    pub fn close(&mut self) {
        self.streams = None;
        self.socket = None;
    }
}

fn throw_io_error(ctx: &Ctx<'_>, error: &IoError) -> rquickjs::Error {
    throw_coded_error(ctx, "ECONNRESET", &error.to_debug_string())
}

/// Throws an error with the code that Node uses for the same failure.
fn throw_error(ctx: &Ctx<'_>, error: ErrorCode) -> rquickjs::Error {
    let code = match error {
        ErrorCode::AccessDenied => "EACCES",
        ErrorCode::NotSupported => "ENOTSUP",
        ErrorCode::InvalidArgument => "EINVAL",
        ErrorCode::InvalidState => "ENOTCONN",
        ErrorCode::Timeout => "ETIMEDOUT",
        ErrorCode::NewSocketLimit => "EMFILE",
        ErrorCode::RemoteUnreachable => "EHOSTUNREACH",
        ErrorCode::AddressNotBindable => "EADDRNOTAVAIL",
        ErrorCode::ConnectionRefused => "ECONNREFUSED",
        ErrorCode::ConnectionReset => "ECONNRESET",
        ErrorCode::ConnectionAborted => "ECONNABORTED",
        ErrorCode::NameUnresolvable | ErrorCode::PermanentResolverFailure => "ENOTFOUND",
        ErrorCode::TemporaryResolverFailure => "EAI_AGAIN",
        _ => "EIO",
    };
    throw_coded_error(ctx, code, error.name())
}
