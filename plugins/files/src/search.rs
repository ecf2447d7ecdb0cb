//! The tools that find files, by name and by content.

use crate::grep::ContentSearcher;
use crate::output::{self, OutputLinePage, append_bracketed_note, build_text_result};
use crate::paths;
use crate::walk::{DirectoryWalker, GlobMatcher};
use toolpen::files::Kind;
use toolpen::{Result, ToolResult, tool};

/// Finds files and directories by name, at any depth under a directory, and returns their full paths.
/// Excludes .git and paths that match .gitignore. To find text, use search_in_files.
#[tool(
    title = "Search files by name",
    read_only,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn search_files(
    path: String,
    /// A glob. Without a slash, as in *.rs or *config*, it matches a name at any depth; with one, as in
    /// src/**/*.{js,ts}, the path relative to the directory.
    pattern: String,
    /// Globs to exclude.
    #[serde(rename = "excludePatterns", alias = "exclude_patterns", default)]
    exclude_patterns: Vec<String>,
    /// Also search .git and paths that match .gitignore.
    #[serde(rename = "includeIgnored", alias = "include_ignored", default)]
    include_ignored: bool,
    /// The number of matches to skip, as given by a truncated result.
    offset: Option<usize>,
) -> Result<ToolResult> {
    let root = paths::resolve_directory(&path)?;
    let include_globs = GlobMatcher::new(&[pattern], &root)?;
    let mut walk = DirectoryWalker::new(root, &exclude_patterns, include_ignored)?;
    let matches = walk.by_ref().filter(|entry| include_globs.matches(entry.relative_path()));
    let reachable = matches.filter(|entry| {
        entry.kind != Kind::Symlink || paths::resolve_existing_path(entry.path.as_str(), false).is_ok()
    });
    let page = OutputLinePage::from_lines(reachable.map(|entry| entry.path.to_string()), offset);
    build_search_result(page, Some(&walk))
}

/// Finds the lines that match a regular expression, in one file or all under a directory, and returns
/// them as path:number:text. Excludes binary files, .git and paths that match .gitignore.
#[tool(
    title = "Search inside files",
    read_only,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
#[expect(clippy::too_many_arguments, reason = "each is an argument of the tool")]
fn search_in_files(
    path: String,
    /// A regular expression for one line, as in ripgrep: no look-around or backreferences.
    pattern: String,
    /// Search only the files that match this glob, such as *.py.
    include: Option<String>,
    /// Globs to exclude.
    #[serde(rename = "excludePatterns", alias = "exclude_patterns", default)]
    exclude_patterns: Vec<String>,
    #[serde(rename = "ignoreCase", alias = "ignore_case", default)] ignore_case: bool,
    /// The number of lines to show before and after each match, as path-number-text.
    #[schemars(range(max = 100))]
    context: Option<usize>,
    /// Also search .git and paths that match .gitignore.
    #[serde(rename = "includeIgnored", alias = "include_ignored", default)]
    include_ignored: bool,
    /// The number of result lines to skip, as given by a truncated result.
    offset: Option<usize>,
) -> Result<ToolResult> {
    let (root, metadata) = paths::resolve_existing_path(&path, false)?;
    let mut grep = ContentSearcher::new(&pattern, ignore_case, context.unwrap_or(0))?;
    let mut page = OutputLinePage::new(offset);
    if metadata.kind != Kind::Folder {
        paths::require_regular_file(&root, metadata.kind)?;
        grep.search_text_file(&root, &mut page)?;
        return build_search_result(page, None);
    }
    let include_globs =
        include.filter(|glob| !glob.is_empty()).map(|glob| GlobMatcher::new(&[glob], &root)).transpose()?;
    let mut walk = DirectoryWalker::new(root, &exclude_patterns, include_ignored)?;
    while !page.is_full()
        && let Some(entry) = walk.next()
    {
        if entry.kind == Kind::File
            && include_globs.as_ref().is_none_or(|include_globs| include_globs.matches(entry.relative_path()))
            && let Err(error) = grep.search_file(&entry.path, &mut page)
        {
            walk.unreadable.record(entry.path, error);
        }
    }
    build_search_result(page, Some(&walk))
}

fn build_search_result(page: OutputLinePage, walk: Option<&DirectoryWalker>) -> Result<ToolResult> {
    let is_empty = page.is_empty();
    let mut text = if is_empty { "No matches found".into() } else { page.into_text() };
    if let Some(walk) = walk {
        if is_empty && walk.has_skipped_ignored {
            append_bracketed_note(
                &mut text,
                "What .gitignore lists was left out. To search it too, give includeIgnored=true.",
            );
        }
        walk.unreadable.append_summary(&mut text);
    }
    build_text_result(text)
}
