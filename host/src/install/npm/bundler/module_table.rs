//! Bundles the modules that a server loads by a computed path, such as each file of a `tools` directory.
//!
//! Loaded from their files, they would get second instances of the bundled modules that they import. A table in the
//! bundle loads each on demand instead.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use crate::install::packaging::format_relative_path;
use crate::package::GUEST_PACKAGE_PATH;

pub const MODULE_TABLE_FILE_NAME: &str = "module-table.mjs";

/// A larger file is itself a bundle, with its own copies of what it needs.
const MAX_MODULE_SIZE: u64 = 128 * 1024;

/// The words in a directory's name, or between the dots of a file's, that mark code which the server does not load.
const EXCLUDED_NAMES: [&str; 12] = [
    "node_modules",
    "test",
    "tests",
    "__tests__",
    "__mocks__",
    "spec",
    "d",
    "examples",
    "scripts",
    "public",
    "static",
    "evals",
];

static ES_MODULE_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)(^|[;}])\s*(import|export)(\s*[{*"']|\s+[A-Za-z_$])"#).expect("the pattern is valid")
});

pub fn has_es_module_syntax(code: &str) -> bool {
    ES_MODULE_SYNTAX.is_match(code)
}

/// Returns the scripts of the server in `server_directory` that are in the same top-level directories as
/// `bundled_files`, and have the same extensions. All paths are relative to `root`.
pub fn list_loadable_files(
    root: &Path,
    server_directory: &Path,
    bundled_files: &BTreeSet<PathBuf>,
) -> BTreeSet<PathBuf> {
    let get_top_directory = |file: &PathBuf| {
        Some(server_directory.join(file.strip_prefix(server_directory).ok()?.parent()?.iter().next()?))
    };
    let directories: BTreeSet<_> =
        bundled_files.iter().map(|file| get_top_directory(file).unwrap_or(server_directory.into())).collect();
    let extensions: BTreeSet<_> =
        bundled_files.iter().filter_map(|file| file.extension()).filter(|it| *it != "json").collect();
    let mut files = BTreeSet::new();
    for directory in directories {
        let mut walker = ignore::WalkBuilder::new(root.join(directory));
        walker.standard_filters(false).max_filesize(Some(MAX_MODULE_SIZE));
        walker.filter_entry(|entry| {
            !entry.file_name().to_string_lossy().split('.').any(|it| EXCLUDED_NAMES.contains(&it))
        });
        let paths = walker.build().flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file());
        let scripts = paths.filter(|path| path.extension().is_some_and(|extension| extensions.contains(extension)));
        files.extend(scripts.filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())));
    }
    files
}

/// Returns a module for `root` that registers `files` with the `__ToolpenModule` of `prelude.mjs`.
pub fn format_module_table(root: &Path, files: &BTreeSet<PathBuf>) -> String {
    let format_registration = |file: &PathBuf| {
        let path = format_relative_path(file);
        let (key, specifier) = (json!(format!("{GUEST_PACKAGE_PATH}/{path}")), json!(format!("./{path}")));
        // An ES module may have a top-level `await`, which `require` cannot wait for.
        let is_es_module = fs::read_to_string(root.join(file)).is_ok_and(|code| has_es_module_syntax(&code));
        let require = if is_es_module { String::new() } else { format!(", require: () => require({specifier})") };
        format!("__ToolpenModule.table.set({key}, {{ import: () => import({specifier}){require} }});\n")
    };
    files.iter().map(format_registration).collect()
}
