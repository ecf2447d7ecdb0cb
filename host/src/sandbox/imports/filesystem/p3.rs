//! `wasi:filesystem` 0.3. Its functions are async, but each completes without waiting.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;
use wasmtime::component::{
    Access, Accessor, Destination, FutureReader, HasData, Linker, ResourceTableError, Source, StreamConsumer,
    StreamProducer, StreamReader, StreamResult, VecBuffer,
};
use wasmtime::{AsContextMut, Result, StoreContextMut};
use wasmtime_wasi::p3::bindings::clocks::system_clock::Instant;
use wasmtime_wasi::p3::bindings::filesystem::preopens;
use wasmtime_wasi::p3::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode, MetadataHashValue,
    NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p3::filesystem::{FilesystemError, FilesystemResult};

use super::descriptor::{DescriptorHandle, GuardedDescriptor};
use super::entry::FileOpenRequest;
use super::error::{FileError, FileErrorCode, FileResult};
use super::listing::{DirectoryListing, EntryType};
use super::open_file::{FileStreamPermit, MAX_FILE_READ_BYTES, OpenFile, WritePosition};
use super::stat::{EntryStat, define_wasi_conversions, to_system_time};
use crate::sandbox::store_data::StoreData;

/// The most entries that one read of a listing produces.
const MAX_DIRECTORY_ENTRIES_PER_READ: usize = 128;

type StreamResultReader = FutureReader<Result<(), ErrorCode>>;

struct P3Filesystem;

impl HasData for P3Filesystem {
    type Data<'a> = &'a mut StoreData;
}

/// Replaces wasmtime's definitions, if `linker` has them and allows shadowing.
pub fn add_p3_to_linker(linker: &mut Linker<StoreData>) -> Result<()> {
    types::add_to_linker::<_, P3Filesystem>(linker, |data| data)?;
    preopens::add_to_linker::<_, P3Filesystem>(linker, |data| data)
}

define_wasi_conversions!();

fn to_timestamp(since_epoch: Duration) -> Instant {
    Instant { seconds: since_epoch.as_secs().try_into().unwrap_or(i64::MAX), nanoseconds: since_epoch.subsec_nanos() }
}

fn to_descriptor_type(entry_type: EntryType) -> DescriptorType {
    match entry_type {
        EntryType::File => DescriptorType::RegularFile,
        EntryType::Directory => DescriptorType::Directory,
        EntryType::Symlink => DescriptorType::SymbolicLink,
        EntryType::Special => DescriptorType::Other(None),
    }
}

impl preopens::Host for StoreData {
    fn get_directories(&mut self) -> Result<Vec<(DescriptorHandle, String)>> {
        self.push_preopens()
    }
}

impl types::Host for StoreData {
    fn convert_error_code(&mut self, error: FilesystemError) -> Result<ErrorCode> {
        error.downcast()
    }
}

impl types::HostDescriptor for StoreData {
    fn drop(&mut self, handle: DescriptorHandle) -> Result<()> {
        self.delete_descriptor(handle)
    }
}

fn get_descriptor<U>(accessor: &Accessor<U, P3Filesystem>, handle: &DescriptorHandle) -> FileResult<GuardedDescriptor> {
    accessor.with(|mut access| access.get().get_descriptor(handle))
}

impl<U> types::HostDescriptorWithStore<U> for P3Filesystem {
    fn read_via_stream(
        mut access: Access<'_, U, Self>,
        handle: DescriptorHandle,
        offset: u64,
    ) -> Result<(StreamReader<u8>, StreamResultReader)> {
        let (descriptor, mut completion, future) = begin_file_stream(&mut access, &handle)?;
        let stream = match descriptor.get_file(FileErrorCode::IsDirectory) {
            Ok(file) => StreamReader::new(&mut access, FileReadStreamProducer { file, offset, completion }),
            Err(error) => {
                completion.finish(Err(error)).and_then(|_| StreamReader::new(&mut access, std::iter::empty()))
            }
        };
        Ok((stream?, future))
    }

    fn write_via_stream(
        access: Access<'_, U, Self>,
        handle: DescriptorHandle,
        data: StreamReader<u8>,
        offset: u64,
    ) -> Result<StreamResultReader> {
        pipe_to_file(access, &handle, data, WritePosition::Offset(offset))
    }

    fn append_via_stream(
        access: Access<'_, U, Self>,
        handle: DescriptorHandle,
        data: StreamReader<u8>,
    ) -> Result<StreamResultReader> {
        pipe_to_file(access, &handle, data, WritePosition::End)
    }

    fn read_directory(
        mut access: Access<'_, U, Self>,
        handle: DescriptorHandle,
    ) -> Result<(StreamReader<DirectoryEntry>, StreamResultReader)> {
        let (descriptor, mut completion, future) = begin_file_stream(&mut access, &handle)?;
        let stream = match descriptor.list_entries() {
            Ok(listing) => StreamReader::new(&mut access, DirectoryStreamProducer { listing, completion }),
            Err(error) => {
                completion.finish(Err(error)).and_then(|_| StreamReader::new(&mut access, std::iter::empty()))
            }
        };
        Ok((stream?, future))
    }

