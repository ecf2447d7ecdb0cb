//! A server's stdin and stdout, for WASI 0.2 and 0.3. Both ends of each are on the instance's thread.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

/// What a guest can write before it has to yield, so that the host reads it.
const MAX_BUFFERED_OUTPUT_BYTES: usize = 1 << 20;
/// A cancelled read leaves its waker behind.
const MAX_READ_WAKERS: usize = 64;

#[derive(Clone, Default)]
pub struct ServerStdin(Arc<Mutex<InputQueue>>);

#[derive(Default)]
struct InputQueue {
    chunks: VecDeque<Bytes>,
    byte_count: usize,
    is_closed: bool,
    /// The guest has tried to read since it emptied the queue.
    is_awaited: bool,
    wakers: Vec<Waker>,
}

impl ServerStdin {
    pub fn write_line(&self, mut line: Vec<u8>) {
        let queue = &mut *self.0.lock();
        if !queue.is_closed {
            line.push(b'\n');
            queue.is_awaited = false;
            queue.byte_count += line.len();
            queue.chunks.push_back(line.into());
            queue.wakers.drain(..).for_each(Waker::wake);
        }
    }

    pub fn close(&self) {
        let queue = &mut *self.0.lock();
        queue.is_closed = true;
        queue.wakers.drain(..).for_each(Waker::wake);
    }

    pub fn count_unread_bytes(&self) -> usize {
        self.0.lock().byte_count
    }

    pub fn is_awaited(&self) -> bool {
        self.0.lock().is_awaited
    }

    fn poll_readable(&self, context: &Context<'_>) -> Poll<()> {
        let queue = &mut *self.0.lock();
        if queue.is_closed || !queue.chunks.is_empty() {
            return Poll::Ready(());
        }
        queue.is_awaited = true;
        if !queue.wakers.iter().any(|waker| waker.will_wake(context.waker())) {
            if queue.wakers.len() >= MAX_READ_WAKERS {
                queue.wakers.drain(..).for_each(Waker::wake);
            }
            queue.wakers.push(context.waker().clone());
        }
        Poll::Pending
    }

    /// Returns `None` at the end of the input.
    fn take_bytes(&self, max_length: usize) -> Option<Bytes> {
        let queue = &mut *self.0.lock();
        queue.is_awaited |= queue.chunks.is_empty();
        let Some(chunk) = queue.chunks.front_mut() else { return (!queue.is_closed).then(Bytes::new) };
        let bytes = chunk.split_to(max_length.min(chunk.len()));
        queue.chunks.pop_front_if(|chunk| chunk.is_empty());
        queue.byte_count -= bytes.len();
        Some(bytes)
    }
}

impl IsTerminal for ServerStdin {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for ServerStdin {
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.clone())
    }
}

impl InputStream for ServerStdin {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.take_bytes(size).ok_or(StreamError::Closed)
    }
}

#[async_trait::async_trait]
impl Pollable for ServerStdin {
    async fn ready(&mut self) {
        poll_fn(|context| self.poll_readable(context)).await;
    }
}

impl AsyncRead for ServerStdin {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_readable(context));
        buffer.put_slice(&self.take_bytes(buffer.remaining()).unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

#[derive(Clone, Default)]
pub struct ServerStdout(Arc<Mutex<Vec<u8>>>);

impl ServerStdout {
    /// The supervisor calls this whenever the guest yields.
    pub fn take_bytes(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }

    fn get_capacity(&self) -> usize {
        MAX_BUFFERED_OUTPUT_BYTES.saturating_sub(self.0.lock().len())
    }

    fn poll_capacity(&self, context: &Context<'_>) -> Poll<usize> {
        match self.get_capacity() {
            0 => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
            capacity => Poll::Ready(capacity),
        }
    }
}

impl IsTerminal for ServerStdout {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for ServerStdout {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for ServerStdout {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        // Two streams may both have been offered the remaining capacity.
        if self.0.lock().len() + bytes.len() > 2 * MAX_BUFFERED_OUTPUT_BYTES {
            return Err(StreamError::trap("it wrote more to stdout than check-write permitted"));
        }
        self.0.lock().extend_from_slice(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(self.get_capacity())
    }
}

#[async_trait::async_trait]
impl Pollable for ServerStdout {
    async fn ready(&mut self) {
        poll_fn(|context| self.poll_capacity(context)).await;
    }
}

impl AsyncWrite for ServerStdout {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let length = ready!(self.poll_capacity(context)).min(bytes.len());
        self.0.lock().extend_from_slice(&bytes[..length]);
        Poll::Ready(Ok(length))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
