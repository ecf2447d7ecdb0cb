//! Frequent file operations, on WASI directly. wasi-libc makes several host calls for each, and caches preopens whose
//! handles would be stale after a snapshot.

use std::cell::RefCell;

use rquickjs::{ArrayBuffer, Ctx, Function, Object};
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags};

use crate::byte_streams::throw_coded_error;

const READ_CHUNK_BYTES: u64 = 256 << 10;

thread_local! {
    static PREOPENS: RefCell<Vec<(Descriptor, String)>> = const { RefCell::new(Vec::new()) };
}

/// Each function takes an absolute path, and returns `undefined` after any failure.
pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    let read_bytes = |ctx: Ctx<'js>, path: String| {
        read_contents(&path).ok().map(|contents| ArrayBuffer::new(ctx, contents)).transpose()
    };
    exports.set("readFile", Function::new(ctx.clone(), read_bytes)?)?;
    exports.set("hasNoLinks", Function::new(ctx.clone(), |path: String| has_no_links(&path).ok())?)?;
    exports.set("getInodeNumber", Function::new(ctx.clone(), get_inode_number)?)
}

/// Closes the cached handles, which a snapshot must not hold.
pub fn close_preopens() {
    PREOPENS.take();
}

/// Returns the contents of the file at the absolute `path`, or throws.
pub fn read_file(ctx: &Ctx<'_>, path: &str) -> rquickjs::Result<Vec<u8>> {
    read_contents(path).map_err(|error| {
        let code = if error == ErrorCode::NoEntry { "ENOENT" } else { "EIO" };
        throw_coded_error(ctx, code, &format!("cannot read {path}: {}", error.name()))
    })
}

/// Calls `operation` with the innermost preopen that contains `path`, and the path relative to that.
fn with_preopen<T>(
    path: &str,
    operation: impl FnOnce(&Descriptor, &str) -> Result<T, ErrorCode>,
) -> Result<T, ErrorCode> {
    PREOPENS.with_borrow_mut(|preopens| {
        if preopens.is_empty() {
            *preopens = get_directories();
        }
        let candidates = preopens.iter().filter_map(|(directory, name)| {
            Some((directory, path.strip_prefix(name.trim_end_matches('/'))?.strip_prefix('/')?))
        });
        let (directory, relative_path) = candidates.min_by_key(|(_, path)| path.len()).ok_or(ErrorCode::NoEntry)?;
        operation(directory, if relative_path.is_empty() { "." } else { relative_path })
    })
}

fn read_contents(path: &str) -> Result<Vec<u8>, ErrorCode> {
    let file = with_preopen(path, |directory, path| {
        directory.open_at(PathFlags::SYMLINK_FOLLOW, path, OpenFlags::empty(), DescriptorFlags::READ)
    })?;
    let size = file.stat()?.size;
    let mut contents = Vec::new();
    // The extra byte is for the terminator that the compiler needs.
    let capacity = usize::try_from(size + 1).map_err(|_| ErrorCode::FileTooLarge)?;
    contents.try_reserve_exact(capacity).map_err(|_| ErrorCode::FileTooLarge)?;
    // As in Node.js, a file that reports no size is read to its end.
    while size == 0 || (contents.len() as u64) < size {
        let offset = contents.len() as u64;
        let length = if size == 0 { READ_CHUNK_BYTES } else { READ_CHUNK_BYTES.min(size - offset) };
        let (chunk, _) = file.read(length, offset)?;
        if chunk.is_empty() {
            break;
        }
        contents.extend_from_slice(&chunk);
    }
    Ok(contents)
}

/// Returns whether no component of `path`, which must exist, is a symbolic link.
fn has_no_links(path: &str) -> Result<bool, ErrorCode> {
    let prefix_lengths = path.match_indices('/').map(|(index, _)| index).skip(1).chain([path.len()]);
    for length in prefix_lengths {
        let status = with_preopen(&path[..length], |directory, path| directory.stat_at(PathFlags::empty(), path))?;
        if status.type_ == DescriptorType::SymbolicLink {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns as much of the file's metadata hash as fits in a double.
fn get_inode_number(path: String, follows_links: bool) -> Option<f64> {
    let flags = if follows_links { PathFlags::SYMLINK_FOLLOW } else { PathFlags::empty() };
    let hash = with_preopen(&path, |directory, path| directory.metadata_hash_at(flags, path));
    hash.ok().map(|hash| (hash.lower >> 11) as f64)
}
