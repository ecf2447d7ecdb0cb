//! Advisory byte-range locks, which SQLite uses.
//!
//! A lock belongs to the open file description. So it conflicts with the POSIX locks of native programs and with other
//! handles in this process, and closing another descriptor of the file does not release it.

use std::fs::File;
use std::io;

#[derive(Clone, Copy)]
pub enum RangeLockKind {
    Shared,
    Exclusive,
    Unlocked,
}

#[derive(Clone, Copy)]
pub struct RangeLock {
    pub kind: RangeLockKind,
    pub start: u64,
    /// 0 means that the range has no end.
    pub length: u64,
}

#[derive(PartialEq)]
enum LockCommand {
    Set,
    Test,
}

impl RangeLock {
    /// Returns false if another holder's lock conflicts.
    pub fn try_acquire(self, file: &File) -> io::Result<bool> {
        self.run_command(file, LockCommand::Set)
    }

    /// Returns what [`Self::try_acquire`] would.
    pub fn is_available(self, file: &File) -> io::Result<bool> {
        self.run_command(file, LockCommand::Test)
    }

    fn run_command(self, file: &File, command: LockCommand) -> io::Result<bool> {
        let Self { kind, start, length } = self;
        cfg_select! {
            any(target_os = "linux", target_os = "macos") => {
                // SAFETY: `flock` has only integer fields.
                let mut lock: libc::flock = unsafe { std::mem::zeroed() };
                lock.l_type = match kind {
                    RangeLockKind::Shared => libc::F_RDLCK,
                    RangeLockKind::Exclusive => libc::F_WRLCK,
                    RangeLockKind::Unlocked => libc::F_UNLCK,
                } as libc::c_short;
                lock.l_whence = libc::SEEK_SET as libc::c_short;
                lock.l_start = start.try_into().map_err(io::Error::other)?;
                lock.l_len = length.try_into().map_err(io::Error::other)?;
                let operation = if command == LockCommand::Set { libc::F_OFD_SETLK } else { libc::F_OFD_GETLK };
                // SAFETY: the descriptor is open, and both operations take a pointer to a `flock`.
                if unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), operation, &raw mut lock) } == 0 {
                    return Ok(command == LockCommand::Set || lock.l_type == libc::F_UNLCK as libc::c_short);
                }
                let error = io::Error::last_os_error();
                if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) { Ok(false) } else { Err(error) }
            }
            _ => {
                let _ = (file, command, kind, start, length);
                Err(io::ErrorKind::Unsupported.into())
            }
        }
    }
}
