//! Installs and uninstalls plugins with the grants and state of their names, and archives a home.

pub mod backup;
pub mod changes;
mod download;
mod fetch;
mod filesystem;
mod installation;
mod npm;
mod origin;
mod packaging;
mod prebuilt;
mod pypi;
mod record;
mod registry;
mod revoke;
mod signature;
mod source;
mod source_history;
mod state_archive;

pub use self::download::Downloader;
pub use self::fetch::FetchContext;
pub use self::filesystem::{list_plugin_names, lock_installations};
pub use self::installation::PluginInstallation;
pub use self::origin::Origin;
pub use self::packaging::{ServerLocation, find_variable_names, is_credential_name};
pub use self::revoke::{delete_unused_secrets, revoke_grants};
pub use self::signature::PublicKey;
pub use self::source::Source;
pub use self::source_history::read_plugin_source_identity;
