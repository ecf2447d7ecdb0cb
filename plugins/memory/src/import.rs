//! Imports the reference server's `memory.jsonl`.

use crate::graph::{Graph, append_unique};
use toolpen::serde_json::{self, Deserializer};
use toolpen::{Error, Result, Value, files, tool};

/// Adds the memory.jsonl file of the reference memory server to the graph. Pass contents or path. An
/// entity that exists keeps its type and gains the new observations. Nothing is deleted, and a file
/// with an invalid record is not imported at all.
#[tool(title = "Import a memory file", read_only = false, destructive = false, idempotent, open_world = false)]
fn import_graph(
    /// The text of the file.
    contents: Option<String>,
    /// The file's path. Needs a grant to read files.
    path: Option<String>,
) -> Result<String> {
    let imported = match (contents.filter(|text| !text.is_empty()), path.filter(|path| !path.is_empty())) {
        (Some(contents), None) => parse_graph(&contents)?,
        (None, Some(path)) => parse_graph(&files::read_text(&path)?)?,
        _ => return Err(Error::bad_arguments("Pass either contents or path.")),
    };
    Graph::update(|graph| {
        let count_observations =
            |graph: &Graph| graph.entities.iter().map(|entity| entity.observations.len()).sum::<usize>();
        let (entities, observations) = (graph.entities.len(), count_observations(graph));
        graph.merge_entities(&imported.entities);
        let (entities, observations) = (graph.entities.len() - entities, count_observations(graph) - observations);
        let relations = append_unique(&mut graph.relations, &imported.relations).len();
        Ok(format!("Added {entities} entities, {observations} observations and {relations} relations."))
    })
}

fn parse_graph(text: &str) -> Result<Graph> {
    let text = text.trim_start_matches('\u{feff}');
    let (mut graph, mut values) = (Graph::default(), Deserializer::from_str(text).into_iter());
    loop {
        let rest = &text[values.byte_offset()..];
        let Some(value) = values.next() else { return Ok(graph) };
        value.and_then(|value| add_imported_record_to_graph(&mut graph, value)).map_err(|error| {
            let line = 1 + text[..text.len() - rest.trim_start().len()].matches('\n').count();
            Error::bad_arguments(format!(
                "Nothing was imported. The record that starts on line {line} is not valid: {error}."
            ))
        })?;
    }
}

/// A record is a line of the reference server's file, or a whole graph in the format of `read_graph`.
fn add_imported_record_to_graph(graph: &mut Graph, record: Value) -> serde_json::Result<()> {
    match record["type"].as_str() {
        Some("entity") => graph.entities.push(serde_json::from_value(record)?),
        Some("relation") => graph.relations.push(serde_json::from_value(record)?),
        _ if record.get("entities").is_some() => {
            let Graph { entities, relations } = serde_json::from_value(record)?;
            graph.entities.extend(entities);
            graph.relations.extend(relations);
        }
        _ => return Err(toolpen::serde::de::Error::custom(r#"its "type" is neither "entity" nor "relation""#)),
    }
    Ok(())
}
