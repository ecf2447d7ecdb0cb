//! A reference to one tool, prompt, resource or resource template of a plugin.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Plugin;
use super::plugin::ToolSchemas;
use super::template::UriTemplate;
use crate::model::{Prompt, ResourceInfo, Tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CatalogItemKind {
    Tool,
    Prompt,
    Resource,
    Template,
}

impl CatalogItemKind {
    pub const ALL: [Self; 4] = [Self::Tool, Self::Prompt, Self::Resource, Self::Template];

    pub fn as_str(self) -> &'static str {
        ["tool", "prompt", "resource", "resource template"][self as usize]
    }

    /// Whether it is identified by a name rather than a URI.
    pub(super) fn is_named(self) -> bool {
        matches!(self, Self::Tool | Self::Prompt)
    }
}

#[derive(PartialEq)]
pub enum CatalogItem<'a> {
    Tool(&'a Tool),
    Prompt(&'a Prompt),
    Resource(&'a ResourceInfo),
    Template(&'a ResourceInfo),
}

#[derive(Clone)]
pub struct Route {
    pub plugin: Arc<Plugin>,
    pub kind: CatalogItemKind,
    pub(super) index: usize,
}

impl Route {
    pub fn item(&self) -> CatalogItem<'_> {
        let listing = self.plugin.listing();
        match self.kind {
            CatalogItemKind::Tool => CatalogItem::Tool(&listing.tools[self.index]),
            CatalogItemKind::Prompt => CatalogItem::Prompt(&listing.prompts[self.index]),
            CatalogItemKind::Resource => CatalogItem::Resource(&listing.resources[self.index]),
            CatalogItemKind::Template => CatalogItem::Template(&listing.templates[self.index]),
        }
    }

    /// Returns the item's name without the plugin's prefix, or its listed URI.
    pub fn unprefixed_name(&self) -> &str {
        match self.item() {
            CatalogItem::Tool(tool) => &tool.name,
            CatalogItem::Prompt(prompt) => &prompt.name,
            CatalogItem::Resource(info) | CatalogItem::Template(info) => &info.uri,
        }
    }

    /// The route must be that of a tool.
    pub fn tool_schemas(&self) -> &ToolSchemas {
        &self.plugin.validated_listing.tool_schemas[self.index]
    }

    /// The route must be that of a template.
    pub fn uri_template(&self) -> &UriTemplate {
        &self.plugin.validated_listing.templates[self.index]
    }

    pub(super) fn belongs_to(&self, plugin: &Plugin) -> bool {
        self.plugin.name() == plugin.name()
    }

    pub(super) fn has_same_item(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.plugin.validated_listing, &other.plugin.validated_listing) && self.index == other.index)
            || self.item() == other.item()
    }
}
