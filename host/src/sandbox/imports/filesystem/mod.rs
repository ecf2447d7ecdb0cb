//! File access: `wasi:filesystem` 0.2 and 0.3, and `toolpen:plugin/files`.
//!
//! `p2`, `p3`, `locate` and `draft` translate the interfaces. Each operation then passes the one check in `guard`,
//! which returns an `AuthorizedFileEntry`; only its methods open or change a file. All I/O is synchronous, because a
//! call with a file permission, and a server, has its own thread.

mod catch_all;
mod descriptor;
pub mod directories;
mod draft;
mod entry;
mod error;
mod expiring_cache;
mod file_locks;
mod guard;
mod guard_inputs;
mod links;
mod listing;
mod locate;
mod lock;
mod open_file;
mod operation;
mod p2;
mod p3;
mod parent_cache;
mod protection;
mod resolve;
mod server;
mod stat;
#[cfg(all(test, unix))]
mod tests;

use std::sync::Arc;

use wasmtime::Result;

pub use self::draft::Draft;
pub use self::file_locks::RangeLockFile;
pub use self::guard::FileAccessGuard;
use self::guard_inputs::FileGuardInputs;
pub use self::links::DirectoryLinkCache;
pub use self::open_file::FileGuardSlot;
pub use self::p2::add_p2_to_linker;
pub use self::p3::add_p3_to_linker;
pub use self::server::{ServerFileCall, ServerFileSystem};
use crate::sandbox::store_data::HostState;

impl HostState {
    /// Returns a server's current guard, or the guard of the active call, which its first file operation creates.
    fn get_file_guard(&mut self) -> Result<Arc<FileAccessGuard>> {
        if let Some(files) = &self.server_files {
            self.file_guard_slot.get_or_insert_with(|| files.guard_slot().clone());
            return Ok(files.get_guard());
        }
        if let Some(guard) = &self.active_call()?.file_guard {
            return Ok(guard.clone());
        }
        let active = self.active.as_ref().expect("`active_call` has succeeded");
        let inputs = FileGuardInputs::new(self, &active.context, active.directories.clone());
        let guard = Arc::new(FileAccessGuard::new(inputs));
        self.file_guard_slot.get_or_insert_default().set_guard(&guard);
        Ok(self.active_call()?.file_guard.insert(guard).clone())
    }

    /// Puts the files and streams that a kept instance opened in earlier calls under the guard of the active call.
    pub fn renew_file_guard(&mut self) {
        if self.file_guard_slot.is_some() {
            self.get_file_guard().expect("a call has begun");
        }
    }
}
