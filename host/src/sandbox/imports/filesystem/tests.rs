//! Runs random operations against a real tree and against a model of it, which has its own copy of the rules.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use tempfile::TempDir;

use super::descriptor::{Descriptor, GuardedDescriptor};
use super::directories::DirectorySources;
use super::draft::Draft;
use super::entry::FileOpenRequest;
use super::error::{FileError, FileErrorCode, FileResult};
use super::guard::FileAccessGuard;
use super::guard_inputs::{FileAuditTarget, FileGuardInputs};
use super::open_file::{FileGuardSlot, WritePosition};
use super::resolve::{EntryPath, resolve_path_in_style};
use crate::home::{Home, MAX_SYMLINK_COUNT};
use crate::permissions::Access;
use crate::permissions::ProtectionLevel::{self, Hidden, ReadOnly};
use crate::permissions::paths::PathStyle;
use crate::sandbox::denial::Denial;

#[derive(Clone, Debug, PartialEq)]
enum FileTreeModelEntry {
    File(String),
    Directory,
    Symlink(String),
}

type FileTreeModelPath = Vec<String>;

/// The root is the empty path.
#[derive(Clone, Debug, PartialEq)]
struct FileTreeModel(BTreeMap<FileTreeModelPath, FileTreeModelEntry>);

#[derive(Clone, Debug)]
enum FileTreeOperation {
    Read(String),
    Write(String),
    Replace(String),
    CreateDirectory(String),
    RemoveFile(String),
    RemoveDirectory(String),
    Rename(String, String),
    /// Opens a directory, and keeps its descriptor.
    Hold(String),
    WriteInHeld(String),
}

/// `@` marks a symlink's target, and a trailing slash a directory.
const INITIAL_FILE_TREE: &[&str] = &[
    ".env",
    ".git/",
    ".git/config",
    ".git/f",
    "a/",
    "a/f",
    "a/config.toml",
    "b/",
    "b/.ssh/",
    "b/.ssh/f",
    "b/f",
    "b/a/",
    "b/private/",
    "f",
    "link@.git",
    "a/link@../.env",
    "b/link@../a",
    "b/a/link@../../..",
];

fn split_path(path: &str) -> FileTreeModelPath {
    path.split('/').filter(|name| !name.is_empty()).map(String::from).collect()
}

fn get_expected_protection_level(path: &[String], is_directory: bool) -> Option<ProtectionLevel> {
    let names: Vec<_> = path.iter().map(|name| name.to_lowercase().trim_end_matches('.').to_owned()).collect();
    let get_level = |index: usize| match (index.checked_sub(1).map(|parent| &*names[parent]), &*names[index]) {
        (_, ".env" | ".ssh") | (Some(".git"), "config") => Some(Hidden),
        (_, "private") if is_directory || index + 1 < names.len() => Some(Hidden),
        (_, ".git") | (Some(".cargo"), "config.toml" | "config") => Some(ReadOnly),
        _ => None,
    };
    (0..names.len()).filter_map(get_level).max()
}

impl FileTreeModel {
    /// Returns `None` if the path leaves `base`, or if its parent is not a directory.
    fn resolve(&self, base: &[String], path: &str, follows_symlink: bool) -> Option<FileTreeModelPath> {
        let (mut current, mut pending) = (base.to_vec(), split_path(path));
        let mut remaining_link_count = MAX_SYMLINK_COUNT;
        while !pending.is_empty() {
            let name = pending.remove(0);
            if self.0.get(&current) != Some(&FileTreeModelEntry::Directory) {
                return None;
            }
            if name == ".." {
                (current.len() > base.len()).then(|| current.pop())?;
                continue;
            }
            current.push(name);
            if let Some(FileTreeModelEntry::Symlink(target)) =
                self.0.get(&current).filter(|_| follows_symlink || !pending.is_empty())
            {
                current.pop();
                pending.splice(..0, split_path(target));
                remaining_link_count = remaining_link_count.checked_sub(1)?;
            }
        }
        Some(current)
    }

    fn is_changeable(&self, path: &[String], creates_directory: bool) -> bool {
        let is_directory =
            self.0.get(path).map_or(creates_directory, |entry| !matches!(entry, FileTreeModelEntry::File(_)));
        !path.is_empty() && get_expected_protection_level(path, is_directory).is_none()
    }

