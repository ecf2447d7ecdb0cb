//! Rejects arguments that select lines under another tool's parameter names, such as `limit` or `view_range`.
//!
//! The host passes unknown arguments to a read-only tool. Ignoring these would return the wrong lines.

use std::collections::BTreeMap;
use toolpen::{Error, Result, Value};

/// The arguments of a call that the tool's schema does not name.
pub type UnknownArguments = BTreeMap<String, Value>;

pub const LINE_RANGE_USAGE: &str =
    "To read a range of lines, call read_text_file with startLine and endLine, which are 1-based and inclusive.";

const RANGE_ARGUMENT_SUBSTRINGS: [&str; 5] = ["limit", "line", "offset", "range", "start"];
const RANGE_ARGUMENT_NAMES: [&str; 10] =
    ["count", "end", "first", "from", "head", "last", "length", "skip", "tail", "to"];

pub fn reject_range_arguments(arguments: &UnknownArguments) -> Result<()> {
    match arguments.iter().find(|(name, value)| is_range_argument(name, value)) {
        Some((name, _)) => Err(Error::bad_arguments(format!(
            "This tool has no parameter {name:?}. {LINE_RANGE_USAGE} Its offset parameter counts bytes, not lines."
        ))),
        None => Ok(()),
    }
}

fn is_range_argument(name: &str, value: &Value) -> bool {
    // Some models send null or 0 for an unused argument. A boolean, as in `line_numbers`, selects no range.
    let has_value = !(value.is_null() || value.is_boolean() || *value == 0);
    let name = name.to_ascii_lowercase();
    has_value
        && (RANGE_ARGUMENT_NAMES.contains(&&*name) || RANGE_ARGUMENT_SUBSTRINGS.iter().any(|part| name.contains(part)))
}
