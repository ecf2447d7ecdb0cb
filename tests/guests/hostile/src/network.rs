//! Sends HTTP requests without normalizing them, and opens sockets. Sockets use only the loopback address.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::Mutex;

use serde_json::{Value, json};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme,
};
use wasip2::io::streams::StreamError;
use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::tcp_create_socket::create_tcp_socket;

use crate::{ActionResult, Failure, JsonArguments, NamedTestAction, build_done_result, to_failure};

pub const NETWORK_ACTIONS: &[NamedTestAction] = &[
    ("http", fetch_url),
    ("tcp", exchange_over_tcp),
    ("listen", |args| TcpListener::bind(get_loopback_address(args)).map_err(to_failure).and(build_done_result())),
    ("udp", |args| UdpSocket::bind(get_loopback_address(args)).map_err(to_failure).and(build_done_result())),
    ("lookup", |args| {
        let host = args.get_optional_string("host").unwrap_or("localhost".into());
        (host, 80).to_socket_addrs().map_err(to_failure).and(build_done_result())
    }),
    ("sockets", |args| {
        let sockets = (0..args.get_u64("count")).map(|_| create_tcp_socket(IpAddressFamily::Ipv4));
        sockets.collect::<Result<Vec<_>, _>>().map_err(to_failure).and(build_done_result())
    }),
];

fn get_loopback_address(args: &JsonArguments) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, args.get_u64("port") as u16).into()
}

/// Sends `text` to `host` and `port`, and returns the reply. A kept instance reuses the connection.
fn exchange_over_tcp(args: &JsonArguments) -> ActionResult {
    static CONNECTION: Mutex<Option<TcpStream>> = Mutex::new(None);
    let mut connection = CONNECTION.lock().map_err(to_failure)?;
    let host = args.get_optional_string("host").unwrap_or("127.0.0.1".into());
    let stream = match &mut *connection {
        Some(stream) => stream,
        None => connection.insert(TcpStream::connect((host, args.get_u64("port") as u16)).map_err(to_failure)?),
    };
    stream.write_all(args.get_optional_string("text").unwrap_or_default().as_bytes()).map_err(to_failure)?;
    let mut reply = [0; 256];
    let length = stream.read(&mut reply).map_err(to_failure)?;
    if length == 0 {
        return Err(to_failure("the peer closed the connection"));
    }
    Ok(String::from_utf8_lossy(&reply[..length]).into_owned())
}

/// Requests `url`. With `follow`, follows redirects without checking their target.
fn fetch_url(args: &JsonArguments) -> ActionResult {
    let mut url = args.get_str("url").to_owned();
    loop {
        let response = send_request(&url, args)?;
        match JsonArguments::parse(&response).0["headers"]["location"].as_str() {
            Some(location) if args.get_bool("follow") => url = location.into(),
            _ => return Ok(response),
        }
    }
}

fn send_request(url: &str, args: &JsonArguments) -> ActionResult {
    let (scheme, rest) = url.split_once("://").expect("a scheme");
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let headers = Fields::new();
    for (name, value) in args.0["headers"].as_object().into_iter().flatten() {
        headers.append(name, value.as_str().expect("a string").as_bytes()).map_err(to_failure)?;
    }
    let request = OutgoingRequest::new(headers);
    let scheme = match scheme {
        "http" => Scheme::Http,
        "https" => Scheme::Https,
        other => Scheme::Other(other.into()),
    };
    request.set_method(&args.get_optional_string("method").map_or(Method::Get, Method::Other)).map_err(to_failure)?;
    request.set_scheme(Some(&scheme)).map_err(to_failure)?;
    request.set_authority(Some(authority)).map_err(to_failure)?;
    request
        .set_path_with_query(Some(args.get_optional_string("target").as_deref().unwrap_or(path)))
        .map_err(to_failure)?;

    let body = request.body().map_err(to_failure)?;
    let future_response = outgoing_handler::handle(request, Some(build_request_options(args)?)).map_err(to_failure)?;
    let write_result = write_body(&body, args);
    let finish_result = OutgoingBody::finish(body, None);
    future_response.subscribe().block();
    let response = future_response.get().expect("ready").map_err(to_failure)?.map_err(to_failure)?;
    write_result?;
    finish_result.map_err(to_failure)?;
    if args.get_bool("fails_on_error_status") && response.status() >= 400 {
        return Err(to_failure(response.status()));
    }
    read_response(&response, args.0["read_size"].as_u64())
}

fn build_request_options(args: &JsonArguments) -> Result<RequestOptions, Failure> {
    let get_nanoseconds = |field: &str| args.0[field].as_u64().map(|milliseconds| milliseconds * 1_000_000);
    let options = RequestOptions::new();
    options.set_connect_timeout(get_nanoseconds("connect_timeout_ms")).map_err(to_failure)?;
    options.set_first_byte_timeout(get_nanoseconds("first_byte_timeout_ms")).map_err(to_failure)?;
    options.set_between_bytes_timeout(get_nanoseconds("between_bytes_timeout_ms")).map_err(to_failure)?;
    Ok(options)
}

/// Writes `text`, or else `send` bytes, in writes of `write_size` bytes.
fn write_body(body: &OutgoingBody, args: &JsonArguments) -> Result<(), Failure> {
    let bytes = args.get_optional_string("text").map_or_else(|| vec![b'x'; args.get_u64("send") as usize], Vec::from);
    let mut stream = body.write().map_err(to_failure)?;
    let write_size = args.0["write_size"].as_u64().map_or(usize::MAX, |size| size as usize);
    bytes.chunks(write_size).try_for_each(|chunk| stream.write_all(chunk)).map_err(to_failure)
}

/// With `read_size`, returns as soon as that many bytes of the body have arrived.
fn read_response(response: &IncomingResponse, read_size: Option<u64>) -> ActionResult {
    let body = response.consume().map_err(to_failure)?;
    let (stream, mut bytes) = (body.stream().map_err(to_failure)?, Vec::new());
    while read_size.is_none_or(|size| (bytes.len() as u64) < size) {
        match stream.blocking_read(1 << 16) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => break,
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(to_failure(wasip2::http::types::http_error_code(&error)));
            }
        }
    }
    drop(stream);
    let trailers = if read_size.is_none() { read_trailers(body)? } else { json!({}) };
    let (headers, body) = (convert_headers_to_json(&response.headers()), String::from_utf8_lossy(&bytes));
    Ok(json!({ "status": response.status(), "headers": headers, "body": body, "trailers": trailers }).to_string())
}

fn read_trailers(body: IncomingBody) -> Result<Value, Failure> {
    let future_trailers = IncomingBody::finish(body);
    future_trailers.subscribe().block();
    let trailers = future_trailers.get().expect("ready").map_err(to_failure)?.map_err(to_failure)?;
    Ok(trailers.as_ref().map_or(json!({}), convert_headers_to_json))
}

fn convert_headers_to_json(fields: &Fields) -> Value {
    fields.entries().into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned())).collect()
}