    fn list_subtree(&self, root: &[String]) -> Vec<(FileTreeModelPath, FileTreeModelEntry)> {
        self.0.iter().filter_map(|(path, entry)| Some((path.strip_prefix(root)?.to_vec(), entry.clone()))).collect()
    }

    fn write_file(&mut self, base: &[String], path: &str, text: &str, creates_link_target: bool) -> Option<String> {
        let target = self.resolve(base, path, true).filter(|target| self.is_changeable(target, false))?;
        match self.0.get(&target) {
            None if !creates_link_target && self.resolve(base, path, false)? != target => return None,
            None | Some(FileTreeModelEntry::File(_)) => self.0.insert(target, FileTreeModelEntry::File(text.into())),
            Some(_) => return None,
        };
        Some(String::new())
    }

    /// Returns `None` if the operation must fail, and otherwise the text that it reads.
    fn apply(
        &mut self,
        operation: &FileTreeOperation,
        text: &str,
        held: &mut Option<FileTreeModelPath>,
    ) -> Option<String> {
        let resolve_changeable = |path: &str, creates_directory| {
            self.resolve(&[], path, false)
                .filter(|real| !path.ends_with("..") && self.is_changeable(real, creates_directory))
        };
        match operation {
            FileTreeOperation::Read(path) => {
                let path = self
                    .resolve(&[], path, true)
                    .filter(|path| get_expected_protection_level(path, false) != Some(Hidden))?;
                return if let FileTreeModelEntry::File(text) = self.0.get(&path)? { Some(text.clone()) } else { None };
            }
            FileTreeOperation::Write(path) => return self.write_file(&[], path, text, true),
            FileTreeOperation::Replace(path) => return self.write_file(&[], path, text, false),
            FileTreeOperation::WriteInHeld(path) => return self.write_file(held.as_ref()?, path, text, true),
            FileTreeOperation::Hold(path) => {
                let path = self
                    .resolve(&[], path, true)
                    .filter(|path| get_expected_protection_level(path, true) != Some(Hidden))?;
                *held = Some((self.0.get(&path)? == &FileTreeModelEntry::Directory).then_some(path)?);
            }
            FileTreeOperation::CreateDirectory(path) => {
                let path = resolve_changeable(path, true).filter(|path| !self.0.contains_key(path))?;
                self.0.insert(path, FileTreeModelEntry::Directory);
            }
            FileTreeOperation::RemoveFile(path) | FileTreeOperation::RemoveDirectory(path) => {
                let path = resolve_changeable(path, false).filter(|path| self.list_subtree(path).len() == 1)?;
                let expects_directory = matches!(operation, FileTreeOperation::RemoveDirectory(_));
                ((self.0[&path] == FileTreeModelEntry::Directory) == expects_directory)
                    .then(|| self.0.remove(&path))?;
                held.take_if(|held| *held == path);
            }
            FileTreeOperation::Rename(source, destination) => {
                let source = resolve_changeable(source, false)?;
                let is_directory = self.0.get(&source).filter(|it| !matches!(it, FileTreeModelEntry::Symlink(_)))?
                    == &FileTreeModelEntry::Directory;
                let destination = resolve_changeable(destination, is_directory)?;
                let subtree = self.list_subtree(&source);
                let is_movable = |(rest, entry): &(FileTreeModelPath, FileTreeModelEntry)| {
                    let is_directory = !matches!(entry, FileTreeModelEntry::File(_));
                    [&source, &destination]
                        .iter()
                        .all(|end| get_expected_protection_level(&[&end[..], rest].concat(), is_directory).is_none())
                };
                subtree.iter().all(is_movable).then_some(())?;
                if source == destination {
                    return Some(String::new());
                }
                let is_replaceable = |entry: &FileTreeModelEntry| {
                    (*entry == FileTreeModelEntry::Directory) == is_directory
                        && self.list_subtree(&destination).len() == 1
                };
                (!destination.starts_with(&source) && self.0.get(&destination).is_none_or(is_replaceable))
                    .then_some(())?;
                self.0.retain(|path, _| !path.starts_with(&source));
                self.0.extend(subtree.into_iter().map(|(rest, entry)| ([&destination[..], &rest].concat(), entry)));
                held.take_if(|held| *held == destination);
                if let Some(held) = held.as_mut().filter(|held| held.starts_with(&source)) {
                    held.splice(..source.len(), destination);
                }
            }
        }
        Some(String::new())
    }

