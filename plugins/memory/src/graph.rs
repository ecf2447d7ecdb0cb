//! The graph. It is one value in the store, so that each change is one transaction.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use toolpen::{Result, store};

const GRAPH_STORE_KEY: &str = "graph";

#[toolpen::data]
#[derive(Clone)]
#[serde(rename_all = "camelCase")]
pub struct Entity {
    /// Unique in the graph.
    pub name: String,
    /// Such as person or project.
    pub entity_type: String,
    /// One short fact each.
    pub observations: Vec<String>,
}

#[toolpen::data]
#[derive(Clone, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct Relation {
    /// An entity's name.
    pub from: String,
    /// An entity's name.
    pub to: String,
    /// A verb in the active voice, such as works_at.
    pub relation_type: String,
}

#[toolpen::data]
#[derive(Default)]
pub struct Graph {
    pub entities: Vec<Entity>,
    pub relations: Vec<Relation>,
}

impl Graph {
    pub fn load() -> Result<Self> {
        Ok(store::get(GRAPH_STORE_KEY)?.unwrap_or_default())
    }

    /// Applies `change` and saves the graph, unless `change` fails. Retries if a concurrent call saved first.
    pub fn update<T>(mut change: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut change_result = None;
        store::update(GRAPH_STORE_KEY, |graph| {
            let mut graph = graph.unwrap_or_default();
            change_result = Some(change(&mut graph)?);
            Ok(graph)
        })?;
        toolpen::resource_changed("memory://knowledge-graph");
        Ok(change_result.expect("the change has run"))
    }

    pub fn index_observations_by_name(&mut self) -> HashMap<&str, &mut Vec<String>> {
        self.entities.iter_mut().map(|entity| (entity.name.as_str(), &mut entity.observations)).collect()
    }

    /// Adds each entity. If its name exists, adds only its new observations.
    pub fn merge_entities<'a>(&mut self, entities: impl IntoIterator<Item = &'a Entity>) {
        let mut index_by_name: HashMap<_, _> =
            self.entities.iter().map(|entity| entity.name.clone()).zip(0..).collect();
        for entity in entities {
            let index = *index_by_name.entry(entity.name.clone()).or_insert_with(|| {
                self.entities.push(Entity { observations: Vec::new(), ..entity.clone() });
                self.entities.len() - 1
            });
            append_unique(&mut self.entities[index].observations, &entity.observations);
        }
    }

    /// Returns the entities that satisfy `predicate`, and every relation to or from one of them.
    pub fn into_subgraph(mut self, predicate: impl FnMut(&Entity) -> bool) -> Self {
        self.entities.retain(predicate);
        let names: HashSet<_> = self.entities.iter().map(|entity| &entity.name).collect();
        self.relations.retain(|relation| names.contains(&relation.from) || names.contains(&relation.to));
        self
    }
}

/// Appends the `items` that are not in `list`, and returns them.
pub fn append_unique<T: Clone + Eq + Hash>(list: &mut Vec<T>, items: &[T]) -> Vec<T> {
    let mut seen: HashSet<_> = list.iter().collect();
    let new: Vec<_> = items.iter().filter(|item| seen.insert(item)).cloned().collect();
    list.extend_from_slice(&new);
    new
}

/// Removes the items with these `keys`, and returns the number of keys that matched no item.
pub fn remove_by_keys<T, K: Eq + Hash>(list: &mut Vec<T>, keys: &[K], key: impl Fn(&T) -> &K) -> usize {
    let (keys, original_length) = (keys.iter().collect::<HashSet<_>>(), list.len());
    list.retain(|item| !keys.contains(key(item)));
    keys.len() - (original_length - list.len())
}
