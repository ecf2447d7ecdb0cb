//! The load generator for Streamable HTTP. It has one thread, and one request in flight per connection.
//!
//! It shares the cores with the server, so it parses only the parts of HTTP that it needs.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::home::TemporaryHome;
use crate::jsonrpc::{
    HANDSHAKE_PROTOCOL_VERSION, INITIALIZED_NOTIFICATION, ReceivedMessage, STATELESS_PROTOCOL_VERSION,
    build_initialize_params, write_jsonrpc_request,
};
use crate::process::ServerProcess;
use crate::request::{CheckedRequest, generate_unique_text};
use crate::sampling::RESPONSE_TIMEOUT;
use crate::server::ServerCommand;

#[derive(Clone, Copy, PartialEq)]
pub enum SessionMode {
    Sessions,
    Stateless,
}

pub struct HttpServerProcess {
    pub process: ServerProcess,
    address: SocketAddr,
    authorization_header: String,
}

pub fn build_async_runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// A server may accept connections before it is ready. Any HTTP response shows that it is ready.
fn check_http_server_ready(address: SocketAddr) -> io::Result<()> {
    let mut stream = std::net::TcpStream::connect(address)?;
    stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
    write!(stream, "GET /healthz HTTP/1.1\r\nHost: {address}\r\n\r\n")?;
    stream.read_exact(&mut [0])
}

impl HttpServerProcess {
    /// Starts `server` with a free loopback address as its last argument.
    pub fn spawn(server: &ServerCommand) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = server.to_command();
        command.arg(address.to_string()).stdin(Stdio::null()).stdout(Stdio::null());
        let (mut process, start_time) = (ServerProcess::spawn(&server.name, &mut command)?, Instant::now());
        while let Err(error) = check_http_server_ready(address) {
            if process.child.try_wait()?.is_some() || start_time.elapsed() > RESPONSE_TIMEOUT {
                return Err(process.annotate_error(error.into()));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Self { process, address, authorization_header: String::new() })
    }

    /// Starts toolpen with its default authentication, a bearer token.
    pub fn spawn_toolpen(home: &TemporaryHome) -> Result<Self> {
        let server = Self::spawn(&home.build_serve_command().with_arguments(["--http"]))?;
        Ok(Self { authorization_header: format!("Authorization: Bearer {}\r\n", home.read_http_token()?), ..server })
    }

    pub async fn open_connection(&self, mode: SessionMode) -> Result<HttpConnection> {
        let Self { address, authorization_header, .. } = self;
        let request_head = format!(
            "POST /mcp HTTP/1.1\r\nHost: {address}\r\n{authorization_header}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\n"
        );
        let result = tokio::time::timeout(RESPONSE_TIMEOUT, HttpConnection::open(*address, request_head, mode)).await;
        result.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| self.process.annotate_error(error))
    }

    /// Returns echo calls per second, summed over `connections`.
    pub async fn measure_throughput(
        &self,
        connections: &mut Vec<HttpConnection>,
        tool_name: &'static str,
        duration: Duration,
    ) -> Result<f64> {
        let start_time = Instant::now();
        let generate_load = |mut connection: HttpConnection| async move {
            let mut call_count = 0;
            while start_time.elapsed() < duration {
                connection.call_echo(tool_name).await?;
                call_count += 1;
            }
            anyhow::Ok((connection, call_count))
        };
        let mut total_call_count = 0;
        for result in connections.drain(..).map(generate_load).collect::<JoinSet<_>>().join_all().await {
            let (connection, call_count) = result.map_err(|error| self.process.annotate_error(error))?;
            connections.push(connection);
            total_call_count += call_count;
        }
        Ok(f64::from(total_call_count) / start_time.elapsed().as_secs_f64())
    }
}

pub struct HttpConnection {
    stream: BufReader<TcpStream>,
    /// The request line and the headers that all requests share.
    request_head: String,
    mode: SessionMode,
    last_request_id: u64,
    line_buffer: String,
    response_body: Vec<u8>,
}

