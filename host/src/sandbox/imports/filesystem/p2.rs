//! `wasi:filesystem` 0.2.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, FsError, FsResult, InputStream, IoError, OutputStream, Pollable, StreamError,
    StreamResult,
};

use super::descriptor::DescriptorHandle;
use super::entry::FileOpenRequest;
use super::error::{FileError, FileErrorCode, FileResult};
use super::listing::{DirectoryListing, EntryType};
use super::open_file::{OpenFile, WritePosition};
use super::stat::{EntryStat, define_wasi_conversions, to_system_time};
use crate::sandbox::store_data::StoreData;

/// What `check-write` permits.
const MAX_FILE_WRITE_BYTES: usize = 1024 * 1024;

/// Replaces wasmtime's definitions, if `linker` has them and allows shadowing.
pub fn add_p2_to_linker(linker: &mut Linker<StoreData>) -> Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |data| data)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |data| data)
}

define_wasi_conversions!();

fn to_timestamp(since_epoch: Duration) -> Datetime {
    Datetime { seconds: since_epoch.as_secs(), nanoseconds: since_epoch.subsec_nanos() }
}

fn to_descriptor_type(entry_type: EntryType) -> DescriptorType {
    match entry_type {
        EntryType::File => DescriptorType::RegularFile,
        EntryType::Directory => DescriptorType::Directory,
        EntryType::Symlink => DescriptorType::SymbolicLink,
        EntryType::Special => DescriptorType::Unknown,
    }
}

impl preopens::Host for StoreData {
    fn get_directories(&mut self) -> Result<Vec<(DescriptorHandle, String)>> {
        self.push_preopens()
    }
}

impl types::Host for StoreData {
    fn convert_error_code(&mut self, error: FsError) -> Result<ErrorCode> {
        Ok(error.downcast()?.into())
    }

    fn filesystem_error_code(&mut self, error: Resource<IoError>) -> Result<Option<ErrorCode>> {
        use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode as AsyncErrorCode;

        let error = self.table.get(&error)?;
        let code = error.downcast_ref::<AsyncErrorCode>().copied();
        Ok(code.or_else(|| error.downcast_ref::<io::Error>().map(AsyncErrorCode::from)).map(ErrorCode::from))
    }
}

impl StoreData {
    fn push_output_stream(
        &mut self,
        handle: DescriptorHandle,
        position: WritePosition,
    ) -> FsResult<Resource<DynOutputStream>> {
        let file = self.get_descriptor(&handle)?.get_file(FileErrorCode::BadDescriptor)?;
        Ok(self.table.push::<DynOutputStream>(Box::new(FileOutputStream { file, position }))?)
    }
}

impl types::HostDescriptor for StoreData {
    fn read_via_stream(&mut self, handle: DescriptorHandle, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let file = self.get_descriptor(&handle)?.get_file(FileErrorCode::IsDirectory)?;
        Ok(self.table.push::<DynInputStream>(Box::new(FileInputStream { file, offset }))?)
    }

    fn write_via_stream(&mut self, handle: DescriptorHandle, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.push_output_stream(handle, WritePosition::Offset(offset))
    }

    fn append_via_stream(&mut self, handle: DescriptorHandle) -> FsResult<Resource<DynOutputStream>> {
        self.push_output_stream(handle, WritePosition::End)
    }