    /// The advice is a hint, and is ignored.
    async fn advise(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        _offset: u64,
        _length: u64,
        _advice: Advice,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.get_file(FileErrorCode::BadDescriptor).map(drop)?)
    }

    async fn sync_data(accessor: &Accessor<U, Self>, handle: DescriptorHandle) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.sync(false)?)
    }

    async fn sync(accessor: &Accessor<U, Self>, handle: DescriptorHandle) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.sync(true)?)
    }

    async fn get_flags(accessor: &Accessor<U, Self>, handle: DescriptorHandle) -> FilesystemResult<DescriptorFlags> {
        Ok(to_descriptor_flags(get_descriptor(accessor, &handle)?.get_flags()))
    }

    async fn get_type(accessor: &Accessor<U, Self>, handle: DescriptorHandle) -> FilesystemResult<DescriptorType> {
        Ok(to_descriptor_type(get_descriptor(accessor, &handle)?.get_type()))
    }

    async fn set_size(accessor: &Accessor<U, Self>, handle: DescriptorHandle, size: u64) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.get_file(FileErrorCode::BadDescriptor)?.set_size(size)?)
    }

    async fn set_times(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.set_times(to_system_times(accessed, modified)?)?)
    }

    async fn create_directory_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        path: String,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.create_directory_at(&path)?)
    }

    async fn stat(accessor: &Accessor<U, Self>, handle: DescriptorHandle) -> FilesystemResult<DescriptorStat> {
        Ok(to_descriptor_stat(get_descriptor(accessor, &handle)?.stat()?))
    }

    async fn stat_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        flags: PathFlags,
        path: String,
    ) -> FilesystemResult<DescriptorStat> {
        Ok(to_descriptor_stat(get_descriptor(accessor, &handle)?.stat_at(&path, follows_symlink(flags))?))
    }

    async fn set_times_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FilesystemResult<()> {
        let times = to_system_times(accessed, modified)?;
        Ok(get_descriptor(accessor, &handle)?.set_times_at(&path, follows_symlink(flags), times)?)
    }

    async fn link_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        _: PathFlags,
        _: String,
        _: DescriptorHandle,
        _: String,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.deny_link()?)
    }

    async fn symlink_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        _: String,
        _: String,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.deny_link()?)
    }

    async fn open_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        path_flags: PathFlags,
        path: String,
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FilesystemResult<DescriptorHandle> {
        let request = to_open_request(open_flags, flags);
        let opened = get_descriptor(accessor, &handle)?.open_at(&path, follows_symlink(path_flags), request)?;
        Ok(accessor.with(|mut access| access.get().push_descriptor(opened))?)
    }

    async fn readlink_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        path: String,
    ) -> FilesystemResult<String> {
        Ok(get_descriptor(accessor, &handle)?.read_symlink_at(&path)?)
    }

    async fn remove_directory_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        path: String,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.remove_at(&path, true)?)
    }

    async fn unlink_file_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        path: String,
    ) -> FilesystemResult<()> {
        Ok(get_descriptor(accessor, &handle)?.remove_at(&path, false)?)
    }

    async fn rename_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        source: String,
        destination_base: DescriptorHandle,
        destination: String,
    ) -> FilesystemResult<()> {
        let destination_base = get_descriptor(accessor, &destination_base)?;
        Ok(get_descriptor(accessor, &handle)?.rename_at(&source, &destination_base, &destination)?)
    }

    async fn is_same_object(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        other: DescriptorHandle,
    ) -> Result<bool> {
        Ok(get_descriptor(accessor, &handle)?.is_same_object(&get_descriptor(accessor, &other)?))
    }

    async fn metadata_hash(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
    ) -> FilesystemResult<MetadataHashValue> {
        Ok(to_metadata_hash(get_descriptor(accessor, &handle)?.stat()?))
    }

    async fn metadata_hash_at(
        accessor: &Accessor<U, Self>,
        handle: DescriptorHandle,
        flags: PathFlags,
        path: String,
    ) -> FilesystemResult<MetadataHashValue> {
        Ok(to_metadata_hash(get_descriptor(accessor, &handle)?.stat_at(&path, follows_symlink(flags))?))
    }
}

/// Counts a new stream against the `handles` limit, and creates the future that reports its result.
fn begin_file_stream<U>(
    access: &mut Access<'_, U, P3Filesystem>,
    handle: &DescriptorHandle,
) -> Result<(GuardedDescriptor, StreamCompletion, StreamResultReader)> {
    let descriptor = access.get().get_descriptor(handle)?;
    let limit = access.get().table.max_capacity();
    let permit = descriptor.guard_slot.try_acquire_stream_permit(limit).ok_or(ResourceTableError::Full)?;
    let (sender, receiver) = oneshot::channel();
    // A stream that either end drops has succeeded.
    let future = FutureReader::new(access, async { wasmtime::error::Ok(receiver.await.unwrap_or(Ok(()))) })?;
    Ok((descriptor, StreamCompletion { sender: Some(sender), _permit: permit }, future))
}

