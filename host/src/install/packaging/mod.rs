//! What `npm:` and `pypi:` sources share: locating a server, assembling its files, and describing what it needs.

mod executable;
mod hints;
mod location;
mod project_files;
mod staging;

pub use self::executable::select_executable;
pub use self::hints::{ServerDescription, find_variable_names, is_credential_name};
pub use self::location::ServerLocation;
pub use self::project_files::{has_hidden_component, list_project_files};
pub use self::staging::{
    PROJECT_DIRECTORY_NAME, SizeBudget, StagingDirectory, format_relative_path, is_native_binary, read_json_file,
};
