//! The tool that changes part of a file.

mod closest;
mod document;
mod matching;

use crate::output::{self, build_text_result};
use crate::paths;
use crate::text::{TextFile, count_newlines, normalize_line_endings};
use document::EditBuffer;
use matching::TextReplacement;
use toolpen::files::Draft;
use toolpen::{Error, Result, ToolResult, tool};

const MAX_REPORTED_AMBIGUOUS_MATCHES: usize = 10;

#[toolpen::data]
#[serde(rename_all = "camelCase")]
struct TextEdit {
    /// The text to replace. It must match exactly once, so include enough context.
    old_text: String,
    new_text: String,
}

/// Replaces text in a file and returns the diff. The edits apply in order, and atomically.
/// Write line endings as \n; the file keeps its own. If oldText has no exact match, whole lines that
/// differ only in indentation or trailing whitespace match too.
#[tool(
    title = "Edit file",
    read_only = false,
    destructive,
    idempotent = false,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn edit_file(
    path: String,
    edits: Vec<TextEdit>,
    /// Return the diff and change nothing.
    #[serde(rename = "dryRun", alias = "dry_run", default)]
    dry_run: bool,
) -> Result<ToolResult> {
    let (path, _) = paths::resolve_file(&path, !dry_run)?;
    // The draft locks the file, so open it before reading. Otherwise a concurrent edit could be lost.
    let draft = (!dry_run).then(|| Draft::open(path.as_str())).transpose()?;
    let file = TextFile::open(&path, path.metadata()?.size)?;
    let encoding = file.encoding;
    let mut document = EditBuffer::new(file.read_all(edits.iter().map(|edit| 2 * edit.new_text.len()).sum())?);
    for (index, edit) in edits.iter().enumerate() {
        let TextReplacement { range, text } = resolve_edit_to_replacement(document.text(), edit).map_err(|reason| {
            Error::bad_arguments(format!("Nothing was changed in {path}. The oldText of edit {} {reason}", index + 1))
        })?;
        document.replace(range, &text);
    }
    let diff = document.format_diff(path.as_str());
    if let Some(draft) = draft.filter(|_| document.is_changed()) {
        encoding.encode_and_commit_draft(document.text(), draft)?;
    }
    build_text_result(diff)
}

/// Returns the replacement for the unique match of `edit`, or the reason why there is no unique match.
fn resolve_edit_to_replacement(text: &str, edit: &TextEdit) -> Result<TextReplacement, String> {
    let (old, new) = (normalize_line_endings(&edit.old_text), normalize_line_endings(&edit.new_text));
    if old.is_empty() && !text.is_empty() {
        return Err("is empty. To insert text, pass the adjacent text as oldText and repeat it in newText.".into());
    }
    let mut matches: Vec<_> =
        matching::find_exact_matches(text, &old).take(MAX_REPORTED_AMBIGUOUS_MATCHES + 1).collect();
    if let [only] = &matches[..] {
        return Ok(TextReplacement::new(text, only.clone(), &new));
    }
    if matches.is_empty() {
        matches = matching::find_trimmed_matches(text, &old).take(MAX_REPORTED_AMBIGUOUS_MATCHES + 1).collect();
    }
    let format_line_number = |range: &std::ops::Range<usize>| (count_newlines(&text[..range.start]) + 1).to_string();
    match &matches[..] {
        [] => Err(closest::describe_closest_match(text, &old)),
        [only] => match matching::reindent(&text[only.clone()], &old, &new) {
            Some(new) => Ok(TextReplacement::new(text, only.clone(), &new)),
            None => Err(format!(
                "is closest at line {}, but its indentation differs. Copy it exactly.",
                format_line_number(only)
            )),
        },
        _ => {
            let lines = matches
                .iter()
                .take(MAX_REPORTED_AMBIGUOUS_MATCHES)
                .map(format_line_number)
                .collect::<Vec<_>>()
                .join(", ");
            let more = if matches.len() > MAX_REPORTED_AMBIGUOUS_MATCHES { " and more" } else { "" };
            Err(format!("has several matches, at lines {lines}{more}. Include more context."))
        }
    }
}
