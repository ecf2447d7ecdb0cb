//! Sanitizes a plugin's listing for clients, and withholds the entries that are invalid.

use std::collections::HashSet;

use serde::Serialize;

use super::schema::normalize;
use super::template::UriTemplate;
use crate::model::{Json, Listing, ResourceInfo, Tool, WithheldListingEntry};
use crate::text::{strip_invisible_characters, truncate};

const MAX_DESCRIPTION_LENGTH: usize = 4096;
const MAX_TITLE_LENGTH: usize = 256;
const MAX_LISTING_ENTRY_BYTES: usize = 4 << 20;
const MAX_LISTING_ENTRIES: usize = 10_000;
/// Every read may be matched against each template.
const MAX_RESOURCE_TEMPLATES: usize = 256;

/// Building a schema's validator has no bound on its time, so this stays off the threads that serve clients.
pub fn sanitize_plugin_listing(mut listing: Listing) -> Listing {
    let Listing { summary, version, permission_requests, tools, resources, templates, prompts, withheld, .. } =
        &mut listing;
    strip_and_truncate_descriptions([summary]);
    strip_and_truncate_titles(
        version.iter_mut().chain(permission_requests.iter_mut().map(|request| &mut request.reason)),
    );

    retain_valid_listing_entries(tools, MAX_LISTING_ENTRIES, |tool| &tool.name, sanitize_tool_definition, withheld);
    retain_valid_listing_entries(
        resources,
        MAX_LISTING_ENTRIES,
        |resource| &resource.uri,
        sanitize_resource_definition,
        withheld,
    );
    let sanitize_template =
        |template: &mut ResourceInfo| template.uri.parse::<UriTemplate>().and(sanitize_resource_definition(template));
    retain_valid_listing_entries(
        templates,
        MAX_RESOURCE_TEMPLATES,
        |template| &template.uri,
        sanitize_template,
        withheld,
    );
    retain_valid_listing_entries(
        prompts,
        MAX_LISTING_ENTRIES,
        |prompt| &prompt.name,
        |prompt| {
            strip_and_truncate_titles(&mut prompt.title);
            strip_and_truncate_descriptions(&mut prompt.description);
            strip_and_truncate_descriptions(prompt.arguments.iter_mut().flat_map(|argument| &mut argument.description));
            Ok(())
        },
        withheld,
    );

    withheld.truncate(MAX_LISTING_ENTRIES);
    withheld.iter_mut().for_each(|entry| strip_and_truncate_titles([&mut entry.name, &mut entry.reason]));
    listing
}

fn retain_valid_listing_entries<T: Serialize>(
    entries: &mut Vec<T>,
    max_count: usize,
    key: fn(&T) -> &String,
    sanitize: impl Fn(&mut T) -> Result<(), String>,
    withheld: &mut Vec<WithheldListingEntry>,
) {
    let mut retained = HashSet::new();
    entries.retain_mut(|entry| {
        let name = key(entry).clone();
        let result = match &name {
            _ if retained.len() >= max_count => Err(format!("a plugin lists at most {max_count} of this kind")),
            name if name.is_empty() => Err("its name is empty".into()),
            name if retained.contains(name) => Err("the plugin lists it twice".into()),
            _ if Json::from_value(entry).as_str().len() > MAX_LISTING_ENTRY_BYTES => {
                Err("its entry in the list is over 4 MiB".into())
            }
            _ => sanitize(entry),
        };
        match result {
            Ok(()) => retained.insert(name),
            Err(reason) => {
                withheld.push(WithheldListingEntry { name, reason });
                false
            }
        }
    });
}

fn sanitize_tool_definition(tool: &mut Tool) -> Result<(), String> {
    strip_and_truncate_titles(tool.title.iter_mut().chain(&mut tool.annotation_title));
    strip_and_truncate_descriptions(&mut tool.description);
    tool.input_schema =
        normalize::normalize_input_schema(&tool.input_schema).map_err(|reason| format!("its input schema {reason}"))?;
    if let Some(schema) = &mut tool.output_schema {
        (*schema, tool.wraps_output) =
            normalize::normalize_output_schema(schema).map_err(|reason| format!("its output schema {reason}"))?;
    }
    Ok(())
}

fn sanitize_resource_definition(info: &mut ResourceInfo) -> Result<(), String> {
    strip_and_truncate_titles(info.title.iter_mut().chain(&mut info.mime_type).chain([&mut info.name]));
    strip_and_truncate_descriptions(&mut info.description);
    let is_plain = strip_invisible_characters(&info.uri) == info.uri.as_str() && !info.uri.contains(['\n', '\t']);
    if is_plain { Ok(()) } else { Err("its URI contains an invisible character".into()) }
}

pub(super) fn strip_and_truncate_descriptions<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    strip_invisible_and_truncate(texts, MAX_DESCRIPTION_LENGTH);
}

fn strip_and_truncate_titles<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    strip_invisible_and_truncate(texts, MAX_TITLE_LENGTH);
}

fn strip_invisible_and_truncate<'a>(texts: impl IntoIterator<Item = &'a mut String>, limit: usize) {
    for text in texts {
        *text = truncate(&strip_invisible_characters(text), limit).into_owned();
    }
}
