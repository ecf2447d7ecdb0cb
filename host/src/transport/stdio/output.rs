//! Writes messages to stdout in order, without blocking the thread that sends one.
//!
//! A client may write many requests before it reads a response. So a write is made inline only if it cannot block, and
//! a dedicated thread makes all other writes.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};
#[cfg(unix)]
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::watch;

use crate::protocol::ClientSender;

/// Above this many unwritten bytes, no call starts and no request is read.
const MAX_STDOUT_BACKLOG_BYTES: usize = 64 << 20;

/// `PIPE_BUF`: a writable pipe accepts this many bytes without blocking.
const MAX_INLINE_STDOUT_WRITE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub struct StdoutWriter {
    stdout: File,
    buffer: Mutex<WriteBuffer>,
    write_requested: Condvar,
    write_progressed: Condvar,
    backpressure: (watch::Sender<bool>, watch::Receiver<bool>),
    has_write_failed: AtomicBool,
}

#[derive(Default)]
struct WriteBuffer {
    bytes: Vec<u8>,
    is_writer_thread_active: bool,
}

impl StdoutWriter {
    pub fn start() -> io::Result<Arc<Self>> {
        // `io::Stdout` is line-buffered and would split one write into two.
        #[cfg(unix)]
        let stdout = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into();
        #[cfg(windows)]
        let stdout = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?.into();
        let (buffer, write_requested, write_progressed, has_write_failed) = Default::default();
        let backpressure = watch::channel(false);
        let writer =
            Arc::new(Self { stdout, buffer, write_requested, write_progressed, backpressure, has_write_failed });
        let thread_writer = writer.clone();
        std::thread::Builder::new().name("stdout".into()).spawn(move || thread_writer.run_writer_thread())?;
        Ok(writer)
    }

    /// Buffers `message` for the next [`Self::flush`].
    pub fn enqueue_message(&self, message: Vec<u8>) {
        let bytes = &mut self.buffer.lock().bytes;
        if bytes.is_empty() && message.len() > bytes.capacity() {
            *bytes = message;
        } else {
            bytes.extend(message);
        }
        bytes.push(b'\n');
        if bytes.len() > MAX_STDOUT_BACKLOG_BYTES {
            self.backpressure.0.send_replace(true);
        }
    }

    pub fn flush(&self) {
        let buffer = &mut *self.buffer.lock();
        if buffer.is_writer_thread_active || buffer.bytes.is_empty() {
            return;
        }
        if buffer.bytes.len() <= MAX_INLINE_STDOUT_WRITE_BYTES && self.is_writable() {
            self.write_bytes(&buffer.bytes);
            buffer.bytes.clear();
        } else {
            buffer.is_writer_thread_active = true;
            self.write_requested.notify_one();
        }
    }

    /// Blocks while the backlog exceeds [`MAX_STDOUT_BACKLOG_BYTES`].
    pub fn wait_for_capacity(&self) {
        self.write_progressed.wait_while(&mut self.buffer.lock(), |buffer| {
            buffer.bytes.len() > MAX_STDOUT_BACKLOG_BYTES && buffer.is_writer_thread_active
        });
    }

    /// Blocks until every buffered message has been written.
    pub fn drain(&self) {
        self.flush();
        self.write_progressed.wait_while(&mut self.buffer.lock(), |buffer| buffer.is_writer_thread_active);
    }

    /// Returns whether the client has closed its end of stdout, so that no response can be delivered.
    pub fn is_closed(&self) -> bool {
        #[cfg(unix)]
        if self.poll_stdout_readiness().intersects(PollFlags::ERR | PollFlags::HUP) {
            return true;
        }
        self.has_write_failed.load(Ordering::Relaxed)
    }

    fn run_writer_thread(&self) {
        let mut buffer = self.buffer.lock();
        loop {
            self.write_requested.wait_while(&mut buffer, |buffer| !buffer.is_writer_thread_active);
            let bytes = std::mem::take(&mut buffer.bytes);
            self.backpressure.0.send_if_modified(std::mem::take);
            self.write_progressed.notify_all();
            MutexGuard::unlocked(&mut buffer, move || self.write_bytes(&bytes));
            buffer.is_writer_thread_active = !buffer.bytes.is_empty();
            self.write_progressed.notify_all();
        }
    }

    /// A failure is not fatal: a client that has closed stdout also closes stdin, which stops the server.
    fn write_bytes(&self, bytes: &[u8]) {
        if (&self.stdout).write_all(bytes).is_err() {
            self.has_write_failed.store(true, Ordering::Relaxed);
        }
    }

    fn is_writable(&self) -> bool {
        #[cfg(unix)]
        {
            self.poll_stdout_readiness().contains(PollFlags::OUT)
        }
        #[cfg(not(unix))]
        false
    }

    #[cfg(unix)]
    fn poll_stdout_readiness(&self) -> PollFlags {
        let mut stdout = [PollFd::new(&self.stdout, PollFlags::OUT)];
        poll(&mut stdout, Some(&Timespec::default())).map_or(PollFlags::empty(), |_| stdout[0].revents())
    }
}

impl ClientSender for StdoutWriter {
    fn send(&self, message: Vec<u8>) {
        self.enqueue_message(message);
        self.flush();
    }

    fn backpressure_signal(&self) -> Option<&watch::Receiver<bool>> {
        Some(&self.backpressure.1)
    }
}
