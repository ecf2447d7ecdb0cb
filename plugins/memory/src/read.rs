//! The tools and the resource that read the graph.

use crate::graph::{Entity, Graph};
use crate::page::{GraphPage, validate_page_offset};
use std::collections::HashSet;
use toolpen::{Result, ToolResult, Value, resource, schema_of, serde_json, tool};
use unicode_normalization::UnicodeNormalization;

/// Returns all that is remembered: every entity with its observations, and every relation. For one
/// subject, search_nodes gives a smaller result.
#[tool(title = "Read graph", read_only, open_world = false, output_schema = schema_of::<GraphPage>())]
fn read_graph(
    /// Copy it from the note of a truncated result. It does not count entities.
    offset: Option<usize>,
    #[serde(default)]
    #[schemars(skip)]
    limit: Value,
) -> Result<ToolResult> {
    build_graph_page_result(Graph::load()?, offset, &limit)
}

/// Finds the entities whose name, type or observations contain the query, ignoring case, with their
/// relations. If none contains the whole query, it finds those that contain each of its words.
#[tool(title = "Search nodes", read_only, open_world = false, output_schema = schema_of::<GraphPage>())]
fn search_nodes(
    query: String,
    /// Copy it from the note of a truncated result. It does not count entities.
    offset: Option<usize>,
    #[serde(default)]
    #[schemars(skip)]
    limit: Value,
) -> Result<ToolResult> {
    let (graph, query) = (Graph::load()?, normalize_for_search(&query));
    let is_phrase = graph.entities.iter().any(|entity| contains_search_term(entity, &query)) || query.trim().is_empty();
    let terms = if is_phrase { vec![query.as_str()] } else { query.split_whitespace().collect() };
    build_graph_page_result(
        graph.into_subgraph(|entity| terms.iter().all(|term| contains_search_term(entity, term))),
        offset,
        &limit,
    )
}

fn build_graph_page_result(graph: Graph, offset: Option<usize>, limit: &Value) -> Result<ToolResult> {
    let page = GraphPage::new(graph, validate_page_offset(offset, limit)?);
    crate::build_json_result(&page, &page)
}

fn contains_search_term(entity: &Entity, term: &str) -> bool {
    [&entity.name, &entity.entity_type]
        .into_iter()
        .chain(&entity.observations)
        .any(|text| normalize_for_search(text).contains(term))
}

fn normalize_for_search(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

/// Returns the entities with exactly these names, and every relation to or from them.
#[tool(title = "Open nodes", read_only, open_world = false, output_schema = schema_of::<GraphPage>())]
fn open_nodes(
    names: Vec<String>,
    /// Copy it from the note of a truncated result. It does not count entities.
    offset: Option<usize>,
    #[serde(default)]
    #[schemars(skip)]
    limit: Value,
) -> Result<ToolResult> {
    let names: HashSet<_> = names.into_iter().collect();
    build_graph_page_result(Graph::load()?.into_subgraph(|entity| names.contains(&entity.name)), offset, &limit)
}

/// Every entity and relation, without truncation.
#[resource(
    "memory://knowledge-graph",
    name = "knowledge-graph",
    title = "Knowledge graph",
    mime_type = "application/json"
)]
fn read_graph_resource() -> Result<String> {
    Ok(serde_json::to_string_pretty(&Graph::load()?)?)
}
