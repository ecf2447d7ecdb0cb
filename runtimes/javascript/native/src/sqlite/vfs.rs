//! SQLite's interface to the operating system, on WASI. It has no shared memory, so WAL needs an exclusive lock.
//!
//! SQLite calls these functions with the pointers that its documentation of `sqlite3_vfs` describes.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{mem, slice};

use libsqlite3_sys::{self as ffi, sqlite3_file, sqlite3_vfs};

use super::locks::{DatabaseLock, LockError};

const UNIX_EPOCH_JULIAN_DAY_MS: i64 = 210_866_760_000_000;

#[repr(C)]
struct OpenFile {
    base: sqlite3_file,
    file: File,
    /// Only a database has one.
    lock: Option<DatabaseLock>,
    /// The path to delete on close.
    temporary_path: Option<PathBuf>,
}

static FILE_METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 1,
    xClose: Some(close_file),
    xRead: Some(read_file),
    xWrite: Some(write_file),
    xTruncate: Some(truncate_file),
    xSync: Some(sync_file),
    xFileSize: Some(get_file_size),
    xLock: Some(lock_file),
    xUnlock: Some(unlock_file),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(control_file),
    xSectorSize: Some(get_sector_size),
    xDeviceCharacteristics: Some(get_device_characteristics),
    // SAFETY: The other fields are optional functions.
    ..unsafe { mem::zeroed() }
};

#[unsafe(no_mangle)]
extern "C" fn sqlite3_os_init() -> c_int {
    let vfs = sqlite3_vfs {
        iVersion: 2,
        szOsFile: size_of::<OpenFile>() as c_int,
        mxPathname: 4096,
        zName: c"wasi".as_ptr(),
        xOpen: Some(open_file),
        xDelete: Some(delete_file),
        xAccess: Some(check_access),
        xFullPathname: Some(get_absolute_path),
        xRandomness: Some(fill_random),
        xSleep: Some(sleep),
        xCurrentTimeInt64: Some(get_current_time),
        // SAFETY: The other fields are optional functions and pointers.
        ..unsafe { mem::zeroed() }
    };
    // SAFETY: The structure is never freed.
    unsafe { ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 1) }
}

#[unsafe(no_mangle)]
extern "C" fn sqlite3_os_end() -> c_int {
    ffi::SQLITE_OK
}

fn convert_result<T>(result: io::Result<T>, error_status: c_int) -> c_int {
    match result {
        Ok(_) => ffi::SQLITE_OK,
        Err(error) if error.kind() == io::ErrorKind::StorageFull => ffi::SQLITE_FULL,
        Err(_) => error_status,
    }
}

unsafe fn convert_path(name: *const c_char) -> PathBuf {
    // SAFETY: SQLite passes a C string.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned().into()
}

unsafe fn get_open_file<'file>(file: *mut sqlite3_file) -> &'file mut OpenFile {
    // SAFETY: `open_file` has initialized it.
    unsafe { &mut *file.cast() }
}

unsafe extern "C" fn open_file(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    output: *mut sqlite3_file,
    mut flags: c_int,
    output_flags: *mut c_int,
) -> c_int {
    // `SQLITE_TEMP_STORE=3` keeps the files without a name in memory.
    if name.is_null() {
        return ffi::SQLITE_CANTOPEN;
    }
    // SAFETY: `name` is not null.
    let path = unsafe { convert_path(name) };
    let is_writable = flags & ffi::SQLITE_OPEN_READWRITE != 0;
    let is_created = flags & ffi::SQLITE_OPEN_CREATE != 0;
    let file = OpenOptions::new().read(true).write(is_writable).create(is_created).open(&path).or_else(|_| {
        flags = flags & !(ffi::SQLITE_OPEN_READWRITE | ffi::SQLITE_OPEN_CREATE) | ffi::SQLITE_OPEN_READONLY;
        File::open(&path)
    });
    let Ok(file) = file else { return ffi::SQLITE_CANTOPEN };
    let is_database = flags & ffi::SQLITE_OPEN_MAIN_DB != 0;
    let Ok(lock) = is_database.then(|| DatabaseLock::open(&path.to_string_lossy())).transpose() else {
        return ffi::SQLITE_CANTOPEN;
    };
    let temporary_path = (flags & ffi::SQLITE_OPEN_DELETEONCLOSE != 0).then_some(path);
    let base = sqlite3_file { pMethods: &raw const FILE_METHODS };
    // SAFETY: `output` has `szOsFile` bytes, and `output_flags` is null or writable.
    unsafe {
        output.cast::<OpenFile>().write(OpenFile { base, file, lock, temporary_path });
        if let Some(output_flags) = output_flags.as_mut() {
            *output_flags = flags;
        }
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn delete_file(_: *mut sqlite3_vfs, name: *const c_char, _syncs_directory: c_int) -> c_int {
    // SAFETY: See the module's documentation.
    match fs::remove_file(unsafe { convert_path(name) }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => ffi::SQLITE_IOERR_DELETE_NOENT,
        result => convert_result(result, ffi::SQLITE_IOERR_DELETE),
    }
}

/// An empty file counts as absent, as in SQLite's Unix VFS.
unsafe extern "C" fn check_access(_: *mut sqlite3_vfs, name: *const c_char, _: c_int, output: *mut c_int) -> c_int {
    // SAFETY: See the module's documentation.
    unsafe { *output = fs::metadata(convert_path(name)).is_ok_and(|file| !file.is_file() || file.len() > 0).into() };
    ffi::SQLITE_OK
}

unsafe extern "C" fn get_absolute_path(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    size: c_int,
    output: *mut c_char,
) -> c_int {
    // SAFETY: `output` has `size` bytes.
    let (path, output) = unsafe { (convert_path(name), slice::from_raw_parts_mut(output.cast(), size as usize)) };
    // All links to a database must share one journal.
    let path = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path));
    convert_result(path.and_then(|path| write!(&mut *output, "{}\0", path.display())), ffi::SQLITE_CANTOPEN)
}

