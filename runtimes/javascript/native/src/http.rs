//! One request and its response over `wasi:http`. `node/http/exchange.ts` drives it.

use rquickjs::class::Trace;
use rquickjs::{Class, Ctx, JsLifetime, Object, TypedArray, Value};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, HeaderError, IncomingBody, IncomingResponse, Method, OutgoingBody,
    OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::error::Error as IoError;

use crate::byte_streams::{ByteReader, ByteWriter, RegisteredPollable, get_open, throw_coded_error};

pub fn install<'js>(_ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    Class::<HttpExchange>::define(exports)
}

/// In each tuple, a child resource precedes its parent, so that it is dropped first.
#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct HttpExchange {
    #[qjs(skip_trace)]
    request_body: Option<(ByteWriter, OutgoingBody)>,
    #[qjs(skip_trace)]
    response_body: Option<(ByteReader, IncomingBody, IncomingResponse)>,
    #[qjs(skip_trace)]
    pending_response: Option<(RegisteredPollable, FutureIncomingResponse)>,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl HttpExchange {
    /// Starts the request. `head.rawHeaders` alternates names and Latin-1 values.
    #[qjs(constructor)]
    pub fn new<'js>(ctx: Ctx<'js>, head: Object<'js>) -> rquickjs::Result<Self> {
        let request = OutgoingRequest::new(build_fields(&ctx, &head.get::<_, Vec<String>>("rawHeaders")?)?);
        let scheme = if head.get("isSecure")? { Scheme::Https } else { Scheme::Http };
        let throw_invalid = |part| throw_coded_error(&ctx, "EINVAL", &format!("the request's {part} is invalid"));
        request.set_method(&parse_method(head.get("method")?)).map_err(|()| throw_invalid("method"))?;
        request.set_scheme(Some(&scheme)).map_err(|()| throw_invalid("scheme"))?;
        request.set_authority(Some(&head.get::<_, String>("authority")?)).map_err(|()| throw_invalid("host"))?;
        request.set_path_with_query(Some(&head.get::<_, String>("path")?)).map_err(|()| throw_invalid("path"))?;
        let request_body = head.get::<_, bool>("hasBody")?.then(|| {
            let body = request.body().expect("the body is taken once");
            (ByteWriter::new(body.write().expect("the stream is taken once"), throw_io_error), body)
        });
        let response = outgoing_handler::handle(request, None).map_err(|code| throw_http_error(&ctx, &code))?;
        let pending_response = Some((RegisteredPollable::new(response.subscribe()), response));
        Ok(Self { request_body, response_body: None, pending_response })
    }

    pub fn get_write_pollable(&self, ctx: Ctx<'_>) -> rquickjs::Result<u32> {
        Ok(get_open(&ctx, &self.request_body)?.0.pollable.id)
    }

    pub fn write<'js>(&self, ctx: Ctx<'js>, chunk: TypedArray<'js, u8>) -> rquickjs::Result<Option<usize>> {
        get_open(&ctx, &self.request_body)?.0.write(&ctx, &chunk)
    }

    pub fn finish_body(&mut self, ctx: Ctx<'_>) -> rquickjs::Result<()> {
        let Some((writer, body)) = self.request_body.take() else { return Ok(()) };
        drop(writer);
        OutgoingBody::finish(body, None).map_err(|code| throw_http_error(&ctx, &code))
    }

    pub fn get_response_pollable(&self, ctx: Ctx<'_>) -> rquickjs::Result<u32> {
        Ok(get_open(&ctx, &self.pending_response)?.0.id)
    }

    /// Returns `{status, rawHeaders}`, or `undefined` if the response has not arrived.
    pub fn take_response<'js>(&mut self, ctx: Ctx<'js>) -> rquickjs::Result<Option<Object<'js>>> {
        let Some(Ok(result)) = get_open(&ctx, &self.pending_response)?.1.get() else { return Ok(None) };
        let response = result.map_err(|code| throw_http_error(&ctx, &code))?;
        let raw_headers = (response.headers().entries().into_iter())
            .flat_map(|(name, value)| [name, value.into_iter().map(char::from).collect()])
            .collect::<Vec<String>>();
        let head = Object::new(ctx)?;
        head.set("status", response.status())?;
        head.set("rawHeaders", raw_headers)?;
        let body = response.consume().expect("the body is taken once");
        let reader = ByteReader::new(body.stream().expect("the stream is taken once"), throw_io_error);
        self.response_body = Some((reader, body, response));
        Ok(Some(head))
    }

    pub fn get_read_pollable(&self, ctx: Ctx<'_>) -> rquickjs::Result<u32> {
        Ok(get_open(&ctx, &self.response_body)?.0.pollable.id)
    }

    pub fn read<'js>(&self, ctx: Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        get_open(&ctx, &self.response_body)?.0.read(&ctx)
    }

    /// Releases all resources, which aborts an incomplete exchange.
    pub fn close(&mut self) {
        self.request_body = None;
        self.response_body = None;
        self.pending_response = None;
    }
}

fn build_fields(ctx: &Ctx<'_>, raw_headers: &[String]) -> rquickjs::Result<Fields> {
    let fields = Fields::new();
    for [name, value] in raw_headers.as_chunks::<2>().0 {
        let latin1_value = value.chars().map(|character| character as u8).collect::<Vec<u8>>();
        match fields.append(name, &latin1_value) {
            // The host owns the connection, so it sets `Host` and the hop-by-hop headers itself.
            Ok(()) | Err(HeaderError::Forbidden) => {}
            Err(_) => return Err(throw_coded_error(ctx, "EINVAL", &format!("the header {name:?} is invalid"))),
        }
    }
    Ok(fields)
}

fn parse_method(method: String) -> Method {
    match method.as_str() {
        "GET" => Method::Get,
        "HEAD" => Method::Head,
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "DELETE" => Method::Delete,
        "CONNECT" => Method::Connect,
        "OPTIONS" => Method::Options,
        "TRACE" => Method::Trace,
        "PATCH" => Method::Patch,
        _ => Method::Other(method),
    }
}

fn throw_io_error(ctx: &Ctx<'_>, error: &IoError) -> rquickjs::Error {
    match http_error_code(error) {
        Some(code) => throw_http_error(ctx, &code),
        None => throw_coded_error(ctx, "ECONNRESET", &error.to_debug_string()),
    }
}

/// Throws an error with the code that Node uses for the same failure.
fn throw_http_error(ctx: &Ctx<'_>, error: &ErrorCode) -> rquickjs::Error {
    let code = match error {
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => "EACCES",
        ErrorCode::DnsTimeout => "EAI_AGAIN",
        ErrorCode::DnsError(_) | ErrorCode::DestinationNotFound => "ENOTFOUND",
        ErrorCode::ConnectionRefused | ErrorCode::DestinationUnavailable => "ECONNREFUSED",
        ErrorCode::DestinationIpUnroutable => "EHOSTUNREACH",
        ErrorCode::ConnectionTimeout
        | ErrorCode::ConnectionReadTimeout
        | ErrorCode::ConnectionWriteTimeout
        | ErrorCode::HttpResponseTimeout => "ETIMEDOUT",
        ErrorCode::TlsCertificateError => "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
        ErrorCode::TlsProtocolError | ErrorCode::TlsAlertReceived(_) => "EPROTO",
        ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete | ErrorCode::HttpProtocolError => {
            "ECONNRESET"
        }
        _ => "EIO",
    };
    match error {
        ErrorCode::InternalError(Some(message)) => throw_coded_error(ctx, code, message),
        _ => throw_coded_error(ctx, code, &format!("{error:?}")),
    }
}
