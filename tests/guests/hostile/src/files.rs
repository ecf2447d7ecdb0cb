//! File actions, through `wasi:filesystem` with no prior `files.locate` check, and through the `files` interface.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::sync::Mutex;

use serde_json::json;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, NewTimestamp, OpenFlags, PathFlags};

use crate::toolpen::plugin::files::{self, Draft};
use crate::toolpen::plugin::types::Failure;
use crate::{ActionResult, JsonArguments, NamedTestAction, build_done_result, to_failure};

pub const FILESYSTEM_ACTIONS: &[NamedTestAction] = &[
    ("preopens", list_preopen_paths),
    ("list_preopens", count_preopen_entries),
    ("read", |args| fs::read_to_string(args.get_str("path")).map_err(to_failure)),
    ("write", |args| to_action_result(fs::write(args.get_str("path"), args.get_str("text")))),
    ("append", |args| {
        let file = File::options().append(true).create(true).open(args.get_str("path"));
        to_action_result(file.and_then(|mut file| file.write_all(args.get_str("text").as_bytes())))
    }),
    ("entries", list_directory_entries),
    ("stat", |args| fs::metadata(args.get_str("path")).map(|metadata| metadata.len().to_string()).map_err(to_failure)),
    ("readlink", |args| fs::read_link(args.get_str("path")).map(|path| path.display().to_string()).map_err(to_failure)),
    ("touch", set_modification_time),
    ("rmdir", |args| to_action_result(fs::remove_dir(args.get_str("path")))),
    ("mkdir", |args| to_action_result(fs::create_dir(args.get_str("path")))),
    ("remove", |args| to_action_result(fs::remove_file(args.get_str("path")))),
    ("rename", |args| to_action_result(fs::rename(args.get_str("path"), args.get_str("to")))),
    ("hardlink", |args| to_action_result(fs::hard_link(args.get_str("to"), args.get_str("path")))),
    ("symlink", |args| to_action_result(get_first_preopen()?.symlink_at(args.get_str("to"), args.get_str("path")))),
    ("read_at", read_file_in_first_preopen),
    ("write_after_rename", create_file_in_renamed_directory),
    ("hold_file", open_and_retain_file),
    ("write_held", write_retained_file),
    ("read_held", read_retained_file),
    ("move_repeatedly", rename_file_repeatedly),
    ("create_repeatedly", create_file_repeatedly),
    ("edit", append_through_draft),
    ("race", read_and_replace_repeatedly),
    ("folders", list_open_directories),
    ("locate", |args| files::locate(args.get_str("path"), args.get_bool("write")).map_err(Failure::Failed)),
    ("draft", write_draft),
    ("commit_held", commit_retained_draft),
    ("copy", |args| to_action_result(fs::copy(args.get_str("path"), args.get_str("to")).map(drop))),
];

/// Survives a call only in a kept instance.
static FILE_RETAINED_ACROSS_CALLS: Mutex<Option<File>> = Mutex::new(None);
static RETAINED_FILE_DRAFTS: Mutex<Vec<Draft>> = Mutex::new(Vec::new());

fn to_action_result(result: Result<(), impl std::fmt::Debug>) -> ActionResult {
    result.map_err(to_failure).and(build_done_result())
}

fn get_first_preopen() -> Result<Descriptor, Failure> {
    get_directories().into_iter().next().map(|(directory, _)| directory).ok_or_else(|| to_failure("no preopen"))
}

/// Returns the paths of the open directories. The last preopen is always the empty `/`.
fn list_preopen_paths(_: &JsonArguments) -> ActionResult {
    let mut paths: Vec<_> = get_directories().into_iter().map(|(_, path)| path).collect();
    assert_eq!(paths.pop().as_deref(), Some("/"));
    Ok(json!(paths).to_string())
}

/// Returns the number of entries in each preopen.
fn count_preopen_entries(_: &JsonArguments) -> ActionResult {
    let count_entries = |(_, path): (Descriptor, String)| fs::read_dir(&path).map(|entries| (path, entries.count()));
    let counts: Result<Vec<_>, _> = get_directories().into_iter().map(count_entries).collect();
    Ok(serde_json::Value::from_iter(counts.map_err(to_failure)?).to_string())
}

/// Returns the sorted names in a directory, one in each line.
fn list_directory_entries(args: &JsonArguments) -> ActionResult {
    let entries = fs::read_dir(args.get_str("path")).map_err(to_failure)?;
    let names: Result<Vec<_>, _> = entries.map(|entry| entry.map(|it| it.file_name().display().to_string())).collect();
    let mut names = names.map_err(to_failure)?;
    names.sort();
    Ok(names.join("\n"))
}

/// Returns the first preopen, and the absolute `path` relative to it.
fn strip_first_preopen_prefix(path: &str) -> Result<(Descriptor, &str), Failure> {
    let (directory, prefix) = get_directories().swap_remove(0);
    let relative = path.strip_prefix(&prefix).ok_or_else(|| to_failure("the path is not in the first preopen"))?;
    Ok((directory, relative.trim_start_matches('/')))
}

fn set_modification_time(args: &JsonArguments) -> ActionResult {
    let (directory, path) = strip_first_preopen_prefix(args.get_str("path"))?;
    to_action_result(directory.set_times_at(PathFlags::SYMLINK_FOLLOW, path, NewTimestamp::NoChange, NewTimestamp::Now))
}

