//! Compares the listings of two builds of a plugin, for a user who must accept the update.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Listing, Tool};
use crate::package::LockedDependency;

/// Returns rows of an item and its change. New text is not truncated, since a model will read all of it.
pub fn diff_listings(old: &Listing, new: &Listing) -> Vec<[String; 2]> {
    let (old, new) = (index_listing_items(old), index_listing_items(new));
    let mut rows = Vec::new();
    for item in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        match (old.get(item), new.get(item)) {
            (Some(old), Some(new)) => {
                let fields = old.as_object().into_iter().chain(new.as_object()).flat_map(|fields| fields.keys());
                let changed = fields.collect::<BTreeSet<_>>().into_iter().filter(|field| old[field] != new[field]);
                let format_change = |field: &String| format!("its {} is now {}", field.replace('_', " "), new[field]);
                rows.extend(changed.map(|field| [format!("~ {item}"), format_change(field)]));
            }
            (None, Some(new)) => {
                rows.push([format!("+ {item}"), new["description"].as_str().unwrap_or_default().into()]);
            }
            (_, None) => rows.push([format!("- {item}"), String::new()]),
        }
    }
    rows
}

/// Returns rows of a package and the versions that it changes to.
pub fn diff_locks(old: &[LockedDependency], new: &[LockedDependency]) -> Vec<[String; 2]> {
    let format_versions = |lock: &[LockedDependency], name: &str| {
        let versions: Vec<_> = lock.iter().filter(|it| it.name == name).map(|it| it.version.as_str()).collect();
        versions.join(", ")
    };
    let changed = old.iter().filter(|it| !new.contains(it)).chain(new.iter().filter(|it| !old.contains(it)));
    let format_row = |name: &str| match (format_versions(old, name), format_versions(new, name)) {
        (old, new) if old.is_empty() => [format!("+ package {name}"), new],
        (old, new) if new.is_empty() => [format!("- package {name}"), old],
        (old, new) if old == new => [format!("~ package {name}"), format!("{new}, with another hash")],
        (old, new) => [format!("~ package {name}"), format!("from {old} to {new}")],
    };
    changed.map(|it| it.name.as_str()).collect::<BTreeSet<_>>().into_iter().map(format_row).collect()
}

fn index_listing_items(listing: &Listing) -> BTreeMap<String, Value> {
    fn build_listing_diff_entry(kind: &str, name: impl std::fmt::Display, fields: impl Serialize) -> (String, Value) {
        (format!("{kind} {name}"), json!(fields))
    }
    let requests = listing.permission_requests.iter().map(|request| {
        build_listing_diff_entry("asks to", &request.permission, json!({ "description": request.reason }))
    });
    (listing.tools.iter().map(|tool| build_listing_diff_entry("tool", &tool.name, flatten_tool_fields(tool))))
        .chain(listing.prompts.iter().map(|prompt| build_listing_diff_entry("prompt", &prompt.name, prompt)))
        .chain(
            listing
                .resources
                .iter()
                .chain(&listing.templates)
                .map(|info| build_listing_diff_entry("resource", &info.uri, info)),
        )
        .chain(requests)
        .chain([build_listing_diff_entry("plugin", "itself", json!({ "summary": listing.summary }))])
        .collect()
}

fn flatten_tool_fields(tool: &Tool) -> Value {
    let mut fields = json!(tool);
    let hints = fields["hints"].take();
    for (hint, value) in hints.as_object().into_iter().flatten() {
        fields[format!("{hint}_hint")] = value.clone();
    }
    fields
}
