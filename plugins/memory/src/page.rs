//! Pagination of a graph, so that each result fits the size limit.

use crate::graph::{Entity, Graph, Relation};
use toolpen::{Error, Result, Value};

/// The approximate maximum size of the text in one result.
const MAX_RESULT_BYTES: usize = 256 << 10;

/// The approximate number of bytes that indented JSON adds to each item.
const JSON_OVERHEAD_BYTES_PER_RECORD: usize = 80;
const JSON_OVERHEAD_BYTES_PER_OBSERVATION: usize = 12;

#[toolpen::data]
#[derive(Default)]
pub struct GraphPage {
    entities: Vec<Entity>,
    relations: Vec<Relation>,
    /// Present only if the result is truncated.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl GraphPage {
    /// `offset` counts entities, observations and relations alike, so a page can end inside an entity.
    pub fn new(graph: Graph, offset: usize) -> Self {
        let mut paginator = GraphPaginator { offset, item_count: 0, byte_count: 0, next_offset: None };
        let mut page = Self::default();
        for mut entity in graph.entities {
            let is_included = paginator
                .try_add_item_to_page(JSON_OVERHEAD_BYTES_PER_RECORD + entity.name.len() + entity.entity_type.len());
            entity.observations.retain(|observation| {
                paginator.try_add_item_to_page(JSON_OVERHEAD_BYTES_PER_OBSERVATION + observation.len())
            });
            if is_included || !entity.observations.is_empty() {
                page.entities.push(entity);
            }
        }
        page.relations = graph.relations;
        page.relations.retain(|Relation { from, to, relation_type }| {
            paginator.try_add_item_to_page(JSON_OVERHEAD_BYTES_PER_RECORD + from.len() + to.len() + relation_type.len())
        });
        page.note = paginator.next_offset.map(|next| {
            format!(
                "Cut at item {next} of {}, perhaps inside an entity. For the rest, call again with offset={next}.",
                paginator.item_count
            )
        });
        page
    }
}

/// Returns the item index to start at. A caller that sends `limit` with `offset` is counting entities, and would
/// get a page that starts inside the wrong one.
pub fn validate_page_offset(offset: Option<usize>, limit: &Value) -> Result<usize> {
    match offset.unwrap_or(0) {
        1.. if !limit.is_null() && *limit != 0 => Err(Error::bad_arguments(
            "This tool has no parameter \"limit\", and offset does not count entities. Call it without both, then pass \
             the offset from the result's note field, if it has one. To select entities, use search_nodes or open_nodes.",
        )),
        offset => Ok(offset),
    }
}

struct GraphPaginator {
    offset: usize,
    item_count: usize,
    byte_count: usize,
    /// The index of the first item that did not fit.
    next_offset: Option<usize>,
}

impl GraphPaginator {
    /// Counts an item of `size` bytes and returns whether it is on the page. The first item is included at any
    /// size, since otherwise it could never be read.
    fn try_add_item_to_page(&mut self, size: usize) -> bool {
        let index = self.item_count;
        self.item_count += 1;
        if index < self.offset || self.next_offset.is_some() {
            return false;
        }
        self.byte_count += size;
        self.next_offset = (self.byte_count > MAX_RESULT_BYTES && index > self.offset).then_some(index);
        self.next_offset.is_none()
    }
}