    /// The advice is a hint, and is ignored.
    fn advise(&mut self, handle: DescriptorHandle, _offset: u64, _length: u64, _advice: Advice) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.get_file(FileErrorCode::BadDescriptor).map(drop)?)
    }

    fn sync_data(&mut self, handle: DescriptorHandle) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.sync(false)?)
    }

    fn sync(&mut self, handle: DescriptorHandle) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.sync(true)?)
    }

    fn get_flags(&mut self, handle: DescriptorHandle) -> FsResult<DescriptorFlags> {
        Ok(to_descriptor_flags(self.get_descriptor(&handle)?.get_flags()))
    }

    fn get_type(&mut self, handle: DescriptorHandle) -> FsResult<DescriptorType> {
        Ok(to_descriptor_type(self.get_descriptor(&handle)?.get_type()))
    }

    fn set_size(&mut self, handle: DescriptorHandle, size: u64) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.get_file(FileErrorCode::BadDescriptor)?.set_size(size)?)
    }

    fn set_times(&mut self, handle: DescriptorHandle, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.set_times(to_system_times(accessed, modified)?)?)
    }

    fn read(&mut self, handle: DescriptorHandle, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let file = self.get_descriptor(&handle)?.get_file(FileErrorCode::BadDescriptor)?;
        let bytes = file.read(length.try_into().unwrap_or(usize::MAX), offset)?;
        let is_at_end = bytes.is_empty();
        Ok((bytes, is_at_end))
    }

    fn write(&mut self, handle: DescriptorHandle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let file = self.get_descriptor(&handle)?.get_file(FileErrorCode::BadDescriptor)?;
        file.write(&bytes, &mut WritePosition::Offset(offset))?;
        Ok(bytes.len() as u64)
    }

    fn read_directory(&mut self, handle: DescriptorHandle) -> FsResult<Resource<DirectoryEntryStream>> {
        let listing = self.get_descriptor(&handle)?.list_entries()?;
        Ok(Resource::new_own(self.table.push(listing)?.rep()))
    }

    fn create_directory_at(&mut self, handle: DescriptorHandle, path: String) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.create_directory_at(&path)?)
    }

    fn stat(&mut self, handle: DescriptorHandle) -> FsResult<DescriptorStat> {
        Ok(to_descriptor_stat(self.get_descriptor(&handle)?.stat()?))
    }

    fn stat_at(&mut self, handle: DescriptorHandle, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        Ok(to_descriptor_stat(self.get_descriptor(&handle)?.stat_at(&path, follows_symlink(flags))?))
    }

    fn set_times_at(
        &mut self,
        handle: DescriptorHandle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = to_system_times(accessed, modified)?;
        Ok(self.get_descriptor(&handle)?.set_times_at(&path, follows_symlink(flags), times)?)
    }

    fn link_at(
        &mut self,
        handle: DescriptorHandle,
        _: PathFlags,
        _: String,
        _: DescriptorHandle,
        _: String,
    ) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.deny_link()?)
    }

    fn symlink_at(&mut self, handle: DescriptorHandle, _: String, _: String) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.deny_link()?)
    }

    fn open_at(
        &mut self,
        handle: DescriptorHandle,
        path_flags: PathFlags,
        path: String,
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<DescriptorHandle> {
        let request = to_open_request(open_flags, flags);
        let opened = self.get_descriptor(&handle)?.open_at(&path, follows_symlink(path_flags), request)?;
        Ok(self.push_descriptor(opened)?)
    }

    fn readlink_at(&mut self, handle: DescriptorHandle, path: String) -> FsResult<String> {
        Ok(self.get_descriptor(&handle)?.read_symlink_at(&path)?)
    }

    fn remove_directory_at(&mut self, handle: DescriptorHandle, path: String) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.remove_at(&path, true)?)
    }

    fn unlink_file_at(&mut self, handle: DescriptorHandle, path: String) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.remove_at(&path, false)?)
    }

    fn rename_at(
        &mut self,
        handle: DescriptorHandle,
        source: String,
        destination_base: DescriptorHandle,
        destination: String,
    ) -> FsResult<()> {
        Ok(self.get_descriptor(&handle)?.rename_at(&source, &self.get_descriptor(&destination_base)?, &destination)?)
    }

    fn is_same_object(&mut self, handle: DescriptorHandle, other: DescriptorHandle) -> Result<bool> {
        Ok(self.get_descriptor(&handle)?.is_same_object(&self.get_descriptor(&other)?))
    }

    fn metadata_hash(&mut self, handle: DescriptorHandle) -> FsResult<MetadataHashValue> {
        Ok(to_metadata_hash(self.get_descriptor(&handle)?.stat()?))
    }

    fn metadata_hash_at(
        &mut self,
        handle: DescriptorHandle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        Ok(to_metadata_hash(self.get_descriptor(&handle)?.stat_at(&path, follows_symlink(flags))?))
    }

    fn drop(&mut self, handle: DescriptorHandle) -> Result<()> {
        self.delete_descriptor(handle)
    }
}

impl types::HostDirectoryEntryStream for StoreData {
    fn read_directory_entry(&mut self, handle: Resource<DirectoryEntryStream>) -> FsResult<Option<DirectoryEntry>> {
        let entry = self.table.get_mut(&Resource::<DirectoryListing>::new_borrow(handle.rep()))?.next().transpose()?;
        Ok(entry.map(|(name, entry_type)| DirectoryEntry { type_: to_descriptor_type(entry_type), name }))
    }

    fn drop(&mut self, handle: Resource<DirectoryEntryStream>) -> Result<()> {
        Ok(self.table.delete(Resource::<DirectoryListing>::new_own(handle.rep())).map(drop)?)
    }
}

struct FileInputStream {
    file: Arc<OpenFile>,
    offset: u64,
}

struct FileOutputStream {
    file: Arc<OpenFile>,
    position: WritePosition,
}

impl InputStream for FileInputStream {
    fn read(&mut self, length: usize) -> StreamResult<Bytes> {
        let bytes = self.file.read(length, self.offset).map_err(to_stream_error)?;
        self.offset = self.offset.saturating_add(bytes.len() as u64);
        if bytes.is_empty() && length > 0 { Err(StreamError::Closed) } else { Ok(bytes.into()) }
    }
}

impl OutputStream for FileOutputStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.file.write(&bytes, &mut self.position).map_err(to_stream_error)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_FILE_WRITE_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for FileInputStream {
    async fn ready(&mut self) {}
}

#[async_trait::async_trait]
impl Pollable for FileOutputStream {
    async fn ready(&mut self) {}
}

fn to_stream_error(error: FileError) -> StreamError {
    match FsError::from(error).downcast() {
        Ok(code) => StreamError::LastOperationFailed(code.into()),
        Err(trap) => StreamError::Trap(trap),
    }
}
