//! The errors of file operations, independent of the WASI version.

use std::io::{self, ErrorKind};

use wasmtime::component::ResourceTableError;

use crate::sandbox::denial::Denial;

pub type FileResult<T> = Result<T, FileError>;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}", .0.to_label())]
    Denied(Denial),
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Code(#[from] FileErrorCode),
    /// Stops the guest.
    #[error("{0}")]
    Trap(wasmtime::Error),
}

/// The WASI error codes that toolpen produces itself, or that wasmtime does not derive from an `io::Error`.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FileErrorCode {
    #[error("the descriptor does not permit the operation")]
    BadDescriptor,
    #[error("the paths are on different file systems")]
    CrossDevice,
    #[error("it already exists")]
    Exist,
    #[error("a name in the path is not UTF-8")]
    IllegalByteSequence,
    #[error("the argument is invalid")]
    Invalid,
    #[error("it is a directory")]
    IsDirectory,
    #[error("its symlinks form a loop")]
    Loop,
    #[error("the path is too long")]
    NameTooLong,
    #[error("it does not exist")]
    NoEntry,
    #[error("a component of the path is not a directory")]
    NotDirectory,
    #[error("the operation is not permitted")]
    NotPermitted,
    #[error("the value is out of range")]
    Overflow,
    #[error("the disk quota is exceeded")]
    Quota,
    #[error("the file system is read-only")]
    ReadOnly,
    #[error("the `storage` limit is reached")]
    StorageFull,
    #[error("the operation is not supported")]
    Unsupported,
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::CrossesDevices => FileErrorCode::CrossDevice.into(),
            ErrorKind::InvalidFilename => FileErrorCode::NameTooLong.into(),
            ErrorKind::NotFound => FileErrorCode::NoEntry.into(),
            ErrorKind::QuotaExceeded => FileErrorCode::Quota.into(),
            ErrorKind::ReadOnlyFilesystem => FileErrorCode::ReadOnly.into(),
            _ => Self::Io(error),
        }
    }
}

impl From<ResourceTableError> for FileError {
    fn from(error: ResourceTableError) -> Self {
        Self::Trap(error.into())
    }
}

impl From<wasmtime::Error> for FileError {
    fn from(error: wasmtime::Error) -> Self {
        Self::Trap(error)
    }
}

macro_rules! impl_wasi_error_conversion {
    ($code:path) => {
        impl From<FileError> for wasmtime_wasi::TrappableError<$code> {
            fn from(error: FileError) -> Self {
                use $code as Wasi;
                Self::from(match error {
                    FileError::Trap(trap) => return Self::trap(trap),
                    FileError::Denied(_) | FileError::Code(FileErrorCode::NotPermitted) => Wasi::NotPermitted,
                    FileError::Io(error) => Wasi::from(error),
                    FileError::Code(FileErrorCode::BadDescriptor) => Wasi::BadDescriptor,
                    FileError::Code(FileErrorCode::CrossDevice) => Wasi::CrossDevice,
                    FileError::Code(FileErrorCode::Exist) => Wasi::Exist,
                    FileError::Code(FileErrorCode::IllegalByteSequence) => Wasi::IllegalByteSequence,
                    FileError::Code(FileErrorCode::Invalid) => Wasi::Invalid,
                    FileError::Code(FileErrorCode::IsDirectory) => Wasi::IsDirectory,
                    FileError::Code(FileErrorCode::Loop) => Wasi::Loop,
                    FileError::Code(FileErrorCode::NameTooLong) => Wasi::NameTooLong,
                    FileError::Code(FileErrorCode::NoEntry) => Wasi::NoEntry,
                    FileError::Code(FileErrorCode::NotDirectory) => Wasi::NotDirectory,
                    FileError::Code(FileErrorCode::Overflow) => Wasi::Overflow,
                    FileError::Code(FileErrorCode::Quota) => Wasi::Quota,
                    FileError::Code(FileErrorCode::ReadOnly) => Wasi::ReadOnly,
                    FileError::Code(FileErrorCode::StorageFull) => Wasi::InsufficientSpace,
                    FileError::Code(FileErrorCode::Unsupported) => Wasi::Unsupported,
                })
            }
        }
    };
}

impl_wasi_error_conversion!(wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode);
impl_wasi_error_conversion!(wasmtime_wasi::p3::bindings::filesystem::types::ErrorCode);