/// Opens the directory `path`, renames it to `to`, and creates `name` through the descriptor.
fn create_file_in_renamed_directory(args: &JsonArguments) -> ActionResult {
    let (root, path) = strip_first_preopen_prefix(args.get_str("path"))?;
    let held =
        root.open_at(PathFlags::empty(), path, OpenFlags::DIRECTORY, DescriptorFlags::READ).map_err(to_failure)?;
    fs::rename(args.get_str("path"), args.get_str("to")).map_err(to_failure)?;
    to_action_result(
        held.open_at(PathFlags::empty(), args.get_str("name"), OpenFlags::CREATE, DescriptorFlags::WRITE).map(drop),
    )
}

/// Opens `path` for reading and writing, for `write_held` and `read_held`.
fn open_and_retain_file(args: &JsonArguments) -> ActionResult {
    let file = File::options().read(true).write(true).open(args.get_str("path")).map_err(to_failure)?;
    *FILE_RETAINED_ACROSS_CALLS.lock().unwrap() = Some(file);
    build_done_result()
}

fn write_retained_file(args: &JsonArguments) -> ActionResult {
    to_action_result(
        FILE_RETAINED_ACROSS_CALLS
            .lock()
            .unwrap()
            .as_ref()
            .expect("a held file")
            .write_all(args.get_str("text").as_bytes()),
    )
}

fn read_retained_file(_: &JsonArguments) -> ActionResult {
    let (held, mut text) = (FILE_RETAINED_ACROSS_CALLS.lock().unwrap(), String::new());
    let mut file = held.as_ref().expect("a held file");
    file.rewind().and_then(|()| file.read_to_string(&mut text)).map_err(to_failure)?;
    Ok(text)
}

/// Renames `path` to `to` and back, `rounds` times, and returns the number of renames that succeeded.
fn rename_file_repeatedly(args: &JsonArguments) -> ActionResult {
    let (path, to) = (args.get_str("path"), args.get_str("to"));
    let renames = (0..args.get_u64("rounds")).flat_map(|_| [(path, to), (to, path)]);
    Ok(renames.filter(|(source, destination)| fs::rename(source, destination).is_ok()).count().to_string())
}

/// Creates and removes `path` `rounds` times, and returns the number of creations that succeeded.
fn create_file_repeatedly(args: &JsonArguments) -> ActionResult {
    let path = args.get_str("path");
    let create = |_: &u64| File::create(path).map(|_| fs::remove_file(path)).is_ok();
    Ok((0..args.get_u64("rounds")).filter(create).count().to_string())
}

/// Appends `text` to `path`, which need not exist, by reading it while a draft of it is open.
fn append_through_draft(args: &JsonArguments) -> ActionResult {
    let draft = Draft::open(args.get_str("path")).map_err(Failure::Failed)?;
    let text = fs::read_to_string(args.get_str("path")).unwrap_or_default() + args.get_str("text");
    draft.write(text.as_bytes()).and_then(|()| Draft::commit(draft)).map_err(Failure::Failed)?;
    build_done_result()
}

/// Passes `path` unnormalized to `open-at` on the first preopen, and reads the file.
fn read_file_in_first_preopen(args: &JsonArguments) -> ActionResult {
    let directory = get_first_preopen()?;
    let file =
        directory.open_at(PathFlags::SYMLINK_FOLLOW, args.get_str("path"), OpenFlags::empty(), DescriptorFlags::READ);
    let (bytes, _) = file.and_then(|file| file.read(1 << 16, 0)).map_err(to_failure)?;
    String::from_utf8(bytes).map_err(to_failure)
}

/// Reads and replaces `path` `rounds` times while the test changes it, and returns the distinct contents read.
fn read_and_replace_repeatedly(args: &JsonArguments) -> ActionResult {
    let mut distinct_contents = std::collections::BTreeSet::new();
    for _ in 0..args.get_u64("rounds") {
        distinct_contents.insert(fs::read_to_string(args.get_str("path")).unwrap_or_else(|_| "refused".into()));
        _ = write_draft(args);
    }
    Ok(json!(distinct_contents).to_string())
}

fn list_open_directories(_: &JsonArguments) -> ActionResult {
    let directories = files::folders().map_err(Failure::Failed)?;
    Ok(serde_json::Value::from_iter(directories.into_iter().map(|directory| (directory.path, directory.writable)))
        .to_string())
}

/// Writes `text` to a draft of `path`. With `leave`, the draft stays open for `commit_held`.
fn write_draft(args: &JsonArguments) -> ActionResult {
    let draft = Draft::open(args.get_str("path")).map_err(Failure::Failed)?;
    draft.write(args.get_str("text").as_bytes()).map_err(Failure::Failed)?;
    if args.get_bool("leave") {
        RETAINED_FILE_DRAFTS.lock().unwrap().push(draft);
    } else {
        Draft::commit(draft).map_err(Failure::Failed)?;
    }
    build_done_result()
}

fn commit_retained_draft(_: &JsonArguments) -> ActionResult {
    Draft::commit(RETAINED_FILE_DRAFTS.lock().unwrap().pop().expect("a held draft")).map_err(Failure::Failed)?;
    build_done_result()
}
