//! Records an instance's printed output and its denials.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::denial::{Denial, DenialList};

/// The number of denials that a failed call's error explains.
pub const MAX_EXPLAINED_DENIALS: usize = 8;

/// Clones share one recording, because streams and HTTP requests have no access to the store.
#[derive(Clone, Default)]
pub struct GuestOutputRecorder(Arc<Mutex<RecordedOutputAndDenials>>);

#[derive(Default)]
struct RecordedOutputAndDenials {
    printed: VecDeque<u8>,
    output_limit: usize,
    denials: Vec<Denial>,
    call_denials: Option<DenialList>,
    /// The lists of a server's calls, which overlap.
    overlapping_call_denials: Vec<DenialList>,
}

impl GuestOutputRecorder {
    /// `call_denials` gets each denial at once, so that it is complete whenever the call is cancelled.
    pub fn begin_recording(&self, output_limit: usize, call_denials: DenialList) {
        let recording = &mut *self.0.lock();
        (recording.output_limit, recording.call_denials) = (output_limit, Some(call_denials));
    }

    pub fn record_denial(&self, denial: Denial) {
        let RecordedOutputAndDenials { denials, call_denials, overlapping_call_denials, .. } = &mut *self.0.lock();
        let lists =
            if overlapping_call_denials.is_empty() { call_denials.as_slice() } else { overlapping_call_denials };
        lists.iter().for_each(|list| list.record_denial(&denial));
        if denials.len() < MAX_EXPLAINED_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    /// While there are any `lists`, they get the denials in place of the list from [`Self::begin_recording`].
    pub fn set_overlapping_calls(&self, lists: Vec<DenialList>) {
        self.0.lock().overlapping_call_denials = lists;
    }

    pub fn take_denials(&self) -> Vec<Denial> {
        std::mem::take(&mut self.0.lock().denials)
    }

    pub fn read_printed_output(&self) -> String {
        String::from_utf8_lossy(self.0.lock().printed.make_contiguous()).into_owned()
    }

    pub fn take_recording(&self) -> (String, Vec<Denial>) {
        let RecordedOutputAndDenials { mut printed, denials, .. } = std::mem::take(&mut *self.0.lock());
        (String::from_utf8_lossy(printed.make_contiguous()).into_owned(), denials)
    }

    /// Keeps the end of the output, which contains the cause of a crash.
    pub fn record_output(&self, bytes: &[u8]) {
        let RecordedOutputAndDenials { printed, output_limit, .. } = &mut *self.0.lock();
        printed.extend(bytes);
        printed.drain(..printed.len().saturating_sub(*output_limit));
    }
}

impl IsTerminal for GuestOutputRecorder {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestOutputRecorder {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for GuestOutputRecorder {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.record_output(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }
}

#[async_trait::async_trait]
impl Pollable for GuestOutputRecorder {
    async fn ready(&mut self) {}
}

impl AsyncWrite for GuestOutputRecorder {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.record_output(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
