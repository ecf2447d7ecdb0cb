//! The format and size limit of tool results.

use toolpen::{Result, ToolResult, Value, json};

/// The maximum size of the text in one result. A larger result would use too much of a model's context.
pub const MAX_RESULT_BYTES: usize = 256 << 10;

/// Returns `text` both as text content and as the structured field `content`, as the reference server does.
pub fn build_text_result(text: impl Into<String>) -> Result<ToolResult> {
    #[toolpen::data]
    struct StructuredText {
        content: String,
    }
    let structured = StructuredText { content: text.into() };
    ToolResult::from(structured.content.as_str()).structured(&structured)
}

pub fn build_text_output_schema() -> Value {
    json!({ "type": "object", "properties": { "content": { "type": "string" } }, "required": ["content"] })
}

/// Appends `note` to `text` in square brackets, after a blank line.
pub fn append_bracketed_note(text: &mut String, note: &str) {
    if !text.is_empty() {
        text.push_str(if text.ends_with('\n') { "\n" } else { "\n\n" });
    }
    text.extend(["[", note, "]"]);
}

pub fn format_size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) as usize {
        0 => format!("{bytes} B"),
        power => {
            let hundredths = (bytes as f64 / (1u64 << (10 * power)) as f64 * 100.0).round();
            format!("{:.2} {}", hundredths / 100.0, ["KB", "MB", "GB", "TB"][power - 1])
        }
    }
}

/// The lines of a result from index `offset`, up to `MAX_RESULT_BYTES`.
pub struct OutputLinePage {
    text: String,
    offset: usize,
    /// Includes the lines before `offset`.
    line_count: usize,
    is_full: bool,
}

impl OutputLinePage {
    pub fn new(offset: Option<usize>) -> Self {
        Self { text: String::new(), offset: offset.unwrap_or(0), line_count: 0, is_full: false }
    }

    pub fn from_lines(lines: impl IntoIterator<Item = String>, offset: Option<usize>) -> Self {
        let mut page = Self::new(offset);
        lines.into_iter().all(|line| page.try_push(&line));
        page
    }

    /// Returns `false` if the page is full, in which case `line` is not added.
    pub fn try_push(&mut self, line: &str) -> bool {
        self.is_full |= self.text.len() + line.len() > MAX_RESULT_BYTES;
        if !self.is_full {
            if self.line_count >= self.offset {
                self.text.extend([if self.text.is_empty() { "" } else { "\n" }, line]);
            }
            self.line_count += 1;
        }
        !self.is_full
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn is_empty(&self) -> bool {
        self.line_count == 0
    }

    pub fn into_text(self) -> String {
        let Self { mut text, line_count, .. } = self;
        if self.is_full {
            append_bracketed_note(&mut text, &format!("Cut here. For the rest, call again with offset={line_count}."));
        } else if text.is_empty() && line_count > 0 {
            append_bracketed_note(&mut text, &format!("The offset is past the end: there are {line_count} lines."));
        }
        text
    }
}