unsafe extern "C" fn fill_random(_: *mut sqlite3_vfs, length: c_int, output: *mut c_char) -> c_int {
    let bytes = wasip2::random::random::get_random_bytes(length as u64);
    // SAFETY: `output` has `length` bytes.
    unsafe { output.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len()) };
    length
}

extern "C" fn sleep(_: *mut sqlite3_vfs, microseconds: c_int) -> c_int {
    std::thread::sleep(Duration::from_micros(microseconds as u64));
    microseconds
}

unsafe extern "C" fn get_current_time(_: *mut sqlite3_vfs, output: *mut i64) -> c_int {
    // SAFETY: See the module's documentation.
    unsafe {
        *output = UNIX_EPOCH_JULIAN_DAY_MS + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    };
    ffi::SQLITE_OK
}

unsafe extern "C" fn close_file(file: *mut sqlite3_file) -> c_int {
    // SAFETY: SQLite does not use `file` afterwards.
    let temporary_path = unsafe { file.cast::<OpenFile>().read() }.temporary_path;
    convert_result(temporary_path.map_or(Ok(()), fs::remove_file), ffi::SQLITE_IOERR_DELETE)
}

unsafe extern "C" fn read_file(file: *mut sqlite3_file, output: *mut c_void, length: c_int, offset: i64) -> c_int {
    // SAFETY: `output` has `length` bytes.
    let (file, mut output) =
        unsafe { (&mut get_open_file(file).file, slice::from_raw_parts_mut(output.cast(), length as usize)) };
    if file.seek(SeekFrom::Start(offset as u64)).is_err() {
        return ffi::SQLITE_IOERR_SEEK;
    }
    while !output.is_empty() {
        match file.read(output) {
            Ok(0) => {
                output.fill(0);
                return ffi::SQLITE_IOERR_SHORT_READ;
            }
            Ok(byte_count) => output = &mut output[byte_count..],
            Err(_) => return ffi::SQLITE_IOERR_READ,
        }
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn write_file(file: *mut sqlite3_file, input: *const c_void, length: c_int, offset: i64) -> c_int {
    // SAFETY: `input` has `length` bytes.
    let (file, input) =
        unsafe { (&mut get_open_file(file).file, slice::from_raw_parts(input.cast(), length as usize)) };
    convert_result(
        file.seek(SeekFrom::Start(offset as u64)).and_then(|_| file.write_all(input)),
        ffi::SQLITE_IOERR_WRITE,
    )
}

unsafe extern "C" fn truncate_file(file: *mut sqlite3_file, size: i64) -> c_int {
    // SAFETY: See the module's documentation.
    convert_result(unsafe { get_open_file(file) }.file.set_len(size as u64), ffi::SQLITE_IOERR_TRUNCATE)
}

unsafe extern "C" fn sync_file(file: *mut sqlite3_file, _: c_int) -> c_int {
    // SAFETY: See the module's documentation.
    convert_result(unsafe { get_open_file(file) }.file.sync_data(), ffi::SQLITE_IOERR_FSYNC)
}

unsafe extern "C" fn get_file_size(file: *mut sqlite3_file, output: *mut i64) -> c_int {
    // SAFETY: See the module's documentation.
    let result = unsafe { get_open_file(file).file.metadata().map(|metadata| *output = metadata.len() as i64) };
    convert_result(result, ffi::SQLITE_IOERR_FSTAT)
}

unsafe fn update_lock(
    file: *mut sqlite3_file,
    update: impl FnOnce(&mut DatabaseLock) -> Result<(), LockError>,
) -> c_int {
    // SAFETY: See the module's documentation.
    match unsafe { get_open_file(file) }.lock.as_mut().map_or(Ok(()), update) {
        Ok(()) => ffi::SQLITE_OK,
        Err(LockError::Busy) => ffi::SQLITE_BUSY,
        Err(LockError::Denied) => ffi::SQLITE_PERM,
        Err(LockError::Io) => ffi::SQLITE_IOERR_LOCK,
    }
}

unsafe extern "C" fn lock_file(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: See the module's documentation.
    unsafe { update_lock(file, |lock| lock.raise_level(level)) }
}

unsafe extern "C" fn unlock_file(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: See the module's documentation.
    unsafe { update_lock(file, |lock| lock.lower_level(level)) }
}

unsafe extern "C" fn check_reserved_lock(file: *mut sqlite3_file, output: *mut c_int) -> c_int {
    // SAFETY: See the module's documentation.
    unsafe { update_lock(file, |lock| lock.is_reserved().map(|is_reserved| *output = is_reserved.into())) }
}

extern "C" fn control_file(_: *mut sqlite3_file, _operation: c_int, _argument: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn get_sector_size(_: *mut sqlite3_file) -> c_int {
    4096
}

extern "C" fn get_device_characteristics(_: *mut sqlite3_file) -> c_int {
    ffi::SQLITE_IOCAP_POWERSAFE_OVERWRITE
}