fn pipe_to_file<U>(
    mut access: Access<'_, U, P3Filesystem>,
    handle: &DescriptorHandle,
    mut data: StreamReader<u8>,
    position: WritePosition,
) -> Result<StreamResultReader> {
    let (descriptor, mut completion, future) = begin_file_stream(&mut access, handle)?;
    match descriptor.get_file(FileErrorCode::BadDescriptor) {
        Ok(file) => data.pipe(&mut access, FileWriteStreamConsumer { file, position, completion })?,
        Err(error) => completion.finish(Err(error)).and_then(|_| data.close(&mut access))?,
    }
    Ok(future)
}

struct StreamCompletion {
    sender: Option<oneshot::Sender<Result<(), ErrorCode>>>,
    _permit: FileStreamPermit,
}

impl StreamCompletion {
    /// Resolves the stream's future, and returns the result that closes the stream.
    fn finish(&mut self, result: FileResult<()>) -> Result<StreamResult> {
        let result = match result {
            Ok(()) => Ok(()),
            Err(error) => Err(FilesystemError::from(error).downcast()?),
        };
        self.sender.take().map(|sender| sender.send(result));
        Ok(StreamResult::Dropped)
    }
}

struct FileReadStreamProducer {
    file: Arc<OpenFile>,
    offset: u64,
    completion: StreamCompletion,
}

impl<U> StreamProducer<U> for FileReadStreamProducer {
    type Item = u8;
    type Buffer = VecBuffer<u8>;

    /// Reads no more than the guest asks for, so the host keeps no buffer that `memory` would have to count.
    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        store: StoreContextMut<'a, U>,
        destination: Destination<'a, u8, Self::Buffer>,
        _finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let mut destination = destination.as_direct(store, MAX_FILE_READ_BYTES);
        let buffer = destination.remaining()?;
        Poll::Ready(match self.file.read(buffer.len(), self.offset) {
            Ok(bytes) if bytes.is_empty() && !buffer.is_empty() => self.completion.finish(Ok(())),
            Ok(bytes) => {
                buffer[..bytes.len()].copy_from_slice(&bytes);
                destination.mark_written(bytes.len());
                self.offset = self.offset.saturating_add(bytes.len() as u64);
                Ok(StreamResult::Completed)
            }
            Err(error) => self.completion.finish(Err(error)),
        })
    }
}

struct FileWriteStreamConsumer {
    file: Arc<OpenFile>,
    position: WritePosition,
    completion: StreamCompletion,
}

impl<U> StreamConsumer<U> for FileWriteStreamConsumer {
    type Item = u8;

    fn poll_consume(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        store: StoreContextMut<U>,
        source: Source<u8>,
        _finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let Self { file, position, completion } = self.get_mut();
        let mut source = source.as_direct(store);
        let bytes = source.remaining()?;
        let length = bytes.len();
        Poll::Ready(match file.write(bytes, position) {
            Ok(()) => {
                source.mark_read(length);
                Ok(StreamResult::Completed)
            }
            Err(error) => completion.finish(Err(error)),
        })
    }
}

struct DirectoryStreamProducer {
    listing: DirectoryListing,
    completion: StreamCompletion,
}

impl<U> StreamProducer<U> for DirectoryStreamProducer {
    type Item = DirectoryEntry;
    type Buffer = VecBuffer<DirectoryEntry>;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut store: StoreContextMut<'a, U>,
        mut destination: Destination<'a, DirectoryEntry, Self::Buffer>,
        _finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let count = destination.remaining(store.as_context_mut())?.unwrap_or(1).min(MAX_DIRECTORY_ENTRIES_PER_READ);
        // An error ends the stream, so an entry that cannot be represented or has just been removed is skipped.
        let is_listable = |entry: &FileResult<_>| {
            !matches!(entry, Err(FileError::Code(FileErrorCode::IllegalByteSequence | FileErrorCode::NoEntry)))
        };
        let to_entry = |(name, entry_type)| DirectoryEntry { type_: to_descriptor_type(entry_type), name };
        let entries = self.listing.by_ref().filter(is_listable).take(count).map(|entry| entry.map(to_entry));
        Poll::Ready(match entries.collect::<FileResult<Vec<_>>>() {
            Ok(entries) if entries.is_empty() && count > 0 => self.completion.finish(Ok(())),
            Ok(entries) => {
                destination.set_buffer(entries.into());
                Ok(StreamResult::Completed)
            }
            Err(error) => self.completion.finish(Err(error)),
        })
    }
}
