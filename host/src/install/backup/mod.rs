//! Backups of a home: a gzip-compressed tar archive of its settings, plugins, state and, on request, secrets.
//!
//! The cache and the audit log are not archived.

mod create;
mod format;
mod restore;
mod server_databases;

pub use self::create::create_backup;
pub use self::restore::restore_backup;
