//! The tools that list directories and return file metadata.

use crate::output::{self, MAX_RESULT_BYTES, OutputLinePage, append_bracketed_note, build_text_result};
use crate::paths;
use crate::unreadable::UnreadableEntries;
use crate::walk::DirectoryWalker;
use std::cmp::Reverse;
use std::time::SystemTime;
use toolpen::files::{self, Entry, Kind, Path};
use toolpen::{Result, ToolResult, json, tool};
use unicode_normalization::UnicodeNormalization;

/// Lists the directories that these tools may access, including their subdirectories. Start here.
#[tool(
    title = "List allowed directories",
    read_only,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn list_allowed_directories() -> Result<ToolResult> {
    let paths: Vec<_> = files::folders()?.into_iter().map(|directory| directory.path).collect();
    build_text_result(format!("Allowed directories:\n{}", paths.join("\n")))
}

/// Lists one directory by name, with [FILE] or [DIR] before each entry.
#[tool(title = "List directory", read_only, open_world = false, output_schema = output::build_text_output_schema())]
fn list_directory(
    path: String,
    /// The number of entries to skip, as given by a truncated result.
    offset: Option<usize>,
) -> Result<ToolResult> {
    build_text_result(format_listing(&paths::resolve_directory(&path)?, offset)?)
}

pub fn format_listing(directory: &Path, offset: Option<usize>) -> Result<String> {
    Ok(OutputLinePage::from_lines(
        directory.list()?.iter().map(|entry| [get_entry_kind_label(entry), " ", &entry.name].concat()),
        offset,
    )
    .into_text())
}

fn get_entry_kind_label(entry: &Entry) -> &'static str {
    if entry.kind == Kind::Folder { "[DIR]" } else { "[FILE]" }
}

#[toolpen::data]
#[derive(Default)]
#[serde(rename_all = "lowercase")]
enum SortOrder {
    #[default]
    Name,
    Size,
}

/// Lists one directory with the size of each file, and the totals.
#[tool(
    title = "List directory with sizes",
    read_only,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn list_directory_with_sizes(
    path: String,
    /// Sorting by size is in descending order.
    #[serde(rename = "sortBy", alias = "sort_by", default)]
    sort_by: SortOrder,
    /// The number of entries to skip, as given by a truncated result.
    offset: Option<usize>,
) -> Result<ToolResult> {
    let directory = paths::resolve_directory(&path)?;
    let mut unreadable = UnreadableEntries::default();
    let mut get_size = |entry: &Entry| {
        let path = directory.join(&entry.name);
        let metadata = path.metadata().map_err(|error| {
            // A symlink whose target is missing or outside the open directories has size 0.
            if entry.kind == Kind::File {
                unreadable.record(path, error);
            }
        });
        metadata.map_or(0, |metadata| metadata.size)
    };
    let mut entries: Vec<_> = directory.list()?.into_iter().map(|entry| (get_size(&entry), entry)).collect();
    match sort_by {
        SortOrder::Name => entries.sort_by_cached_key(|(_, entry)| build_sort_key(&entry.name)),
        SortOrder::Size => entries.sort_by_key(|(size, _)| Reverse(*size)),
    }
    let lines = entries.iter().map(|(size, entry)| match entry.kind {
        Kind::Folder => format!("{} {:30} ", get_entry_kind_label(entry), entry.name),
        _ => format!("{} {:30} {:>10}", get_entry_kind_label(entry), entry.name, output::format_size(*size)),
    });
    let sizes = entries.iter().filter(|(_, entry)| entry.kind != Kind::Folder).map(|(size, _)| size);
    let (file_count, total_size) = (sizes.clone().count(), output::format_size(sizes.sum()));
    let (list, separator) =
        (OutputLinePage::from_lines(lines, offset).into_text(), if entries.is_empty() { "" } else { "\n" });
    let directory_count = entries.len() - file_count;
    let mut text = format!(
        "{list}{separator}\nTotal: {file_count} files, {directory_count} directories\nCombined size: {total_size}"
    );
    unreadable.append_summary(&mut text);
    build_text_result(text)
}

/// Returns a sort key that ignores case and accents.
fn build_sort_key(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    name.to_lowercase().nfd().filter(|&character| !unicode_normalization::char::is_combining_mark(character)).collect()
}

