//! Arguments, results and errors.

use toolpen::{Content, Contents, Error, Link, Result, ToolResult, json, tool};

/// Returns the text that it is given.
#[tool(title = "Echo", read_only, destructive = false, idempotent, open_world = false)]
fn echo(
    /// Any text.
    text: String,
) -> String {
    text
}

/// Adds two integers.
#[tool]
fn add(a: i64, b: i64) -> i64 {
    a + b
}

/// Says whether a number is above zero.
#[tool(name = "is_positive")]
fn is_positive_number(number: f64) -> bool {
    number > 0.0
}

/// Takes and returns nothing.
#[tool]
fn nothing() {}

#[toolpen::data]
#[serde(rename_all = "lowercase")]
enum Tone {
    Quiet,
    Loud,
}

/// Greets someone.
#[tool]
fn greet(
    name: String,
    tone: Option<Tone>,
    #[serde(rename = "repeatCount", default = "default_repeat_count")] repeat_count: usize,
) -> String {
    let greeting = vec![format!("Hello, {name}!"); repeat_count].join(" ");
    if let Some(Tone::Loud) = tone { greeting.to_uppercase() } else { greeting }
}

fn default_repeat_count() -> usize {
    1
}

#[toolpen::data]
struct Point {
    /// Across.
    x: f64,
    /// Up.
    y: f64,
}

/// Finds the point halfway between two others.
#[tool]
fn midpoint(start: Point, end: Point) -> Point {
    Point { x: (start.x + end.x) / 2.0, y: (start.y + end.y) / 2.0 }
}

#[toolpen::data]
struct Tree {
    children: Vec<Tree>,
}

/// Counts the nodes of a tree.
#[tool]
fn count_nodes(tree: Tree) -> usize {
    1 + tree.children.into_iter().map(count_nodes).sum::<usize>()
}

/// Splits text into words.
#[tool]
fn split(text: String) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}

/// Returns its region, under a hand-written schema.
#[tool(
    input_schema = json!({
        "type": "object",
        "properties": { "region": { "type": "string", "pattern": "^[a-z]+$", "x-mcp-header": "Region" } },
        "required": ["region"],
    }),
    extra = json!({ "_meta": { "example.com/kind": "hand-written" } }),
)]
fn hand_written(region: String) -> String {
    region
}

/// Returns one part of each kind.
#[tool]
fn every_content() -> Vec<Content> {
    vec![
        Content::text("text").extra(json!({ "annotations": { "priority": 0.5 } })),
        Content::image([1, 2, 3], "image/png"),
        Content::audio([4, 5, 6], "audio/wav"),
        Content::embedded("scenario://text", Contents::text("embedded").mime_type("text/plain")),
        Content::embedded("scenario://bytes", Contents::bytes([7, 8, 9]).mime_type("application/octet-stream")),
        Content::link(Link::new("scenario://text", "text").mime_type("text/plain")),
    ]
}

/// Returns text, structured output and `_meta` together.
#[tool(output_schema = json!({ "type": "object", "properties": { "count": { "type": "integer" } } }))]
fn whole_result() -> Result<ToolResult> {
    let result = ToolResult::from("three").extra(json!({ "_meta": { "example.com/seen": true } }));
    result.structured(&json!({ "count": 3 }))
}

#[toolpen::data]
#[serde(rename_all = "snake_case")]
enum FailureKind {
    BadArguments,
    NotFound,
    Failed,
    /// An error type of the standard library.
    Foreign,
    Crash,
}

/// Fails in the given way, with the given message.
#[tool]
fn fail(way: FailureKind, message: String) -> Result<()> {
    match way {
        FailureKind::BadArguments => Err(Error::bad_arguments(message)),
        FailureKind::NotFound => Err(Error::not_found(message)),
        FailureKind::Failed => Err(Error::failed(message)),
        FailureKind::Foreign => Err(std::io::Error::other(message))?,
        FailureKind::Crash => panic!("{message}"),
    }
}
