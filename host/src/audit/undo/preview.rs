//! Formats what an undo would do, as a bounded diff.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use similar::TextDiff;

use super::plan::{UndoAction, UndoPlan};
use super::simulation::SimulatedEntryOrigin;
use super::steps::{RestoreStep, UndoStep};
use crate::audit::escape::escape_path_for_terminal;
use crate::audit::journal::{Journal, MAX_JOURNAL_CONTENT_BYTES};
use crate::audit::snapshot::{FileFingerprint, FileSnapshot, MAX_SNAPSHOT_FILE_BYTES};
use crate::text::truncate;

const MAX_PREVIEWED_UNDO_ACTIONS: usize = 200;
const MAX_DIFF_LINES_PER_FILE: usize = 200;
const MAX_TOTAL_DIFF_LINES: usize = 1000;
const MAX_DIFF_LINE_CHARACTERS: usize = 500;
const MAX_DIFF_INPUT_BYTES: u64 = 4 << 20;
/// After this, the diff of a file is still correct but no longer minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

pub fn format_preview(plan: &UndoPlan<'_>, journal: &Journal) -> Result<String> {
    let mut preview = String::new();
    let mut remaining_lines = MAX_TOTAL_DIFF_LINES;
    let mut actions = plan.actions.iter().take(MAX_PREVIEWED_UNDO_ACTIONS).peekable();
    while let Some(action) = actions.next() {
        if let Some((source, destination)) = actions.peek().and_then(|next| detect_file_move(action, next)) {
            writeln!(preview, "{}", format_file_move(source, destination))?;
            actions.next();
            continue;
        }
        match &action.step {
            UndoStep::Rename { source, destination, .. } => {
                writeln!(preview, "{}", format_file_move(source, destination))?;
            }
            UndoStep::Restore(step) => {
                writeln!(preview, "{}", format_restore_heading(step, &action.expected))?;
                let lines = format_diff(action, step, journal, remaining_lines.min(MAX_DIFF_LINES_PER_FILE))
                    .with_context(|| format!("cannot compare {}", step.path().display()))?;
                remaining_lines = remaining_lines.saturating_sub(lines.len());
                for line in lines {
                    writeln!(preview, "    {}", truncate(&line, MAX_DIFF_LINE_CHARACTERS))?;
                }
            }
        }
    }
    if let count @ 1.. = plan.actions.len().saturating_sub(MAX_PREVIEWED_UNDO_ACTIONS) {
        writeln!(preview, "… and {count} more changes")?;
    }
    if let count @ 1.. = plan.actions.iter().filter(|action| !action.is_reversible).count() {
        let (file_limit, total_limit) = (MAX_SNAPSHOT_FILE_BYTES >> 20, MAX_JOURNAL_CONTENT_BYTES >> 20);
        writeln!(
            preview,
            "\n{count} of these changes cannot be undone: the journal keeps at most {file_limit} MiB per file and \
             {total_limit} MiB per undo."
        )?;
    }
    Ok(preview)
}

/// Returns the source and the destination if `first` creates the very file that `second` deletes.
fn detect_file_move<'a>(first: &UndoAction<'a>, second: &UndoAction<'a>) -> Option<(&'a Path, &'a Path)> {
    let (UndoStep::Restore(creation), UndoStep::Restore(deletion)) = (&first.step, &second.step) else { return None };
    let is_move = first.expected == FileFingerprint::Absent
        && *deletion.target() == FileFingerprint::Absent
        && *creation.target() == second.expected
        && second.expected != FileFingerprint::Directory
        && second.is_reversible;
    is_move.then(|| (deletion.path(), creation.path()))
}

fn format_file_move(source: &Path, destination: &Path) -> String {
    format!("move {} to {}", escape_path_for_terminal(source), escape_path_for_terminal(destination))
}

fn format_restore_heading(step: &RestoreStep<'_>, current: &FileFingerprint) -> String {
    let path = escape_path_for_terminal(step.path());
    match (current, step.target()) {
        (FileFingerprint::Directory, FileFingerprint::Absent) => format!("delete directory {path}"),
        (FileFingerprint::Symlink { .. }, FileFingerprint::Absent) => format!("delete symlink {path}"),
        (_, FileFingerprint::Absent) => format!("delete {path}"),
        (_, FileFingerprint::Directory) => format!("restore directory {path}"),
        (_, FileFingerprint::Symlink { target }) => {
            format!("restore symlink {path} -> {}", escape_path_for_terminal(target))
        }
        (FileFingerprint::File { .. } | FileFingerprint::UnhashedFile { .. }, _) => format!("revert {path}"),
        _ => format!("restore {path}"),
    }
}

fn get_file_size(fingerprint: &FileFingerprint) -> u64 {
    match fingerprint {
        FileFingerprint::File { size, .. } | FileFingerprint::UnhashedFile { size, .. } => *size,
        _ => 0,
    }
}

/// Returns the lines of the diff from the current contents to the restored ones, or a one-line summary.
fn format_diff(
    action: &UndoAction<'_>,
    step: &RestoreStep<'_>,
    journal: &Journal,
    line_limit: usize,
) -> Result<Vec<String>> {
    let (current_size, restored_size) = (get_file_size(&action.expected), get_file_size(step.target()));
    let summarize = |remark| Ok(vec![format!("({remark}; {} -> {})", ByteSize(current_size), ByteSize(restored_size))]);
    if !action.is_reversible {
        return summarize("the journal cannot keep the current contents, so this cannot be undone");
    }
    if current_size == 0 && restored_size == 0 {
        return Ok(Vec::new());
    }
    if line_limit == 0 || current_size.max(restored_size) > MAX_DIFF_INPUT_BYTES {
        return summarize("diff not shown");
    }
    let read_saved = |fingerprint: &FileFingerprint| match fingerprint {
        FileFingerprint::File { digest, .. } => journal.read_contents(digest),
        _ => Ok(Vec::new()),
    };
    let current = match &action.origin {
        SimulatedEntryOrigin::Disk(path) => FileSnapshot::capture_path(path)?.contents,
        SimulatedEntryOrigin::Restored(fingerprint) => read_saved(fingerprint)?,
    };
    let restored = read_saved(step.target())?;
    let (Some(current), Some(restored)) = (decode_text(&current), decode_text(&restored)) else {
        return summarize("binary file");
    };
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(current, restored).unified_diff().to_string();
    let mut lines: Vec<_> = diff.lines().take(line_limit).map(str::to_owned).collect();
    if let count @ 1.. = diff.lines().count() - lines.len() {
        lines.push(format!("… {count} more lines"));
    }
    Ok(lines)
}

fn decode_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}