/// Returns a directory tree as JSON: each entry has a name and a type, and a directory has children.
/// Excludes .git and paths that match .gitignore. On a large tree, start with a small depth.
#[tool(title = "Directory tree", read_only, open_world = false, output_schema = output::build_text_output_schema())]
fn directory_tree(
    path: String,
    /// Globs to exclude. One without a slash matches a name at any depth.
    #[serde(rename = "excludePatterns", alias = "exclude_patterns", default)]
    exclude_patterns: Vec<String>,
    /// Also show .git and paths that match .gitignore.
    #[serde(rename = "includeIgnored", alias = "include_ignored", default)]
    include_ignored: bool,
    /// The number of levels to show. Directories on the last level have no children field.
    depth: Option<usize>,
) -> Result<ToolResult> {
    // In this tool the reference server matches a literal path at any depth, even one that contains a slash.
    let recursive_globs = exclude_patterns.iter().filter(|glob| !glob.contains('*')).map(|glob| format!("**/{glob}"));
    let exclude_globs: Vec<_> = recursive_globs.chain(exclude_patterns.iter().cloned()).collect();
    let mut walk = DirectoryWalker::new(paths::resolve_directory(&path)?, &exclude_globs, include_ignored)?;
    walk.max_depth = depth.filter(|&depth| depth > 0).unwrap_or(usize::MAX);
    let mut tree = JsonTreeWriter { text: "[".into(), depth: 1 };
    let first_omitted = walk.find(|entry| {
        let is_full = tree.text.len() > MAX_RESULT_BYTES;
        if !is_full {
            tree.write_entry(entry.depth, entry.path.name(), entry.kind, entry.is_expanded);
        }
        is_full
    });
    tree.close_arrays_to_depth(0);
    if let Some(next) = first_omitted {
        let remedy = "For the rest, name a directory further down, or give depth or excludePatterns";
        append_bracketed_note(&mut tree.text, &format!("Cut before {}. {remedy}.", next.path));
    }
    walk.unreadable.append_summary(&mut tree.text);
    build_text_result(tree.text)
}

/// Writes a directory tree as indented JSON, one entry at a time.
struct JsonTreeWriter {
    text: String,
    /// The number of unclosed arrays.
    depth: usize,
}

impl JsonTreeWriter {
    fn write_entry(&mut self, depth: usize, name: &str, kind: Kind, has_children: bool) {
        self.close_arrays_to_depth(depth);
        self.text.push_str(if self.text.ends_with('[') { "" } else { "," });
        self.write_line(4 * depth - 2, "{");
        self.write_line(4 * depth, &format!("\"name\": {},", json!(name)));
        self.write_line(4 * depth, if kind == Kind::Folder { "\"type\": \"directory\"" } else { "\"type\": \"file\"" });
        if has_children {
            self.text.push(',');
            self.write_line(4 * depth, "\"children\": [");
            self.depth += 1;
        } else {
            self.write_line(4 * depth - 2, "}");
        }
    }

    fn close_arrays_to_depth(&mut self, depth: usize) {
        while self.depth > depth {
            self.depth -= 1;
            if self.text.ends_with('[') {
                self.text.push(']');
            } else {
                self.write_line(4 * self.depth, "]");
            }
            if self.depth > 0 {
                self.write_line(4 * self.depth - 2, "}");
            }
        }
    }

    fn write_line(&mut self, indent: usize, text: &str) {
        self.text.extend(["\n", &" ".repeat(indent), text]);
    }
}

/// Returns the size, timestamps (in UTC) and type of a file or directory, without reading it.
#[tool(title = "Get file info", read_only, open_world = false, output_schema = output::build_text_output_schema())]
fn get_file_info(path: String) -> Result<ToolResult> {
    let (_, metadata) = paths::resolve_existing_path(&path, false)?;
    let [created, modified, accessed] = [metadata.created, metadata.modified, metadata.accessed].map(format_timestamp);
    let (size, is_directory, is_file) = (metadata.size, metadata.kind == Kind::Folder, metadata.kind == Kind::File);
    build_text_result(format!(
        "size: {size}\ncreated: {created}\nmodified: {modified}\naccessed: {accessed}\n\
         isDirectory: {is_directory}\nisFile: {is_file}"
    ))
}

fn format_timestamp(time: Option<SystemTime>) -> String {
    use std::fmt::Write;
    let mut text = String::new();
    // Formatting fails past the year 9999.
    time.and_then(|time| write!(text, "{}", humantime::format_rfc3339_seconds(time)).ok())
        .map_or("unknown".into(), |()| text)
}
