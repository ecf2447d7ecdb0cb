//! Escapes names that a plugin chose, so that they cannot imitate a line of toolpen's output.

use std::path::Path;

use crate::text::escape_control_characters;

/// Unlike `to_single_line`, keeps spaces as they are, since they distinguish file names.
pub fn escape_line_for_terminal(text: &str) -> String {
    escape_control_characters(&text.replace('\n', "\\n")).into_owned()
}

pub fn escape_path_for_terminal(path: &Path) -> String {
    escape_line_for_terminal(&path.to_string_lossy())
}
