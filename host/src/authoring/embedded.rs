//! The SDKs, project templates and WIT that are embedded in this binary, so that a build needs no checkout and no
//! published package.

use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, File, include_dir};

use super::files::write_if_changed;
use super::language::Language;

static EMBEDDED_SDK_DIRECTORY: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk");
static EMBEDDED_WIT_DIRECTORY: Dir = include_dir!("$CARGO_MANIFEST_DIR/wit");

/// Extracts the SDK for `language` and the WIT into `build_directory`. The layout is that of toolpen's repository,
/// so relative paths resolve. Existing projects refer to these paths, so they must not change.
pub fn extract_embedded_sdk(language: Language, build_directory: &Path) -> Result<()> {
    let name = language.directory_name();
    write_if_changed(&build_directory.join(".gitignore"), b"*\n")?;
    extract_embedded_directory(&EMBEDDED_WIT_DIRECTORY, &build_directory.join("wit"))?;
    extract_embedded_directory(get_sdk_directory(name), &build_directory.join("sdk").join(name))?;
    match language {
        Language::Python | Language::Js => {
            extract_embedded_directory(get_sdk_directory("wit"), &build_directory.join("wit"))
        }
        // The manifests are embedded under other names, because `cargo package` omits a directory with a Cargo.toml.
        Language::Rust => get_sdk_directory("rust/manifests").files().try_for_each(|manifest| {
            let member = manifest.path().file_stem().expect("a file has a name");
            write_if_changed(&build_directory.join("plugins").join(member).join("Cargo.toml"), manifest.contents())
        }),
        Language::C => Ok(()),
    }
}

/// Writes the project template for `language` into `directory`. In a file with the extension `.template`, `{name}`
/// is replaced with `plugin_name` and the extension is removed.
pub fn write_project_template(language: Language, plugin_name: &str, directory: &Path) -> Result<()> {
    for (path, file) in list_embedded_files(get_sdk_directory(&format!("templates/{}", language.directory_name()))) {
        match file.contents_utf8().filter(|_| path.extension().is_some_and(|extension| extension == "template")) {
            Some(text) => {
                let contents = text.replace("{name}", plugin_name);
                write_if_changed(&directory.join(path.with_extension("")), contents.as_bytes())?;
            }
            None => write_if_changed(&directory.join(path), file.contents())?,
        }
    }
    Ok(())
}

pub fn extract_embedded_directory(source: &'static Dir, destination: &Path) -> Result<()> {
    list_embedded_files(source)
        .into_iter()
        .try_for_each(|(path, file)| write_if_changed(&destination.join(path), file.contents()))
}

fn get_sdk_directory(path: &str) -> &'static Dir<'static> {
    EMBEDDED_SDK_DIRECTORY.get_dir(path).expect("the directory is embedded")
}

/// Lists the files under `root` recursively, each with its path relative to `root`.
fn list_embedded_files(root: &'static Dir) -> Vec<(&'static Path, &'static File<'static>)> {
    let (mut files, mut pending_directories) = (Vec::new(), vec![root]);
    while let Some(directory) = pending_directories.pop() {
        pending_directories.extend(directory.dirs());
        for file in directory.files() {
            files.push((file.path().strip_prefix(root.path()).expect("the file is under root"), file));
        }
    }
    files
}
