//! The mounts of a packaged server, which no test guest has.

use std::fs;
use std::sync::Arc;

use tempfile::TempDir;

use super::ServerMounts;
use crate::home::Home;
use crate::package::PackageMounts;
use crate::sandbox::imports::filesystem::descriptor::{Descriptor, GuardedDescriptor};
use crate::sandbox::imports::filesystem::entry::FileOpenRequest;
use crate::sandbox::imports::filesystem::error::{FileError, FileErrorCode, FileResult};
use crate::sandbox::imports::filesystem::guard::FileAccessGuard;
use crate::sandbox::imports::filesystem::guard_inputs::{FileAuditTarget, FileGuardInputs};
use crate::sandbox::imports::filesystem::open_file::{FileGuardSlot, WritePosition};

fn write_host_files(scratch: &TempDir, files: &[(&str, &str)]) {
    for (path, text) in files {
        let path = scratch.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// Returns the descriptor of `/toolpen` in a new instance.
fn start_instance(scratch: &TempDir, is_preparing: bool) -> GuardedDescriptor {
    let get_path = |name| scratch.path().join(name);
    let package = PackageMounts {
        entry: String::new(),
        package_directory: get_path("package"),
        runtime_directory: get_path("runtime"),
        cache_directory: get_path("cache"),
        is_preparing,
    };
    let mounts = ServerMounts::open(&get_path("state"), &get_path("temporary"), Some(&package), 1 << 20).unwrap();
    let guard = Arc::new(FileAccessGuard::new(FileGuardInputs {
        access: None,
        directories: Default::default(),
        mounts: Some(Arc::new(mounts)),
        protected_patterns: Vec::new(),
        unprotected_patterns: Vec::new(),
        secret_files: Vec::new(),
        home: Home::at(get_path("home")),
        link_cache: Arc::default(),
        recorder: Default::default(),
        audit: FileAuditTarget::None,
    }));
    let guard_slot = FileGuardSlot::default();
    guard_slot.set_guard(&guard);
    GuardedDescriptor { guard, guard_slot, descriptor: Descriptor::Virtual("/toolpen".into()) }
}

fn open_entry(base: &GuardedDescriptor, path: &str, request: FileOpenRequest) -> FileResult<GuardedDescriptor> {
    let descriptor = base.open_at(path, true, request)?;
    Ok(GuardedDescriptor { guard: base.guard.clone(), guard_slot: base.guard_slot.clone(), descriptor })
}

fn read_text(base: &GuardedDescriptor, path: &str) -> String {
    let file = open_entry(base, path, FileOpenRequest::default()).unwrap().get_file(FileErrorCode::IsDirectory);
    String::from_utf8(file.unwrap().read(100, 0).unwrap()).unwrap()
}

fn append_text(base: &GuardedDescriptor, path: &str, text: &str) -> FileResult<()> {
    let opened = open_entry(base, path, FileOpenRequest { writes: true, creates: true, ..Default::default() })?;
    opened.get_file(FileErrorCode::IsDirectory)?.write(text.as_bytes(), &mut WritePosition::End)
}

fn list_names(base: &GuardedDescriptor, path: &str) -> Vec<String> {
    let listing = open_entry(base, path, FileOpenRequest::default()).unwrap().list_entries().unwrap();
    let mut names: Vec<_> = listing.map(|entry| entry.unwrap().0).collect();
    names.sort();
    names
}

fn is_read_only_error(result: FileResult<()>) -> bool {
    matches!(result, Err(FileError::Code(FileErrorCode::ReadOnly)))
}

#[test]
fn writes_to_the_package_go_to_the_upper_layer() {
    let scratch = TempDir::new().unwrap();
    write_host_files(&scratch, &[("package/lib/code.js", "code"), ("package/lib/data", "seed"), ("package/a/b", "")]);
    let root = start_instance(&scratch, false);
    append_text(&root, "package/lib/data", "+1").unwrap();
    append_text(&root, "package/lib/new.tmp", "new").unwrap();
    root.rename_at("package/lib/new.tmp", &root, "package/lib/new").unwrap();

    assert_eq!(list_names(&root, "package/lib"), ["code.js", "data", "new"]);
    assert_eq!(list_names(&root, "package"), ["a", "lib"]);
    assert_eq!(list_names(&root, "package/a"), ["b"]);
    assert_eq!(read_text(&root, "home/../package/lib/data"), "seed+1");
    assert_eq!(fs::read_to_string(scratch.path().join("package/lib/data")).unwrap(), "seed");
    assert!(is_read_only_error(root.remove_at("package/lib/code.js", false)));
    assert!(is_read_only_error(root.rename_at("package/a", &root, "package/moved")));
    assert!(append_text(&root, "package/missing/file", "").is_err());
    root.remove_at("package/lib/new", false).unwrap();
}

#[test]
fn an_update_supersedes_only_the_copies_whose_original_has_changed() {
    let scratch = TempDir::new().unwrap();
    write_host_files(&scratch, &[("package/code.js", "v1"), ("package/data", "seed")]);
    let root = start_instance(&scratch, false);
    for path in ["package/code.js", "package/data", "package/added-in-v2", "package/own"] {
        append_text(&root, path, "+1").unwrap();
    }
    write_host_files(&scratch, &[("package/code.js", "v2"), ("package/added-in-v2", "v2")]);

    let root = start_instance(&scratch, false);
    let texts = ["code.js", "data", "added-in-v2", "own"].map(|name| read_text(&root, &format!("package/{name}")));
    assert_eq!(texts, ["v2", "seed+1", "v2", "+1"]);
    assert_eq!(fs::read_to_string(scratch.path().join("state/superseded/code.js")).unwrap(), "v1+1");
}

#[test]
fn the_runtime_is_read_only_and_the_cache_is_writable_only_while_preparing() {
    let scratch = TempDir::new().unwrap();
    write_host_files(&scratch, &[("package/code.js", ""), ("runtime/module.py", "module")]);
    let preparing = start_instance(&scratch, true);
    append_text(&preparing, "cache/bytecode", "compiled").unwrap();
    assert!(is_read_only_error(append_text(&preparing, "runtime/module.py", "")));

    let root = start_instance(&scratch, false);
    assert_eq!(list_names(&root, "."), ["cache", "home", "package", "runtime", "tmp"]);
    assert_eq!([read_text(&root, "cache/bytecode"), read_text(&root, "runtime/module.py")], ["compiled", "module"]);
    assert!(is_read_only_error(append_text(&root, "cache/bytecode", "")));
    assert!(is_read_only_error(root.rename_at("cache/bytecode", &root, "home/stolen")));
    assert!(is_read_only_error(root.set_times_at("runtime/module.py", true, [None; 2])));
}