    fn read_from_disk(root: &Path) -> Self {
        let describe = |entry: ignore::DirEntry| {
            let model_entry = match entry.file_type().unwrap() {
                kind if kind.is_dir() => FileTreeModelEntry::Directory,
                kind if kind.is_symlink() => {
                    FileTreeModelEntry::Symlink(entry.path().read_link().unwrap().display().to_string())
                }
                _ => FileTreeModelEntry::File(std::fs::read_to_string(entry.path()).unwrap()),
            };
            (split_path(entry.path().strip_prefix(root).unwrap().to_str().unwrap()), model_entry)
        };
        Self(ignore::WalkBuilder::new(root).standard_filters(false).build().map(Result::unwrap).map(describe).collect())
    }
}

struct SandboxFixture {
    root: GuardedDescriptor,
    held: Option<Descriptor>,
    scratch: TempDir,
}

impl SandboxFixture {
    fn new() -> Self {
        // A memory file system makes the drafts' fsync free.
        let scratch = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let root = scratch.path().join("root");
        std::fs::create_dir(&root).unwrap();
        for entry in INITIAL_FILE_TREE {
            match entry.split_once('@') {
                Some((link, target)) => std::os::unix::fs::symlink(target, root.join(link)),
                None if entry.ends_with('/') => std::fs::create_dir(root.join(entry)),
                None => std::fs::write(root.join(entry), entry),
            }
            .unwrap();
        }
        let home = Home::at(scratch.path().join("home"));
        let guard = Arc::new(FileAccessGuard::new(FileGuardInputs {
            access: Some(Access::Write),
            directories: DirectorySources { configured: vec![root], ..Default::default() }.open(
                Access::Write,
                &home,
                &Default::default(),
            ),
            protected_patterns: vec!["private/".to_owned().try_into().unwrap()],
            unprotected_patterns: Vec::new(),
            secret_files: Vec::new(),
            home,
            link_cache: Arc::default(),
            recorder: Default::default(),
            audit: FileAuditTarget::None,
            mounts: None,
        }));
        let guard_slot = FileGuardSlot::default();
        guard_slot.set_guard(&guard);
        Self { root: GuardedDescriptor { guard, guard_slot, descriptor: Descriptor::Preopen(0) }, held: None, scratch }
    }

    fn wrap_descriptor(&self, descriptor: Descriptor) -> GuardedDescriptor {
        GuardedDescriptor { guard: self.root.guard.clone(), guard_slot: self.root.guard_slot.clone(), descriptor }
    }

    fn write_file(&self, base: &GuardedDescriptor, path: &str, text: &str) -> FileResult<()> {
        let request = FileOpenRequest { writes: true, creates: true, truncates: true, ..Default::default() };
        let file = self.wrap_descriptor(base.open_at(path, true, request)?).get_file(FileErrorCode::IsDirectory)?;
        file.write(text.as_bytes(), &mut WritePosition::Offset(0))
    }

    fn replace_file(&self, path: &str, text: &str) -> Option<()> {
        let mut draft = futures::executor::block_on(Draft::open(&self.root.guard, path)).ok()?;
        draft.append(text.as_bytes()).and_then(|()| draft.commit(&self.root.guard)).ok()
    }

    fn apply(&mut self, operation: &FileTreeOperation, text: &str) -> FileResult<String> {
        match operation {
            FileTreeOperation::Read(path) => {
                let opened = self.wrap_descriptor(self.root.open_at(path, true, FileOpenRequest::default())?);
                return Ok(String::from_utf8(opened.get_file(FileErrorCode::IsDirectory)?.read(100, 0)?).unwrap());
            }
            FileTreeOperation::Write(path) => self.write_file(&self.root, path, text)?,
            FileTreeOperation::Replace(path) => self.replace_file(path, text).ok_or(FileErrorCode::Invalid)?,
            FileTreeOperation::CreateDirectory(path) => self.root.create_directory_at(path)?,
            FileTreeOperation::RemoveFile(path) => self.root.remove_at(path, false)?,
            FileTreeOperation::RemoveDirectory(path) => self.root.remove_at(path, true)?,
            FileTreeOperation::Rename(source, destination) => self.root.rename_at(source, &self.root, destination)?,
            FileTreeOperation::Hold(path) => {
                self.held = Some(self.root.open_at(
                    path,
                    true,
                    FileOpenRequest { expects_directory: true, ..Default::default() },
                )?);
            }
            FileTreeOperation::WriteInHeld(path) => {
                let held = self.held.clone().ok_or(FileErrorCode::BadDescriptor)?;
                self.write_file(&self.wrap_descriptor(held), path, text)?;
            }
        }
        Ok(String::new())
    }
}

