//! Runs journaled operations on a real directory, and undoes them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use proptest::prelude::*;

use super::*;
use crate::atomic_file::{FileReplacement, NewFileAccess};
use crate::audit::snapshot::{OwnedEntryLocation, WRITE_TIME_TOLERANCE};
use crate::audit::{AuditedCallInfo, CallAudit};
use crate::model::{Digest, User};

#[derive(Clone, Debug)]
enum JournaledTestOperation {
    Write(&'static str, u8),
    /// Appends to every file that the call has opened, wherever it is now.
    AppendToOpenFiles(u8),
    Replace(&'static str, u8),
    Remove(&'static str),
    CreateDirectory(&'static str),
    Rename(&'static str, &'static str),
}

struct UndoFixture {
    _directory: tempfile::TempDir,
    root: PathBuf,
    audit_directory: PathBuf,
}

struct TestCall {
    root: PathBuf,
    audit: CallAudit,
    open_files: Vec<File>,
}

impl UndoFixture {
    fn new() -> Self {
        // On tmpfs an fsync costs nothing.
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let base = directory.path().canonicalize().unwrap();
        let root = base.join("project");
        fs::create_dir_all(root.join("a/a")).unwrap();
        for (name, mode) in [("b", 0o755), ("a/b", 0o600), ("a/a/a", 0o644)] {
            fs::write(root.join(name), name).unwrap();
            fs::set_permissions(root.join(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        // Too large to be copied when it is renamed.
        fs::write(root.join("a/c"), [b'x'; 257 << 10]).unwrap();
        symlink("a", root.join("link")).unwrap();
        Self { _directory: directory, root, audit_directory: base.join("audit") }
    }

    fn begin_call(&self) -> TestCall {
        let info = AuditedCallInfo {
            client: "test".into(),
            user: User::default(),
            plugin: "files".into(),
            digest: Digest::from_bytes(b""),
            tool: "edit".into(),
        };
        let audit = AuditLog::in_directory(&self.audit_directory).begin_call(info);
        TestCall { root: self.root.clone(), audit, open_files: Vec::new() }
    }

    /// Without `finishes`, the journal is left as by a killed server.
    fn run_call(&self, operations: &[JournaledTestOperation], finishes: bool) {
        let mut call = self.begin_call();
        for operation in operations {
            // A failed operation is part of the test.
            call.run_operation(operation).ok();
        }
        if finishes {
            call.audit.finish("ok");
        }
    }

    fn open_session(&self) -> UndoSession {
        UndoSession::in_directory(
            &self.audit_directory,
            self.audit_directory.join("locks/tree"),
            UndoProtection::default(),
        )
        .unwrap()
    }

    fn undo_call(&self, id: Option<&str>) -> Result<String> {
        let session = self.open_session();
        let undo = session.prepare_undo(id)?;
        undo.format_preview()?;
        Ok(undo.apply()?.undo_id)
    }

    /// Runs the first `action_count` actions of an undo, and leaves its journal as a killed process would.
    fn interrupt_undo(&self, action_count: usize) {
        let session = self.open_session();
        let undo = session.prepare_undo(None).unwrap();

        let mut executor = undo.create_executor().unwrap();
        for action in undo.plan.actions.iter().take(action_count) {
            executor.apply_action(action).unwrap();
        }
    }

    fn has_undoable_call(&self) -> bool {
        self.open_session().select_journal(None).is_ok()
    }

    fn read_tree(&self) -> BTreeMap<PathBuf, String> {
        let (mut tree, mut directories) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory).unwrap() {
                let path = entry.unwrap().path();
                let metadata = path.symlink_metadata().unwrap();
                let contents = fs::read_link(&path).map(|target| target.display().to_string());
                let contents =
                    contents.or_else(|_| fs::read(&path).map(|bytes| Digest::from_bytes(&bytes).to_short_hex()));
                directories.extend(metadata.is_dir().then(|| path.clone()));
                tree.insert(path, format!("{:o} {}", metadata.permissions().mode(), contents.unwrap_or_default()));
            }
        }
        tree
    }
}

impl TestCall {
    fn run_operation(&mut self, operation: &JournaledTestOperation) -> io::Result<()> {
        use JournaledTestOperation::*;
        let name = match *operation {
            AppendToOpenFiles(byte) => {
                let result = self.open_files.iter().try_for_each(|mut file| file.write_all(&[byte]));
                self.audit.record_timestamp_change();
                return result;
            }
            Write(name, _) | Replace(name, _) | Remove(name) | CreateDirectory(name) | Rename(name, _) => name,
        };
        let path = self.root.join(name);
        let entry = OwnedEntryLocation::open(&path)?.ok_or(io::ErrorKind::NotFound)?;
        let entry = entry.location();
        let change;
        match *operation {
            Write(_, byte) if !path.is_symlink() => {
                change = self.audit.begin_write(entry)?;
                let mut file = File::create(&path)?;
                file.write_all(&[byte])?;
                self.open_files.push(file);
            }
            Write(..) | AppendToOpenFiles(_) => return Ok(()),
            Replace(_, byte) => {
                let replacement =
                    FileReplacement::begin(entry.parent.try_clone()?, entry.name, NewFileAccess::Default)?;
                replacement.file().write_all(&[byte])?;
                change = self.audit.begin_replace(entry, replacement.file())?;
                replacement.commit()?;
            }
            Remove(_) => {
                change = self.audit.begin_remove(entry)?;
                fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?;
            }
            CreateDirectory(_) => {
                change = self.audit.begin_create_directory(entry)?;
                fs::create_dir(&path)?;
            }
            Rename(_, destination) => {
                let destination = self.root.join(destination);
                let destination_entry = OwnedEntryLocation::open(&destination)?.ok_or(io::ErrorKind::NotFound)?;
                change = self.audit.begin_rename(entry, destination_entry.location())?;
                fs::rename(&path, &destination)?;
            }
        }
        change.commit();
        Ok(())
    }
}

fn generate_file_operations() -> impl Strategy<Value = Vec<JournaledTestOperation>> {
    use JournaledTestOperation::*;
    let path = || {
        prop::sample::select(&["a", "b", "c", "link", "a/a", "a/b", "a/c", "c/a", "c/b", "c/c", "a/a/a", "c/a/a"][..])
    };
    let operation = prop_oneof![
        2 => (path(), 0..3u8).prop_map(|(path, byte)| Write(path, byte)),
        1 => (0..3u8).prop_map(AppendToOpenFiles),
        2 => (path(), 0..3u8).prop_map(|(path, byte)| Replace(path, byte)),
        3 => path().prop_map(Remove),
        2 => path().prop_map(CreateDirectory),
        6 => (path(), path()).prop_map(|(source, destination)| Rename(source, destination)),
    ];
    prop::collection::vec(operation, 1..25)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded_proptest_config() })]

    #[test]
    fn repeated_undo_restores_the_tree(calls in prop::collection::vec((generate_file_operations(), any::<bool>()), 1..4)) {
        let fixture = UndoFixture::new();
        let original = fixture.read_tree();
        for (operations, finishes) in &calls {
            fixture.run_call(operations, *finishes);
            // Recovers a killed call, as `toolpen log` does.
            fixture.open_session();
        }
        for _ in &calls {
            if fixture.has_undoable_call() {
                fixture.undo_call(None).unwrap();
            }
        }
        prop_assert_eq!(fixture.read_tree(), original);
        prop_assert!(!fixture.has_undoable_call());
    }

    #[test]
    fn an_interrupted_undo_is_resumed_and_can_be_undone(operations in generate_file_operations(), action_counts: [u8; 2]) {
        let fixture = UndoFixture::new();
        let original = fixture.read_tree();
        fixture.run_call(&operations, true);
        let changed = fixture.read_tree();
        prop_assume!(fixture.has_undoable_call());
        for action_count in action_counts {
            fixture.interrupt_undo(usize::from(action_count % 4));
        }
        let undo_id = fixture.undo_call(None).unwrap();
        prop_assert_eq!(fixture.read_tree(), original.clone());
        fixture.undo_call(Some(&undo_id)).unwrap();
        prop_assert_eq!(fixture.read_tree(), changed);
        fixture.undo_call(None).unwrap();
        prop_assert_eq!(fixture.read_tree(), original);
    }
}

#[test]
fn a_change_by_another_call_during_a_write_in_place_is_never_lost() {
    let fixture = UndoFixture::new();
    let mut slow_call = fixture.begin_call();
    slow_call.run_operation(&JournaledTestOperation::Write("b", 1)).unwrap();
    fixture.run_call(&[JournaledTestOperation::Replace("b", 2)], true);
    slow_call.audit.finish("ok");
    let slow_id = fixture.open_session().history.iter_plugin_calls().last().unwrap().first_call().id.clone();

    let error = fixture.undo_call(Some(&slow_id)).unwrap_err();
    assert!(error.to_string().contains("was also changed by call"), "{error}");
    assert_eq!(fs::read(fixture.root.join("b")).unwrap(), [2]);

    fixture.undo_call(None).unwrap();
    assert_eq!(fs::read(fixture.root.join("b")).unwrap(), [1]);
    fixture.undo_call(Some(&slow_id)).unwrap();
    assert_eq!(fs::read(fixture.root.join("b")).unwrap(), b"b");
}

#[test]
fn overlapping_calls_that_write_in_place_in_turn_are_undone_in_turn() {
    let fixture = UndoFixture::new();
    let (original, mut slow_call) = (fixture.read_tree(), fixture.begin_call());
    slow_call.run_operation(&JournaledTestOperation::Write("b", 1)).unwrap();
    fixture.run_call(&[JournaledTestOperation::Write("b", 2)], true);
    slow_call.audit.finish("ok");
    fixture.undo_call(None).unwrap();
    assert_eq!(fs::read(fixture.root.join("b")).unwrap(), [1]);
    fixture.undo_call(None).unwrap();
    assert_eq!(fixture.read_tree(), original);
}

#[test]
fn an_edit_after_the_last_write_of_a_running_or_killed_call_is_never_lost() {
    for is_killed in [false, true] {
        let fixture = UndoFixture::new();
        let mut call = fixture.begin_call();
        call.run_operation(&JournaledTestOperation::Write("b", 1)).unwrap();
        std::thread::sleep(WRITE_TIME_TOLERANCE * 2);
        fs::write(fixture.root.join("b"), "an editor's").unwrap();
        if is_killed {
            drop(call)
        } else {
            call.audit.finish("ok")
        }
        assert!(fixture.undo_call(None).unwrap_err().to_string().contains("has changed since"));
    }
}

#[test]
fn a_change_between_two_replacements_of_one_call_is_never_lost() {
    let fixture = UndoFixture::new();
    let mut call = fixture.begin_call();
    call.run_operation(&JournaledTestOperation::Replace("b", 1)).unwrap();
    fs::write(fixture.root.join("b"), "an editor's").unwrap();
    call.run_operation(&JournaledTestOperation::Replace("b", 2)).unwrap();
    call.audit.finish("ok");
    assert!(fixture.undo_call(None).unwrap_err().to_string().contains("has changed since"));
}

#[test]
fn a_write_that_returns_after_the_call_has_finished_can_be_undone() {
    let fixture = UndoFixture::new();
    let (original, mut call) = (fixture.read_tree(), fixture.begin_call());
    let path = fixture.root.join("b");
    let change = call.audit.begin_write(OwnedEntryLocation::open(&path).unwrap().unwrap().location()).unwrap();
    call.audit.finish("timeout");
    assert!(fixture.undo_call(None).unwrap_err().to_string().contains("still running"));
    fs::write(&path, "late").unwrap();
    change.commit();

    assert_eq!(
        call.run_operation(&JournaledTestOperation::Remove("a/b")).unwrap_err().to_string(),
        "the call has ended"
    );
    fixture.undo_call(None).unwrap();
    assert_eq!(fixture.read_tree(), original);
}

#[test]
fn a_corrupt_copy_is_refused_before_any_file_changes() {
    let fixture = UndoFixture::new();
    fixture.run_call(&[JournaledTestOperation::Remove("a/c"), JournaledTestOperation::Remove("b")], true);
    let (changed, path) = (fixture.read_tree(), fixture.open_session().select_journal(None).unwrap().path.clone());
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen("xxxx", "yyyy", 1)).unwrap();
    assert!(fixture.undo_call(None).unwrap_err().to_string().contains("corrupt"));
    assert_eq!(fixture.read_tree(), changed);
}

#[test]
fn protection_is_checked_again_when_a_directory_is_moved() {
    use JournaledTestOperation::*;
    let fixture = UndoFixture::new();
    fs::create_dir(fixture.root.join(".cargo")).unwrap();
    fixture.run_call(&[Rename(".cargo", "x")], true);
    let session = fixture.open_session();
    let undo = session.prepare_undo(None).unwrap();
    fixture.run_call(&[Write("x/config.toml", 1)], true);
    assert!(format!("{:#}", undo.apply().err().unwrap()).contains("`.cargo/config.toml`"));
    assert!(!fixture.root.join(".cargo").exists());
}

#[test]
fn the_budget_counts_equal_contents_once_and_refuses_what_exceeds_it() {
    use crate::audit::snapshot::{FileFingerprint, MAX_SNAPSHOT_FILE_BYTES};
    let mut budget = budget::UndoContentBudget::new(None);
    let files = [0, 1, 1, 2, 3, 4, 0].map(|byte| FileFingerprint::File {
        size: MAX_SNAPSHOT_FILE_BYTES,
        mode: 0o644,
        digest: Digest::from_bytes(&[byte]),
    });
    assert_eq!(files.map(|file| budget.try_reserve(&file)), [true, true, true, true, true, false, true]);
}
