//! Atomic file replacement, for plugins' drafts, for undo and for toolpen's own files.
//!
//! After a kill or a power loss the file has either its old or its new contents. The replacement keeps the owner,
//! group, mode, ACL and extended attributes. If it cannot keep one of them, or if it would separate hard links, it
//! fails and leaves the file unchanged.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};

use cap_fs_ext::{FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use cap_tempfile::TempFile;

// On Linux the temporary file has no name until the commit, so a killed process leaves nothing behind.
type UncommittedFile<'a> = Option<TempFile<'a>>;

self_cell::self_cell!(
    struct TemporaryFileInDirectory {
        owner: Dir,
        #[covariant]
        dependent: UncommittedFile,
    }
);

/// The mode and owner of a file that does not exist yet.
#[derive(Clone, Copy, PartialEq)]
pub enum NewFileAccess {
    /// As the umask and the directory's default ACL determine.
    Default,
    /// Mode 0600. Under `sudo`, the owner is that of the directory.
    Private,
}

/// The next contents of a file. Dropping it without `commit` leaves the file unchanged.
pub struct FileReplacement {
    temporary: TemporaryFileInDirectory,
    file: File,
    name: OsString,
}

impl FileReplacement {
    /// Starts to replace or create the regular file `name` in `directory`. The caller resolves symlinks.
    pub fn begin(directory: Dir, name: &OsStr, new_file_access: NewFileAccess) -> io::Result<Self> {
        let original = open_file_to_replace(&directory, name)?;
        let temporary = TemporaryFileInDirectory::try_new(directory, |directory| TempFile::new(directory).map(Some))?;
        let file = temporary.borrow_dependent().as_ref().expect("it was just created").as_file();
        let file = file.try_clone()?.into_std();
        match original {
            Some(original) => copy_file_metadata(&original, &file)?,
            None if new_file_access == NewFileAccess::Private => {
                restrict_file_to_owner(&file, temporary.borrow_owner())?
            }
            None => {}
        }
        Ok(Self { temporary, file, name: name.to_owned() })
    }

    /// Returns the temporary file, which is open for reading and writing.
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn directory(&self) -> &Dir {
        self.temporary.borrow_owner()
    }

    /// Flushes the new contents to the disk, and then renames them over the file.
    pub fn commit(self) -> io::Result<()> {
        self.commit_with_check(|| Ok(()))
    }

    /// As `commit`, unless `check` fails. It runs after the flush, which is slow, and directly before the rename.
    pub fn commit_with_check(mut self, check: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.file.sync_all()?;
        check()?;
        self.temporary.with_dependent_mut(|_, file| file.take().expect("`commit` consumes it").replace(&self.name))
    }
}

/// Opens the file that is to be replaced, if it exists, and verifies that a rename can replace it.
fn open_file_to_replace(directory: &Dir, name: &OsStr) -> io::Result<Option<File>> {
    let metadata = match directory.symlink_metadata(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    if metadata.is_dir() {
        return Err(io::Error::new(ErrorKind::IsADirectory, "it is a directory"));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.nlink() > 1 {
        return Err(io::Error::other(format!(
            "it has {} hard links, and replacing it would separate them; remove the other links, or put a copy in \
             its place",
            metadata.nlink()
        )));
    }
    let open = |options: &mut OpenOptions| directory.open_with(name, options.follow(FollowSymlinks::No).nonblock(true));
    let original = open(OpenOptions::new().read(true)).or_else(|_| open(OpenOptions::new().write(true)))?;
    Ok(Some(original.into_std()))
}

#[cfg(unix)]
fn copy_file_metadata(original: &File, replacement: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    let (expected, actual) = (original.metadata()?, replacement.metadata()?);
    let (uid, gid) = (expected.uid(), expected.gid());
    if (uid, gid) != (actual.uid(), actual.gid()) {
        fchown(replacement, Some(uid), Some(gid))
            .map_err(|error| describe_metadata_loss(&format!("owner and group ({uid}:{gid})"), &error))?;
    }
    copy_extended_attributes(original, replacement)?;
    #[cfg(target_os = "macos")]
    copy_macos_acl(original, replacement).map_err(|error| describe_metadata_loss("ACL", &error))?;
    // The mode is set last, because `fchown` clears the set-ID bits and an ACL changes the group bits.
    replacement.set_permissions(expected.permissions())
}

#[cfg(not(unix))]
fn copy_file_metadata(original: &File, replacement: &File) -> io::Result<()> {
    replacement.set_permissions(original.metadata()?.permissions())
}

#[cfg(unix)]
fn describe_metadata_loss(metadata_name: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("replacing it would lose its {metadata_name}: {error}"))
}

/// Copies the extended attributes, which on Linux include the ACL.
#[cfg(unix)]
fn copy_extended_attributes(original: &File, replacement: &File) -> io::Result<()> {
    use xattr::FileExt;

    const ACCESS_ACL_XATTR_NAME: &str = "system.posix_acl_access";
    /// The operating system maintains these itself, or drops them also when a file is written in place.
    const SYSTEM_MANAGED_XATTRS: [&str; 6] = [
        "security.capability",
        "security.ima",
        "security.evm",
        "com.apple.decmpfs",
        "com.apple.macl",
        "com.apple.provenance",
    ];

    let names = match original.list_xattr() {
        Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
        names => names?,
    };
    // An ACL that was inherited from the directory could grant access that the original does not.
    if replacement.get_xattr(ACCESS_ACL_XATTR_NAME).is_ok_and(|acl| acl.is_some()) {
        replacement.remove_xattr(ACCESS_ACL_XATTR_NAME)?;
    }
    for name in names.filter(|name| !SYSTEM_MANAGED_XATTRS.iter().any(|skipped| name == skipped)) {
        let copy = || match original.get_xattr(&name)? {
            // A security label can be equal already, and yet not be settable.
            Some(value) if replacement.get_xattr(&name)?.as_ref() != Some(&value) => {
                replacement.set_xattr(&name, &value)
            }
            _ => Ok(()),
        };
        copy().map_err(|error| describe_metadata_loss(&format!("extended attribute {name:?}"), &error))?;
    }
    Ok(())
}

#[cfg(target_os = "macos")]
fn copy_macos_acl(original: &File, replacement: &File) -> io::Result<()> {
    use std::ffi::{c_int, c_void};
    use std::os::fd::AsRawFd;

    const COPYFILE_ACL: u32 = 1;
    unsafe extern "C" {
        fn fcopyfile(from: c_int, to: c_int, state: *mut c_void, flags: u32) -> c_int;
    }
    // SAFETY: both descriptors are open, and `state` may be null.
    let status =
        unsafe { fcopyfile(original.as_raw_fd(), replacement.as_raw_fd(), std::ptr::null_mut(), COPYFILE_ACL) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn restrict_file_to_owner(file: &File, directory: &Dir) -> io::Result<()> {
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    inherit_directory_owner(file, directory)
}

/// If this process runs as root, gives the new `file` to the owner of `directory`, which contains it. A command under
/// `sudo` would otherwise leave files that the user's server cannot open.
pub fn inherit_directory_owner(file: &File, directory: &Dir) -> io::Result<()> {
    #[cfg(unix)]
    if rustix::process::geteuid().is_root() {
        use cap_std::fs::MetadataExt;

        let metadata = directory.dir_metadata()?;
        if metadata.uid() != 0 {
            // Root in a container may lack CAP_CHOWN, and the file is still usable by this process.
            _ = std::os::unix::fs::fchown(file, Some(metadata.uid()), Some(metadata.gid()));
        }
    }
    #[cfg(not(unix))]
    let _ = (file, directory);
    Ok(())
}