impl HttpConnection {
    async fn open(address: SocketAddr, request_head: String, mode: SessionMode) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut connection = Self {
            stream: BufReader::new(stream),
            request_head,
            mode,
            last_request_id: 0,
            line_buffer: String::new(),
            response_body: Vec::new(),
        };
        if mode == SessionMode::Stateless {
            connection.request_head +=
                &format!("MCP-Protocol-Version: {STATELESS_PROTOCOL_VERSION}\r\nMcp-Method: tools/call\r\n");
            return Ok(connection);
        }
        let mut body = Vec::new();
        write_jsonrpc_request(&mut body, 0, "initialize", &build_initialize_params(json!({})));
        let session_id = connection.send_post("", &body).await?;
        let session_id = session_id.context("the response to `initialize` has no Mcp-Session-Id header")?;
        connection.request_head +=
            &format!("MCP-Protocol-Version: {HANDSHAKE_PROTOCOL_VERSION}\r\nMcp-Session-Id: {session_id}\r\n");
        connection.send_post("", INITIALIZED_NOTIFICATION.as_bytes()).await?;
        Ok(connection)
    }

    pub async fn call_echo(&mut self, tool_name: &str) -> Result<()> {
        self.call_tool(tool_name, CheckedRequest::new_echo_call(tool_name, generate_unique_text())).await.map(drop)
    }

    /// Sends `request`, and returns its result after checking it.
    pub async fn call_tool(&mut self, tool_name: &str, request: CheckedRequest) -> Result<&RawValue> {
        let (request, extra_headers) = match self.mode {
            SessionMode::Sessions => (request, String::new()),
            SessionMode::Stateless => (request.into_stateless(), format!("Mcp-Name: {tool_name}\r\n")),
        };
        let mut body = Vec::with_capacity(256);
        self.last_request_id += 1;
        write_jsonrpc_request(&mut body, self.last_request_id, request.method, &request.params);
        tokio::time::timeout(RESPONSE_TIMEOUT, self.send_post(&extra_headers, &body)).await??;
        // In an event stream, the response is the last event.
        let last_event = self.response_body.rsplit(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"data:"));
        let message = ReceivedMessage::parse(last_event.unwrap_or(&self.response_body))?;
        let result = message.get_result(self.last_request_id)?;
        request.check_result(result).map(|()| result)
    }

    /// Stores the response's body in `response_body`, and returns its `Mcp-Session-Id` header.
    async fn send_post(&mut self, extra_headers: &str, body: &[u8]) -> Result<Option<String>> {
        let mut request = Vec::with_capacity(1024);
        write!(request, "{}{extra_headers}Content-Length: {}\r\n\r\n", self.request_head, body.len())?;
        request.extend(body);
        self.stream.write_all(&request).await?;

        let status: u16 = self.read_line().await?.split(' ').nth(1).unwrap_or_default().parse()?;
        let (mut content_length, mut session_id) = (None, None);
        while let Some((name, value)) = self.read_line().await?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                content_length = Some(value.parse()?);
            } else if name.eq_ignore_ascii_case("mcp-session-id") {
                session_id = Some(value.to_owned());
            }
        }
        self.response_body.clear();
        match content_length {
            Some(length) => self.read_body_bytes(length).await?,
            None => self.read_chunked_body().await?,
        }
        ensure!(status < 300, "HTTP status {status}: {:.400}", String::from_utf8_lossy(&self.response_body));
        Ok(session_id)
    }

    async fn read_chunked_body(&mut self) -> Result<()> {
        loop {
            let chunk_length = usize::from_str_radix(self.read_line().await?, 16)?;
            self.read_body_bytes(chunk_length).await?;
            self.read_line().await?;
            if chunk_length == 0 {
                return Ok(());
            }
        }
    }

    async fn read_line(&mut self) -> Result<&str> {
        self.line_buffer.clear();
        ensure!(self.stream.read_line(&mut self.line_buffer).await? > 0, "the server closed the connection");
        Ok(self.line_buffer.trim_end())
    }

    async fn read_body_bytes(&mut self, length: usize) -> Result<()> {
        let start = self.response_body.len();
        self.response_body.resize(start + length, 0);
        self.stream.read_exact(&mut self.response_body[start..]).await?;
        Ok(())
    }
}
