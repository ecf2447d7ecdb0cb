//! Non-blocking access to WASI byte streams, shared by HTTP bodies and TCP connections.

use rquickjs::{Ctx, Exception, IntoJs, TypedArray, Value};
use wasip2::io::error::Error as IoError;
use wasip2::io::poll::Pollable;
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

const MAX_READ_BYTES: u64 = 256 << 10;

/// Converts the failure of a stream to a JavaScript exception.
pub type ThrowIoError = fn(&Ctx<'_>, &IoError) -> rquickjs::Error;

/// A pollable that the event loop can wait for, until it is dropped. Declare it before its parent resource.
pub struct RegisteredPollable {
    pub id: u32,
}

impl RegisteredPollable {
    pub fn new(pollable: Pollable) -> Self {
        Self { id: crate::pollables::register(pollable) }
    }
}

impl Drop for RegisteredPollable {
    fn drop(&mut self) {
        crate::pollables::unregister(self.id);
    }
}

pub struct ByteReader {
    pub pollable: RegisteredPollable,
    stream: InputStream,
    throw_io_error: ThrowIoError,
}

impl ByteReader {
    pub fn new(stream: InputStream, throw_io_error: ThrowIoError) -> Self {
        Self { pollable: RegisteredPollable::new(stream.subscribe()), stream, throw_io_error }
    }

    /// Returns a `Uint8Array`, `undefined` if no bytes are available yet, or `null` at the end of the stream.
    pub fn read<'js>(&self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        match self.stream.read(MAX_READ_BYTES) {
            Ok(bytes) if bytes.is_empty() => Ok(Value::new_undefined(ctx.clone())),
            Ok(bytes) => TypedArray::<u8>::new_copy(ctx.clone(), bytes)?.into_js(ctx),
            Err(StreamError::Closed) => Ok(Value::new_null(ctx.clone())),
            Err(StreamError::LastOperationFailed(error)) => Err((self.throw_io_error)(ctx, &error)),
        }
    }
}

pub struct ByteWriter {
    pub pollable: RegisteredPollable,
    stream: OutputStream,
    throw_io_error: ThrowIoError,
}

impl ByteWriter {
    pub fn new(stream: OutputStream, throw_io_error: ThrowIoError) -> Self {
        Self { pollable: RegisteredPollable::new(stream.subscribe()), stream, throw_io_error }
    }

    /// Writes a prefix of `chunk` and returns its length, or returns `None` while an earlier write is pending.
    pub fn write(&self, ctx: &Ctx<'_>, chunk: &TypedArray<'_, u8>) -> rquickjs::Result<Option<usize>> {
        // SAFETY: No JavaScript runs while the slice is borrowed.
        let bytes = unsafe { chunk.as_bytes() }.unwrap_or_default();
        let result = self.stream.check_write().and_then(|capacity| {
            let length = bytes.len().min(capacity.try_into().unwrap_or(usize::MAX));
            if length > 0 {
                self.stream.write(&bytes[..length])?;
            }
            Ok((capacity > 0).then_some(length))
        });
        result.map_err(|error| match error {
            StreamError::Closed => throw_coded_error(ctx, "EPIPE", "the stream is closed"),
            StreamError::LastOperationFailed(error) => (self.throw_io_error)(ctx, &error),
        })
    }
}

/// Returns the resource in `slot`, or throws `EBADF` if it is not open.
pub fn get_open<'slot, T>(ctx: &Ctx<'_>, slot: &'slot Option<T>) -> rquickjs::Result<&'slot T> {
    slot.as_ref().ok_or_else(|| throw_coded_error(ctx, "EBADF", "the stream is not open"))
}

/// Throws an `Error` whose `code` property is `code`.
pub fn throw_coded_error(ctx: &Ctx<'_>, code: &str, message: &str) -> rquickjs::Error {
    let exception = Exception::from_message(ctx.clone(), message);
    match exception.and_then(|exception| exception.set("code", code).map(|()| exception)) {
        Ok(exception) => exception.throw(),
        Err(error) => error,
    }
}
