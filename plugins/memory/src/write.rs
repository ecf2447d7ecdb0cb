//! The tools that add to the graph and delete from it.

use crate::build_json_result;
use crate::graph::{Entity, Graph, Relation, append_unique, remove_by_keys};
use std::collections::HashSet;
use toolpen::{Error, Result, ToolResult, json, schema_of, tool};

#[toolpen::data]
struct CreatedEntities {
    entities: Vec<Entity>,
}

/// Remembers new entities, such as people or projects, and returns those that it created. An entity
/// whose name exists is skipped: add to it with add_observations.
#[tool(
    title = "Create entities",
    read_only = false,
    destructive = false,
    idempotent,
    open_world = false,
    output_schema = schema_of::<CreatedEntities>()
)]
fn create_entities(entities: Vec<Entity>) -> Result<ToolResult> {
    let entities = Graph::update(|graph| {
        let existing_names: HashSet<_> = graph.entities.iter().map(|entity| &entity.name).collect();
        let mut created = Graph::default();
        created.merge_entities(entities.iter().filter(|entity| !existing_names.contains(&entity.name)));
        graph.entities.extend_from_slice(&created.entities);
        Ok(created.entities)
    })?;
    let created = CreatedEntities { entities };
    build_json_result(&created.entities, &created)
}

#[toolpen::data]
struct CreatedRelations {
    relations: Vec<Relation>,
}

/// Remembers how entities relate, and returns the relations that are new.
#[tool(
    title = "Create relations",
    read_only = false,
    destructive = false,
    idempotent,
    open_world = false,
    output_schema = schema_of::<CreatedRelations>()
)]
fn create_relations(relations: Vec<Relation>) -> Result<ToolResult> {
    let created =
        CreatedRelations { relations: Graph::update(|graph| Ok(append_unique(&mut graph.relations, &relations)))? };
    build_json_result(&created.relations, &created)
}

#[toolpen::data]
#[serde(rename_all = "camelCase")]
struct ObservationsToAdd {
    entity_name: String,
    /// One short fact each.
    contents: Vec<String>,
}

#[toolpen::data]
#[serde(rename_all = "camelCase")]
struct AddedObservations {
    entity_name: String,
    added_observations: Vec<String>,
}

#[toolpen::data]
struct AddObservationsResult {
    results: Vec<AddedObservations>,
}

/// Adds facts to entities that exist, and returns the facts that are new. If an entity is missing,
/// nothing is added.
#[tool(
    title = "Add observations",
    read_only = false,
    destructive = false,
    idempotent,
    open_world = false,
    output_schema = schema_of::<AddObservationsResult>()
)]
fn add_observations(observations: Vec<ObservationsToAdd>) -> Result<ToolResult> {
    let results = Graph::update(|graph| {
        let mut observations_by_entity = graph.index_observations_by_name();
        let add = |ObservationsToAdd { entity_name, contents }: &ObservationsToAdd| {
            let list = observations_by_entity.get_mut(entity_name.as_str()).ok_or_else(|| {
                let remedy = "Find its exact name with search_nodes, or create it with create_entities";
                Error::not_found(format!("Entity {} not found, so nothing was added. {remedy}.", json!(entity_name)))
            })?;
            Ok(AddedObservations {
                entity_name: entity_name.clone(),
                added_observations: append_unique(list, contents),
            })
        };
        observations.iter().map(add).collect()
    })?;
    let added = AddObservationsResult { results };
    build_json_result(&added.results, &added)
}

/// Permanently deletes entities, with their observations and every relation to or from them.
#[tool(
    title = "Delete entities",
    read_only = false,
    destructive,
    idempotent,
    open_world = false,
    output_schema = schema_of::<DeletionResult>()
)]
fn delete_entities(#[serde(rename = "entityNames")] names: Vec<String>) -> Result<ToolResult> {
    delete_graph_items("Entities", |graph| {
        let deleted_names: HashSet<_> = names.iter().collect();
        graph
            .relations
            .retain(|relation| !deleted_names.contains(&relation.from) && !deleted_names.contains(&relation.to));
        remove_by_keys(&mut graph.entities, &names, |entity| &entity.name)
    })
}

#[toolpen::data]
#[serde(rename_all = "camelCase")]
struct ObservationsToDelete {
    entity_name: String,
    /// Each exactly as it is stored.
    observations: Vec<String>,
}

/// Permanently deletes single facts. Their entities are kept.
#[tool(
    title = "Delete observations",
    read_only = false,
    destructive,
    idempotent,
    open_world = false,
    output_schema = schema_of::<DeletionResult>()
)]
fn delete_observations(deletions: Vec<ObservationsToDelete>) -> Result<ToolResult> {
    delete_graph_items("Observations", |graph| {
        let mut observations_by_entity = graph.index_observations_by_name();
        let missing_count = deletions.iter().map(|ObservationsToDelete { entity_name, observations }| {
            let list = observations_by_entity.get_mut(entity_name.as_str());
            list.map_or(observations.len(), |list| remove_by_keys(list, observations, |observation| observation))
        });
        missing_count.sum()
    })
}

/// Permanently deletes relations. Their entities are kept.
#[tool(
    title = "Delete relations",
    read_only = false,
    destructive,
    idempotent,
    open_world = false,
    output_schema = schema_of::<DeletionResult>()
)]
fn delete_relations(relations: Vec<Relation>) -> Result<ToolResult> {
    delete_graph_items("Relations", |graph| remove_by_keys(&mut graph.relations, &relations, |relation| relation))
}

#[toolpen::data]
struct DeletionResult {
    success: bool,
    message: String,
}

/// Runs `delete_items`, which returns the number of items that it did not find. `item_kind` starts the message.
fn delete_graph_items(item_kind: &str, delete_items: impl Fn(&mut Graph) -> usize) -> Result<ToolResult> {
    let message = match Graph::update(|graph| Ok(delete_items(graph)))? {
        0 => format!("{item_kind} deleted successfully"),
        missing_count => {
            format!(
                "{item_kind} not found: {missing_count}. Any others were deleted. Check spellings with search_nodes."
            )
        }
    };
    ToolResult::from(message.as_str()).structured(&DeletionResult { success: true, message })
}
