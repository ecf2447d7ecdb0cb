//! One small function for each feature that the benchmark measures.

use toolpen::{Result, json};

/// Runs until the host interrupts it.
#[toolpen::tool]
fn loop_forever() -> String {
    loop {
        std::hint::black_box(());
    }
}

/// Stores `text` and returns its length.
#[toolpen::tool]
fn store_text(text: String) -> Result<usize> {
    toolpen::store::set_bytes("text", text.as_bytes())?;
    Ok(text.len())
}

/// Returns the stored text.
#[toolpen::tool]
fn load_text() -> Result<String> {
    Ok(String::from_utf8(toolpen::store::get_bytes("text")?.unwrap_or_default())?)
}

/// Returns the response body of `url`.
#[toolpen::tool]
fn fetch_url(url: String) -> Result<String> {
    toolpen::http::fetch(url)?.text()
}

/// Returns the contents of the file at `path`.
#[toolpen::tool]
fn read_file(path: String) -> Result<String> {
    toolpen::files::read_text(&path)
}

/// Counts the fields in `form`, whose schema allows 500.
#[toolpen::tool(input_schema = json!({
    "type": "object",
    "properties": { "form": { "type": "object", "properties": build_field_schemas(), "additionalProperties": false } },
    "required": ["form"],
}))]
fn count_fields(form: toolpen::Value) -> usize {
    form.as_object().map_or(0, |fields| fields.len())
}

fn build_field_schemas() -> toolpen::Value {
    let field = json!({ "type": "string", "description": "A code.", "pattern": "^[a-z]+-[0-9]+$", "maxLength": 40 });
    (0..500).map(|index| (format!("field{index}"), field.clone())).collect()
}

/// A text of `size` bytes.
#[toolpen::resource("filler://{size}", mime_type = "text/plain")]
fn generate_filler(size: String) -> Result<String> {
    Ok("x".repeat(size.parse()?))
}

/// Returns `text` as a prompt message.
#[toolpen::prompt]
fn echo_prompt(text: String) -> String {
    text
}
