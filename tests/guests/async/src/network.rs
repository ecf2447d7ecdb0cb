//! Implements the `network` interface.

use std::cell::RefCell;

use futures::future::{join, try_join_all};
use wasip3::clocks::monotonic_clock;
use wasip3::http::{client, types};
use wasip3::sockets::ip_name_lookup;
use wasip3::sockets::types::{IpAddress, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress, TcpSocket, UdpSocket};
use wasip3::{wit_future, wit_stream};

use crate::exports::test::async_component::network::{Guest, Request, Response};
use crate::{AsyncComponent, NANOSECONDS_PER_MILLISECOND, format_error};

type TcpStreams = (wit_bindgen::StreamWriter<u8>, wit_bindgen::StreamReader<u8>);

thread_local! {
    static TCP_STREAMS: RefCell<Option<TcpStreams>> = const { RefCell::new(None) };
}

impl Guest for AsyncComponent {
    async fn fetch(request: Request) -> Result<Response, String> {
        let (mut body_writer, body_reader) = wit_stream::new();
        let outgoing = build_request(&request, request.body_size.map(|_| body_reader))?;
        let write_body = async move {
            let body = vec![b'x'; request.body_size.unwrap_or_default() as usize];
            for chunk in body.chunks(request.write_size.map_or(usize::MAX, |size| size as usize)) {
                if !body_writer.write_all(chunk.to_vec()).await.is_empty() {
                    break;
                }
            }
        };
        let (response, ()) = join(client::send(outgoing), write_body).await;
        read_response(response.map_err(format_error)?).await
    }

    async fn fetch_all(urls: Vec<String>) -> Result<Vec<String>, String> {
        try_join_all(urls.into_iter().map(fetch_body)).await
    }

    async fn fetch_in_background(url: String, interval_ms: u64) -> Result<(), String> {
        fetch_body(url.clone()).await?;
        wasip3::spawn_local(async move {
            loop {
                monotonic_clock::wait_for(interval_ms * NANOSECONDS_PER_MILLISECOND).await;
                fetch_body(url.clone()).await.ok();
            }
        });
        Ok(())
    }

    async fn tcp(host: String, port: u16, text: String) -> Result<String, String> {
        let (mut writer, mut reader) = match TCP_STREAMS.take() {
            Some(streams) => streams,
            None => connect_tcp_socket(host, port).await?,
        };
        writer.write_all(text.into_bytes()).await;
        let (_, reply) = reader.read(Vec::with_capacity(256)).await;
        TCP_STREAMS.set(Some((writer, reader)));
        if reply.is_empty() {
            return Err("the peer closed the connection".into());
        }
        Ok(String::from_utf8_lossy(&reply).into_owned())
    }

    async fn sockets(count: u32) -> Result<(), String> {
        let sockets = (0..count).map(|_| TcpSocket::create(IpAddressFamily::Ipv4));
        sockets.collect::<Result<Vec<_>, _>>().map(drop).map_err(format_error)
    }

    async fn listen(port: u16) -> Result<(), String> {
        let socket = TcpSocket::create(IpAddressFamily::Ipv4).map_err(format_error)?;
        socket
            .bind(IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) }))
            .map_err(format_error)?;
        socket.listen().map(drop).map_err(format_error)
    }

    async fn listen_unbound() -> Result<(), String> {
        TcpSocket::create(IpAddressFamily::Ipv4).and_then(|socket| socket.listen()).map(drop).map_err(format_error)
    }

    async fn lookup(host: String) -> Result<(), String> {
        ip_name_lookup::resolve_addresses(host).await.map(drop).map_err(format_error)
    }

    async fn create_udp_socket() -> Result<(), String> {
        UdpSocket::create(IpAddressFamily::Ipv4).map(drop).map_err(format_error)
    }

    async fn resolve_localhost() -> Result<(), String> {
        ip_name_lookup::resolve_addresses("localhost".into()).await.map(drop).map_err(format_error)
    }
}

async fn connect_tcp_socket(host: String, port: u16) -> Result<TcpStreams, String> {
    let addresses = ip_name_lookup::resolve_addresses(host).await.map_err(format_error)?;
    let address =
        addresses.into_iter().find_map(|it| if let IpAddress::Ipv4(address) = it { Some(address) } else { None });
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: address.ok_or("no IPv4 address")? });
    let socket = TcpSocket::create(IpAddressFamily::Ipv4).map_err(format_error)?;
    socket.connect(address).await.map_err(format_error)?;
    let (writer, outgoing) = wit_stream::new();
    drop(socket.send(outgoing));
    Ok((writer, socket.receive().0))
}

async fn fetch_body(url: String) -> Result<String, String> {
    let request = Request {
        url,
        headers: None,
        body_size: None,
        write_size: None,
        connect_timeout_ms: None,
        first_byte_timeout_ms: None,
        between_bytes_timeout_ms: None,
    };
    Ok(AsyncComponent::fetch(request).await?.body)
}

fn build_request(request: &Request, body: Option<wit_bindgen::StreamReader<u8>>) -> Result<types::Request, String> {
    let (scheme, rest) = request.url.split_once("://").ok_or("the URL has no scheme")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let scheme = if scheme == "https" { types::Scheme::Https } else { types::Scheme::Http };
    let method = if body.is_some() { types::Method::Post } else { types::Method::Get };

    let headers = types::Fields::new();
    for (name, value) in request.headers.iter().flatten() {
        headers.append(name, value.as_bytes()).map_err(format_error)?;
    }
    let to_nanoseconds = |milliseconds: Option<u64>| milliseconds.map(|count| count * NANOSECONDS_PER_MILLISECOND);
    let options = types::RequestOptions::new();
    options.set_connect_timeout(to_nanoseconds(request.connect_timeout_ms)).map_err(format_error)?;
    options.set_first_byte_timeout(to_nanoseconds(request.first_byte_timeout_ms)).map_err(format_error)?;
    options.set_between_bytes_timeout(to_nanoseconds(request.between_bytes_timeout_ms)).map_err(format_error)?;

    // Dropping the writer of a future writes its default value.
    let (_, trailers) = wit_future::new(|| Ok(None));
    let (outgoing, _transmission) = types::Request::new(headers, body, trailers, Some(options));
    outgoing.set_method(&method).map_err(format_error)?;
    outgoing.set_scheme(Some(&scheme)).map_err(format_error)?;
    outgoing.set_authority(Some(authority)).map_err(format_error)?;
    outgoing.set_path_with_query(Some(path)).map_err(format_error)?;
    Ok(outgoing)
}

async fn read_response(response: types::Response) -> Result<Response, String> {
    let (status, headers) = (response.get_status_code(), list_fields(response.get_headers()));
    let (_result_writer, result) = wit_future::new(|| Ok(()));
    let (body, trailers) = types::Response::consume_body(response, result);
    let body = String::from_utf8_lossy(&body.collect().await).into_owned();
    let trailers = trailers.await.map_err(format_error)?.map(list_fields).unwrap_or_default();
    Ok(Response { status, headers, body, trailers })
}

fn list_fields(fields: types::Fields) -> Vec<(String, String)> {
    fields.copy_all().into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned())).collect()
}
