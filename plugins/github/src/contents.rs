//! The tool that reads a repository's files and directories.

use crate::api::GitHubEndpoint;
use crate::cursor::PaginationCursor;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use toolpen::{Result, tool};

const MAX_FILE_MEGABYTES: u64 = 16;
/// GitHub's limit on a directory listing.
const MAX_DIRECTORY_ENTRIES: usize = 1000;

#[derive(Deserialize)]
struct RepositoryDirectoryEntry {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    size: u64,
    sha: String,
    entries: Option<Vec<RepositoryDirectoryEntry>>,
    encoding: Option<String>,
    content: Option<String>,
    target: Option<String>,
    submodule_git_url: Option<String>,
}

/// Reads a text file in a repository, or lists a directory.
#[tool(title = "Read a file or directory", read_only, open_world)]
fn read_file(
    /// As owner/name.
    repo: String,
    /// Relative to the repository's root, which is the default.
    #[serde(default)]
    path: String,
    /// A branch, tag or commit. Defaults to the default branch.
    #[serde(rename = "ref", default)]
    revision: String,
    /// The cursor at the end of the previous result, to get the next page.
    #[serde(default)]
    cursor: String,
) -> Result<String> {
    let cursor = PaginationCursor::parse(&cursor)?;
    let get = |media_type| {
        GitHubEndpoint::in_repository(&repo, &format!("contents/{path}"))?
            .with_query("ref", &revision)
            .with_media_type(media_type)
            .get()
    };
    let entry: RepositoryDirectoryEntry = get("application/vnd.github.object+json")?.json()?;
    let text = match entry {
        RepositoryDirectoryEntry { entries: Some(entries), .. } => format_directory_listing(&entries),
        RepositoryDirectoryEntry { submodule_git_url: Some(url), sha, .. } => {
            format!("{path} is a submodule: {url} at {sha}.")
        }
        RepositoryDirectoryEntry { target: Some(target), content: None, .. } => {
            format!("{path} is a symbolic link to {target}.")
        }
        RepositoryDirectoryEntry { size, .. } if size > MAX_FILE_MEGABYTES << 20 => {
            return Err(format!("{path} has {size} bytes; this tool's limit is {MAX_FILE_MEGABYTES} MB.").into());
        }
        RepositoryDirectoryEntry { encoding: Some(encoding), content: Some(content), .. } if encoding == "base64" => {
            decode_text(BASE64_STANDARD.decode(content.replace('\n', ""))?, &path)?
        }
        // Above 1 MB, the response omits `content`.
        _ => decode_text(get("application/vnd.github.raw+json")?.bytes()?, &path)?,
    };
    Ok(cursor.paginate_text(text.strip_prefix('\u{feff}').unwrap_or(&text)))
}

fn format_directory_listing(entries: &[RepositoryDirectoryEntry]) -> String {
    let lines = entries.iter().map(|RepositoryDirectoryEntry { kind, name, size, .. }| match kind.as_str() {
        "dir" => format!("{name}/"),
        "file" => format!("{name} ({size} bytes)"),
        _ => format!("{name} ({kind})"),
    });
    let note = format!(
        "\n[GitHub lists only {MAX_DIRECTORY_ENTRIES} entries. Find others by searching code with path: or filename:.]"
    );
    lines.chain((entries.len() >= MAX_DIRECTORY_ENTRIES).then_some(note)).collect::<Vec<_>>().join("\n")
}

fn decode_text(bytes: Vec<u8>, path: &str) -> Result<String> {
    let size = bytes.len();
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    Ok(text
        .ok_or_else(|| format!("{path} ({size} bytes) is binary, or text that is not UTF-8, and cannot be shown."))?)
}