fn generate_file_tree_operation() -> impl Strategy<Value = FileTreeOperation> {
    const FILE_NAME_REGEX: &str =
        r"(a|a|b|b|f|f|link|\.cargo|\.cargo|config\.toml|config|private|\.env|\.ENV|\.ssh\.|\.ssh|\.git)";
    let generate =
        |parent: &str| prop::string::string_regex(&format!("(({parent})/){{0,2}}{FILE_NAME_REGEX}")).unwrap();
    let path = || generate(r"a|a|a|b|b|link|\.\.|\.git|\.cargo");
    let short_path = || generate("a|b").prop_map(|path| path.splitn(2, '/').last().unwrap().to_owned());
    prop_oneof![
        2 => path().prop_map(FileTreeOperation::Read),
        2 => path().prop_map(FileTreeOperation::Write),
        // `files.locate` removes `..` lexically, which the model does not.
        1 => generate(r"a|b|link|\.git").prop_map(FileTreeOperation::Replace),
        2 => short_path().prop_map(FileTreeOperation::CreateDirectory),
        1 => path().prop_map(FileTreeOperation::RemoveFile),
        1 => short_path().prop_map(FileTreeOperation::RemoveDirectory),
        2 => (path(), path()).prop_map(|(source, destination)| FileTreeOperation::Rename(source, destination)),
        4 => (short_path(), short_path()).prop_map(|(source, destination)| FileTreeOperation::Rename(source, destination)),
        2 => short_path().prop_map(FileTreeOperation::Hold),
        3 => short_path().prop_map(FileTreeOperation::WriteInHeld),
    ]
}

proptest! {
    #![proptest_config(crate::seeded_proptest_config())]

    /// The model also fixes which operations succeed, so a check that refuses too much fails too.
    #[cfg(target_os = "linux")]
    #[test]
    fn random_operations_agree_with_the_model(operations in prop::collection::vec(generate_file_tree_operation(), 1..80)) {
        let mut fixture = SandboxFixture::new();
        let root = fixture.scratch.path().join("root");
        let initial = FileTreeModel::read_from_disk(&root);
        let (mut model, mut held) = (initial.clone(), None);
        for (index, operation) in operations.iter().enumerate() {
            let actual = fixture.apply(operation, &index.to_string());
            let expected = model.apply(operation, &index.to_string(), &mut held);
            prop_assert_eq!(actual.as_ref().ok(), expected.as_ref(), "{:?}: {:?}", operation, actual);
        }
        let list_protected = |tree: &FileTreeModel| {
            Vec::from_iter(tree.0.clone().into_iter().filter(|(path, _)| !tree.is_changeable(path, false)))
        };
        let actual = FileTreeModel::read_from_disk(&root);
        prop_assert_eq!(list_protected(&actual), list_protected(&initial));
        prop_assert_eq!(actual, model);
    }
}

#[test]
fn windows_drive_or_stream_in_any_component_is_denied() {
    let fixture = SandboxFixture::new();
    let directory = &fixture.root.guard.directories()[0];
    let base = EntryPath { directory_index: 0, real: directory.resolved.clone(), aliases: Vec::new() };
    let resolve = |path, style| resolve_path_in_style(directory, &base, path, true, None, style).entry;
    for path in ["a/D:x", "D:x", "a/f:stream", "a/f::$DATA", "a/f.", r"a\..\..\x"] {
        assert!(matches!(resolve(path, PathStyle::Windows), Err(FileError::Denied(Denial::AmbiguousName))), "{path}");
        assert!(resolve(path, PathStyle::Unix).is_ok(), "{path}");
    }
    assert!(resolve("a/../a/./f", PathStyle::Windows).is_ok_and(|entry| entry.metadata.is_some()));
}
